"""Pickling and deep-copying graphs of any depth.

`pickle` recurses into a node's inputs, and would run out of stack on a long chain. So the first
node that it meets hands it all the nodes below, inputs first. Each of those then finds its own
inputs already saved, and nodes that two graphs share stay shared.
"""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING, Any

from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.modes import escape

if TYPE_CHECKING:
    from nodegrad.engine.value import Value

_FIELDS = ("_data", "grad", "_rule", "_left", "_right", "_left_data", "_right_data")
_current = threading.local()


class _Progress:
    """What one pickler has been handed. That pickler's memo is all that keeps this alive."""

    def __init__(self) -> None:
        self.listed: set[Value] = set()
        self.saved: set[Value] = set()

    def __reduce__(self) -> Any:
        return tuple, ()

    def list_below(self, root: Value) -> list[Value]:
        order = []
        stack = [(root, False)]
        while stack:
            node, expanded = stack.pop()
            if expanded:
                order.append(node)
            elif node not in self.listed:
                self.listed.add(node)
                stack.append((node, True))
                stack += [(x, False) for x in node._operands()[0] if x is not None]
        return order[:-1]


def _progress_for(node: Value) -> _Progress:
    progress: _Progress | None = _current.progress() if hasattr(_current, "progress") else None
    if progress is None or node in progress.saved:  # no pickler asks for a node twice
        progress = _Progress()
        _current.progress = weakref.ref(progress)
    progress.saved.add(node)
    return progress


def reduce(node: Value) -> Any:
    if node._rule is CLOSURE:
        raise TypeError(
            f"cannot copy the {node._op!r} node: its _backward closure would still write to the "
            "original nodes. Make the op with nodegrad.define_op, or copy v.detach()"
        )
    escape("copies a node")
    progress = _progress_for(node)
    fields = tuple(getattr(node, name, None) for name in _FIELDS)
    return _blank, (type(node),), (progress, progress.list_below(node), fields, vars(node))


def _blank(kind: type[Value]) -> Value:
    return object.__new__(kind)


def restore(node: Value, state: Any) -> None:
    *_, fields, attributes = state
    for name, field in zip(_FIELDS, fields, strict=True):
        setattr(node, name, field)
    node._mark = None
    vars(node).update(attributes)
