"""Sorting and interpolating. These move nodes about, and make few."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from nodegrad.arrays.elements import choose, compare, each, floats, implements, is_surely, plain
from nodegrad.engine.axes import Axis, map_along, reduce_along
from nodegrad.engine.functions import NODES
from nodegrad.engine.modes import compiling


def _sorted(xs: list[Any]) -> list[Any]:
    if not compiling():
        return [xs[k] for k in np.argsort(floats(xs), kind="stable")]
    # Compiled code makes the same exchanges whatever the numbers. Ties keep their order here too.
    items = [(x, float(k)) for k, x in enumerate(xs)]
    for low, high in _exchanges(len(items)):
        (x, i), (y, j) = items[low], items[high]
        is_tied = compare(operator.eq, x, y) & compare(operator.gt, i, j)
        is_last = compare(operator.ne, x, x)  # a NaN
        swap = compare(operator.gt, x, y) | is_tied | is_last
        items[low] = choose(swap, y, x), choose(swap, j, i)
        items[high] = choose(swap, x, y), choose(swap, i, j)
    return [x for x, _ in items]


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort."""
    for half in (2**n for n in range(max(count - 1, 0).bit_length())):
        for gap in (half >> n for n in range(half.bit_length())):
            for start in range(gap % half, count - gap, 2 * gap):
                for k in range(start, min(start + gap, count - gap)):
                    if k // (2 * half) == (k + gap) // (2 * half):
                        yield k, k + gap


@implements("sort")
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return map_along(_sorted, plain(a).ravel() if axis is None else plain(a), axis or 0)


@implements("quantile")
def quantile(a: Any, q: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    if np.ndim(q):
        return np.array([quantile(a, share, axis, keepdims=keepdims) for share in q])
    if not 0 <= q <= 1:
        raise ValueError("a quantile is from 0 to 1, and a percentile from 0 to 100")

    def one_result(xs: list[Any]) -> Any:
        if not xs:
            raise ValueError("an empty array has no median and no quantile")
        xs, (k, share) = _sorted(xs), divmod(float(q) * (len(xs) - 1), 1)
        found = (1 - share) * xs[int(k)] + share * xs[int(k) + 1] if share else xs[int(k)]
        return NODES.where(compare(operator.ne, xs[-1], xs[-1]), xs[-1], found)  # a NaN is last

    return reduce_along(one_result, plain(a), axis, keepdims)


@implements("percentile")
def percentile(a: Any, q: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return quantile(a, np.divide(q, 100), axis, keepdims=keepdims)


@implements("median")
def median(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return quantile(a, 0.5, axis, keepdims=keepdims)


@implements("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    places, heights = plain(xp).tolist(), plain(fp).tolist()
    if np.ndim(xp) != 1 or np.shape(xp) != np.shape(fp) or not places:
        raise ValueError("xp and fp must be flat, equally long and not empty")
    first, last = heights[0] if left is None else left, heights[-1] if right is None else right

    def line(point: Any, low: int, high: int) -> list[Any]:
        """The ends of the piece that holds the point, found by halving."""
        if high - low < 2:
            return [places[low], places[high], heights[low], heights[high]]
        middle = (low + high) // 2
        is_below = compare(operator.lt, point, places[middle])
        if is_surely(is_below) or is_surely(~is_below):
            return line(point, low, middle) if is_below else line(point, middle, high)
        ends = zip(line(point, low, middle), line(point, middle, high), strict=True)
        return [choose(is_below, *pair) for pair in ends]

    def at(point: Any) -> Any:
        x0, x1, y0, y1 = line(point, 0, len(places) - 1)
        is_step = compare(operator.eq, x0, x1)
        between = y0 + (y1 - y0) * (point - x0) / NODES.where(is_step, 1.0, x1 - x0)
        inside = choose(
            compare(operator.lt, point, places[0]), first, NODES.where(is_step, y1, between)
        )
        return choose(compare(operator.gt, point, places[-1]), last, inside)

    return each(at, x)
