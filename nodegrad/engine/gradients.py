"""The chain rule with every case handled, on floats or on nodes, leaving `.grad` alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from nodegrad.engine import ops
from nodegrad.engine.backward import quick_gradients
from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.functions import NODES
from nodegrad.engine.modes import escape, with_grad
from nodegrad.engine.tape import Tape
from nodegrad.engine.value import Value, record

Slopes = Callable[[int], Sequence[Any]]


def grad(y: Value, xs: Value | Iterable[Value], create_graph: bool = False) -> list[Any]:
    """The derivative of `y` with respect to each of `xs`, without touching any `.grad`.

    These are floats, or with `create_graph` nodes that can be differentiated again.
    """
    targets = [xs] if isinstance(xs, Value) else list(xs)
    for x in targets:
        if not isinstance(x, Value):
            raise TypeError(f"grad differentiates with respect to Values, not {type(x).__name__}")
    root = y if isinstance(y, Value) else Value(y)
    if not create_graph:
        escape("calls grad() without create_graph")
        if (quick := quick_gradients(root, targets)) is not None:
            return quick
    tape = Tape(root)
    positions = [tape.index.get(x) for x in targets]
    keep_only_paths_to(tape, positions)
    with with_grad():
        slopes = partial(_node_slopes, tape) if create_graph else tape.slopes
        grads = chain_rule(tape, slopes, [i for i in positions if i is not None])
    found = [0.0 if i is None or grads[i] is None else grads[i] for i in positions]
    return [g if isinstance(g, Value) or not create_graph else Value(g) for g in found]


def keep_only_paths_to(tape: Tape, targets: Iterable[int | None]) -> None:
    """Turn every input that depends on none of `targets` into a constant."""
    live = set(targets) - {None}
    for i, inputs in enumerate(tape.inputs):
        if not live.issuperset(inputs):
            tape.inputs[i] = tuple(j if j in live else None for j in inputs)
        if not live.isdisjoint(inputs):
            live.add(i)


def chain_rule(tape: Tape, slopes_of: Slopes, wanted: Iterable[int]) -> list[Any]:
    """Each node's gradient. It is None, not 0, where nothing arrives: 0 × inf would be NaN.

    A NaN that reaches one of the `wanted` nodes is an error, which names where it arose.
    """
    grads: list[Any] = [None] * (len(tape) - 1) + [1.0]
    origins: dict[int, tuple[int, str]] = {}
    for i in reversed(range(len(tape))):
        op, arriving, inputs = tape.ops[i], grads[i], tape.inputs[i]
        if op is None or arriving is None or inputs.count(None) == len(inputs):
            continue
        for j, slope in zip(inputs, slopes_of(i), strict=True):
            if j is None or (op.flat and type(slope) is float and slope == 0):
                continue
            if i in origins or _is_nan(slope) or _is_nan(flow := _product(arriving, slope)):
                origins[j] = origins.get(i) or (i, _meeting(arriving, slope))
                grads[j] = arriving
                continue
            grads[j] = flow if grads[j] is None else grads[j] + flow
            if _is_nan(grads[j]):
                origins[j] = j, "gradients of inf and -inf meet there"
    for i in wanted:
        if i in origins:
            raise nan_error(tape, *origins[i])
    return grads


def float_gradients(tape: Tape) -> list[float]:
    return [grad or 0.0 for grad in chain_rule(tape, tape.slopes, range(len(tape)))]


def _meeting(gradient: Any, slope: Any) -> str:
    if _is_nan(slope):
        return "the op has no slope there"
    return f"its gradient {gradient:g} meets a slope of {slope:g}"


def nan_error(tape: Tape, i: int, reason: str) -> ValueError:
    op = tape.ops[i]
    origin = f" = {op.describe(tape.operands[i])}" if op else ""
    return ValueError(f"a gradient would be NaN at the node {tape.name(i)}{origin}: {reason}")


def _product(a: Any, b: Any) -> Any:
    """a × b, with no node spent on a factor of 1."""
    if type(a) is float and a == 1.0:
        return b
    return a if type(b) is float and b == 1.0 else a * b


def _is_nan(x: Any) -> bool:
    number = x._data if isinstance(x, Value) else x
    return type(number) is float and number != number


def _node_slopes(tape: Tape, i: int) -> Sequence[Any]:
    """Node i's slopes, computed from its input nodes so that they are a graph themselves."""
    node, op = tape.nodes[i], tape.ops[i]
    if op is None or op is CLOSURE:
        raise TypeError(
            f"{tape.name(i)} has a _backward closure, which gives first derivatives only: "
            "make the op with nodegrad.define_op"
        )
    operands = [_as_it_was(x, number) for x, number in zip(*node._operands(), strict=True)]
    try:
        return op.slopes(NODES, operands, tape.inputs[i])
    except (ArithmeticError, ValueError):
        escape("meets an infinite slope")
        return tape.slopes(i)


def _as_it_was(x: Value | None, number: float) -> Any:
    """An input as the forward pass saw it, even if its `.data` has changed since."""
    if x is None:
        return number
    return x if x._data == number else record(ops.POS, (x,), (number,), type(x))
