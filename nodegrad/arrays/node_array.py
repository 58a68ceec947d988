"""`array`, and the two hooks through which NumPy hands us its calls."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from nodegrad.arrays import linalg, lookups, ordering  # noqa: F401  (they fill the table)
from nodegrad.arrays.advice import refusal
from nodegrad.arrays.elements import (
    FUNCTIONS,
    Array,
    Function,
    each,
    floats,
    is_true,
    objects,
    plain,
)
from nodegrad.arrays.elementwise import require_room, run_ufunc, run_where
from nodegrad.arrays.options import of_function, of_ufunc
from nodegrad.arrays.readings import reading
from nodegrad.arrays.ufuncs import OPERATORS
from nodegrad.engine import Value
from nodegrad.engine.modes import active_modes, compiling
from nodegrad.engine.numbers import as_array, as_float, is_number
from nodegrad.support.atomic import assignment
from nodegrad.support.words import element_name

# These give bools or positions, which have no gradient, so they run on the nodes' numbers.
_OF_NUMBERS = {
    "allclose", "argmax", "argmin", "argpartition", "argsort", "argwhere", "array_equal",
    "array_equiv", "count_nonzero", "digitize", "flatnonzero", "isclose", "isin", "isneginf",
    "isposinf", "lexsort", "nanargmax", "nanargmin", "nonzero", "searchsorted",
}  # fmt: skip
_NUMPYS_OWN = functools.partial(np.ndarray.__array_function__, np.empty(0))


def array(data: Any, label: str = "") -> NodeArray:
    """A NumPy array with a new leaf for each number in `data`. Nodes are taken as they are.

    >>> W = array([[1, 2], [3, 4]], label="W")
    >>> np.sum(W @ W).backward()
    >>> W[0, 1]
    Value(data=2.0, grad=11.0, label='W[0,1]')
    """
    given = plain(as_array(data))
    leaves = (x if isinstance(x, Value) else Value(x) for x in given.ravel().tolist())
    found = objects(leaves, given.shape).view(NodeArray)
    if label:
        found.label = label
    return found


def on_ufunc(self: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    is_simple = type(inputs[0]) is np.float64 and type(self) is Value and method == "__call__"
    if is_simple and not options and ufunc in OPERATORS:  # np.float64(2) * v must be quick
        return OPERATORS[ufunc](float(inputs[0]), self)
    if any(hasattr(x, "iloc") for x in inputs):  # pandas aligns, and then asks again
        return NotImplemented
    out, *more = options.pop("out", [None])
    where = options.pop("where", True) if method == "__call__" else True
    if out is inputs[0] and ufunc is np.matmul:  # `A @= B` spells out the usual axes
        options.pop("axes", None)
    try:
        counts = options.get("dtype") is np.intp and method == "reduce" and _is_mask(inputs[0])
        options = of_ufunc(options | ({"dtype": None} if counts else {}))
        if more or (where is not True and out is None):
            raise TypeError("out= takes one array, and where= needs it")
        if where is True:
            result = run_ufunc(ufunc, method, inputs, options)
        else:
            result = run_where(ufunc, inputs, plain(out), where)
    except (TypeError, AttributeError) as error:
        raise refusal(ufunc.__name__, error) from error
    if compiling() and where is True:
        result = _with_masks_kept(result, getattr(ufunc, method), inputs, options)
    return _wrapped(result) if out is None else _stored(result, out)


def on_function(self: Any, function: Function, types: Any, args: Any, options: Any) -> Any:
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    try:
        if name in _OF_NUMBERS and not compiling():
            named = {key: _as_floats(x) for key, x in options.items()}
            return function(*map(_as_floats, args), **named)
        if name in FUNCTIONS:
            args, named = of_function(function, args, options)
            out = named.pop("out", None)
            result = FUNCTIONS[name](*args, **named)
            result = _with_masks_kept(result, function, args, named) if compiling() else result
            return _wrapped(result) if out is None else _stored(result, out)
        if name.endswith("_like") and compiling() and lookups.is_of_integers(args[0]):
            return function(np.zeros(args[0].shape, np.int64), *args[1:], **options)
        # The rest move elements about, or are written in terms of what we have.
        return _wrapped(_NUMPYS_OWN(function, (np.ndarray,), args, options))
    except (TypeError, AttributeError) as error:
        raise refusal(name, error) from error


def _with_masks_kept(result: Any, function: Function, args: Any, options: Any) -> Any:
    """While compiling, masks are 0s and 1s. What NumPy would give as bools must be a mask too."""
    arrays = [np.asarray(x, object) for x in args]
    is_mask = list(map(_is_mask, arrays))
    others = (y for x, mask in zip(arrays, is_mask, strict=True) if not mask for y in x.flat)
    if result is None or not any(is_mask) or not all(type(y) in (str, int, float) for y in others):
        return result
    given = zip(args, arrays, is_mask, strict=True)
    probe = [np.ones(array.shape, bool) if mask else x for x, array, mask in given]
    is_bool = np.asarray(function(*probe, **options)).dtype == bool
    return each(is_true, result) if is_bool else result


def _is_mask(x: Any) -> bool:
    return all(isinstance(y, (bool, np.bool_)) for y in plain(x).flat)


def _as_floats(x: Any) -> Any:
    return floats(x) if isinstance(x, (NodeArray, Value, list, tuple)) else x


def _wrapped(result: Any) -> Any:
    if isinstance(result, (tuple, list)):
        return getattr(result, "_make", type(result))(map(_wrapped, result))
    if type(result) in (np.ndarray, NodeArray) and result.dtype == object:
        return result.view(NodeArray) if result.ndim else result.item()
    return result.view(np.ndarray) if type(result) is NodeArray else result


def _stored(result: Any, out: Array) -> Array:
    if not all(map(is_number, plain(result).flat)):
        require_room(out)
    np.asarray(out)[...] = plain(result)
    return out


def _as_method(function: Any) -> Function:
    """For the methods that NumPy has written in C, which ask nobody."""
    return lambda self, *args, **named: function(self, *args, **named)


def _by_numbers(name: str) -> Function:
    """Comparing nodes would lose a NaN."""

    def method(self: NodeArray, *args: Any, **named: Any) -> Any:
        return getattr(plain(self) if compiling() else floats(self), name)(*args, **named)

    return method


class NodeArray(np.ndarray[Any, Any]):
    """An array of nodes, perhaps with numbers among them, on which NumPy's functions work."""

    __array_priority__ = 1.0  # so that `X.dot(W)`, which asks nobody, gives one of these
    __array_ufunc__ = on_ufunc
    __array_function__: Any = on_function
    dot, round, std, var = map(_as_method, (np.dot, np.round, np.std, np.var))
    argmax, argmin, argsort = map(_by_numbers, ("argmax", "argmin", "argsort"))

    @property
    def values(self) -> Array:
        """The nodes' numbers. Assigning sets each node's `data`."""
        numbers = [x.data if isinstance(x, Value) else x for x in self.flat]
        if compiling():  # they are followed, so they are no floats yet
            return objects(numbers, self.shape).view(NodeArray)
        return reading(numbers, self.shape)

    @values.setter
    def values(self, numbers: Any) -> None:
        self._assign("data", numbers)

    @property
    def grad(self) -> Array:
        """The nodes' gradients, with 0 for a plain number. `W.grad = 0` clears them."""
        return reading([getattr(x, "grad", 0.0) for x in self.flat], self.shape)

    @grad.setter
    def grad(self, numbers: Any) -> None:
        self._assign("grad", numbers)

    def _assign(self, field: str, numbers: Any) -> None:
        given = plain(numbers)
        checked = objects((as_float(x, f".{field}") for x in given.ravel().tolist()), given.shape)
        if not all(issubclass(kind, Value) for kind in set(map(type, self.flat))):
            raise TypeError("some of these elements are plain numbers: use nodegrad.array first")
        assignment(self.flat, field, np.broadcast_to(checked, self.shape).flat)()

    def _set_labels(self, name: str) -> None:
        for index, x in zip(np.ndindex(self.shape), self.flat, strict=True):
            if isinstance(x, Value):
                x.label = element_name(name, index)

    label = property(fset=_set_labels, doc="Assign a name, and each node is labelled as W[0,1].")

    # NumPy 2.6 would otherwise ask each element for its real part.
    real: Any = property(lambda self: self)

    def backward(self) -> None:
        """For an array of one element, such as a cost of shape (1, 1)."""
        if self.size != 1:
            raise ValueError(f"backward starts from one node, not {self.size}: sum them first")
        self.item().backward()

    def detach(self) -> Any:
        """New leaves with the same numbers: gradients stop there."""
        return _wrapped(each(lambda x: x.detach() if isinstance(x, Value) else x, self))

    def astype(self, dtype: Any, *args: Any, **named: Any) -> Any:
        """A node is a float already, so it stays, and the graph is not cut."""
        elements = self.view(np.ndarray)
        if np.dtype(dtype).kind == "O":
            return self.copy()
        if np.dtype(dtype).kind == "b":
            return self != 0
        if all(map(is_number, elements.flat)):
            return elements.astype(dtype, *args, **named)
        if np.dtype(dtype).kind == "f":
            return 1.0 * self
        return np.trunc(self) if compiling() else floats(self).astype(dtype)

    def sort(self, axis: Any = -1, *args: Any, **named: Any) -> None:
        self[...] = np.sort(self, axis)

    def nonzero(self) -> Any:
        return np.nonzero(np.asarray(self != 0))

    def __getitem__(self, index: Any) -> Any:
        if active_modes and compiling():
            return _wrapped(lookups.get_items(self.view(np.ndarray), index))
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if active_modes and compiling():
            lookups.set_items(self.view(np.ndarray), index, value)
        else:
            super().__setitem__(index, value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.view(np.ndarray)) if self.ndim == 1 else super().__iter__()
