"""The argument of a plain NumPy function as one flat vector."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from nodegrad.check.finite_differences import Array
from nodegrad.check.precision import precision_of
from nodegrad.graph.names import element_name
from nodegrad.support.nesting import flatten, unflatten


class Layout:
    """`x` as one flat vector, and back."""

    def __init__(self, x: Any) -> None:
        found, self.structure = flatten(x, _is_array)
        self.paths = {_name(path): path for path, _ in found}
        self.arrays = {_name(path): real(part, "x") for path, part in found}
        self.originals = {_name(path): part for path, part in found}
        self.live: list[Any] = []  # the arrays that f reads in place
        self.point = np.concatenate([[], *(array.ravel() for array in self.arrays.values())])
        if not self.point.size or not np.isfinite(self.point).all():
            raise ValueError("x must hold at least one number, and only finite ones")

    def unpack(self, point: Array) -> Any:
        parts, start = [], 0
        for array in self.arrays.values():
            parts.append(point[start : start + array.size].reshape(array.shape).copy()[()])
            start += array.size
        return unflatten(self.structure, iter(parts))

    def call(self, f: Callable[[Any], Any], point: Array) -> Any:
        """`f` at a point, which is also put in the caller's live arrays for that long."""
        arrays = (
            np.split(point, np.cumsum([a.size for a in self.arrays.values()])) if self.live else []
        )
        try:
            for key, numbers in zip(self.arrays, arrays, strict=False):
                if key in self.live:
                    self.originals[key].flat = numbers
            return deepcopy(f(self.unpack(point))) if self.live else f(self.unpack(point))
        finally:
            for key in self.live:
                self.originals[key][...] = self.arrays[key]

    def find_live(self, value_at: Callable[[Array], float], centre: float) -> None:
        """Note the arrays whose copy f ignores. Any other may well be one of its constants too."""
        rng, start = np.random.default_rng(0), 0
        for key, array in self.arrays.items():
            point, original = self.point.copy(), self.originals[key]
            point[start : start + array.size] += (0.01 * abs(array.ravel()) + 1e-3) * rng.uniform(
                0.5, 1, array.size
            )
            start += array.size
            writeable = isinstance(original, np.ndarray) and original.flags.writeable
            if writeable and original.dtype.kind == "f" and value_at(point) == centre:
                self.live.append(key)

    def pack_gradient(self, gradient: Any) -> tuple[Array, Array]:
        """The gradient as one vector, and each element's precision if it is of a narrow type."""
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
        arrays = [real(parts[key], "the gradient").ravel() for key in self.arrays]
        precisions = [precision_of(a, [parts[key]]) for a, key in zip(arrays, parts, strict=True)]
        return np.concatenate(arrays), np.repeat(precisions, [a.size for a in arrays])

    def places(self) -> Any:
        """For each element: its array's key, its index as `report[...]` takes it, and its name."""
        for key, array in self.arrays.items():
            for index in np.ndindex(array.shape):
                node = (key, *index) if self.structure else index[0] if len(index) == 1 else index
                yield key, node, element_name(str(key), index)


def real(numbers: Any, what: str) -> Array:
    if np.iscomplexobj(numbers):
        raise TypeError(f"{what} is complex: check the real and imaginary parts as real arrays")
    return np.array(numbers, float)


def _is_array(x: Any) -> bool:
    """Whether a container is one array, written as lists of numbers."""
    return not isinstance(x, Mapping) and not all(isinstance(y, (np.ndarray, Mapping)) for y in x)


def _name(path: tuple[Any, ...]) -> Any:
    first, *rest = path if path and not isinstance(path[0], int) else ("x", *path)
    return element_name(str(first), rest) if rest else first
