"""The verdict on each element of a hand-written gradient."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nodegrad.check.array_function import ArrayFunction
from nodegrad.check.finite_differences import Array, Slopes
from nodegrad.check.layout import Part
from nodegrad.check.precision import FLOAT32
from nodegrad.check.sampling import Directions
from nodegrad.check.step_selection import agree, near_slopes

_UNSTEADY = "f is not deterministic: seed it, or draw its random numbers outside it"
_TOO_ROUGH = "no step is small enough to measure f here: try another point"
_TOO_COARSE = "f rounds too coarsely to measure this: compute it in float64"
_NO_FUNCTION = "a kink or rounding may explain this number: pass the gradient as a function"
_NOT_COVERED = "the rest of its array cannot be measured at once here: pass sample=False"
_SEARCHES = 4  # in one array


class ArrayVerdicts:
    """For each lane of the function: whether it is wrong or at a kink, or why it is unresolved.

    `gradient_at` gives the claims at another point, if the user gave a function.
    """

    def __init__(
        self,
        function: ArrayFunction,
        claims: Array,
        precision: Array,
        slack: Array,
        gradient_at: Callable[[Array], Array] | None,
    ) -> None:
        self.function, self.gradient_at = function, gradient_at
        self.directions = Directions(function, claims, slack)
        self.analytic, self.precision, self.slack = (
            claims.flatten(),
            precision.ravel(),
            slack.ravel(),
        )
        self.found = Slopes.unknown(claims.size)
        self.is_measured, self.wrong, self.kink = np.zeros((3, claims.size), dtype=bool)
        self.beside = np.zeros(claims.size, dtype=bool)  # judged just off a kink
        self.why: dict[int, str] = {}

    def judge(self, elements: Array) -> None:
        """Measure these elements, and all the others in bulk."""
        layout = self.function.layout
        if len(elements) == len(layout.point):
            return self._measure(elements, 0.0)
        # Within a budget, an element far smaller than the others of its array is not chased.
        claims = np.nan_to_num(self.directions.claims, posinf=0, neginf=0)
        sizes = np.array([abs(claims[:, part.span]).mean() for part in layout.parts])
        self._measure(elements, np.tile(1e-5 * sizes[layout.owners(elements)], len(claims)))
        for part in layout.parts if self.function.steady else ():
            self._search(part)

    def is_wrong(self, part: Part) -> bool:
        return bool(self.wrong.reshape(len(self.function.centre), -1)[:, part.span].any())

    def unresolved_because(self, lane: int) -> str:
        return self.why.get(lane, _TOO_ROUGH if self.function.steady else _UNSTEADY)

    def _search(self, part: Part) -> None:
        for _ in range(_SEARCHES):
            measured = np.flatnonzero(self.is_measured[: len(self.function.layout.point)])
            suspect = None if self.is_wrong(part) else self.directions.suspect(part, measured)
            if suspect is None:
                return
            self._measure(np.array([suspect]), 0.0)
        if suspect is not None and not self.is_wrong(part):
            self._unresolve(np.array([suspect]), _NOT_COVERED)

    def _measure(self, elements: Array, enough: Array | float) -> None:
        function, x = self.function, self.function.layout.point
        lanes = (np.arange(len(function.centre))[:, None] * len(x) + elements).ravel()
        claims = self.analytic[lanes]
        found = function.slopes(x, lanes, claims, enough)
        self.found.put(lanes, found)
        self.is_measured[lanes], self.kink[lanes] = True, found.kink & ~np.isnan(claims)
        self.wrong[lanes] = ~self.kink[lanes] & self._disagree(lanes, claims, found)
        if function.precision > FLOAT32:
            is_coarse = ~self.wrong[lanes] & (found.bound > 0.25 * abs(found.slope))
            self._unresolve(lanes[is_coarse], _TOO_COARSE)
        elif not function.layout.widens:
            is_coarse = ~self.wrong[lanes] & (found.bound > 3e-3 * abs(claims).max())
            self._unresolve(lanes[is_coarse], _TOO_COARSE)
        if not self.gradient_at:
            self._doubt(lanes)
        elif self.kink[lanes].any():
            self._step_off_kinks(lanes[self.kink[lanes]], self.gradient_at)

    def _disagree(self, lanes: Array, claims: Array, found: Slopes) -> Array:
        allowed = found.bound + self.slack[lanes] + self.function.rtol * abs(found.slope)
        return ~np.isnan(found.slope) & ~agree(claims, found.slope, allowed)

    def _unresolve(self, lanes: Array, why: str) -> None:
        self.wrong[lanes] = self.kink[lanes] = False
        self.found.slope[lanes] = np.nan
        self.why |= dict.fromkeys(lanes.tolist(), why)

    def _near(self, lanes: Array, gaps: float) -> Array:
        found = self.found.take(lanes)
        bound = found.bound + self.slack[lanes]
        return near_slopes(self.analytic[lanes], found.left, found.right, bound, gaps)

    def _doubt(self, lanes: Array) -> None:
        """Bare numbers cannot be tried at another point, so some misses prove nothing."""
        claims, precision, kink = self.analytic[lanes], self.precision[lanes], self.kink[lanes]
        miss = abs(claims - self.found.slope[lanes])
        wrong = self.wrong[lanes] & ~(miss <= 1e3 * np.minimum(precision, FLOAT32) * abs(claims))
        cancelled = wrong & (miss < 8 * precision * abs(self.analytic).max())
        is_near = self._near(lanes, 4)
        fair = self._near(lanes, 0.5) | (is_near & (claims == 0))
        self.wrong[lanes] = wrong | (kink & ~fair)
        self._unresolve(lanes[cancelled | (kink & ~fair & is_near)], _NO_FUNCTION)

    def _step_off_kinks(self, kinks: Array, gradient_at: Callable[[Array], Array]) -> None:
        """The user's convention at a kink is unknown, so judge on both sides of it."""
        function, x, rng = self.function, self.function.layout.point, np.random.default_rng(0)
        size = max(1e-5, 30 * function.precision**0.67) * np.maximum(abs(x), 0.1)
        offset = size * rng.uniform(0.5, 1, len(x)) * rng.choice([-1, 1], len(x))
        self.wrong[kinks] |= ~self._near(kinks, 20) & (self.analytic[kinks] != 0)
        for point in (x + offset, x - offset):
            lanes = kinks[~self.wrong[kinks]]
            if not np.isfinite(function.at(point)).all():
                continue
            given = gradient_at(point).ravel()[lanes]
            found = function.slopes(point, lanes, given)
            bad = ~found.kink & self._disagree(lanes, given, found)
            k = lanes[bad]
            self.wrong[k], self.beside[k], self.analytic[k] = True, True, given[bad]
            self.found.put(k, found.take(bad))
