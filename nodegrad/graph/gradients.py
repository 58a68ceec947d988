"""Gradients that leave `.grad` alone: as floats, or as nodes that can be differentiated again."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from nodegrad.engine import Value, ops, scopes
from nodegrad.engine.apply import record
from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.functions import NODES
from nodegrad.engine.guard import gradients_aside, require_recorded
from nodegrad.engine.modes import escape, is_recording, mode, with_grad
from nodegrad.engine.node import number_of, numbers_of, operands, set_number
from nodegrad.engine.numbers import is_number
from nodegrad.graph.sweep import FloatSweep, Sweep
from nodegrad.graph.tape import Inputs, Tape


def grad(y: Value, xs: Value | Iterable[Value], create_graph: bool = False) -> list[Any]:
    """The derivative of `y` with respect to each of `xs`, without touching any `.grad`.

    These are floats, or with `create_graph` nodes that can be differentiated again. They are nodes
    too if `y` is part of a derivative that is being taken, which floats would cut.
    """
    targets = [xs] if isinstance(xs, Value) else list(xs)
    for x in targets:
        if not isinstance(x, Value):
            raise TypeError(f"grad differentiates with respect to Values, not {type(x).__name__}")
    root = y if isinstance(y, Value) else Value(y)
    require_recorded(root)
    if create_graph or (scopes.scopes and scopes.enclosing([root]) and is_recording()):
        return node_gradients(Tape(root), targets)[0]
    escape("calls grad() without create_graph")
    return gradients_aside(root, targets)


def float_sweep(tape: Tape) -> FloatSweep:
    """A whole backward pass over a tape. Like `backward()`, it refuses a NaN."""
    sweep = FloatSweep(tape)
    if any(g != g for g in sweep.run([(tape.roots[0], 1.0)]).values()):
        gradients_aside(tape.nodes[tape.roots[0]], tape.nodes)
    return sweep


def node_gradients(tape: Tape, targets: Sequence[Value]) -> list[list[Value]]:
    """For each of the tape's roots, its derivative by each target."""
    if mode.watcher:
        mode.watcher.differentiates = True
    positions = [tape.index.get(x, -1) for x in targets]
    inputs = tape.paths_from(i for i in positions if i >= 0)
    partials = functools.partial(_node_partials, tape, inputs)
    shared = functools.cache(partials) if len(tape.roots) > 1 else partials

    def gradient(i: int) -> list[Value]:
        root, sweep = tape.nodes[i], Sweep(inputs, shared)
        totals = scopes.through_poles(lambda: sweep.run([(i, 1.0)]))
        found = [as_node(totals.get(j, 0.0), root) for j in positions]
        if any(map(math.isnan, numbers_of(found))):
            is_off_domain = not all(map(math.isfinite, tape.values))
            if not (is_off_domain and scopes.enclosing([root], like_numpy=True)):
                gradients_aside(root, targets)  # which says where the NaN arose
        return found

    return with_grad(lambda: list(map(gradient, tape.roots)))


def as_node(x: Any, source: Any) -> Value:
    """A constant becomes a leaf, inside any derivative that its source is inside."""
    if isinstance(x, Value):
        return x
    is_nan = is_number(x) and x != x
    leaf = Value(0.0 if is_nan else x)
    if is_nan:  # which `Value` would refuse
        set_number(leaf, math.nan)
    scopes.note_copy(leaf, source)
    return leaf


def _node_partials(tape: Tape, wanted: Sequence[Inputs], i: int) -> Sequence[Any]:
    """Node i's partials, computed from its input nodes so that they are a graph themselves."""
    op = tape.ops[i]
    if op is None or op is CLOSURE:
        raise TypeError(
            f"{tape.name(i)} has a _backward closure, which gives first derivatives only: "
            "make the op with nodegrad.define_op"
        )
    inputs = list(map(_as_it_was, *operands(tape.nodes[i])))
    try:
        return op.partials(NODES, inputs, wanted[i])
    except (ArithmeticError, ValueError):  # on constants alone, as in the log of a negative base
        escape("meets a derivative that does not exist")
        return tape.partials(i)


def _as_it_was(x: Value | None, number: float) -> Any:
    """An input as the forward pass saw it, even if its `.data` has changed since."""
    if x is None:
        return number
    return x if number_of(x) == number else record(ops.POS, (x,), (number,), type(x))
