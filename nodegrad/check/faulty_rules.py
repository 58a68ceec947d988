"""Judging each op's derivative rule, or closure, against the slope measured at that node."""

from __future__ import annotations

import numpy as np

from nodegrad.check.causes import Fault, matches
from nodegrad.check.finite_differences import Array
from nodegrad.check.local_derivatives import Edges
from nodegrad.check.rerun import Rerunner
from nodegrad.check.step_selection import agree, near_slopes
from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.node import number_of
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.graph.tape import Tape
from nodegrad.support.origins import in_brackets, place_of


def measure_closures(tape: Tape, edges: Edges, rerunner: Rerunner) -> None:
    lanes = [k for k, i in enumerate(edges.user) if tape.ops[i] is CLOSURE]
    pairs = [(tape.nodes[edges.source[k]], tape.nodes[edges.user[k]]) for k in lanes]
    if pairs:
        hold = {node for pair in pairs for node in pair}
        edges.measured.put(np.array(lanes), rerunner.slopes(pairs, edges.rule[lanes], hold))


def faulty_rules(tape: Tape, edges: Edges, rerunner: Rerunner | None) -> tuple[list[Fault], Array]:
    """The rules that are wrong, and for the others how far they are from the measurement."""
    found, rule = edges.measured, edges.rule
    # At a kink, any slope between the two sides is a fair convention.
    nearest = np.clip(
        rule, np.minimum(found.left, found.right), np.maximum(found.left, found.right)
    )
    fair = agree(rule, nearest, found.bound)
    beside = {}
    for k in np.flatnonzero(found.kink & np.isfinite(found.left - found.right)).tolist():
        op = tape.ops[edges.user[k]]
        if op and (
            op.source or op is CLOSURE or tape.is_foreign
        ):  # a user's convention is unknown, so step off
            beside[k] = _wrong_beside_kink(tape, edges, k, rerunner)
            sane = near_slopes(rule[k], found.left[k], found.right[k], found.bound[k], 20)
            fair[k] = (sane or rule[k] == 0) and not beside[k]
    wrong = ~fair & ~np.isnan(found.slope)
    faults = _misbehaving_closures(tape) if rerunner or tape.is_foreign else []
    already = {fault.position for fault in faults}
    for k in np.flatnonzero(wrong).tolist():
        if edges.user[k] not in already:
            fault = _rule_fault(tape, edges, k)
            fault.cause = beside.get(k, "")
            if len(faults) < 20 and not found.kink[k]:
                fault.steady = _same_factor_nearby(tape, edges, k, rerunner)
            faults.append(fault)
    return faults, np.where(fair, np.nan_to_num(abs(rule - nearest)), 0.0)


def _probe(
    tape: Tape, edges: Edges, k: int, rerunner: Rerunner | None, shift: float
) -> tuple[float, float]:
    """The op's value and its rule's slope, with edge k's input shifted by a share of its size."""
    i, position = edges.user[k], edges.position[k]
    op, xs = tape.ops[i], list(tape.operands[i])
    xs[position] += shift * (abs(xs[position]) or 1.0)
    if tape.is_foreign:  # its rule is known at this point alone
        return np.nan, np.nan
    try:
        if op and op is not CLOSURE:
            return op.value(xs), op.float_partials(xs, tape.inputs[i])[position]
        if rerunner and (
            node := rerunner.moved(tape.nodes[i], tape.nodes[edges.source[k]], xs[position])
        ):
            return number_of(node), Tape(node).partials(len(Tape(node)) - 1)[position]
    except NO_ANSWER:
        pass
    return np.nan, np.nan


def _wrong_beside_kink(tape: Tape, edges: Edges, k: int, rerunner: Rerunner | None) -> str:
    left, right = edges.measured.left[k], edges.measured.right[k]
    allowed = 1e-4 * (abs(left) + abs(right)) + edges.measured.bound[k]
    for side, shift, slope in (("left", -1e-11, left), ("right", 1e-11, right)):
        given = _probe(tape, edges, k, rerunner, shift)[1]
        if abs(given - slope) > allowed:
            return f"just {side} of the kink it gives {given:.8g}"
    return ""


def _same_factor_nearby(tape: Tape, edges: Edges, k: int, rerunner: Rerunner | None) -> bool | None:
    """One point cannot tell a factor from a coincidence, so try another."""
    size = abs(tape.operands[edges.user[k]][edges.position[k]]) or 1.0
    shift = 0.05 * min(1.0, 1 / size)
    low, middle, high = (_probe(tape, edges, k, rerunner, shift * s) for s in (0.98, 1, 1.02))
    expected = (high[0] - low[0]) / (0.04 * shift * size) * edges.rule[k] / edges.measured.slope[k]
    if not np.isfinite(expected - middle[1]) or not expected:
        return None
    return bool(abs(expected - middle[1]) <= 1e-4 * abs(expected))


def _rule_fault(tape: Tape, edges: Edges, k: int) -> Fault:
    i, position, found = edges.user[k], edges.position[k], edges.measured
    op, given = tape.ops[i], float(edges.rule[k])
    assert op is not None
    rule = op.source[1 + position] if op.source else tape.users_rules.get(i)
    place = place_of(rule) or (None if tape.is_foreign else op.defined_at)
    which = f" for input {position + 1}" if len(tape.inputs[i]) > 1 else ""
    measured = f"{found.slope[k]:.8g}"
    if found.left[k] != found.right[k]:
        measured = f"{found.left[k]:.8g} on the left and {found.right[k]:.8g} on the right"
    statement = (
        f"{_call(tape, i)}: its rule{which}{in_brackets(place)} "
        f"gives the slope {given:.8g}, but nudging gives {measured}"
    )
    group = (tape.op_name(i), which if op.rules else "")
    slope, bound = float(found.slope[k]), float(found.bound[k])
    return Fault(i, "rule", group, tape.name(i), statement, given, slope, bound, place=place)


def _call(tape: Tape, i: int) -> str:
    op, label = tape.ops[i], tape.label(i)
    assert op is not None
    call = op.describe(tape.operands[i], ".6g").replace(op.name, tape.op_name(i), 1)
    return f"{label} = {call}" if label else call


def _misbehaving_closures(tape: Tape) -> list[Fault]:
    """Closures that would pass in a graph where each node is used once, with a gradient of 1."""
    faults = []
    for i, closure in tape.users_rules.items():
        slopes = tape.partials(i)
        size = 3 * max(map(abs, slopes), default=np.nan) or 1.0
        if not np.isfinite(size):
            continue
        added = tape.try_closure(i, [1.0] + [size] * len(slopes))[1:]
        scaled = tape.try_closure(i, [-0.75] + [0.0] * len(slopes))[1:]
        if not _all_match(added, [size + s for s in slopes], 1e-9 * size):
            cause = "the gradient is overwritten instead of added, so write +="
        elif not _all_match(scaled, [-0.75 * s for s in slopes], 0):
            cause = "the slope is not multiplied by the result's gradient, out.grad"
        else:
            continue
        place, name = place_of(closure), tape.name(i)
        says = f"{_call(tape, i)}: its closure{in_brackets(place)} is at fault"
        faults.append(Fault(i, "rule", tape.op_name(i), name, says, 0, 0, 0, cause, place=place))
    return faults


def _all_match(found: list[float], expected: list[float], bound: float) -> bool:
    return all(matches(a, b, bound) for a, b in zip(found, expected, strict=True))
