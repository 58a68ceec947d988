"""A whole check of a tape: measure, weigh, blame and report."""

from __future__ import annotations

import random
from collections.abc import Sequence

import numpy as np

from nodegrad.check.causes import Fault, explain
from nodegrad.check.chain_rule import Chained
from nodegrad.check.culprits import own_faults
from nodegrad.check.end_to_end import end_to_end
from nodegrad.check.faulty_rules import faulty_rules, measure_closures
from nodegrad.check.finite_differences import Array
from nodegrad.check.local_derivatives import Edges
from nodegrad.check.report import Report, Row, make_rows
from nodegrad.check.rerun import Rerunner
from nodegrad.check.step_selection import agree
from nodegrad.check.verdicts import MARGIN, Claims, Verdicts
from nodegrad.engine import Value
from nodegrad.graph.tape import Tape

_RERUN_BUDGET = 20_000  # arguments × nodes
_NO_FORMULA = "it is behind a _backward closure: pass the function, as in gradcheck(f, x)"
_UNSTEADY = "it is behind a closure and the function is not deterministic: seed it"
_TOO_ROUGH = "no step is small enough to measure an op here: try another point"


def check_tape(
    tape: Tape, claims: Claims, rerunner: Rerunner | None = None, arguments: Sequence[Value] = ()
) -> Report:
    """With a `rerunner`, closures are measured too, and so is the function by its `arguments`."""
    closure_note = _TOO_ROUGH if rerunner else _NO_FORMULA
    if rerunner and not rerunner.repeats():
        rerunner, closure_note = None, _UNSTEADY
    edges = Edges(tape, with_closures=rerunner is not None)
    if rerunner:
        measure_closures(tape, edges, rerunner)
    rule_faults, leeway = faulty_rules(tape, edges, with_closures=rerunner is not None)
    local = Chained(tape, edges, leeway)
    nudges, nudged = end_to_end(tape, local)
    verdicts = Verdicts(claims, local, nudges)

    faults = rule_faults if claims.stored else []
    footnotes = _scope(tape, nudged)
    if rerunner:
        most = max(8, _RERUN_BUDGET // len(tape))
        if len(arguments) > most:
            footnotes.append(f"The function was rerun for {most} of {len(arguments):,} arguments.")
            arguments = random.Random(0).sample(arguments, most)
        faults += _missing_paths(tape, claims, verdicts, rerunner, arguments)
    faults += own_faults(tape, edges, claims, verdicts, {fault.position for fault in faults})
    remarks = explain(faults)

    listed = claims.listed
    columns = [claims.numbers, verdicts.numeric, verdicts.bound, verdicts.left, verdicts.right]
    columns += [verdicts.wrong, verdicts.kink]
    places = [(tape.nodes[i], tape.name(i)) for i in listed]
    rows = dict(zip(listed, make_rows(places, *(c[listed] for c in columns)), strict=True))
    _annotate(tape, rows, faults, closure_note)
    notes = dict.fromkeys(row.note for row in rows.values() if row.verdict == "unresolved")
    remarks += [f"A gradient is unresolved where {note}." for note in notes]
    culprits = [tape.nodes[i] for i in sorted({fault.position for fault in faults})]
    labels = [tape.label(i) for i in listed]
    return Report(list(rows.values()), remarks, tape.nodes[-1], labels, culprits, footnotes)


def _missing_paths(
    tape: Tape, claims: Claims, verdicts: Verdicts, rerunner: Rerunner, arguments: Sequence[Value]
) -> list[Fault]:
    """Nudge the arguments and run the function again, which finds what the graph does not hold."""
    lanes = [tape.index[x] for x in arguments]
    lanes = [i for i in lanes if np.isfinite(verdicts.numeric[i]) and not verdicts.bent[i]]
    found = rerunner.slopes(
        [(tape.nodes[i], rerunner.root) for i in lanes], verdicts.numeric[lanes]
    )
    bounds = MARGIN * (found.bound + verdicts.bound[lanes])
    missed = ~agree(verdicts.numeric[lanes], found.slope, bounds) & np.isfinite(found.slope)
    faults = []
    for k in np.flatnonzero(missed & ~found.kink):
        i, slope = lanes[k], found.slope[k]
        statement = (
            f"The result moves with {tape.name(i)} at a slope of {slope:.8g}, but the graph "
            f"accounts for {verdicts.numeric[i]:.8g}"
        )
        cause = "an input is missing from _children, or is used through .data"
        verdicts.numeric[i], verdicts.bound[i] = slope, bounds[k]
        verdicts.wrong[i] = not agree(claims.numbers[i], slope, bounds[k])
        if claims.stored:
            faults.append(Fault(i, "path", "path", tape.name(i), statement, 0, 0, 0, cause))
    return faults


def _annotate(tape: Tape, rows: dict[int, Row], faults: list[Fault], closure_note: str) -> None:
    behind_closure = tape.upstream(j for i in tape.closures for j in tape.inputs[i])
    for i, row in rows.items():
        if row.verdict == "unresolved":
            row.note = closure_note if i in behind_closure else _TOO_ROUGH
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
