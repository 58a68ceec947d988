"""Matching an array of the backward run with a true gradient of the forward run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from nodegrad.check.lines.backward import Made
from nodegrad.check.lines.forward import Array, Truth


def is_near(a: float, b: float) -> bool:
    return abs(a - b) <= 1e-3 * abs(b)


class Truths:
    def __init__(self, truths: Iterable[Truth]) -> None:
        self.by_size: dict[int, list[Truth]] = defaultdict(list)
        for truth in truths:
            if abs(truth.along).max() > 5 * truth.error:
                self.by_size[truth.spot.values.size].append(truth)
        self.tables = {
            size: (np.array([t.along for t in found]), np.array([[2 * t.error] for t in found]))
            for size, found in self.by_size.items()
        }

    def match(self, size: int, along: Array) -> tuple[Truth | None, float]:
        """The truth that an array is a multiple of, and the factor. Of several, the plainest."""
        if size not in self.tables or not along.any() or not np.isfinite(along).all():
            return None, 0.0
        table, errors = self.tables[size]
        factors = table @ along / (table * table).sum(axis=1)
        factors[(abs(along - table) <= errors).all(axis=1)] = 1.0
        fits = (abs(along / factors[:, None] - table) <= errors).all(axis=1)
        fits &= (factors == 1) | (size > 1)  # any number is a multiple of any other
        found = [(self.by_size[size][k], float(factors[k])) for k in np.flatnonzero(fits)]
        return min(found, key=_plainness, default=(None, 0.0))

    def judge(self, made: Made) -> None:
        made.truth, made.factor = self.match(made.size, made.along)
        if made.truth and _is_scrambled(made.shape, made.truth.spot.values.shape):
            made.truth, made.factor = None, 0.0
        if not made.truth:
            made.truth, made.factor = self.match(made.size, made.across)
            # Other shapes can only be turned on purpose.
            made.is_transposed = bool(made.truth) and made.shape[-1] == made.shape[-2]

    def whole(self, truth: Truth) -> Truth:
        """The gradient of the same array from all its uses."""
        alike = self.by_size[truth.spot.values.size]
        return next((t for t in alike if t.spot is truth.spot and not t.is_partial), truth)

    def shaped_like(self, made: Made) -> list[Truth]:
        return [
            t for t in self.by_size[made.size] if _axes(t.spot.values.shape) == _axes(made.shape)
        ]


def _plainness(pair: tuple[Truth, float]) -> Any:
    truth, factor = pair
    return not is_near(abs(factor), 1), truth.is_partial, truth.spot.kind == "term", factor != 1


def _is_scrambled(shape: tuple[int, ...], true_shape: tuple[int, ...]) -> bool:
    """Whether an array was reshaped where it should have been transposed."""
    return len(shape) == 2 and shape != true_shape and shape[::-1] == true_shape and min(shape) > 1


def _axes(shape: tuple[int, ...]) -> list[int]:
    return sorted(n for n in shape if n > 1)
