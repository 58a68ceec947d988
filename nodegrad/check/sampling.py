"""Choosing the elements to measure when there are too many to measure all.

A seeded sample gets rows. The rest of each array is nudged all at once, in random directions, and a
direction that disagrees with the gradient is halved until one element is left.
"""

from __future__ import annotations

import numpy as np

from nodegrad.check.array_function import ArrayFunction
from nodegrad.check.finite_differences import EPS, Array
from nodegrad.check.layout import Layout, Part
from nodegrad.check.step_selection import RELATIVE

_MOST_IN_FULL = 1000
_SAMPLE = 300
_DIRECTIONS = 2


def sampled(layout: Layout, sample: int | None) -> Array:
    """The elements that get rows. Each array has an equal share, and small ones pass theirs on."""
    count = len(layout.point)
    if sample is not None and (not isinstance(sample, (int, np.integer)) or sample < 0):
        raise ValueError(f"sample is a number of elements, or False for all, not {sample!r}")
    if sample is None or sample is True:
        sample = _SAMPLE if count > _MOST_IN_FULL else count
    rng, left, chosen = np.random.default_rng(0), sample or count, []
    for k, part in enumerate(sorted(layout.parts, key=lambda part: part.numbers.size)):
        size = min(part.numbers.size, max(1, left // (len(layout.parts) - k)))
        chosen.append(part.span.start + rng.choice(part.numbers.size, size, replace=False))
        left -= size
    return np.sort(np.concatenate(chosen))


class Directions:
    """`claims` and `slack` have a row for each output."""

    def __init__(self, function: ArrayFunction, claims: Array, slack: Array) -> None:
        self.function, self.x = function, function.layout.point
        self.claims, self.slack = claims, slack
        self.rng = np.random.default_rng(1)

    def suspect(self, part: Part, measured: Array) -> int | None:
        """One of the part's other elements whose claim seems to be wrong, if any does."""
        elements = np.setdiff1d(np.arange(part.span.start, part.span.stop), measured)
        if not (is_finite := np.isfinite(self.claims[:, elements]).all(axis=0)).all():
            return int(elements[is_finite.argmin()])
        for _ in range(_DIRECTIONS if len(elements) else 0):
            way = self.rng.uniform(0.5, 1, len(self.x)) * self.rng.choice([-1, 1], len(self.x))
            way *= np.maximum(abs(self.x), 1.0)
            if step := self._failing_step(elements, way):
                return self._narrowed(elements, way, step)
        return None

    def _miss(self, elements: Array, way: Array, step: float) -> Array:
        """For each output, the slope along the way less what the claims make it."""
        up, down = self.x.copy(), self.x.copy()
        up[elements] += step * way[elements]
        down[elements] -= step * way[elements]
        change = self.function.at(up) - self.function.at(down)
        return np.asarray((change - self.claims[:, elements] @ (up - down)[elements]) / (2 * step))

    def _failing_step(self, elements: Array, way: Array) -> float:
        """A step at which the claims miss, or 0. Their own miss is the same at every step."""
        function, claims = self.function, self.claims[:, elements] * way[elements]
        noise = 4 * EPS * abs(function.centre) + function.floor
        allowed = (RELATIVE + function.rtol) * np.linalg.norm(claims, axis=1)
        allowed += 3 * np.linalg.norm(self.slack[:, elements] * way[elements], axis=1)
        # As short as rounding allows, so that few kinks are crossed.
        typical = float(np.sqrt(np.mean(claims**2))) or 1.0
        step = float(np.clip(noise.max() / (1e-4 * typical), 2.0**-24, 2.0**-10))
        before = np.full(len(claims), np.nan)
        for size in step * np.exp([0, -1, -2, 2, 3, 5, 6, 8, 9]):
            miss = self._miss(elements, way, size)
            is_off = ~(abs(miss) <= allowed + noise / size)
            if not is_off.any():
                return 0.0
            if (is_off & (abs(miss - before) <= 0.1 * abs(miss))).any():
                return float(size)
            before = miss
        return step

    def _narrowed(self, elements: Array, way: Array, step: float) -> int:
        while len(elements) > 1:
            halves = np.array_split(elements, 2)
            misses = [abs(self._miss(half, way, step)).max() for half in halves]
            elements = halves[int(np.argmax(misses))]
        return int(elements[0])
