"""Applying a function of a list along some axes of an array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from nodegrad.engine.numbers import as_array

Axis = int | tuple[int, ...] | None


def reduce_along(function: Callable[[list[Any]], Any], xs: Any, axis: Axis, keepdims: bool) -> Any:
    """`function` gives one result for each list."""
    array, axes, lists = _lists(xs, axis)
    shape = [1 if k in axes else n for k, n in enumerate(array.shape) if keepdims or k not in axes]
    return _like(array, list(map(function, lists))).reshape(shape)[()]


def map_along(function: Callable[[list[Any]], list[Any]], xs: Any, axis: Axis) -> Any:
    """`function` gives a result for each element."""
    array, axes, lists = _lists(xs, axis)
    order = [*(k for k in range(array.ndim) if k not in axes), *axes]
    results = _like(array, [y for items in lists for y in function(items)])
    back = sorted(range(array.ndim), key=order.__getitem__)
    return results.reshape([array.shape[k] for k in order]).transpose(back)


def _lists(xs: Any, axis: Axis) -> tuple[Any, tuple[int, ...], list[list[Any]]]:
    import numpy as np

    array = np.asanyarray(as_array(xs))
    everything = tuple(range(array.ndim))
    axes = np.lib.array_utils.normalize_axis_tuple(everything if axis is None else axis, array.ndim)
    others = [k for k in everything if k not in axes]
    sizes = [math.prod(array.shape[k] for k in part) for part in (others, axes)]
    return array, axes, array.transpose([*others, *axes]).reshape(sizes).tolist()


def _like(array: Any, items: list[Any]) -> Any:
    """A flat array of floats, or if there are nodes, one of the same class as `array`."""
    import numpy as np

    if all(type(x) is float for x in items):
        return np.array(items)
    return np.fromiter(items, object, len(items)).view(type(array))
