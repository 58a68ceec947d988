"""The user's plain function, seen as one from a flat vector to a flat vector."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nodegrad.check.finite_differences import Array, Evaluate, Slopes
from nodegrad.check.layout import Layout, real
from nodegrad.check.precision import precision_of
from nodegrad.check.quick_look import quick_look
from nodegrad.check.step_selection import measure
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.support.progress import Progress
from nodegrad.support.tensors import plain

_FEW = 100  # up to this many elements, no right gradient is passed on a quick look alone


class ArrayFunction:
    """Lane `i * len(x) + k` is the slope of output i by element k.

    `floor` is the rounding of a result of a narrow type.
    """

    def __init__(self, f: Callable[[Any], Any], layout: Layout, rtol: float = 0.0) -> None:
        self.f, self.layout, self.rtol = f, layout, rtol
        result = plain(self._first_call())
        if isinstance(result, tuple):
            raise ValueError(
                "f must return the cost alone, not a tuple: try lambda x: f(x)[0], or for "
                "(cost, gradient) write check_gradient(f, True, x)"
            )
        value = real(result, "f(x)")
        self.shape, self.centre = value.shape, value.ravel()
        if not np.isfinite(value).all() or not value.size:
            raise ValueError(f"f(x) is {value}, so it has no gradient to check")
        self.steady = self.is_unmoved(layout.point) and self.is_unmoved(layout.point)
        self.precision = precision_of(np.zeros(0), [result])
        self.floor = self.precision * float(abs(self.centre).max())
        layout.find_live(self.is_unmoved)

    def _first_call(self) -> Any:
        try:
            return self.layout.call(self.f, self.layout.point)
        except RuntimeError:  # PyTorch will not multiply float64 by the function's own float32
            if not self.layout.has_tensors:
                raise
        self.layout.widens = False
        return self.layout.call(self.f, self.layout.point)

    def is_unmoved(self, point: Array) -> bool:
        return np.array_equal(self.at(point), self.centre)

    def at(self, point: Array) -> Array:
        try:
            value = np.array(plain(self.layout.call(self.f, point))).ravel()
        except NO_ANSWER:
            return self.centre * np.nan
        is_real = value.dtype.kind != "c" and value.size == self.centre.size
        return value.astype(float, copy=False) if is_real else self.centre * np.nan

    def slopes(self, x: Array, lanes: Array, claims: Array, enough: Array | float = 0.0) -> Slopes:
        """`enough` is an error bound that will do however small the slope is."""
        found = Slopes.unknown(len(lanes))
        if not self.steady or not len(lanes):
            return found
        own, left = x[lanes % len(x)], np.arange(len(lanes))
        with Progress(0, "checking") as progress:
            evaluate = self._evaluator(x, lanes, progress)
            if not self.floor or self.rtol:
                may_pass = len(x) > _FEW or self.rtol > 0
                found = quick_look(evaluate, own, claims, may_pass, enough, self.rtol, self.floor)
                left = np.flatnonzero(np.isnan(found.slope))
            numbers = own[left], abs(own[left]), claims[left]
            found.put(
                left, measure(lambda k, to: evaluate(left[k], to), *numbers, False, self.floor)
            )
        return found

    def _evaluator(self, x: Array, lanes: Array, progress: Progress) -> Evaluate:
        centre, point = self.at(x), x.copy()
        outputs, elements = (column.tolist() for column in np.divmod(lanes, len(x)))

        # One call serves every output.
        @functools.lru_cache(maxsize=0 if len(centre) == 1 else 20_000_000 // len(centre))
        def nudged(k: int, to: float) -> Array:
            if to == x[k] or to - to != 0:
                return centre if to == x[k] else centre * np.nan
            point[k] = to
            value = self.at(point)
            point[k] = x[k]
            return value

        def evaluate(chosen: Array, points: Array) -> Array:
            values = []
            progress.total += points.size
            for lane, column in zip(chosen.tolist(), points.T.tolist(), strict=True):
                values.append([nudged(elements[lane], to)[outputs[lane]] for to in column])
                progress.advance(len(column))
            return np.array(values).reshape(points.T.shape).T

        return evaluate
