"""Pickling and deep-copying graphs of any depth.

`pickle` recurses into a node's inputs, and would run out of stack on a long chain. So the first
node that it meets hands it all the nodes below, inputs first. Each of those then finds its own
inputs already saved, and nodes that two graphs share stay shared.
"""

from __future__ import annotations

import math
import threading
import weakref
from typing import Any

from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.micrograd import get_symbol
from nodegrad.engine.modes import escape
from nodegrad.engine.node import Node, operands
from nodegrad.engine.op import Op
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.engine.scopes import enclosing, scopes
from nodegrad.engine.sealed import open_seals
from nodegrad.engine.topological import in_order

_FIELDS = ("_number", "grad", "_operation", "_left", "_right", "_left_data", "_right_data")
_current = threading.local()


class _Progress:
    """What one pickler has been handed. That pickler's memo is all that keeps this alive."""

    def __init__(self) -> None:
        self.listed = object()  # the sort's mark
        self.saved: set[Node] = set()

    def __reduce__(self) -> Any:
        return tuple, ()


class _Itself:
    """Inside a derivative a node stands for a float, and a copy of a float is that float."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def node_of(self) -> Node:
        return self.node

    def __deepcopy__(self, memo: Any) -> _Itself:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("pickling this node would cut it from the derivative that is being taken")


def _progress_for(node: Node) -> _Progress:
    progress: _Progress | None = _current.progress() if hasattr(_current, "progress") else None
    if progress is None or node in progress.saved:  # no pickler asks for a node twice
        progress = _Progress()
        _current.progress = weakref.ref(progress)
    progress.saved.add(node)
    return progress


def reduce(node: Node) -> Any:
    if scopes and enclosing([node], like_numpy=True):
        return _Itself.node_of, (_Itself(node),)
    open_seals([node])
    op = node._operation
    if op is CLOSURE:
        raise TypeError(
            f"cannot copy the {get_symbol(node)!r} node: its _backward closure would still write "
            "to the original nodes. Make the op with nodegrad.define_op, or copy v.detach()"
        )
    escape("copies a node")
    progress = _progress_for(node)
    below = in_order([node], seen=progress.listed)[:-1]
    state = [progress, below, tuple(getattr(node, name, None) for name in _FIELDS), vars(node)]
    if op and op.source:  # it goes by its name, which may mean another op when it is loaded
        state.append((op.serial, _behaviour(op, node)))
    return _blank, (type(node),), tuple(state)


def _blank(kind: type[Node]) -> Node:
    return object.__new__(kind)


def restore(node: Node, state: Any) -> None:
    _, _, fields, attributes, *proof = state
    for name, field in zip(_FIELDS, fields, strict=True):
        setattr(node, name, field)
    node._mark = None
    vars(node).update(attributes)
    op = node._operation
    if op and op.source:
        serial, then = (
            proof[0] if proof else (None, [node._number])
        )  # version 1 has the value alone
        if serial != op.serial and not all(map(_same, then, _behaviour(op, node))):
            raise ValueError(
                f"this graph was made with another op named {op.name!r} than the one that is "
                "defined now: call define_op with the original formulas before loading"
            )


def _behaviour(op: Op, node: Node) -> list[float]:
    """The value and the partials at the node's operands, and at another point."""
    inputs, numbers = operands(node)
    found: list[float] = []
    for point in (numbers, [0.9 * x + 0.17 for x in numbers]):
        try:
            found += [op.value(point), *op.float_partials(point, inputs)]
        except NO_ANSWER:
            found.append(math.nan)
    return found


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-9) or (a != a and b != b)
