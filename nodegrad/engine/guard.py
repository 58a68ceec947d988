"""What surrounds a backward pass: it starts clean, stores no NaN, and is undone if it fails."""

from __future__ import annotations

from collections.abc import Sequence
from math import isnan

from nodegrad.engine import ops
from nodegrad.engine.chain_rule import has_arrived
from nodegrad.engine.closures import CLOSURE, call_closure
from nodegrad.engine.fast_paths import pass_back
from nodegrad.engine.modes import escape
from nodegrad.engine.node import Node, operands
from nodegrad.engine.op import FLAT
from nodegrad.engine.primitives import FLOATS
from nodegrad.engine.scopes import enclosing
from nodegrad.engine.sealed import SEALED, open_seals
from nodegrad.engine.topological import one_at_a_time, topological_sort
from nodegrad.support.atomic import assignment, undoing


def start_pass(leaves: list[Node], results: list[Node]) -> list[float]:
    """Results start from 0. Returns what the leaves hold, in case the pass has to be undone."""
    for node in results:
        node.grad = 0.0
    return [leaf.grad for leaf in leaves]


def finish_pass(
    leaves: list[Node], results: list[Node], only: Sequence[Node] | None = None
) -> None:
    """Refuse a NaN on any node, or `only` on some."""
    for leaf in leaves:
        if leaf._closure:  # a leaf has nothing to pass back, but may mask its own gradient
            call_closure(leaf)
    for nodes in (leaves, results) if only is None else (only,):
        for node in nodes:
            if node.grad != node.grad:
                raise nan_error(node, results)


def undo_pass(leaves: list[Node], results: list[Node], before: list[float]) -> None:
    assignment(leaves + results, "grad", before + [0.0] * len(results))()


def gradients_aside(root: Node, targets: Sequence[Node], allow_nan: bool = False) -> list[float]:
    """What a pass from zero would leave on `targets`, with every `.grad` put back afterwards."""
    with one_at_a_time:
        leaves, results = topological_sort(root)
        if shared := [node for node in results if node._seal and node._seal.has_hub]:
            open_seals(shared)
            leaves, results = topological_sort(root)
        involved = [*targets, *leaves, *results]
        restore = undoing(involved, "grad")
        try:
            for node in involved:
                node.grad = 0.0
            root.grad = 1.0
            for node in reversed(results):
                pass_back(node)
            finish_pass(leaves, results, () if allow_nan else targets)
            return [float(node.grad) for node in targets]
        finally:
            restore()


def require_own_pass(root: Node) -> None:
    escape("calls backward()")
    require_recorded(root)
    if enclosing([root]):
        raise TypeError(
            "this node is part of a function that is being differentiated, and .grad holds plain "
            "numbers, which would cut it from that graph: write nodegrad.grad(y, xs)"
        )


def require_recorded(*roots: Node) -> None:
    if roots and all(root._unrecorded for root in roots):
        raise ValueError(
            "this result was made under no_grad, so it has no graph to go back through: compute it "
            "outside that block"
        )


def nan_error(node: Node, results: Sequence[Node]) -> ValueError:
    """Climb from a node whose `.grad` is NaN to the place where that arose, and say why it did."""
    for user in results:  # users come after their inputs, so one pass climbs all the way
        op, (inputs, numbers) = user._operation, operands(user)
        if op is None or not has_arrived(user.grad) or not any(x is node for x in inputs):
            continue
        is_opaque = op in (CLOSURE, SEALED)
        partials = [1.0] * len(inputs) if is_opaque else op.float_partials(numbers, inputs)
        for k, (x, partial) in enumerate(zip(inputs, partials, strict=True)):
            if x is node and partial is not FLAT and isnan(user.grad * partial):
                if not isnan(user.grad):
                    return _error(user, _why(user, k, partial))
                node = user
    return _error(
        node, "inf and -inf meet there, a closure made it, or it was NaN before and needs zeroing"
    )


def _why(node: Node, position: int, partial: float) -> str:
    op, numbers = node._operation, operands(node)[1]
    assert op is not None
    if not isnan(partial):
        return f"its gradient {node.grad:g} meets a partial derivative of {partial:g}"
    if op is ops.POW and position == 1 and numbers[0] < 0:
        return (
            "the exponent is a node, and a power of a negative number has no derivative by its "
            f"exponent. If that is fixed, write a plain {numbers[1]:g}"
        )
    try:
        op.partials(FLOATS, numbers, [k == position or None for k in range(len(numbers))])
    except (ArithmeticError, ValueError) as error:
        return f"the op has no derivative there ({error})"
    return "the op has no derivative there"


def _error(node: Node, reason: str) -> ValueError:
    op, name = node._operation, f"{node.label} = " if node.label else ""
    source = op.describe(operands(node)[1]) if op else node._number
    return ValueError(f"a gradient would be NaN at the node {name}{source}: {reason}")
