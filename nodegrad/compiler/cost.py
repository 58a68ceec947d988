"""Whether compiling pays.

Costs are rough seconds, worked out from counts and never read from a clock, so that the same
program makes the same choice and gets the same bits.
"""

from __future__ import annotations

import gc
import math
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from nodegrad.compiler import CannotCompile, Unavailable
from nodegrad.engine import Value
from nodegrad.engine.node import is_leaf, operands
from nodegrad.engine.topological import in_order

_Result = TypeVar("_Result")

STARTING_LLVM = 0.11
STEP, PARAMETER = 3e-5, 1.5e-7  # what a step of an optimizer takes from Python
_PATIENCE = 100  # refusals, during which a function may yet settle down


def eager_seconds(input_counts: Sequence[int]) -> float:
    return 1e-6 * len(input_counts) + 1e-7 * sum(input_counts)


class Cost:
    """Of one eager run, forward and backward, and of one recording of it.

    It is given how many inputs each result has, as recorded and as compiled.
    """

    def __init__(self, recorded: Sequence[int], compiled: Sequence[int]) -> None:
        self.eager = 3e-6 + eager_seconds(recorded)
        self.recording = 0.01 + 6e-6 * len(recorded) + 1.5e-4 * len(compiled) + 3e-6 * sum(compiled)


def cost_of(results: Iterable[Any]) -> Cost:
    graph = in_order(out for out in results if isinstance(out, Value))
    counts = [len(operands(node)[0]) for node in graph if not is_leaf(node)]
    return Cost(counts, counts)


class Budget:
    """Recording again is earned by the time that native code saves, or slowly by waiting."""

    def __init__(self, free: int) -> None:
        self.free, self.credit, self.has_warned = free, 0.0, False
        self.refusals = 0

    def waited(self, seconds: float) -> None:
        self.credit += seconds / 5

    def grants(self, cost: float) -> bool:
        if self.free and cost < math.inf:
            self.free -= 1
        elif self.credit >= cost:
            self.credit -= cost
        else:
            self.refusals += 1
            return False
        return True

    def grants_version(self, cost: float) -> bool:
        is_granted = self.grants(cost)
        if not is_granted and self.refusals > _PATIENCE:
            self.warn(
                "what it depends on changes too often for compiling to pay. Only Values, floats, "
                "ints, and arrays of float64 or int64 may change among its arguments at no cost"
            )
        return is_granted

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


def without_collecting(work: Callable[[], _Result]) -> _Result:
    """Compiling makes many objects and no garbage, so the collector would double its time."""
    was_on = gc.isenabled()
    try:
        gc.disable()
        return work()
    finally:
        if was_on:
            gc.enable()
