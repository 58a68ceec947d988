"""A whole check of a tape: measure, weigh, blame and report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nodegrad.check.causes import Fault, explain
from nodegrad.check.chain_rule import Chained
from nodegrad.check.claims import Claims
from nodegrad.check.culprits import own_faults
from nodegrad.check.end_to_end import end_to_end
from nodegrad.check.faulty_rules import faulty_rules, measure_closures
from nodegrad.check.finite_differences import Array, Slopes
from nodegrad.check.local_derivatives import Edges
from nodegrad.check.report import Report, Row, make_rows
from nodegrad.check.rerun import Rerunner
from nodegrad.check.step_selection import agree
from nodegrad.check.verdicts import MARGIN, Verdicts
from nodegrad.engine import Value
from nodegrad.graph.sweep import FloatSweep
from nodegrad.graph.tape import Tape

# Given the graph's slope by each node: some leaves, and the whole function's slope by those.
ByArguments = Callable[[Array], tuple[Sequence[int], Slopes]]

_RERUN_BUDGET = 500  # arguments × nodes; past this, all are first nudged at once
_NO_FORMULA = "it is behind a _backward closure: pass the function, as in gradcheck(f, x)"
_UNKNOWN_OP = (
    "it is behind a node whose value no known op gives from its inputs: check before the update "
    "step, compute in float64, and see that the node lists all its inputs"
)
_UNSTEADY = "the function must be rerun and is not deterministic: seed it"
_TOO_ROUGH = "no step is small enough to measure an op here: try another point"


def check_tape(
    tape: Tape,
    claims: Claims,
    rerunner: Rerunner | None = None,
    arguments: Sequence[Value] = (),
    by_arguments: ByArguments | None = None,
) -> Report:
    """With a `rerunner`, closures are measured too, and so is the function by its `arguments`.

    A function of someone else's nodes cannot be watched, and brings `by_arguments` instead.
    """
    closure_note = _TOO_ROUGH if rerunner else _UNKNOWN_OP if tape.is_foreign else _NO_FORMULA
    # With no closure and no `.data`, the graph is all that there is to the function.
    if rerunner and not (tape.closures or rerunner.first.reads_data):
        rerunner = None
    if rerunner and not rerunner.repeats():
        rerunner, closure_note = None, _UNSTEADY
    edges = Edges(tape, with_closures=rerunner is not None)
    if rerunner:
        measure_closures(tape, edges, rerunner)
    rule_faults, leeway = faulty_rules(tape, edges, rerunner)
    local = Chained(tape, edges, leeway)
    nudges, nudged = end_to_end(tape, local)
    verdicts = Verdicts(
        claims, local, nudges, _by_rules(tape, not claims.stored and local.bent.any())
    )
    if closure_note is _UNSTEADY:
        verdicts.numeric[[tape.index[x] for x in arguments]] = np.nan

    faults = rule_faults if claims.stored else []
    footnotes = _scope(tape, nudged)
    if rerunner:
        by_arguments = partial(_rerun_suspects, tape, rerunner, arguments)
    if by_arguments:
        faults += _missing_paths(tape, claims, verdicts, *by_arguments(verdicts.numeric))
    faults += own_faults(tape, edges, claims, verdicts, {fault.position for fault in faults})
    # A path that the graph lacks is no fault of a claim that has it.
    faults = [f for f in faults if claims.stored or f.kind != "path" or verdicts.wrong[f.position]]
    remarks = explain(faults)

    listed = claims.listed
    columns = [claims.numbers, verdicts.numeric, verdicts.bound, verdicts.left, verdicts.right]
    columns += [verdicts.wrong, verdicts.kink]
    places = [(tape.nodes[i], tape.name(i)) for i in listed]
    rows = dict(zip(listed, make_rows(places, *(c[listed] for c in columns)), strict=True))
    _annotate(tape, rows, faults, closure_note)
    for i in claims.unanswered:
        rows[i].note = "unanswered"
    notes = dict.fromkeys(row.note for row in rows.values() if row.verdict == "unresolved")
    remarks += [f"A gradient is unresolved where {note}." for note in notes]
    culprits = [tape.nodes[i] for i in sorted({fault.position for fault in faults})]
    labels = [tape.label(i) for i in listed]
    locations = [fault.place for fault in faults if fault.place]
    root, style = tape.nodes[-1], "table" if claims.stored else "marked"
    return Report([*rows.values()], remarks, root, labels, culprits, footnotes, locations, style)


def _by_rules(tape: Tape, needed: bool | np.bool_) -> Array:
    """What the engine's own conventions at kinks give, which a claim may follow."""
    totals = FloatSweep(tape).run([(len(tape) - 1, 1.0)]) if needed else {}
    return np.array([totals.get(i, 0.0) for i in range(len(tape))])


def _leaking(tape: Tape, rerunner: Rerunner, leaves: Sequence[Value]) -> list[Value]:
    """Those leaves that reach the result outside the graph, found by halving."""
    if not rerunner.leaks(tape, leaves):
        return []
    if len(leaves) <= 8:
        return list(leaves)
    half = len(leaves) // 2
    return _leaking(tape, rerunner, leaves[:half]) + _leaking(tape, rerunner, leaves[half:])


def _rerun_suspects(
    tape: Tape, rerunner: Rerunner, arguments: Sequence[Value], numeric: Array
) -> tuple[Sequence[int], Slopes]:
    """The leaves that may have a path outside the graph, and the function's slope by each."""
    older = [
        x
        for x, op in zip(tape.nodes, tape.ops, strict=True)
        if not op and x not in rerunner.numbers
    ]
    suspects = _leaking(tape, rerunner, [*arguments, *older])
    if tape.closures:  # one of them may have left an input out
        slopes = numeric[[tape.index[x] for x in arguments]]
        is_cheap = len(arguments) * len(tape) < _RERUN_BUDGET
        suspects += arguments if is_cheap or not rerunner.moves_by(arguments, slopes) else ()
    lanes = sorted({tape.index[x] for x in suspects})
    lanes = [i for i in lanes if np.isfinite(numeric[i])]
    return lanes, rerunner.slopes([(tape.nodes[i], rerunner.root) for i in lanes], numeric[lanes])


def _missing_paths(
    tape: Tape, claims: Claims, verdicts: Verdicts, leaves: Sequence[int], found: Slopes
) -> list[Fault]:
    """Where the whole function's slope by a leaf is not what its graph accounts for."""
    lanes = np.array(leaves, dtype=int)
    bounds = MARGIN * (found.bound + verdicts.bound[lanes])
    gaps = abs(found.left - found.right) + abs(verdicts.left - verdicts.right)[lanes]
    bounds += gaps / 2  # at a kink, the slope is the middle of two
    missed = ~agree(verdicts.numeric[lanes], found.slope, bounds)
    missed &= np.isfinite(found.slope - verdicts.numeric[lanes])
    faults = []
    for k in np.flatnonzero(missed).tolist():
        i, slope = leaves[k], found.slope[k]
        statement = (
            f"The result moves with {tape.name(i)} at a slope of {slope:.8g}, but the graph "
            f"accounts for {verdicts.numeric[i]:.8g}"
        )
        cause = "an input is missing from _children, or is used through .data"
        verdicts.numeric[i], verdicts.bound[i] = slope, bounds[k]
        verdicts.wrong[i] = not agree(claims.numbers[i], slope, bounds[k] + claims.slack[i])
        faults.append(Fault(i, "path", "path", tape.name(i), statement, 0, 0, 0, cause))
    return faults


def _annotate(tape: Tape, rows: dict[int, Row], faults: list[Fault], closure_note: str) -> None:
    behind_closure = tape.upstream(j for i in tape.closures for j in tape.inputs[i])
    for i, row in rows.items():
        if row.verdict == "unresolved":
            row.note = (
                closure_note if i in behind_closure or closure_note is _UNSTEADY else _TOO_ROUGH
            )
        elif row.verdict == "wrong" and faults:
            row.note = "inherited"
    for fault in faults:
        if fault.position in rows:
            row, words = rows[fault.position], ("its rule" * (fault.kind == "rule"), fault.cause)
            row.culprit, row.fault, row.note = True, fault.kind, ", ".join(filter(None, words))


def _scope(tape: Tape, nudged: Array) -> list[str]:
    if nudged.all():
        return []
    leaves = all(nudged[i] for i, op in enumerate(tape.ops) if op is None)
    return [
        f"Every node was measured locally. To stay within budget, {nudged.sum():,} were nudged "
        f"end to end: {'the leaves and ' * leaves}a seeded sample."
    ]
