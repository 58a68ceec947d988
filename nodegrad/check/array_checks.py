"""`check_gradient`: a hand-written gradient of a plain NumPy function, with no graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nodegrad.check.causes import Fault, explain
from nodegrad.check.finite_differences import SHORT, Array, Slopes
from nodegrad.check.layout import Layout, real
from nodegrad.check.precision import FLOAT32, precision_of, scatter
from nodegrad.check.report import Report, make_rows
from nodegrad.check.step_selection import agree, measure, near_slopes
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.support.progress import Progress

_UNSTEADY = "f is not deterministic: seed it, or draw its random numbers outside it"
_TOO_ROUGH = "no step is small enough to measure f here: try another point"
_TOO_COARSE = "f rounds too coarsely to measure this: compute it in float64"
_NO_FUNCTION = "a kink or rounding may explain this number: pass the gradient as a function"


def check_gradient(f: Callable[[Any], Any], grad_f: Any, x: Any) -> Report:
    """Compare `grad_f(x)` with finite differences of `f`, one row for each element of `x`.

    `x` is a number, an array of any shape, or a list or dict of arrays, such as
    {"W1": ..., "b1": ...}.
    `f` returns one number, and `grad_f` something shaped like `x`. Each gets its own copy of `x`.
    """
    layout = Layout(x)

    def gradient_at(point: Array) -> Array:
        return layout.pack_gradient(layout.call(grad_f, point))[0]

    with np.errstate(all="ignore"):
        gradient = layout.call(grad_f, layout.point) if callable(grad_f) else grad_f
        analytic, precision = layout.pack_gradient(gradient)
        cost, point = _Cost(f, layout), layout.point
        slack = 8 * precision * abs(analytic)
        if callable(grad_f) and precision.any():
            slack += np.where(precision, scatter(gradient_at, point, precision.max()), 0)
        found = cost.slopes(point, np.arange(len(point)), analytic)
        verdicts = _Verdicts(analytic, np.nan_to_num(slack, posinf=0), found, cost)
        if not callable(grad_f):
            verdicts.doubt(precision)
        elif verdicts.kink.any():
            verdicts.step_off_kinks(cost, gradient_at)
        return _report(layout, verdicts)


class _Cost:
    """The user's function, on a flat vector. `floor` is the rounding of a narrow result."""

    def __init__(self, f: Callable[[Any], Any], layout: Layout) -> None:
        self.f, self.layout = f, layout
        result = layout.call(f, layout.point)
        if isinstance(result, tuple):
            raise ValueError("f must return the cost alone, not a tuple: try lambda x: f(x)[0]")
        value = real(result, "f(x)")
        if value.size != 1:
            raise ValueError(f"f must return one number, not an array of shape {value.shape}")
        centre = float(value.item())
        if not np.isfinite(centre):
            raise ValueError(f"f(x) is {centre}, so it has no gradient to check")
        self.steady = self.at(layout.point) == self.at(layout.point) == centre
        self.precision = precision_of(np.zeros(0), [result])
        self.floor = self.precision * abs(centre)
        layout.find_live(self.at, centre)

    def at(self, point: Array) -> float:
        try:
            value = np.asarray(self.layout.call(self.f, point)).item()
        except NO_ANSWER:
            return np.nan
        return np.nan if isinstance(value, complex) else float(value)

    def slopes(self, x: Array, elements: Array, claims: Array) -> Slopes:
        return _measure(self, x, elements, claims) if self.steady else Slopes.unknown(len(claims))


def _measure(cost: _Cost, x: Array, elements: Array, claims: Array) -> Slopes:
    centre = cost.at(x)

    def nudged(k: int, to: float) -> float:
        if to == x[k] or not np.isfinite(to):
            return centre if to == x[k] else np.nan
        point = x.copy()
        point[k] = to
        return cost.at(point)

    def evaluate(lanes: Array, points: Array) -> Array:
        values = np.empty(points.shape)
        if len(points) != 2 * SHORT + 1:
            progress.total += points.size
        for column, k in enumerate(elements[lanes]):
            values[:, column] = [nudged(k, to) for to in points[:, column]]
            progress.advance(len(points))
        return values

    with Progress((2 * SHORT + 1) * len(elements), "checking") as progress:
        return measure(evaluate, x[elements], abs(x[elements]), claims, False, cost.floor)


class _Verdicts:
    """For each element, whether it is wrong or at a kink, or else why it is unresolved."""

    def __init__(self, analytic: Array, slack: Array, found: Slopes, cost: _Cost) -> None:
        self.analytic, self.slack, self.found = analytic, slack, found
        self.kink = found.kink & ~np.isnan(analytic)
        self.wrong = ~self.kink & _disagree(analytic, found, slack)
        self.why = np.full(len(analytic), _TOO_ROUGH if cost.steady else _UNSTEADY, dtype=object)
        self.beside = np.zeros(len(analytic), dtype=bool)  # judged just off a kink
        if cost.precision > FLOAT32:
            self._unresolve(~self.wrong & (found.bound > 0.25 * abs(found.slope)), _TOO_COARSE)

    def _unresolve(self, chosen: Array, why: str) -> None:
        self.wrong[chosen] = self.kink[chosen] = False
        self.found.slope[chosen], self.why[chosen] = np.nan, why

    def _near(self, gaps: float) -> Array:
        found = self.found
        return near_slopes(self.analytic, found.left, found.right, found.bound + self.slack, gaps)

    def doubt(self, precision: Array) -> None:
        """Bare numbers cannot be tried at another point, so some misses prove nothing."""
        miss = abs(self.analytic - self.found.slope)
        self.wrong &= ~(miss <= 1e3 * np.minimum(precision, FLOAT32) * abs(self.analytic))
        cancelled = self.wrong & (miss < 8 * precision * abs(self.analytic).max())
        fair = self._near(0.5) | (self._near(4) & (self.analytic == 0))
        self.wrong |= self.kink & ~fair
        self._unresolve(cancelled | (self.kink & ~fair & self._near(4)), _NO_FUNCTION)

    def step_off_kinks(self, cost: _Cost, gradient_at: Callable[[Array], Array]) -> None:
        """The user's convention at a kink is unknown, so judge on both sides of it."""
        x, rng = cost.layout.point, np.random.default_rng(0)
        size = max(1e-5, 30 * cost.precision**0.67) * np.maximum(abs(x), 0.1)
        offset = size * rng.uniform(0.5, 1, len(x)) * rng.choice([-1, 1], len(x))
        self.wrong |= self.kink & ~self._near(20) & (self.analytic != 0)
        for point in (x + offset, x - offset):
            elements = np.flatnonzero(self.kink & ~self.wrong)
            if not np.isfinite(cost.at(point)):
                continue
            given = gradient_at(point)[elements]
            found = cost.slopes(point, elements, given)
            bad = ~found.kink & _disagree(given, found, self.slack[elements])
            k = elements[bad]
            self.wrong[k], self.beside[k], self.analytic[k] = True, True, given[bad]
            self.found.put(k, found.take(bad))


def _disagree(analytic: Array, found: Slopes, slack: Array) -> Array:
    return ~np.isnan(found.slope) & ~agree(analytic, found.slope, found.bound + slack)


def _report(layout: Layout, verdicts: _Verdicts) -> Report:
    found, wrong, places = verdicts.found, verdicts.wrong, list(layout.places())
    columns = verdicts.analytic, found.slope, found.bound, found.left, found.right
    rows = make_rows([place[1:] for place in places], *columns, wrong, verdicts.kink)
    faults = []
    for k in np.flatnonzero(wrong).tolist():
        row = rows[k]
        name = row.name + ", just off its kink," * bool(verdicts.beside[k])
        says = f"{name} is given the gradient {row.analytic:.8g}, but nudging it gives "
        numbers = (row.analytic, row.numeric, row.error_bound)
        faults.append(
            Fault(k, "gradient", places[k][0], row.name, f"{says}{row.numeric:.8g}", *numbers)
        )
    remarks = explain(faults)
    for fault in faults:
        row = rows[fault.position]
        row.culprit, row.fault, row.note = True, fault.kind, fault.cause
    for row, why in zip(rows, verdicts.why, strict=True):
        if row.verdict == "unresolved":
            row.note = why
    if faults and len(layout.arrays) > 1:
        bad = dict.fromkeys(str(fault.group) for fault in faults)
        good = [str(key) for key in layout.arrays if str(key) not in bad]
        remarks.insert(0, f"Wrong in {', '.join(bad)}; right in {', '.join(good) or 'none'}.")
    return Report(rows, remarks)
