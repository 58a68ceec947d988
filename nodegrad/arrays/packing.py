"""Nested parameters as one flat vector, and back."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from nodegrad.arrays.elements import Array
from nodegrad.support.nesting import Structure, flatten, unflatten


def is_nested(x: Any) -> bool:
    """Numbers in lists of equal length are a vector or a batch. Arrays in a list are nested."""
    if not isinstance(x, (list, tuple)):
        return isinstance(x, Mapping)
    if not any(hasattr(item, "__len__") for item in x):
        return False
    is_table = all(isinstance(row, (list, tuple)) and len(row) == len(x[0]) for row in x)
    return not is_table or any(hasattr(item, "__len__") for row in x for item in row)


class Packing(NamedTuple):
    structure: Structure
    shapes: tuple[tuple[int, ...], ...]

    def unpacked(self, flat: Array, axis: int = -1, then: Callable[..., Any] | None = None) -> Any:
        """The nest, with each array's shape in the place of one axis of `flat`."""
        axis %= flat.ndim
        ends = pairwise(accumulate(map(math.prod, self.shapes), initial=0))
        parts = [
            flat[(slice(None),) * axis + (slice(*end),)].reshape(
                flat.shape[:axis] + shape + flat.shape[axis + 1 :]
            )
            for end, shape in zip(ends, self.shapes, strict=True)
        ]
        return unflatten(self.structure, map(then or _scalar_if_one, parts))


def _scalar_if_one(part: Array) -> Any:
    return part if part.ndim else part.item()


def packed(nest: Any) -> tuple[Array, Packing]:
    leaves, structure = flatten(nest)
    arrays = [np.asarray(x) for _, x in leaves]
    for (path, _), array in zip(leaves, arrays, strict=True):
        if array.dtype.kind not in "biufO" or (array.shape == () and array.item() is None):
            raise TypeError(f"x holds no real numbers at {list(path)}: pass settings apart from x")
    flat = np.concatenate([np.empty(0), *(array.ravel() for array in arrays)])
    return flat, Packing(structure, tuple(array.shape for array in arrays))
