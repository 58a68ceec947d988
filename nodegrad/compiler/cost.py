"""Whether compiling pays.

Costs are rough seconds, worked out from counts and never read from a clock, so that the same
program makes the same choice and gets the same bits.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from typing import Any

from nodegrad.compiler import CannotCompile, Unavailable
from nodegrad.engine import Value
from nodegrad.engine.node import is_leaf, operands
from nodegrad.engine.topological import in_order

STARTING_LLVM = 0.11
STEP, PARAMETER = 3e-5, 1.5e-7  # what a step of an optimizer takes from Python


class Cost:
    """Of one eager run, forward and backward, and of one recording of it, given its results."""

    def __init__(self, results: Iterable[Any]) -> None:
        graph = in_order(out for out in results if isinstance(out, Value))
        counts = [len(operands(node)[0]) for node in graph if not is_leaf(node)]
        self.eager = 3e-6 + 1e-6 * len(counts) + 1e-7 * sum(counts)
        self.recording = 0.01 + 1.5e-4 * len(counts) + 3e-6 * sum(counts)


class Budget:
    """Recording again is earned by the time that native code saves, or slowly by waiting."""

    def __init__(self, free: int) -> None:
        self.free, self.credit, self.has_warned = free, 0.0, False

    def waited(self, seconds: float) -> None:
        self.credit += seconds / 5

    def grants(self, cost: float) -> bool:
        if self.free:
            self.free -= 1
        elif self.credit >= cost:
            self.credit -= cost
        else:
            self.warn("what it depends on changes too often for compiling to pay")
            return False
        return True

    def warn(self, why: str) -> None:
        """Say once why the work is done eagerly, at the user's own line."""
        if not self.has_warned:
            self.has_warned, frame, depth = True, sys._getframe(), 1
            while frame.f_back and frame.f_globals.get("__name__", "").startswith("nodegrad."):
                frame, depth = frame.f_back, depth + 1
            warnings.warn(f"running eagerly, which is slower: {why}", stacklevel=depth)

    def fall_back(self, refusal: CannotCompile, asked: bool) -> None:
        """Carry on without native code, unless that was demanded and could have been had."""
        if asked and not isinstance(refusal, Unavailable):
            raise refusal
        self.warn(str(refusal))
