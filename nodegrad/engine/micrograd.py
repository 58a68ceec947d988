"""micrograd's `_prev`, `_op` and `_backward`, on nodes that are plain data.

Reading them builds what micrograd would have stored. Assigning `_prev` or `_backward` turns the
node into one that is differentiated by its closure, and has no forward formula.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from nodegrad.engine.chain_rule import chain_rule
from nodegrad.engine.closures import CLOSURE, in_use
from nodegrad.engine.guard import nan_error
from nodegrad.engine.modes import escape, is_recording
from nodegrad.engine.node import Node, operands
from nodegrad.engine.op import Op
from nodegrad.engine.ops import POW
from nodegrad.support.atomic import undoing


class Inputs(set[Node]):
    """A set, as in micrograd, but one that iterates in the same order on every run."""

    def __init__(self, inputs: Iterable[Node] = ()) -> None:
        self._order = dict.fromkeys(inputs)
        super().__init__(self._order)

    def __iter__(self) -> Iterator[Node]:
        return (x for x in self._order | dict.fromkeys(super().__iter__()) if x in self)

    def __repr__(self) -> str:
        return "{" + ", ".join(map(repr, self)) + "}" if self else "set()"


def get_inputs(node: Node) -> Any:
    return Inputs(x for x in operands(node)[0] if x is not None)


def set_inputs(node: Node, children: Iterable[Node]) -> None:
    escape("makes a node with a _backward closure")
    in_use.add(CLOSURE)
    inputs = tuple(dict.fromkeys(children))
    if not all(isinstance(x, Node) for x in inputs):
        raise TypeError("_children must be Values; to name a node, write Value(1.0, label='x')")
    if node._operation is not None:
        set_symbol(node, get_symbol(node))
    node._operation = CLOSURE if inputs else None
    node._left, node._left_data = inputs, tuple(x._number for x in inputs)
    node._right = node._right_data = None


def get_symbol(node: Node) -> str:
    op = node._operation
    if op is None or op is CLOSURE:
        symbol = ""
    elif op is POW and node._right is None:
        symbol = f"**{node._right_data}".removesuffix(".0")
    else:
        symbol = op.symbol
    return getattr(node, "_symbol", symbol)


def set_symbol(node: Any, symbol: str) -> None:
    node._symbol = symbol


def get_closure(node: Node) -> Callable[[], None]:
    return node._closure or partial(_by_hand, node, node._operation, *operands(node))


def set_closure(node: Node, closure: Callable[[], None]) -> None:
    if is_recording() or not node._unrecorded:
        if node._operation is not CLOSURE:
            set_inputs(node, get_inputs(node))
        node._closure = closure


def _by_hand(node: Node, op: Op | None, inputs: Sequence[Any], numbers: Sequence[float]) -> None:
    """One node's step of backpropagation, for a user who calls `node._backward()`."""
    if node._seal:
        node._seal.pass_back(node)
    elif op is not None and op is not CLOSURE:
        restore = undoing(get_inputs(node), "grad")
        chain_rule(node.grad, op, inputs, numbers)
        for x in inputs:
            if x is not None and x.grad != x.grad:
                restore()
                raise nan_error(x, [node])
