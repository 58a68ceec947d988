"""Measuring slopes by finite differences, with an error bound and no fixed step.

A ladder is a run of steps, each about twice the last. Small steps suffer from rounding and large
ones from curvature, so we climb until curvature shows and keep the best rung below that. Many
slopes are measured at once: every array here has a row for each rung and a lane for each slope.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Given the numbers of some lanes and a column of points for each, the function's values there.
Evaluate = Callable[[Array, Array], Array]

EPS = float(np.finfo(float).eps)
SHORT = 6  # the rungs of a short ladder
_SPAN = 4  # an estimate and the neighbour that checks it reach this many rungs above their first


@dataclass
class Slopes:
    """One measurement for each lane. The slope is NaN where none could be made."""

    slope: Array
    bound: Array
    left: Array  # these two equal `slope` except at a kink
    right: Array
    reach: Array  # how far the function stays close to a polynomial
    noise: Array  # rounding inside the function, beyond that of its result

    @classmethod
    def unknown(cls, count: int) -> Slopes:
        slope, bound, left, right = np.full((4, count), np.nan)
        return cls(slope, bound, left, right, np.zeros(count), np.zeros(count))

    @property
    def kink(self) -> Array:
        return np.asarray(self.left < self.right) | (self.left > self.right)

    def take(self, lanes: Array) -> Slopes:
        return Slopes(*(getattr(self, field.name)[lanes] for field in fields(self)))

    def put(self, lanes: Array, other: Slopes) -> None:
        for field in fields(self):
            getattr(self, field.name)[lanes] = getattr(other, field.name)


class Ladder:
    """A function's values on both sides of `x`, from the step `lowest` upward."""

    def __init__(self, evaluate: Evaluate, lanes: Array, x: Array, lowest: Array, rungs: int):
        # Steps are a little off doubling, so that nothing periodic looks smooth, be it a fast
        # sine or the rounding of binary numbers. Then they are cut so that x ± step is exact.
        k = np.arange(rungs)[:, None]
        steps = np.ldexp(lowest * (1 + 0.25 * (k * 0.6180339887498949 % 1)), k)
        self.steps = (abs(x) + steps) - abs(x)
        values = evaluate(lanes, np.concatenate([x[None], x - self.steps, x + self.steps]))
        self.centre = values[0]
        self.sides = values[1:].reshape(2, rungs, -1)  # left, right
        self.changes = (self.sides - self.centre) * np.array([-1.0, 1.0])[:, None, None]
        self.exists = np.isfinite(self.changes[:, :_SPAN]).all(axis=1)
        self.level = (self.changes[:, :SHORT] == 0).all(axis=(0, 1))

    def _rounding(self, noise: Array | float) -> Array:
        """How far each change may be off."""
        sizes = abs(self.sides) + abs(self.centre)
        return np.asarray(EPS * sizes + 2 * noise + 1e-323)

    def one_sided(self, noise: Array | float) -> tuple[Array, Array, Array, Array]:
        """Each side's estimates and bounds, where it has to stop, and whether that is abrupt."""
        estimates, spread, rounding = _extrapolate(
            self.changes, self._rounding(noise), self.steps, power=1, levels=3
        )
        trouble = ~(spread <= 4 * rounding)  # curvature, or NaN past the domain's edge
        trouble[:, -1] = True
        stops = trouble.argmax(axis=1)
        abrupt = np.take_along_axis(~(spread <= 1e3 * rounding), stops[:, None], axis=1)[:, 0]
        return estimates, 2 * spread + 4 * rounding, stops, abrupt

    def read(self, noise: Array | float = 0.0, smooth: bool = True) -> Slopes:
        """The best measurement that this ladder holds, given the function's hidden rounding.

        A function that is not known to be `smooth` may hide small kinks under that rounding.
        Central differences would miss them, so it gets the wider bound of the one-sided ones.
        """
        estimates, bounds, stops, abrupt = self.one_sided(noise)
        exists = self.exists
        # A tail can look flat for ever on one side, so neither side climbs above the other.
        limit = np.where(exists, stops, stops.max(axis=0)).min(axis=0)
        sides, errors = _best(estimates, bounds, limit)
        slope, bound = self._central(noise, limit)
        if len(self.steps) > SHORT:
            rough = (stops == 0) & exists & ~(errors <= 1e-3 * abs(sides))
            sides, errors = self._power_laws(rough, sides, errors)
            slope = np.where(rough.any(axis=0), np.nan, slope)
            exists = exists | np.isinf(sides)
        # At the edge of the domain, the one side speaks for both.
        left, right = sides = np.where(exists, sides, sides[::-1])
        errors = np.where(exists, errors, errors[::-1])

        gap = abs(left - right)
        kink = gap > errors.sum(axis=0) + np.nan_to_num(1e-8 * abs(left + right), posinf=0)
        fits = (abs(slope - sides) <= bound + errors).all(axis=0) & ~kink
        slope = np.where(fits, slope, (left + right) / 2)
        bound = np.where(fits & smooth, bound, np.fmax(errors.sum(axis=0), np.where(kink, 0, gap)))
        if len(self.steps) > SHORT:
            # A break close by on one side says nothing against the other, which may climb on.
            for free, error, broken in zip(
                *_best(estimates, bounds, stops), abrupt[::-1], strict=True
            ):
                error = np.maximum(error, 1e-6 * abs(free))
                better = broken & ~kink & (error < 1e-5 * abs(free)) & (error < 0.1 * bound)
                better &= abs(free - slope) <= bound
                slope, bound = np.where(better, free, slope), np.where(better, error, bound)

        reach = np.take_along_axis(self.steps, limit[None] + _SPAN - 1, axis=0)[0]
        left, right = np.where(kink, left, slope), np.where(kink, right, slope)
        slope = np.where(kink & np.isnan(slope), 0.0, slope)  # between -inf and inf
        return Slopes(slope, bound, left, right, reach, noise + np.zeros_like(slope))

    def _central(self, noise: Array | float, limit: Array) -> tuple[Array, Array]:
        changes, rounding = self.changes.mean(axis=0), self._rounding(noise).mean(axis=0)
        slopes, spread, rounding = _extrapolate(changes, rounding, self.steps, power=2, levels=2)
        return _best(slopes[:-1], 2 * spread[:-1] + 2 * rounding[:-1], limit)

    def _power_laws(self, rough: Array, sides: Array, bounds: Array) -> tuple[Array, Array]:
        """Where no step is small enough, tell √x at 0 and x√x at 0 from what cannot be known."""
        chords, steps = (self.changes / self.steps)[:, :SHORT], self.steps[:SHORT]
        powers = np.log(chords[:, 1:] / chords[:, :-1]) / np.log(steps[1:] / steps[:-1])
        power = powers[:, 0]
        steady = rough & (abs(powers - power[:, None]).max(axis=1) < 0.1 * abs(power))
        limit = np.where(power < 0, np.sign(chords[:, 0]) * np.inf, 0.0)
        sides = np.where(steady, limit, np.where(rough, np.nan, sides))
        bounds = np.where(rough, np.where(power < 0, 0.0, abs(chords[:, 0])), bounds)
        # A jump has no slope at all, so count it as a kink that allows any.
        jump = (steady & (power < -0.99)).any(axis=0)
        return np.where(jump, [[-np.inf], [np.inf]], sides), np.where(jump, 0.0, bounds)


def _extrapolate(
    changes: Array, rounding: Array, steps: Array, power: int, levels: int
) -> tuple[Array, Array, Array]:
    """Richardson extrapolation of change / step to a step of 0.

    Returns each rung's estimate, its distance from the next rung's, and its rounding error.
    """
    slopes, errors = changes / steps, rounding / steps
    for level in range(1, levels + 1):
        weight = 1 / ((steps[level:] / steps[:-level]) ** power - 1)
        slopes = slopes[..., :-1, :] + weight * (slopes[..., :-1, :] - slopes[..., 1:, :])
        errors = errors[..., :-1, :] + weight * (errors[..., :-1, :] + errors[..., 1:, :])
    spread = abs(slopes[..., :-1, :] - slopes[..., 1:, :])
    return slopes[..., :-1, :], spread, errors[..., :-1, :]


def _best(estimates: Array, bounds: Array, limit: Array) -> tuple[Array, Array]:
    """The estimate with the least bound, from the rungs up to `limit`."""
    allowed = (np.arange(bounds.shape[-2])[:, None] <= limit[..., None, :]) & (bounds >= 0)
    bounds = np.where(allowed, bounds, np.inf)
    rung = bounds.argmin(axis=-2, keepdims=True)
    bound = np.take_along_axis(bounds, rung, axis=-2)[..., 0, :]
    estimate = np.take_along_axis(estimates, rung, axis=-2)[..., 0, :]
    return np.where(bound < np.inf, estimate, np.nan), bound
