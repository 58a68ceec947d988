"""A function's other arguments, split into numbers that may change and a form that may not."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from nodegrad.arrays import NodeArray
from nodegrad.arrays.elements import objects
from nodegrad.support.nesting import flatten, unflatten


class Arguments:
    """`form` is what a recording is good for, `numbers` what it reads at each call.

    Floats and arrays of them are numbers. With `baked` nothing is: that serves a function which
    branches on its arguments, at the price of a recording for each value.
    """

    def __init__(self, given: Any, baked: bool) -> None:
        self.baked = baked
        self.pieces: list[Any] = []
        self.objects: list[Any] = []  # known by identity, so they have to be watched
        leaves, self.structure = flatten(given, _is_whole)
        self.given, self.leaves = given, [x for _, x in leaves]
        self.form = self.structure, *map(self._form, self.leaves)
        self.numbers = np.concatenate(self.pieces, dtype=float) if self.pieces else np.empty(0)

    def _form(self, x: Any) -> Any:
        if self._varies(x):
            self.pieces.append((x,) if isinstance(x, float) else np.ravel(x))
            return type(x), getattr(x, "shape", len(self.pieces[-1]))
        if isinstance(x, (float, np.generic)) or (type(x) is np.ndarray and x.dtype != object):
            array = np.asarray(x)
            return type(x), array.shape, array.dtype, array.tobytes()
        if x is None or isinstance(x, (int, str)):
            return type(x), x
        if type(x) in (tuple, list) and _is_whole(x):
            return type(x), repr(x)
        self.objects.append(x)
        return id(x)

    def _varies(self, x: Any) -> bool:
        """Not ints or float32: NumPy computes with those in their own way, and we do not."""
        if self.baked:
            return False
        if type(x) is np.ndarray:
            in_order = x.ndim < 2 or x.flags.c_contiguous
            return x.dtype == np.float64 and in_order and not np.isnan(x).any()
        is_list = type(x) in (tuple, list) and x and type(x[0]) is float and _is_whole(x)
        x = sum(x) if is_list else x
        return isinstance(x, float) and x == x

    def rebuilt(self, stand_ins: Iterator[Any]) -> Any:
        """The arguments again, with a stand-in for each of `numbers`."""

        def replace(x: Any) -> Any:
            if not self._varies(x):
                return x
            if isinstance(x, float):
                return next(stand_ins)
            if type(x) is not np.ndarray:
                return type(x)(islice(stand_ins, len(x)))
            return objects(islice(stand_ins, x.size), x.shape).view(NodeArray)

        return unflatten(self.structure, map(replace, self.leaves))


def _is_whole(container: Any) -> bool:
    """Whether not to look inside: a subclass is an object of its own, and numbers go at once."""
    return type(container) not in (tuple, list, dict) or (
        type(container) is not dict and set(map(type, container)) in ({int}, {float})
    )
