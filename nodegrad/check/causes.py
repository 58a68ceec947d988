"""Naming the likely cause of a wrong number, and wording the remarks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from nodegrad.support.origins import Place
from nodegrad.support.words import listing

# What is wrong: the node's own gradient, what it passes back, or a path that the graph has lost.
FaultKind = Literal["gradient", "rule", "path"]


@dataclass
class Fault:
    """One thing that is wrong. Faults of the same `group` share a remark."""

    position: int  # of the node, or of the element of x
    kind: FaultKind
    group: Hashable
    name: str
    statement: str  # what was given and what was measured
    given: float
    expected: float
    bound: float
    cause: str = ""  # left empty, it is guessed from the numbers
    steady: bool | None = None  # whether it is off by the same factor nearby, if that was tried
    place: Place | None = None  # of the user's rule


def explain(faults: Sequence[Fault]) -> list[str]:
    """Fill in each fault's cause, and return a remark for each group of like faults."""
    alike: dict[Hashable, list[Fault]] = defaultdict(list)
    for fault in faults:
        alike[fault.group].append(fault)
    remarks = []
    for members in alike.values():
        steady = _steady_factor(members)
        groups: dict[str, list[Fault]] = defaultdict(list)
        for fault in members:
            fault.cause = fault.cause or _cause(
                fault, steady or bool(fault.steady), len(members) == 1
            )
            groups[fault.cause].append(fault)
        for cause, (first, *others) in sorted(groups.items(), key=lambda item: -len(item[1])):
            names = list(dict.fromkeys(f.name for f in others if f.name != first.name))
            likewise = f" Likewise {listing(names, 4)}." if names else ""
            remarks.append(f"{first.statement}{': ' + cause if cause else ''}.{likewise}")
    return remarks


def matches(a: float, b: float, bound: float) -> bool:
    return abs(a - b) <= bound + 1e-6 * abs(b)


def _steady_factor(faults: Sequence[Fault]) -> bool:
    """Whether different numbers are all off by one factor, which can then be no accident."""
    sharp = [f for f in faults if f.bound < 1e-6 * abs(f.expected) < math.inf]
    ratios = [f.given / f.expected for f in sharp]
    return len({abs(f.expected) for f in sharp}) > 1 and all(
        matches(ratio, ratios[0], 1e-5 * abs(ratio)) for ratio in ratios
    )


def _cause(fault: Fault, steady: bool, alone: bool) -> str:
    given, expected, bound = fault.given, fault.expected, fault.bound
    if given == 0:
        return "gradient missing"
    if not math.isfinite(given - expected):
        return ""
    if abs(expected) <= bound:
        return "nothing depends on it here"
    if fault.steady is False:
        return ""
    if matches(-given, expected, bound):
        return "sign flipped"
    ratio = given / expected
    if not 1e-9 < abs(ratio) < 1e9:
        return ""
    if abs(ratio - 1) < 1e-5:
        digits = int(-math.log10(abs(ratio - 1) or 1e-16))
        return f"it agrees to {digits} digits, so look for an epsilon in the cost, or float32"
    if any(given == float(f"{expected:.{digits}g}") for digits in (1, 2)):
        return "it rounds to yours, so give 3 significant digits or more"
    large = max(abs(ratio), 1 / abs(ratio))
    simple = Fraction(large).limit_denominator(12 if large < 10 else 1)
    if steady:
        return f"off by a constant factor {ratio:.6g}"
    if alone and large < 1e4 and matches(large, float(simple), 0):
        return f"off by a factor {ratio:.6g} here"
    return "close, but only the first digits agree" if abs(ratio - 1) < 0.03 else ""
