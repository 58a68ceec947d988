"""The forward pass: run an op, and make the node that remembers it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from nodegrad.engine import scopes
from nodegrad.engine.modes import active_modes, is_recording, mode, note_made
from nodegrad.engine.node import N, Node, cut_off, new_leaf
from nodegrad.engine.numbers import as_float
from nodegrad.engine.op import Op


def apply(op: Op, operands: Sequence[Any]) -> Any:
    """Run an op on nodes and numbers. The result is a node if any operand is, else a float."""
    if active_modes and mode.watcher:
        return mode.watcher.apply(op, operands, _apply)
    return _apply(op, operands)


def _apply(op: Op, operands: Sequence[Any]) -> Any:
    inputs, numbers, kind = split(operands, op.name)
    return op.value(numbers) if kind is None else record(op, inputs, numbers, kind)


def split(operands: Sequence[Any], place: str) -> tuple[tuple[Any, ...], tuple[float, ...], Any]:
    """Operands as input nodes, their numbers, and the most specific class among the nodes."""
    inputs: list[Node | None] = []
    numbers: list[float] = []
    kind: type[Node] | None = None
    for x in operands:
        if isinstance(x, Node):
            inputs.append(x)
            numbers.append(x._number)
            if kind is not type(x) and (kind is None or isinstance(x, kind)):
                kind = type(x)
        else:
            inputs.append(None)  # a constant gets no node
            numbers.append(x if type(x) is float and x == x else _constant(x, operands, place))
    return tuple(inputs), tuple(numbers), kind


def _constant(x: Any, operands: Sequence[Any], place: str) -> float:
    try:
        return as_float(x, place)
    except ValueError:
        if scopes.allows_nan(operands):
            return math.nan
        raise


def record(op: Op, inputs: tuple[Any, ...], numbers: tuple[float, ...], kind: type[N]) -> N:
    """Make the node for one use of an op."""
    out = object.__new__(kind)
    out._operation = op
    out._right = out._right_data = out._mark = None
    out.grad = 0.0
    if op.variadic:
        out._left, out._left_data = inputs, numbers
    elif len(inputs) == 1:
        (out._left,), (out._left_data,) = inputs, numbers
    else:
        (out._left, out._right), (out._left_data, out._right_data) = inputs, numbers
    try:
        out._number = op.value(numbers)
    except (ArithmeticError, ValueError) as error:
        out._number = scopes.off_domain(op, inputs, numbers, error)
    if active_modes:
        note_made(out)
        if not is_recording():
            out = cut_off(detached(out))
    return out


def detached(node: N) -> N:
    leaf = new_leaf(type(node), node._number)
    if active_modes and mode.watcher:
        mode.watcher.made(leaf, copy_of=node)
    if scopes.scopes:
        scopes.note_copy(leaf, node)
    return leaf
