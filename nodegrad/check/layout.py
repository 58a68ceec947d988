"""The argument of a plain NumPy or PyTorch function as one flat vector."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from nodegrad.check.finite_differences import Array
from nodegrad.check.precision import precision_of
from nodegrad.support.nesting import Path, flatten, unflatten
from nodegrad.support.tensors import is_tensor, plain
from nodegrad.support.words import element_name


@dataclass(eq=False)
class Part:
    """One array of `x`. `span` is where it lies in the flat vector."""

    name: Any
    path: Path
    original: Any
    numbers: Array
    span: slice

    def write(self, numbers: Array) -> None:
        """Put numbers in the caller's own array."""
        if isinstance(self.original, list):
            self.original[:] = numbers.reshape(self.numbers.shape).tolist()
        else:
            plain(self.original).flat = numbers

    @property
    def is_writeable(self) -> bool:
        held = plain(self.original)
        if isinstance(held, np.ndarray):
            return held.flags.writeable and held.dtype.kind == "f"
        return isinstance(held, list) and all(isinstance(x, float) for x in held)


class Layout:
    """`x` as one flat vector, and back."""

    def __init__(self, x: Any) -> None:
        found, self.structure = flatten(x, is_one_array)
        self.parts: list[Part] = []
        for path, original in found:
            if isinstance(original, (np.matrix, np.ma.MaskedArray)):
                kind = type(original).__name__
                raise TypeError(
                    f"f gets plain arrays, and a {kind} computes differently: use those"
                )
            numbers = real(original, str(_name(path)))
            start = self.parts[-1].span.stop if self.parts else 0
            span = slice(start, start + numbers.size)
            self.parts.append(Part(_name(path), path, original, numbers, span))
        self.live: list[Part] = []  # the arrays that f reads in place
        self.has_tensors = any(is_tensor(part.original) for part in self.parts)
        self.widens = True  # tensors are handed over in float64
        self.point = np.concatenate([[], *(part.numbers.ravel() for part in self.parts)])
        if not self.point.size or not np.isfinite(self.point).all():
            raise ValueError("x must hold at least one number, and only finite ones")

    def unpack(self, point: Array) -> Any:
        point = point.copy()
        arrays = [point[part.span].reshape(part.numbers.shape)[()] for part in self.parts]
        if self.has_tensors:
            arrays = [self._like(p.original, x) for p, x in zip(self.parts, arrays, strict=True)]
        return unflatten(self.structure, iter(arrays))

    def _like(self, original: Any, numbers: Array) -> Any:
        if not is_tensor(original):
            return numbers
        kind = original.new_empty(0).double() if self.widens else original
        return kind.new_tensor(numbers, requires_grad=original.requires_grad)

    def call(self, f: Callable[[Any], Any], point: Array) -> Any:
        """`f` at a point, which is also put in the caller's live arrays for that long."""
        if not self.live:
            return f(self.unpack(point))
        try:
            for part in self.live:
                part.write(point[part.span])
            found, structure = flatten(f(self.unpack(point)))
            return unflatten(structure, (deepcopy(plain(x)) for _, x in found))
        finally:
            for part in self.live:
                part.write(part.numbers)

    def find_live(self, is_unmoved: Callable[[Array], bool]) -> None:
        """Note the arrays whose copy f ignores. Any other may well be one of its constants too."""
        rng = np.random.default_rng(0)
        for part in self.parts:
            point = self.point.copy()
            sizes = 0.01 * abs(point[part.span]) + 1e-3
            point[part.span] += sizes * rng.uniform(0.5, 1, len(sizes))
            if part.is_writeable and is_unmoved(point):
                self.live.append(part)

    def gradients(self, gradient: Any) -> list[Any]:
        """What belongs to each part."""
        found, keys = [], {key for part in self.parts for key in part.path}
        for part in self.parts:
            try:
                found.append(plain(_follow(gradient, part.path, keys)))
            except (LookupError, TypeError):
                names = [part.name for part in self.parts]
                raise ValueError(
                    f"the gradient must have an array for each of {names}, and has none for "
                    f"{part.name}"
                ) from None
        return found

    def pack_gradient(self, gradient: Any, outputs: tuple[int, ...]) -> tuple[Array, Array]:
        """A row for each of f's outputs, and each element's precision if it is of a narrow type."""
        blocks, precisions = [], []
        for part, given in zip(self.parts, self.gradients(gradient), strict=True):
            block, shape = real(given, "the gradient"), part.numbers.shape
            is_single = math.prod(outputs) == 1
            if block.shape != (*outputs, *shape) and not (is_single and block.shape == shape):
                problem = f"the gradient has shape {block.shape}, but {part.name} has shape {shape}"
                if is_single:
                    raise ValueError(f"{problem}: look for a missing transpose, sum or reshape")
                raise ValueError(
                    f"{problem} and f(x) has shape {outputs}: f must return one number, or else "
                    f"the gradient is a Jacobian of shape {(*outputs, *shape)}"
                )
            blocks.append(block.reshape(math.prod(outputs), part.numbers.size))
            precisions.append(np.full(blocks[-1].shape, precision_of(block.ravel(), [given])))
        return np.hstack(blocks), np.hstack(precisions)

    def owners(self, elements: Array) -> Array:
        """The number of the part that each element is in."""
        return np.searchsorted([part.span.stop for part in self.parts], elements, side="right")

    def place(self, part: Part, element: int, output: tuple[int, ...]) -> tuple[Any, str]:
        """An element's index as `report[...]` takes it, and its name."""
        own = tuple(map(int, np.unravel_index(element - part.span.start, part.numbers.shape)))
        index, name = (*output, *own), element_name(str(part.name), own)
        node = (part.name, *index) if self.structure else index[0] if len(index) == 1 else index
        return node, f"d{element_name('f', output)}/d{name}" if output else name


def real(numbers: Any, what: str) -> Array:
    numbers = plain(numbers)
    if isinstance(numbers, str) or not {"__float__", "__len__"} & set(dir(numbers)):
        raise TypeError(f"{what} must be numbers, not {type(numbers).__name__}")
    if np.iscomplexobj(numbers):
        raise TypeError(f"{what} is complex: check the real and imaginary parts as real arrays")
    return np.array(numbers, float)


def copied(x: Any) -> Any:
    """An argument for one call, which may write to it."""
    if is_tensor(x):
        return x.detach().clone()
    return x.copy() if isinstance(x, np.ndarray) else deepcopy(x) if isinstance(x, dict) else x


def is_one_array(x: Any) -> bool:
    """Whether a container is one array, written as lists of numbers."""
    return _list_shape(x) is not None


def _list_shape(x: Any) -> tuple[int, ...] | None:
    if not isinstance(x, (list, tuple)):
        return () if np.isscalar(x) else None
    shapes = set(map(_list_shape, x))
    inner = shapes.pop() if len(shapes) == 1 else None
    return None if inner is None else (len(x), *inner)


def _follow(gradient: Any, path: Path, keys: set[Any]) -> Any:
    """`dW` comes before `W`, which may be the weights themselves, unless `x` has a `dW` too."""
    for key in path:
        if isinstance(key, str) and isinstance(gradient, Mapping):
            spellings = (f"d{key}", f"grad_{key}", f"{key}_grad", f"d_{key}")
            key = next((name for name in spellings if name in gradient.keys() - keys), key)
        gradient = gradient[key]
    return gradient


def _name(path: Path) -> Any:
    first, *rest = path if path and not isinstance(path[0], int) else ("x", *path)
    return element_name(str(first), rest) if rest else first
