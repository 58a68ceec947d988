"""Settling the plain cases in two to four calls each, before any ladder is climbed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nodegrad.check.finite_differences import EPS, Array, Evaluate, Slopes
from nodegrad.check.step_selection import agree

_STEP = 2.0**-17  # near the best for a central difference in float64
_WIDE = 2.0**-8  # what does not move at all over this is level
_RATIO = float(np.exp(2))  # irrational, so that two steps do not round alike
_SOLVER_STEPS = (1e-4, 1e-3, 1e-2)


class _Difference(NamedTuple):
    """`gap` is the right slope less the left one."""

    slope: Array
    gap: Array
    rounding: Array
    step: Array

    @property
    def is_level(self) -> Array:
        return np.asarray((self.slope == 0) & (self.gap == 0))


def quick_look(
    evaluate: Evaluate,
    x: Array,
    claims: Array,
    may_pass: bool,
    enough: Array | float,
    rtol: float,
    floor: float,
) -> Slopes:
    """The slopes that plainly agree with their claims or plainly do not, and NaN for the rest."""
    found, scale = Slopes.unknown(len(x)), np.maximum(abs(x), 1.0)
    typical = np.nan_to_num(np.median(abs(claims)))

    def look(size: Array | float) -> _Difference:
        lanes, step = np.flatnonzero(np.isnan(found.slope)), (abs(x) + size * scale) - abs(x)
        values = np.full((3, len(x)), np.nan)
        values[:, lanes] = evaluate(lanes, np.array([x - step, x, x + step])[:, lanes])
        left, right = np.diff(values, axis=0) / step
        rounding = (2 * EPS * abs(values).max(axis=0) + floor) / step
        return _Difference((left + right) / 2, right - left, rounding, step)

    def settle(chosen: Array, slope: Array, bound: Array) -> None:
        for column in (found.slope, found.left, found.right):
            column[chosen] = slope[chosen]
        found.bound[chosen] = bound[chosen]

    def pass_on(seen: _Difference) -> None:
        size, bound = abs(seen.slope), seen.rounding
        is_smooth = abs(seen.gap) <= max(1e-3, 10 * rtol) * (size + typical) + 4 * bound
        is_tight = bound <= np.maximum(max(1e-4, rtol) * size, enough)
        is_tight |= seen.is_level & (seen.step > _WIDE / 2) & (not floor)
        agrees = agree(claims, seen.slope, bound + rtol * size)
        settle(agrees & is_smooth & is_tight & may_pass, seen.slope, bound)

    if may_pass:
        pass_on(look(np.where(claims == 0, _WIDE, np.nan)))
    pass_on(first := look(_STEP))
    # A near miss wants less rounding, so a longer step. A far one may have crossed a kink.
    is_near = agree(claims, first.slope, 10 * first.rounding)
    pass_on(second := look(np.where(is_near, _STEP * _RATIO**2, _STEP / _RATIO)))
    for size in _SOLVER_STEPS if rtol else ():
        pass_on(look(size))
    is_wrong, bound = _plainly_wrong(first, second, claims, np.isfinite(found.slope))
    settle(is_wrong & np.isnan(found.slope), first.slope, bound)
    return found


def _plainly_wrong(
    long: _Difference, short: _Difference, claims: Array, passed: Array
) -> tuple[Array, Array]:
    """Where two steps agree with each other far better than with the claim, and how well."""
    rounding = long.rounding + short.rounding
    # The gap of a smooth function shrinks with the step, and that of a kink does not.
    doubt = abs(long.slope - short.slope) + abs(short.gap - long.gap * short.step / long.step)
    is_steady = doubt <= 4 * rounding + 1e-7 * abs(long.slope)
    # A function that rounds coarsely inside is steady only by chance, or on one of its treads.
    moves = ~long.is_level & np.isfinite(doubt) & ~passed
    steady_count = (is_steady & moves).sum() + (passed & (claims != 0)).sum()
    is_fine = steady_count > (~is_steady & moves).sum()
    bound = doubt + long.rounding
    is_far = abs(claims - long.slope) > 1e3 * (doubt + rounding) + 1e-5 * abs(long.slope)
    is_far &= ~long.is_level | (abs(claims) * long.step > 1e3 * EPS)
    return is_steady & is_far & is_fine, bound
