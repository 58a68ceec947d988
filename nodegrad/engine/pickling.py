"""Pickling and deep-copying graphs of any depth.

`pickle` recurses into a node's inputs, and would run out of stack on a long chain. So the first
node that it meets hands it all the nodes below as blanks, and then the fields of them all, a column
at a time. Nodes that two graphs share stay shared.
"""

from __future__ import annotations

import math
import threading
import weakref
from itertools import repeat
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
from nodegrad.support.atomic import assignment

_FIELDS = ("_number", "grad", "_operation", "_left", "_right", "_left_data", "_right_data")
_current = threading.local()


class _Progress:
    """What one pickler has been handed. That pickler's memo is all that keeps this alive."""

    def __init__(self) -> None:
        self.listed = object()  # the sort's mark
        self.saved: set[Node] = set()
        self.blanks: list[Node] = []  # those that it is about to ask for, with the next one last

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


def reduce(node: Node) -> Any:
    progress: _Progress | None = _current.progress() if hasattr(_current, "progress") else None
    if progress and progress.blanks and progress.blanks[-1] is node:
        progress.blanks.pop()
        return _blank, (type(node),)
    if scopes and enclosing([node], like_numpy=True):
        return _Itself.node_of, (_Itself(node),)
    escape("copies a node")
    if progress is None or node in progress.saved:  # no pickler asks for a node twice
        progress = _Progress()
        _current.progress = weakref.ref(progress)
    nodes = [*_below(node, progress), node]
    columns = _columns(nodes)
    progress.saved.update(nodes)
    progress.blanks = nodes[-2::-1]
    return _blank, (type(node),), (progress, nodes[:-1], columns)


def _below(node: Node, progress: _Progress) -> list[Node]:
    found = in_order([node], seen=progress.listed)
    if any(x._seal for x in (*found, node)):
        open_seals([*found, node])
        found = in_order([node])
    return [x for x in found if x is not node and x not in progress.saved]


def _columns(nodes: list[Node]) -> list[Any]:
    """Each field, the attributes, and proof of what the user's own ops did."""
    proofs = {}
    for k, node in enumerate(nodes):
        if (op := node._operation) is CLOSURE:
            raise TypeError(
                f"cannot copy the {get_symbol(node)!r} node: its _backward closure would still "
                "write to the original nodes. Use nodegrad.define_op, or copy v.detach()"
            )
        if op and op.source:  # it goes by its name, which may mean another op when it is loaded
            proofs[k] = op.serial, _behaviour(op, node)
    fields = [[getattr(node, name, None) for node in nodes] for name in _FIELDS]
    return [fields, {k: vars(x) for k, x in enumerate(nodes) if vars(x)}, proofs]


def _blank(kind: type[Node]) -> Node:
    return object.__new__(kind)


def restore(node: Node, state: Any) -> None:
    if len(state) == 4:  # in version 1 each node has its own fields, and only its value as proof
        _, _, own, attributes = state
        proof = {0: (None, own[:1])} if own[2] and own[2].source else {}
        state = (), [], ([[x] for x in own], {0: attributes}, proof)
    nodes, (fields, attributes, proofs) = [*state[1], node], state[2]
    for name, column in zip((*_FIELDS, "_mark"), (*fields, repeat(None)), strict=True):
        assignment(nodes, name, column)()
    for k, own in attributes.items():
        vars(nodes[k]).update(own)
    for k, (serial, then) in proofs.items():
        op = nodes[k]._operation
        if serial != op.serial and not all(map(_same, then, _behaviour(op, nodes[k]))):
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
