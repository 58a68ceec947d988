"""Telling rounding from what a function means to do: narrow floats, and deliberate steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nodegrad.check.finite_differences import EPS, Array, Evaluate

FLOAT32 = float(np.finfo(np.float32).eps)


def precision_of(numbers: Array, originals: Sequence[Any]) -> float:
    """The epsilon of the narrow type that these numbers come from, or 0 for float64.

    Numbers that were widened afterwards still show it: they fit float32, and fill it.
    """
    types = {np.asarray(x).dtype for x in originals}
    narrow = [float(np.finfo(t).eps) for t in types if t.kind == "f" and t.itemsize < 8]
    fractions = numbers[np.isfinite(numbers) & (numbers != np.round(numbers))]
    widened = _fits(fractions, 24).all() and not _fits(fractions, 18).all()
    return max(narrow, default=FLOAT32 if widened else 0.0)


def _fits(x: Array, bits: int) -> Array:
    return np.asarray(np.ldexp(np.frexp(x)[0], bits) % 1 == 0)


def scatter(gradient_at: Callable[[Array], Array], x: Array, precision: float) -> Array:
    """How far each element of a gradient moves when `x` moves in its last digits."""
    rng, centre, found = np.random.default_rng(0), gradient_at(x), np.zeros(())
    # A zero has no last digit, so it is moved further and further until that shows.
    for zero in 10.0 ** np.arange(-10, 3) if (x == 0).any() else [0.0]:
        sizes = 2 * precision * np.where(x == 0, zero, abs(x))
        moves = [gradient_at(x + sizes * rng.normal(size=len(x))) - centre for _ in range(9)]
        # The median ignores the odd move that crosses a kink, as a jump is no rounding.
        moved = np.nan_to_num(np.median(np.abs(moves), axis=0), posinf=0)
        found = np.where((found == 0) & (moved < 1e4 * precision * abs(centre)), moved, found)
    return np.asarray(8 * found)


def is_deliberate(evaluate: Evaluate, lanes: Array, start: Array, end: Array) -> Array:
    """Whether the break between two points is a step such as `round` makes.

    People put steps at round decimal numbers, or give them round heights. Rounding is binary.
    """
    ends = np.array([start, end])
    values = evaluate(lanes, ends)
    for _ in range(60):
        middle = ends.mean(axis=0)
        if (ends == middle).any(axis=0).all():
            break
        value = evaluate(lanes, middle[None])[0]
        far_end = (abs(value - values[0]) > abs(value - values[1])).astype(int)
        columns = np.arange(len(lanes))
        ends[far_end, columns], values[far_end, columns] = middle, value
    heights, errors = abs(values[1] - values[0]), 4 * EPS * abs(values).max(axis=0)
    return np.array(
        [
            _is_round(height, error, 3) or _is_round(place, 4 * EPS * abs(place), 9)
            for height, error, place in zip(heights, errors, ends[0], strict=True)
        ]
    )


def _is_round(x: float, error: float, digits: int) -> bool:
    if not abs(x) > 1e6 * error:
        return False
    digits = min(digits, int(np.log10(abs(x) / max(error, EPS * abs(x)))) - 5)
    short = float(f"{x:.{digits}g}")
    is_binary = short % 0.5 != 0 and bool(_fits(np.array(short), 26))
    return abs(short - x) <= error and not is_binary
