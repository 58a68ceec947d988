"""What the array functions share: plain arrays of elements, which are nodes or numbers."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.engine import ops
from nodegrad.engine.apply import apply
from nodegrad.engine.modes import compiling
from nodegrad.engine.node import numbers_of
from nodegrad.engine.numbers import is_number

Array = NDArray[Any]
Function = Callable[..., Any]

# Our versions of NumPy's functions, by name. Each takes the arguments that NumPy's does.
FUNCTIONS: dict[str, Function] = {}


def implements(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def plain(x: Any) -> Array:
    """An array on which NumPy will not ask us again. A node is the one element of it."""
    found = np.asarray(x)
    if found.dtype.kind == "c":
        raise TypeError(
            "a node is real: keep the real and imaginary parts in two arrays, and in place of "
            "SciPy's logsumexp, which uses complex numbers, call nodegrad.logsumexp"
        )
    if isinstance(x, np.matrix):
        raise TypeError("np.matrix has a * of its own: pass np.asarray(x), and write @")
    if type(x) is not np.ndarray and np.ma.is_masked(x):
        raise TypeError("nodes do not carry a mask: pass x.filled(0) or x.compressed()")
    return found


def objects(items: Iterable[Any], shape: Sequence[int] = (-1,)) -> Array:
    return np.fromiter(items, object).reshape(shape)


def floats(x: Any) -> Array:
    elements = plain(x)
    if elements.dtype != object:
        return elements
    return np.array(numbers_of(elements.flat), float).reshape(elements.shape)


def floats_of(numbers: Sequence[float]) -> Array:
    """Four times as quick as `np.array`. The result is read-only."""
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))


def each(function: Function, *arrays: Any) -> Any:
    """Not `np.frompyfunc`, which would repeat each warning of the function under its own name."""
    operands = np.broadcast_arrays(*map(plain, arrays))
    return objects(map(function, *(x.ravel().tolist() for x in operands)), operands[0].shape)


def compare(test: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """By value. Compiled code must decide anew at each call, so there the answer is no bool."""
    watcher = compiling()
    if watcher and not (is_number(a) and is_number(b)):
        return watcher.compare(test, a, b, in_array=True)
    return np.bool_(test(*numbers_of((a, b))))


def is_true(x: Any) -> Any:
    return x if isinstance(x, np.bool_) else compare(operator.ne, x, 0.0)


def is_surely(condition: Any) -> bool:
    """For refusing bad input. Compiled code goes on to a NaN, and then hands over to eager code."""
    return is_number(condition) and bool(condition)


def choose(condition: Any, a: Any, b: Any) -> Any:
    """A node even where a number is chosen, so that the result's type does not depend on data."""
    numbers = [x for x in (a, b) if is_number(x)]
    if is_number(condition) and (len(numbers) == 2 or any(x != x for x in numbers)):
        return a if condition else b
    return apply(ops.WHERE, (condition, a, b))
