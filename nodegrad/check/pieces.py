"""Finding the pieces of an op, so that `check_op` can try those that its usual points miss."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

# The first cells double in width, and end at no round number where a break could hide.
_EDGES = sorted(sign * 1.0371 * 2.0**k for sign in (-1, 0.97) for k in range(-8, 15))
_MOST_CELLS = 1500
_MOST_HALVINGS = 14


def smooth_cells(f: Callable[[float], float]) -> Iterator[tuple[float, float, float]]:
    """Halve the line until `f` is smooth on each cell. Yields a point, its slope and a bound.

    No smooth cell spans a break, so every piece gets cells of its own. NaN is outside the domain.
    """
    cells = deque((low, high, 0) for low, high in pairwise(_EDGES))
    for _ in range(_MOST_CELLS):
        if not cells:
            return
        low, high, halvings = cells.popleft()
        xs = np.linspace(low, high, 9).tolist()
        ys = np.array([f(x) for x in xs])
        if not np.isfinite(ys).any():
            continue
        allowed = 1e-5 * np.ptp(ys) + 1e-13 * (1 + abs(ys).max())
        if abs(np.diff(ys, 6)).max() <= allowed < math.inf:
            step = xs[1] - xs[0]
            slope = np.dot([-1, 9, -45, 0, 45, -9, 1], ys[1:-1]) / (60 * step)
            yield xs[4], float(slope), allowed / step
        elif halvings < _MOST_HALVINGS:
            cells.extend([(low, xs[4], halvings + 1), (xs[4], high, halvings + 1)])
