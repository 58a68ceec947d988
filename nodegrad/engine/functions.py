"""The functions of a list of nodes and numbers, and the `m` that computes with nodes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from nodegrad.engine import ops, precision
from nodegrad.engine.apply import apply
from nodegrad.engine.axes import Axis, map_along, reduce_along
from nodegrad.engine.modes import compiling, mode
from nodegrad.engine.node import numbers_of
from nodegrad.engine.numbers import as_array, is_number
from nodegrad.engine.op import Op
from nodegrad.engine.op_function import FUNCTIONS, elementwise
from nodegrad.engine.op_function import OpFunction as OpFunction  # pickles name it here
from nodegrad.engine.primitives import FLOATS, Arithmetic
from nodegrad.engine.value import Value


def sum(xs: Iterable[Any], axis: Axis = None, keepdims: bool = False) -> Any:
    """The sum of any number of nodes and numbers, as one node."""
    if axis is not None or keepdims:
        return reduce_along(sum, xs, axis, keepdims)
    return apply(ops.SUM, _items(xs, "sum", may_be_empty=True))


def mean(xs: Iterable[Any], axis: Axis = None, keepdims: bool = False) -> Any:
    """The sum divided by the count."""
    if axis is not None or keepdims:
        return reduce_along(mean, xs, axis, keepdims)
    items = _items(xs, "mean")
    return sum(items) / len(items)


def dot(weights: Iterable[Any], inputs: Iterable[Any]) -> Any:
    """The sum of the products of two equally long lists, as one node."""
    if max(getattr(weights, "ndim", 1), getattr(inputs, "ndim", 1)) > 1:
        raise ValueError("dot takes two flat lists; for a matrix, write W @ x")
    left, right = (_items(xs, "dot", may_be_empty=True) for xs in (weights, inputs))
    if len(left) != len(right):
        raise ValueError(f"dot needs lists of equal length, not {len(left)} and {len(right)}")
    return apply(ops.DOT, left + right)


def maximum(*xs: Any) -> Any:
    """The largest of its arguments, or of one list. Ties share the gradient evenly."""
    return _extreme(ops.MAXIMUM, xs)


def minimum(*xs: Any) -> Any:
    """The smallest of its arguments, or of one list. Ties share the gradient evenly."""
    return _extreme(ops.MINIMUM, xs)


def logsumexp(xs: Iterable[Any], axis: Axis = None, keepdims: bool = False) -> Any:
    """log(exp(x1) + exp(x2) + ...) as one node, with no overflow."""
    if axis is not None or keepdims:
        return reduce_along(logsumexp, xs, axis, keepdims)
    return apply(ops.LOGSUMEXP, _items(xs, "logsumexp"))


def softmax(xs: Iterable[Any], axis: Axis = None) -> Any:
    """The probabilities that some logits stand for: a list for a list, and else an array."""
    if axis is not None or hasattr(xs, "ndim"):
        return map_along(softmax, xs, axis)
    return precision.softmax(NODES, *_items(xs, "softmax"))


def take(table: Any, index: Any) -> Any:
    """`table[index]`, for a list of nodes or of rows, in a form that compiles for any index."""
    watcher = compiling()
    if not watcher or is_number(index):
        (position,) = numbers_of([index])
        if position % 1:
            raise IndexError(f"an index must be a whole number, not {position:g}")
        return table[int(position)]

    def pick(entries: Sequence[Any]) -> Any:
        first = entries[0]
        if not hasattr(first, "__len__"):
            return watcher.take(entries, index)
        if len(set(map(len, entries))) > 1:  # the result's shape depends on the index
            return entries[int(index)]
        parts = [pick(column) for column in zip(*entries, strict=True)]
        return type(first)(parts) if isinstance(first, (list, tuple)) else _stacked(parts)

    return pick(list(table))


def _stacked(parts: list[Any]) -> Any:
    import numpy as np

    return np.stack(parts)


def _extreme(op: Op, xs: Sequence[Any]) -> Any:
    if len(xs) == 1 and hasattr(xs[0], "__iter__"):
        return apply(op, _items(xs[0], op.name))
    return elementwise(op, _items(xs, op.name))


def _items(xs: Any, name: str, may_be_empty: bool = False) -> list[Any]:
    if not hasattr(xs, "__iter__"):
        raise TypeError(f"{name} takes a list of nodes or numbers, not one {type(xs).__name__}")
    xs = xs if type(xs) is list else as_array(xs)
    items: list[Any] = xs.ravel().tolist() if hasattr(xs, "ravel") else list(xs)
    if not items and not may_be_empty:
        raise ValueError(f"{name} of nothing: it needs at least one node or number")
    return items


class _Nodes(Arithmetic):
    """The `m` with which a formula builds a graph, so that it can be differentiated again."""

    def __getattr__(self, name: str) -> Any:
        name = "power" if name == "pow" else name
        function = FUNCTIONS.get(name) or FUNCTIONS.get(f"arc{name[1:]}")  # math's asin is arcsin
        if function is None:
            raise AttributeError(f"a formula uses m.{name}, which needs an entry in the op table")
        return function

    def apply(self, op: Op, *operands: Any) -> Any:
        return apply(op, operands)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        if mode.watcher and not is_number(condition):  # compiled code decides anew at each call
            return apply(ops.WHERE, (condition, a, b))
        return a if condition else b

    def sum(self, terms: Iterable[Any]) -> Any:
        return sum(terms)

    def max(self, xs: Sequence[Any]) -> Any:
        # Formulas only compare with the largest or shift by it, and neither has a gradient.
        if not compiling():
            return FLOATS.max(numbers_of(xs))
        top = maximum(xs)  # compiled code finds it anew at each call
        return top.detach() if isinstance(top, Value) else top


NODES = _Nodes()
