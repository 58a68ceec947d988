"""Indexing while compiling, by positions and masks that will differ from call to call."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nodegrad.arrays.elements import Array, each, objects
from nodegrad.engine.functions import NODES, take
from nodegrad.engine.numbers import is_number


def _parts(index: Any) -> list[Any]:
    """The index for each axis. One that holds data becomes an array of objects."""

    def as_part(x: Any) -> Any:
        is_fixed = x is None or x is Ellipsis or isinstance(x, slice) or is_number(x)
        return x if is_fixed or not (array := np.asarray(x)).dtype.hasobject else array

    return list(map(as_part, index if isinstance(index, tuple) else [index]))


def _is_data(part: Any) -> bool:
    return type(part) is np.ndarray and part.dtype.hasobject


def _is_mask(part: Array) -> bool:
    return isinstance(part.flat[0], (bool, np.bool_))


def _settled(part: Any) -> Any:
    """As it is in this run, which then holds only for calls where it is the same."""
    if not _is_data(part):
        return part
    kind = bool if _is_mask(part) else int
    return np.array(list(map(kind, part.flat)), kind).reshape(part.shape)[()]


def get_items(array: Array, index: Any) -> Any:
    parts = [_settled(x) if _is_data(x) and _is_mask(x) else x for x in _parts(index)]
    data = {k: part for k, part in enumerate(parts) if _is_data(part)}
    if not data:
        return array[tuple(parts)]
    # Let NumPy index stand-in arrays, to find which index and which entries each result has.
    axes = [_axis(parts, k, array.ndim) for k in data]
    shape = list(array.shape)
    for (k, part), axis in zip(data.items(), axes, strict=True):
        parts[k], shape[axis] = np.arange(part.size).reshape(part.shape)[()], part.size
    places = [np.asarray(along[tuple(parts)]) for along in np.indices(shape)]

    def element(*place: int) -> Any:
        table = array[tuple(slice(None) if k in axes else p for k, p in enumerate(place))].tolist()
        for part, axis in zip(data.values(), axes, strict=True):
            table = take(table, part.flat[place[axis]])
        return table

    return objects(map(element, *(x.ravel().tolist() for x in places)), places[0].shape)[()]


def _axis(parts: list[Any], k: int, ndim: int) -> int:
    def width(part: Any) -> int:
        is_fixed_mask = part is not None and np.asarray(part).dtype == bool
        return np.ndim(part) if is_fixed_mask else int(part is not None)

    if any(part is Ellipsis for part in parts[:k]):
        return ndim - sum(map(width, parts[k:]))
    return sum(map(width, parts[:k]))


def is_of_integers(x: Any) -> bool:
    """Whether it stands for an array of an integer type."""
    elements = np.asarray(x).ravel()
    is_whole = all(isinstance(y, (int, np.integer)) for y in elements)
    return is_whole and not all(map(is_number, elements))


def _cut(x: Any) -> Any:
    return int(x) if is_number(x) else math.floor(np.trunc(x))


def set_items(array: Array, index: Any, value: Any) -> None:
    mask, *others = parts = _parts(index)
    if is_of_integers(array):  # NumPy would cut off fractions
        value = each(lambda x: x if isinstance(x, (int, np.integer)) else _cut(x), value)[()]
    if not others and _is_data(mask) and _is_mask(mask) and math.prod(np.shape(value)) == 1:
        spread = mask.reshape(mask.shape + (1,) * (array.ndim - mask.ndim))
        array[...] = each(NODES.where, spread, value, array)
    else:
        array[tuple(map(_settled, parts))] = value
