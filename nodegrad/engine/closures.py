"""micrograd's `_prev`, `_op` and `_backward`, on nodes that are plain data.

Reading them builds what micrograd would have stored. Assigning `_prev` or `_backward` turns the
node into one that is differentiated by its closure, and has no forward formula.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from nodegrad.engine.modes import escape, mode
from nodegrad.engine.op import Op
from nodegrad.engine.ops import POW
from nodegrad.support.atomic import undoing

if TYPE_CHECKING:
    from nodegrad.engine.value import Value

CLOSURE = Op("closure", lambda m, *inputs: float("nan"))


class Inputs(set["Value"]):
    """A set, as in micrograd, but one that iterates in the same order on every run."""

    def __init__(self, inputs: Iterable[Value] = ()) -> None:
        self._order = dict.fromkeys(inputs)
        super().__init__(self._order)

    def __iter__(self) -> Iterator[Value]:
        return (x for x in self._order | dict.fromkeys(super().__iter__()) if x in self)

    def __repr__(self) -> str:
        return "{" + ", ".join(map(repr, self)) + "}" if self else "set()"


def get_inputs(node: Value) -> Any:
    return Inputs(x for x in node._operands()[0] if x is not None)


def set_inputs(node: Value, children: Iterable[Value]) -> None:
    escape("makes a node with a _backward closure")
    inputs = tuple(dict.fromkeys(children))
    if not all(hasattr(x, "_mark") for x in inputs):
        raise TypeError("_children must be Values; to name a node, write Value(1.0, label='x')")
    if node._rule is not None:
        set_symbol(node, get_symbol(node))
    node._rule = CLOSURE if inputs else None
    node._left, node._left_data = inputs, tuple(x._data for x in inputs)
    node._right = node._right_data = None


def get_symbol(node: Value) -> str:
    op = node._rule
    if op is None or op is CLOSURE:
        symbol = ""
    elif op is POW and node._right is None:
        symbol = f"**{node._right_data}".removesuffix(".0")
    else:
        symbol = op.symbol
    return getattr(node, "_symbol", symbol)


def set_symbol(node: Value, symbol: str) -> None:
    node._symbol = symbol


def get_closure(node: Value) -> Callable[[], None]:
    return node._closure or partial(_pass_back, node, node._rule, *node._operands())


def set_closure(node: Value, closure: Callable[[], None]) -> None:
    if not mode.recording:
        return
    if node._rule is not CLOSURE:
        set_inputs(node, get_inputs(node))
    node._closure = closure


def _pass_back(
    node: Value, op: Op | None, inputs: Sequence[Value | None], numbers: Sequence[float]
) -> None:
    """One node's step of backpropagation, for a user who calls `node._backward()`."""
    if op is None or op is CLOSURE:
        return
    for x, slope in zip(inputs, op.float_slopes(numbers, inputs), strict=True):
        if x is not None and not (op.flat and slope == 0):
            x.grad += node.grad * slope


def probe(node: Value, grad: float = 1.0, already: float = 0.0) -> list[float]:
    """What a closure leaves in its inputs' `.grad`. By default, those are its slopes."""
    restore = undoing([node, *node._left], "grad")
    try:
        for x in node._left:
            x.grad = already
        node.grad = grad
        node._backward()
        return [float(x.grad) for x in node._left]
    finally:
        restore()
