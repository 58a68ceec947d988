"""`check_gradient`: a hand-written gradient of a plain NumPy function, with no graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from nodegrad.check.causes import Fault, explain
from nodegrad.check.finite_differences import SHORT, Array, Slopes
from nodegrad.check.report import Report, make_rows
from nodegrad.check.step_selection import absurd_at_kink, agree, measure
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.graph.names import element_name
from nodegrad.support.nesting import flatten, unflatten
from nodegrad.support.progress import Progress

_UNSTEADY = "f is not deterministic: seed it, or draw its random numbers outside it"
_TOO_ROUGH = "no step is small enough to measure f here: try another point"


def check_gradient(f: Callable[[Any], Any], grad_f: Any, x: Any) -> Report:
    """Compare `grad_f(x)` with finite differences of `f`, one row for each element of `x`.

    `x` is a number, an array of any shape, or a list or dict of arrays, such as
    {"W1": ..., "b1": ...}.
    `f` returns one number, and `grad_f` something shaped like `x`. Each gets its own copy of `x`.
    """
    layout = _Layout(x)
    gradient = grad_f(layout.unpack(layout.point)) if callable(grad_f) else grad_f
    analytic, slack = layout.pack_gradient(gradient)

    def value_at(point: Array) -> float:
        result = f(layout.unpack(point))
        if isinstance(result, tuple):
            raise ValueError("f must return the cost alone, not a tuple: try lambda x: f(x)[0]")
        value = np.asarray(result)
        if value.size != 1:
            raise ValueError(f"f must return one number, not an array of shape {value.shape}")
        return float(value.item())

    centre = value_at(layout.point)
    if not np.isfinite(centre):
        raise ValueError(f"f(x) is {centre}, so it has no gradient to check")
    steady = value_at(layout.point) == value_at(layout.point) == centre
    with np.errstate(all="ignore"):
        found = Slopes.unknown(len(analytic))
        if steady:
            found = _measure(value_at, layout.point, centre, analytic)
        return _report(layout, analytic, slack, found, _TOO_ROUGH if steady else _UNSTEADY)


def _measure(value_at: Callable[[Array], float], x: Array, centre: float, claims: Array) -> Slopes:
    def nudged(k: int, to: float) -> float:
        if to == x[k] or not np.isfinite(to):
            return centre if to == x[k] else np.nan
        point = x.copy()
        point[k] = to
        try:
            return value_at(point)
        except NO_ANSWER:
            return np.nan

    def evaluate(lanes: Array, points: Array) -> Array:
        values = np.empty(points.shape)
        if len(points) != 2 * SHORT + 1:
            progress.total += points.size
        for column, k in enumerate(lanes):
            values[:, column] = [nudged(k, to) for to in points[:, column]]
            progress.advance(len(points))
        return values

    with Progress((2 * SHORT + 1) * len(x), "checking") as progress:
        return measure(evaluate, x, abs(x), claims, one_op=False)


def _report(
    layout: _Layout, analytic: Array, slack: Array, found: Slopes, why_unresolved: str
) -> Report:
    kink = found.kink & ~absurd_at_kink(analytic, found.left, found.right)
    wrong = ~kink & ~np.isnan(found.slope) & ~agree(analytic, found.slope, found.bound + slack)
    places = list(layout.places())
    columns = analytic, found.slope, found.bound, found.left, found.right, wrong, kink
    rows = make_rows([place[1:] for place in places], *columns)
    faults = []
    for k in np.flatnonzero(wrong).tolist():
        row = rows[k]
        says = f"{row.name} is given the gradient {row.analytic:.8g}, but nudging it gives "
        numbers = (row.analytic, row.numeric, row.error_bound)
        faults.append(
            Fault(k, "gradient", places[k][0], row.name, f"{says}{row.numeric:.8g}", *numbers)
        )
    remarks = explain(faults)
    for fault in faults:
        row = rows[fault.position]
        row.culprit, row.fault, row.note = True, fault.kind, fault.cause
    for row in rows:
        if row.verdict == "unresolved":
            row.note = why_unresolved
    if faults and len(layout.arrays) > 1:
        bad = dict.fromkeys(str(fault.group) for fault in faults)
        good = [str(key) for key in layout.arrays if str(key) not in bad]
        remarks.insert(0, f"Wrong in {', '.join(bad)}; right in {', '.join(good) or 'none'}.")
    return Report(rows, remarks)


class _Layout:
    """`x` as one flat vector, and back."""

    def __init__(self, x: Any) -> None:
        found, self.structure = flatten(x, _is_array)
        self.paths = {_name(path): path for path, _ in found}
        self.arrays = {_name(path): np.array(part, float) for path, part in found}
        self.point = np.concatenate([[], *(array.ravel() for array in self.arrays.values())])
        if not self.point.size or not np.isfinite(self.point).all():
            raise ValueError("x must hold at least one number, and only finite ones")

    def unpack(self, point: Array) -> Any:
        parts, start = [], 0
        for array in self.arrays.values():
            parts.append(point[start : start + array.size].reshape(array.shape).copy()[()])
            start += array.size
        return unflatten(self.structure, iter(parts))

    def pack_gradient(self, gradient: Any) -> tuple[Array, Array]:
        """The gradient as one vector, and the rounding to allow if it is of a narrow type."""
        try:
            parts = {key: reduce(getitem, path, gradient) for key, path in self.paths.items()}
        except (LookupError, TypeError):
            raise ValueError(
                f"the gradient must have an array for each of {list(self.arrays)}"
            ) from None
        for key, array in self.arrays.items():
            if np.shape(parts[key]) != array.shape:
                raise ValueError(
                    f"the gradient has shape {np.shape(parts[key])}, but {key} has shape "
                    f"{array.shape}: look for a missing transpose, sum or reshape"
                )
        arrays = [np.ravel(parts[key]) for key in self.arrays]
        slack = [
            np.full(a.size, 1e-5 * abs(a).max() if a.dtype == np.float32 else 0) for a in arrays
        ]
        return np.concatenate(arrays).astype(float), np.concatenate(slack)

    def places(self) -> Any:
        """For each element: its array's key, its index as `report[...]` takes it, and its name."""
        for key, array in self.arrays.items():
            for index in np.ndindex(array.shape):
                node = (key, *index) if self.structure else index[0] if len(index) == 1 else index
                yield key, node, element_name(str(key), index)


def _is_array(x: Any) -> bool:
    """Whether a container is one array, written as lists of numbers."""
    return not isinstance(x, Mapping) and not all(isinstance(y, (np.ndarray, Mapping)) for y in x)


def _name(path: tuple[Any, ...]) -> Any:
    first, *rest = path if path and not isinstance(path[0], int) else ("x", *path)
    return element_name(str(first), rest) if rest else first
