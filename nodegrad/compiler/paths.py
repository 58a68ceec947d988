"""The compiled paths through one function.

Where a function branches on a value, its trace holds a guard, and its code takes only the calls
that go the same way. Any other tries the other paths, then earns one of its own, or runs eagerly.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler import CannotCompile, ChangesState
from nodegrad.compiler.cost import Budget, without_collecting
from nodegrad.compiler.kernels.interpreted import Interpreted
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.compiler.tracing.trace import Trace
from nodegrad.engine.modes import mode

Rows = NDArray[np.int64]
Build = Callable[[Trace, bool], Any]  # the kernel for a trace, perhaps an interpreted one
_Result = TypeVar("_Result")

MOST_PATHS = 32
_TRY, _MOST_WASTED = 2e-5, 0.05  # seconds
_TOO_MANY = (
    "it branches in too many ways. Choose with nodegrad.where or nodegrad.maximum in place of if "
    "and max, and look up with nodegrad.take"
)


class Path:
    def __init__(self, trace: Trace, build: Build) -> None:
        self.trace, self.kernel = trace, build(trace, trace.runs_to_wait > 0)
        self.runs_left = trace.runs_to_wait if type(self.kernel) is Interpreted else np.inf
        self.router: Any = None  # the forward pass alone, which finds the rows that go this way


class Paths:
    """`around` is what the function can reach. All paths are stale once that has changed."""

    def __init__(self, first: Trace, build: Build, around: Surroundings, budget: Budget) -> None:
        self.build, self.around, self.budget = build, around, budget
        self.all = [Path(first, build)]
        self.eager_seconds = first.cost.eager
        self.calls, self.next_check, self.wasted = 0, 1, 0.0
        self.native_runs = self.eager_runs = 0

    def first_that(
        self, attempt: Callable[[Path], _Result | None], trace: Callable[[], Trace]
    ) -> _Result | None:
        """One call. An attempt gives None if its path cannot take it."""
        for path in self.all:
            if (found := attempt(path)) is not None:
                self.ran(path, 1)
                return found
            self.wasted += _TRY + path.trace.cost.eager / 200
        if (new := self._grown(trace, 1)) and (found := attempt(new)) is not None:
            self.ran(new, 1)
            return found
        self._went_eagerly(1)
        return None

    def share_out(
        self,
        rows: Rows,
        attempt: Callable[[Path, Rows], Rows],
        trace: Callable[[int], Trace],
        eagerly: Callable[[Rows], object],
    ) -> None:
        """Many rows. An attempt takes those that it can, and gives back the others."""
        if len(rows) > 1 and self.around.streams and not mode.evaluating:
            for row in rows.reshape(-1, 1):  # dropout's numbers must be drawn in the rows' order
                self.share_out(row, attempt, trace, eagerly)
            return
        untried = self.all.copy()
        while len(rows):
            one = int(rows[self.budget.refusals % len(rows)])
            path = untried.pop(0) if untried else self._grown(partial(trace, one), len(rows))
            if not path:
                self._went_eagerly(len(rows))
                eagerly(rows)
                return
            count, rows = len(rows), attempt(path, rows)
            self.wasted += _TRY * (len(rows) == count)
            self.ran(path, count - len(rows))

    def ran(self, path: Path, count: int) -> None:
        if path.trace.draws:
            path.trace.use_up_draws(count)
        self.budget.credit += count * self.eager_seconds
        self.wasted -= count * self.eager_seconds
        self.native_runs += count
        path.runs_left -= count
        if path.runs_left < 0:
            path.runs_left = np.inf
            with contextlib.suppress(CannotCompile):  # it is too long, so it stays as it is
                path.kernel = without_collecting(partial(self.build, path.trace, False))

    def _went_eagerly(self, count: int) -> None:
        self.budget.waited(count * self.eager_seconds)
        self.wasted -= count * self.eager_seconds / 5
        self.eager_runs += count
        if self.all[0].trace.outcomes and self.eager_runs > 100 + 20 * self.native_runs:
            self.budget.warn(_TOO_MANY)

    def is_futile(self) -> bool:
        """Whether trying the paths takes longer than they save. If so, it warns."""
        is_futile = self.wasted > _MOST_WASTED and bool(self.all[0].trace.outcomes)
        if is_futile:
            self.budget.warn(_TOO_MANY)
        return is_futile

    def _grown(self, trace: Callable[[], Trace], count: int) -> Path | None:
        """A new path, unless the call only left some op's domain, or compiling would not pay."""
        first = self.all[0].trace
        if not first.outcomes:
            return None
        price = first.cost.recording if len(self.all) < MOST_PATHS else np.inf
        if count * self.eager_seconds < price and not self.budget.grants(price):
            return None
        try:
            new = trace()
            if any(new.outcomes == path.trace.outcomes for path in self.all):
                return None
            path = Path(new, self.build)
        except ChangesState:
            raise
        except CannotCompile:  # eager code does it, or raises the function's own error
            return None
        self.all = [*self.all, path]
        self.next_check = self.calls + 1
        return path
