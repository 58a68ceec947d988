"""The arrays of floats that `.values` and `.grad` give."""

from __future__ import annotations

from typing import Any

import numpy as np

from nodegrad.arrays.elements import Array, Function


def _in_place(name: str) -> Function:
    def method(self: Reading, other: Any) -> Any:
        return getattr(np.asarray(self), f"__{'i' * self.flags.writeable}{name}__")(other)

    return method


class Reading(np.ndarray[Any, Any]):
    """A copy, which is read-only since a change to it would be lost. `W.values -= step` works."""

    __iadd__, __isub__ = _in_place("add"), _in_place("sub")
    __imul__, __itruediv__ = _in_place("mul"), _in_place("truediv")

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "this is a copy of the nodes' numbers, so the change would be lost: assign to the "
                "whole, as in W.grad = 0 or W[0].values = row, or set one node's .data"
            )
        super().__setitem__(index, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def reading(numbers: list[float], shape: tuple[int, ...]) -> Array:
    found = np.array(numbers, float).reshape(shape).view(Reading)
    found.flags.writeable = False
    return found
