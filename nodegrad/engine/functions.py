"""The table's ops as functions of nodes and numbers, and as methods of `Value`."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nodegrad.engine import ops
from nodegrad.engine.modes import mode
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op import Op
from nodegrad.engine.primitives import Arithmetic
from nodegrad.engine.value import Value, _unary, apply


class OpFunction:
    """An op as a function. Nodes give a node, numbers a float, and arrays an array."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.__name__ = op.name
        self.__doc__ = f"{op.name} of nodes or numbers, or of each element of an array of them."

    def __call__(self, *operands: Any, **named: Any) -> Any:
        op = self.op
        if op.defaults or named or len(operands) != len(op.partials):
            operands = self._complete(operands, named)
        return _elementwise(op, operands)

    def _complete(self, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """The operands with defaults filled in. None means the default, as in `np.clip`."""
        op, count = self.op, len(self.op.partials)
        required = count - len(op.defaults)
        if not required <= len(given) <= count:
            raise TypeError(f"{op.name} takes {count} input(s), not {len(given)}")
        operands = [*given, *[None] * (count - len(given))]
        for position, (name, default) in enumerate(op.defaults.items(), required):
            if operands[position] is None:
                operands[position] = named.pop(name, None)
            if operands[position] is None:
                operands[position] = default
        if named:
            raise TypeError(f"{op.name} got an unexpected argument {next(iter(named))!r}")
        return tuple(operands)

    def __repr__(self) -> str:
        return f"<op {self.op.name}>"


def _is_many(x: Any) -> bool:
    return hasattr(x, "__len__") and not isinstance(x, (str, bytes)) and not is_number(x)


def _elementwise(op: Op, operands: Sequence[Any]) -> Any:
    for x in operands:
        if type(x) is not Value and type(x) is not float and _is_many(x):
            break
    else:
        return apply(op, operands)
    import numpy as np

    results = np.frompyfunc(lambda *xs: apply(op, xs), len(operands), 1)(*operands)
    return results.astype(float) if all(type(x) is float for x in results.flat) else results


def _method(op: Op) -> Callable[..., Any]:
    function = OpFunction(op)

    def general(self: Value, *others: Any, **named: Any) -> Any:
        if named.get("out", self) is None:  # np.clip calls the method with out=None
            del named["out"]
        return function(self, *others, **named)

    method: Callable[..., Any] = _unary(op) if len(op.partials) == 1 else general
    method.__name__, method.__qualname__ = op.name, f"Value.{op.name}"
    method.__doc__ = f"A new node: {op.name} of this one."
    return method


FUNCTIONS = {name: OpFunction(op) for name, op in ops.TABLE.items() if op.partials}
for _name, _function in FUNCTIONS.items():
    if _function.op is not ops.WHERE:
        setattr(Value, _name, _method(_function.op))


def _items(xs: Iterable[Any], name: str, may_be_empty: bool = False) -> list[Any]:
    if not hasattr(xs, "__iter__"):
        raise TypeError(f"{name} takes a list of nodes or numbers, not one {type(xs).__name__}")
    items: list[Any] = xs.ravel().tolist() if hasattr(xs, "ravel") else list(xs)
    if not items and not may_be_empty:
        raise ValueError(f"{name} of nothing: it needs at least one node or number")
    return items


def sum(xs: Iterable[Any]) -> Any:
    """The sum of any number of nodes and numbers, as one node."""
    return apply(ops.SUM, _items(xs, "sum", may_be_empty=True))


def mean(xs: Iterable[Any]) -> Any:
    """The sum divided by the count."""
    items = _items(xs, "mean")
    return sum(items) / len(items)


def dot(weights: Iterable[Any], inputs: Iterable[Any]) -> Any:
    """The sum of the products of two equally long lists, as one node."""
    if builtins.max(getattr(weights, "ndim", 1), getattr(inputs, "ndim", 1)) > 1:
        raise ValueError("dot takes two flat lists; for a matrix, write W @ x")
    left, right = (_items(xs, "dot", may_be_empty=True) for xs in (weights, inputs))
    if len(left) != len(right):
        raise ValueError(f"dot needs lists of equal length, not {len(left)} and {len(right)}")
    return apply(ops.DOT, left + right)


def _extreme(op: Op, xs: Sequence[Any]) -> Any:
    if len(xs) == 1 and hasattr(xs[0], "__iter__"):
        return apply(op, _items(xs[0], op.name))
    return _elementwise(op, _items(xs, op.name))


def maximum(*xs: Any) -> Any:
    """The largest of its arguments, or of one list. Ties share the gradient evenly."""
    return _extreme(ops.MAXIMUM, xs)


def minimum(*xs: Any) -> Any:
    """The smallest of its arguments, or of one list. Ties share the gradient evenly."""
    return _extreme(ops.MINIMUM, xs)


def logsumexp(xs: Iterable[Any]) -> Any:
    """log(exp(x1) + exp(x2) + ...) as one node, with no overflow."""
    return apply(ops.LOGSUMEXP, _items(xs, "logsumexp"))


def softmax(xs: Iterable[Any]) -> list[Any]:
    """The probabilities that a list of logits stands for."""
    return list(ops.softmax(NODES, *_items(xs, "softmax")))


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
        top = maximum(xs)
        return top.detach() if isinstance(top, Value) else top


NODES: Any = _Nodes()
