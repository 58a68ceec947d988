"""Telling the nodes where an error comes in from those that only inherit it.

A claim that follows by the chain rule from the claims downstream adds no error of its own.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from nodegrad.check.causes import Fault, matches
from nodegrad.check.chain_rule import times
from nodegrad.check.claims import Claims
from nodegrad.check.local_derivatives import Edges
from nodegrad.check.verdicts import Verdicts
from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.ops import DOT, SUM
from nodegrad.graph.tape import Tape


class _Followed:
    """What the claims downstream of each node imply for it.

    expected, slack: the gradient that follows from them, and how closely
    spoilt:          one of them is wrong
    shares:          for a wrong node, what each of its uses contributes
    """

    def __init__(self, edges: Edges, claims: Claims, wrong: list[bool]) -> None:
        count = len(wrong)
        self.expected, self.slack = [0.0] * (count - 1) + [1.0], [0.0] * count
        self.spoilt = [False] * count
        self.shares: dict[int, list[float]] = {i: [] for i in range(count) if wrong[i]}
        # Stored gradients came from the rules, right or wrong. A user's owe nothing to them.
        slopes = (edges.rule if claims.stored else edges.measured.slope).tolist()
        errors = [0.0] * len(slopes) if claims.stored else edges.measured.bound.tolist()
        numbers, typed = claims.numbers.tolist(), claims.slack.tolist()
        for k in reversed(range(len(slopes))):
            i, j, slope = edges.user[k], edges.source[k], slopes[k]
            given = numbers[i] == numbers[i]
            arriving, doubt = (numbers[i], typed[i]) if given else (self.expected[i], self.slack[i])
            flow = times(arriving, slope)
            self.expected[j] += flow
            self.slack[j] += 1e-9 * abs(flow) + doubt * abs(slope) + abs(arriving) * errors[k]
            if slope and (wrong[i] or (self.spoilt[i] and not given)):
                self.spoilt[j] = True
            if j in self.shares:
                self.shares[j].append(flow)


def own_faults(
    tape: Tape, edges: Edges, claims: Claims, verdicts: Verdicts, blamed: Collection[int]
) -> list[Fault]:
    """The nodes whose own gradient is at fault, given those already `blamed` for their rules.

    A claim that does not follow from right ones is wrong, however loose its measurement.
    """
    followed = _Followed(edges, claims, verdicts.wrong.tolist())
    astray = abs(claims.numbers - followed.expected) > followed.slack + claims.slack + 1e-300
    after_blamed = {j for i in blamed for j in tape.inputs[i]}
    # A closure that misbehaves leaves its inputs astray, which is no fault of theirs.
    excused = {j for i in blamed for j in (tape.inputs[i] if i in tape.users_rules else ())}
    excused.update(i for i in blamed if tape.ops[i] is None)

    faults = []
    for i in np.flatnonzero(astray | verdicts.wrong)[::-1].tolist():
        if i in excused or i in claims.unanswered:
            continue
        sure = not followed.spoilt[i] and (claims.stored or not verdicts.bent[i])
        if astray[i] and (verdicts.wrong[i] or sure):
            verdicts.wrong[i], verdicts.kink[i] = True, False
            faults.append(_stray(tape, i, claims, verdicts, followed))
        elif (
            verdicts.wrong[i]
            and verdicts.bent[i]
            and not followed.spoilt[i]
            and i not in after_blamed
        ):
            fault = _fault(tape, i, claims.numbers[i], "nudging it gives", verdicts.numeric[i], 0)
            if verdicts.left[i] == verdicts.right[i]:
                fault.cause = "kink rules composed to a wrong slope where a true one exists"
            faults.append(fault)
    if claims.stored and _left_over(tape, edges, verdicts, faults):
        for fault in faults:
            fault.cause = "only leaves are off, as when zero_grad is forgotten"
    return faults


def _left_over(tape: Tape, edges: Edges, verdicts: Verdicts, faults: list[Fault]) -> bool:
    """Whether an earlier pass explains the faults, and neither a wrong partial nor order does."""
    if any(tape.ops[i] for i in np.flatnonzero(verdicts.wrong)):
        return False
    if all(f.cause or not f.given or matches(-f.given, f.expected, f.bound) for f in faults):
        return False
    # A wrong order shows only behind a node that is used twice.
    clear = [
        f for f in faults if all(len(tape.consumers[i]) < 2 for i in tape.consumers[f.position])
    ]
    ratios = [f.given / f.expected for f in clear if f.expected]
    repeated = len(ratios) > 1 and ratios[0] > 1.5  # the same pass, several times over
    if repeated and all(matches(ratio, np.round(ratios[0]), 0) for ratio in ratios):
        return True
    # A term of a sum has no partial to get wrong.
    multiplied = {
        j
        for i, j, slope in zip(edges.user, edges.source, edges.rule, strict=True)
        if slope != 1 or not ((op := tape.ops[i]) and (op.linear or op in (SUM, DOT)))
    }
    return any(f.given and f.position not in multiplied for f in clear)


def _stray(tape: Tape, i: int, claims: Claims, verdicts: Verdicts, followed: _Followed) -> Fault:
    given, expected, slack = claims.numbers[i], followed.expected[i], followed.slack[i]
    true = not verdicts.bent[i] and matches(
        expected, verdicts.numeric[i], slack + verdicts.bound[i]
    )
    source = "nudging it gives" if true else "the nodes that use it give"
    fault = _fault(
        tape, i, given, source, verdicts.numeric[i] if true else expected, slack + claims.slack[i]
    )
    shares = followed.shares.get(i, [])
    if len(shares) > 1 and given and any(matches(given, share, slack) for share in shares):
        fault.cause = "it is one use's share alone, overwritten instead of added"
    return fault


def _fault(tape: Tape, i: int, given: float, source: str, expected: float, bound: float) -> Fault:
    op, (role, place) = tape.ops[i], tape.neurons.get(i, ("", None))
    what = f" in layer {place.layer}" if place else ""
    if op and op is not CLOSURE and not place:
        what = f" = {op.describe(tape.operands[i], '.6g')}"
    statement = f"{tape.name(i)}{what} has the gradient {given:.8g}, but {source} {expected:.8g}"
    group, numbers = (role, place and place.family), (float(given), float(expected), float(bound))
    return Fault(i, "gradient", group, tape.name(i), statement, *numbers)
