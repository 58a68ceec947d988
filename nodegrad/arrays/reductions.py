"""Sums and their kin along axes, with one wide node for each result."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from nodegrad.arrays.elements import (
    Array,
    Function,
    choose,
    each,
    implements,
    is_true,
    objects,
    plain,
)
from nodegrad.engine import functions, ops
from nodegrad.engine.apply import apply
from nodegrad.engine.axes import Axis, reduce_along
from nodegrad.engine.fast_paths import dots
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op import Op

_WIDE: dict[Any, Op] = {np.add: ops.SUM, np.multiply: ops.PROD, np.maximum: ops.MAXIMUM}
_WIDE |= {np.minimum: ops.MINIMUM, np.logaddexp: ops.LOGSUMEXP}
_NOT_GIVEN = np._NoValue


def reduce(
    ufunc: np.ufunc,
    function: Function,
    a: Array,
    axis: Axis = 0,
    keepdims: bool = False,
    initial: Any = _NOT_GIVEN,
    where: Any = True,
) -> Any:
    """`np.sum`, `np.mean`, `np.max` and the arrays' methods of those names all come here."""
    start = [] if initial is _NOT_GIVEN or initial is None else [initial]
    if where is not True:
        if not start and ufunc.identity is None:
            raise ValueError(f"{ufunc.__name__} with where= needs initial= too")
        neutral = start[0] if ufunc.identity is None else ufunc.identity
        a = each(choose, np.broadcast_to(where, a.shape), a, neutral)

    def one_result(xs: list[Any]) -> Any:
        xs = start + xs
        if all(map(is_number, xs)):
            return ufunc.reduce(np.array(xs, float)).item()
        if ufunc in (np.logical_and, np.logical_or):
            xs[0] = is_true(xs[0])
        return apply(_WIDE[ufunc], xs) if ufunc in _WIDE else functools.reduce(function, xs)

    return reduce_along(one_result, a, axis if a.ndim else None, keepdims)


def _deviations(xs: list[Any]) -> list[Any]:
    mean = functions.mean(xs)
    return [x - mean for x in xs]


def _spread(one_result: Function) -> Function:
    def spread(
        a: Any, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Any:
        return reduce_along(
            lambda xs: one_result(_deviations(xs), max(len(xs) - ddof, 0)), plain(a), axis, keepdims
        )

    return spread


implements("var")(_spread(lambda offsets, count: functions.dot(offsets, offsets) / count))
implements("std")(_spread(lambda offsets, count: apply(ops.NORM, offsets) / math.sqrt(count)))


@implements("linalg.vector_norm")
def vector_norm(x: Any, *, axis: Axis = None, keepdims: bool = False, ord: float = 2) -> Any:
    wide: dict[float, Op] = {1: ops.SUM, math.inf: ops.MAXIMUM, -math.inf: ops.MINIMUM}

    def one_result(xs: list[Any]) -> Any:
        if ord == 2:
            return apply(ops.NORM, xs)
        if ord in wide:
            return apply(wide[ord], list(map(abs, xs)))
        if ord == 0:
            return functions.sum(map(is_true, xs))
        return functions.sum(abs(x) ** ord for x in xs) ** (1 / ord)

    return reduce_along(one_result, plain(x), axis, keepdims)


@implements("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    axes = np.lib.array_utils.normalize_axis_tuple(
        range(np.ndim(x)) if axis is None else axis, np.ndim(x)
    )
    if ord is None or (ord == "fro" and len(axes) == 2):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf):
        raise TypeError("of a matrix's norms, nodes have those with ord None, 'fro', ±1 and ±inf")
    sums = vector_norm(x, axis=axes[abs(ord) != 1], keepdims=True, ord=1)
    return vector_norm(sums, axis=axes, keepdims=keepdims, ord=ord * math.inf)


@implements("average")
def average(a: Any, axis: Axis = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    a = plain(a)
    weights = np.ones(a.shape) if weights is None else plain(weights)
    if weights.shape != a.shape:
        if not isinstance(axis, int) or weights.shape != (a.shape[axis],):
            raise ValueError("weights must have the shape of the array, or the length of its axis")
        weights = np.expand_dims(weights, tuple(range(1, a.ndim - axis % a.ndim)))
    pair = a * weights, np.broadcast_to(weights, a.shape)
    total, weight = (reduce_along(functions.sum, x, axis, keepdims) for x in pair)
    return total / weight


@implements("cov")
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    tables = [plain(x) if rowvar else plain(x).T for x in (m, y) if x is not None]
    rows = list(map(_deviations, np.vstack(tables).tolist()))
    count = len(rows[0]) - (not bias if ddof is None else ddof)
    return objects((x / count for x in dots(rows, rows)), [len(rows)] * 2).squeeze()
