"""Verdicts on a graph's gradients, and the nodes that are to blame."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from nodegrad.check.causes import Fault, explain, matches
from nodegrad.check.chain import Chained, is_loose
from nodegrad.check.ladder import Slopes
from nodegrad.check.local import Edges
from nodegrad.check.measure import agree
from nodegrad.check.replay import end_to_end
from nodegrad.check.report import Report, Row, verdicts
from nodegrad.check.rerun import Rerunner
from nodegrad.check.rules import faulty_rules, measure_closures
from nodegrad.engine import Value
from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.tape import Tape

_MARGIN = 10  # end-to-end bounds rest on an estimate of the root's rounding, so we widen them
_NO_FORMULA = "behind a _backward closure: pass the function, as in gradcheck(f, x)"
_UNSTEADY = "behind a closure, and the function is not deterministic: seed it or fix its mask"
_TOO_ROUGH = "no step is small enough to measure an op here: try another point"


class Judge:
    """Checks the gradients stored on a tape's nodes, or those in `claimed` by position."""

    def __init__(
        self,
        tape: Tape,
        claimed: dict[int, float] | None,
        rerunner: Rerunner | None = None,
        arguments: Sequence[Value] = (),
    ) -> None:
        self.tape, self.stored = tape, claimed is None
        self.claims = dict(enumerate(float(n.grad) for n in tape.nodes)) if self.stored else claimed
        assert self.claims is not None
        self.listed = list(self.claims)
        self.analytic = np.full(len(tape), np.nan)
        self.analytic[self.listed] = list(self.claims.values())
        self.typed = np.zeros(len(tape))
        if not self.stored:
            self.typed[self.listed] = [_last_digit(x) for x in self.claims.values()]

        self.closure_note = _NO_FORMULA
        if rerunner and not rerunner.repeats():
            rerunner, self.closure_note = None, _UNSTEADY
        self.edges = Edges(tape, with_closures=rerunner is not None)
        if rerunner:
            measure_closures(tape, self.edges, rerunner)
            self.closure_note = _TOO_ROUGH
        faults, leeway = faulty_rules(tape, self.edges, with_closures=rerunner is not None)
        self.faults = faults if self.stored else []
        self.local = Chained(tape, self.edges, leeway)
        self.nudges, self.nudged = end_to_end(tape, self.local)
        self._combine()
        if rerunner and arguments:
            self._rerun_from(arguments, rerunner)
        self._blame()

    def _combine(self) -> None:
        """One number for each node from its two measurements, and whether the claim fits both."""
        local, nudges = self.local, self.nudges
        far_bound = _MARGIN * nudges.bound
        far_kink = abs(nudges.left - nudges.right) > far_bound
        # Chained one-sided slopes miss two inputs of one kink moving together. Nudges see that.
        gap = np.maximum(abs(local.left - local.right), abs(self.analytic - local.slope))
        decisive = local.bent & (far_kink | (far_bound < 0.01 * gap))
        sharper = ~local.bent & ~nudges.kink & (far_bound < np.nan_to_num(local.bound, nan=np.inf))
        use_far = decisive | sharper | (np.isnan(local.slope) & np.isfinite(nudges.slope))
        self.numeric = np.where(use_far, nudges.slope, local.slope)
        self.bound = np.where(use_far, far_bound, local.bound)
        self.left = np.where(use_far, nudges.left, local.left)
        self.right = np.where(use_far, nudges.right, local.right)

        fits = agree(self.analytic, self.numeric, self.bound + self.typed)
        split = abs(self.left - self.right) > self.bound
        self.kink = np.where(use_far, far_kink, local.bent & (split | ~fits))
        error = abs(self.analytic - nudges.slope)
        refuted = ~local.bent & ~nudges.kink & (error > 100 * (far_bound + local.bound))
        refuted &= ~agree(self.analytic, nudges.slope, self.typed)
        self.wrong = ~self.kink & ~np.isnan(self.numeric) & (~fits | refuted)

    def _rerun_from(self, arguments: Sequence[Value], rerunner: Rerunner) -> None:
        """Nudge the arguments themselves, which finds paths that the graph does not hold."""
        tape = self.tape
        lanes = [tape.index[x] for x in arguments if x in tape.index]
        lanes = [i for i in lanes if np.isfinite(self.numeric[i]) and not self.local.bent[i]]
        pairs = [(tape.nodes[i], rerunner.root) for i in lanes]
        found: Slopes = rerunner.slopes(pairs, self.numeric[lanes])
        bounds = _MARGIN * (found.bound + self.bound[lanes])
        # A feature too fine for the root's own rounding is not a path that the graph lacks.
        missed = ~agree(self.numeric[lanes], found.slope, bounds) & np.isfinite(found.slope)
        for k in np.flatnonzero(missed & ~found.kink):
            i, slope = lanes[k], found.slope[k]
            statement = (
                f"The result moves with {tape.name(i)} at a slope of {slope:.8g}, but the graph "
                f"accounts for {self.numeric[i]:.8g}"
            )
            cause = "an input is missing from _children, or is used through .data"
            self.faults.append(Fault(i, "path", tape.name(i), statement, 0, 0, 0, cause))
            self.numeric[i], self.bound[i] = slope, bounds[k]
            self.wrong[i] = not agree(self.analytic[i], slope, bounds[k])

    def _blame(self) -> None:
        """Find the claims that do not follow from those downstream. The others only inherit."""
        tape, measured = self.tape, self.edges.measured
        slopes = (self.edges.rule if self.stored else measured.slope).tolist()
        errors = (0 * self.edges.rule if self.stored else measured.bound).tolist()
        claims, typed = self.analytic.tolist(), self.typed.tolist()
        wrong, kink = self.wrong.tolist(), self.kink.tolist()
        expected, slack = [0.0] * len(tape), [0.0] * len(tape)
        spoilt = [False] * len(tape)  # some node that uses this one is wrong
        flows: dict[int, list[float]] = {i: [] for i in np.flatnonzero(self.wrong).tolist()}
        expected[-1] = 1.0
        for k in range(len(slopes) - 1, -1, -1):
            i, j = self.edges.user[k], self.edges.source[k]
            given = claims[i] == claims[i]
            arriving, doubt = (claims[i], typed[i]) if given else (expected[i], slack[i])
            if slopes[k]:
                flow = arriving * slopes[k] if arriving else 0.0
                expected[j] += flow
                slack[j] += 1e-9 * abs(flow) + doubt * abs(slopes[k]) + abs(arriving) * errors[k]
                spoilt[j] = spoilt[j] or wrong[i] or (spoilt[i] and not given)
                if j in flows:
                    flows[j].append(flow)

        blamed = {fault.position for fault in self.faults}
        after_blamed = {j for i in blamed for j in tape.inputs[i]}
        astray = abs(self.analytic - expected) > np.array(slack) + self.typed + 1e-300
        astray |= np.isinf(self.analytic) & np.isfinite(expected)
        for i in np.flatnonzero(astray | self.wrong)[::-1].tolist():
            if i in blamed and tape.ops[i] is None:
                continue
            behind_bad_closure = i in after_blamed and any(
                user in blamed and tape.ops[user] is CLOSURE for user in tape.consumers[i]
            )
            if astray[i] and not behind_bad_closure:
                if wrong[i] or (not spoilt[i] and (self.stored or not self.local.bent[i])):
                    self.wrong[i], self.kink[i] = True, False
                    self.faults.append(self._own_fault(i, expected[i], slack[i], flows.get(i, [])))
            elif self.local.bent[i] and not (kink[i] or spoilt[i] or i in after_blamed):
                fault = self._own_fault(i, self.numeric[i], self.bound[i], [])
                fault.cause = "kink rules composed to a wrong slope where a true one exists"
                self.faults.append(fault)
        self._hint_at_zero_grad()

    def _own_fault(self, i: int, expected: float, slack: float, flows: list[float]) -> Fault:
        tape, given = self.tape, float(self.analytic[i])
        op, (role, place) = tape.ops[i], tape.neurons.get(i, ("", None))
        layer = place.layer if place else 0
        what = f" = {op.describe(tape.operands[i], '.6g')}" if op and op is not CLOSURE else ""
        statement = (
            f"{tape.name(i)}{f' in layer {layer}' if role else what} has the gradient {given:.8g}, "
            f"but the nodes that use it give {expected:.8g}"
        )
        if self.local.bent[i] or matches(expected, self.numeric[i], slack + self.bound[i]):
            statement = statement.replace("the nodes that use it give", "nudging it gives")
        fault = Fault(i, (role, layer), tape.name(i), statement, given, expected, slack)
        if len(flows) > 1 and given and any(matches(given, flow, slack) for flow in flows):
            fault.cause = "it is one use's share alone, overwritten instead of added"
        return fault

    def _hint_at_zero_grad(self) -> None:
        if self.stored and all(self.tape.ops[i] is None for i in np.flatnonzero(self.wrong)):
            for fault in self.faults:
                if fault.kind == ("", 0) and fault.given and "kink" not in fault.cause:
                    flipped = matches(-fault.given, fault.expected, fault.bound)
                    fault.cause = "" if flipped else "only leaves are off: was zero_grad forgotten?"

    def report(self) -> Report:
        tape = self.tape
        remarks = [remark.replace("?.", "?") for remark in explain(self.faults)]
        verdict = verdicts(self.wrong, self.kink, self.numeric)
        loose = is_loose(self.numeric, self.bound)
        columns = (self.analytic, self.numeric, self.bound, verdict, self.left, self.right, loose)
        cells = zip(*(column[self.listed].tolist() for column in columns), strict=True)
        rows = {
            i: Row(tape.nodes[i], tape.name(i), *c) for i, c in zip(self.listed, cells, strict=True)
        }
        self._annotate(rows)
        for note in dict.fromkeys(r.note for r in rows.values() if r.verdict == "unresolved"):
            remarks.append(f"Some gradients could not be measured, {note}.")
        culprits = [tape.nodes[i] for i in sorted({f.position for f in self.faults})]
        labels = [tape.label(i) for i in self.listed]
        return Report(list(rows.values()), remarks, tape.nodes[-1], labels, culprits, self._scope())

    def _annotate(self, rows: dict[int, Row]) -> None:
        behind_closure: set[int | None] = set()
        if CLOSURE in self.tape.ops:
            for i in range(len(self.tape) - 1, -1, -1):
                if self.tape.ops[i] is CLOSURE or i in behind_closure:
                    behind_closure.update(self.tape.inputs[i])
        for i, row in rows.items():
            if row.verdict == "unresolved":
                row.note = self.closure_note if i in behind_closure else _TOO_ROUGH
            elif row.verdict == "wrong" and self.faults:
                row.note = "inherited"
        for fault in self.faults:
            if row := rows.get(fault.position):  # type: ignore[assignment]
                row.culprit = True
                own_rule = "its rule" if row.verdict != "wrong" or fault.of_rule else ""
                row.note = ", ".join(filter(None, [own_rule, fault.cause]))

    def _scope(self) -> list[str]:
        count = int(self.nudged.sum())
        if count == len(self.tape):
            return []
        leaves = all(self.nudged[i] for i, op in enumerate(self.tape.ops) if op is None)
        return [
            f"Every node was measured locally. To stay within budget, {count:,} were nudged end "
            f"to end: {'the leaves and ' * leaves}a seeded sample."
        ]


def _last_digit(claim: float) -> float:
    """Half a unit in the last place of a number that was typed to three digits or more."""
    _, digits, exponent = Decimal(repr(claim)).normalize().as_tuple()
    return 0.5 * 10.0**exponent if 3 <= len(digits) <= 12 and isinstance(exponent, int) else 0.0
