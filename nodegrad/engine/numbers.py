"""What counts as a number or a list of them, and what to tell the user about things that do not."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Number, Real
from typing import Any


def is_number(x: Any) -> bool:
    kind = type(x)  # not isinstance, which the compiler's stand-ins answer as floats do
    if issubclass(kind, (float, int, Real)):
        return True
    if hasattr(x, "dtype"):  # NumPy's bool, and its arrays of no dimensions
        return getattr(x, "shape", None) == () and getattr(x.dtype, "kind", "O") in "biuf"
    return issubclass(kind, Number) and not issubclass(kind, complex)  # Decimal


def as_float(x: Any, place: str) -> float:
    """`x` as a float64. `place` names what needs it, for the error."""
    if not is_number(x):
        raise TypeError(f"{place} needs a real number, not {type(x).__name__}: {_advice(x)}")
    number = float(x)
    if number != number:
        raise ValueError(f"{place} got NaN: drop or fill in the missing number first")
    return number


def as_array(x: Any) -> Any:
    """A pandas table or the like as its array. Iterating over it would give the columns' labels."""
    if isinstance(x, Mapping):
        raise TypeError("a dict is no list of numbers: pass its .values()")
    is_table = hasattr(x, "__array__") and not hasattr(type(x), "ravel")
    return x.__array__() if is_table or hasattr(x, "iloc") else x


def as_list(x: Any) -> list[Any]:
    """The elements of a sequence, an array or a table's one row, or a list of the one thing."""
    if type(x) is list:
        return x
    array = as_array(x)
    if array is not x and array.shape[:-1] == (1,):
        array = array[0]
    x = array.tolist() if hasattr(array, "tolist") else array
    return list(x) if hasattr(x, "__iter__") else [x]


def as_flat_list(x: Any) -> list[Any]:
    """Likewise, but an array of any shape gives all its elements."""
    return as_list(x.ravel() if hasattr(type(x), "ravel") else x)


def _advice(x: Any) -> str:
    if hasattr(x, "_prev"):
        return "write v.data for a node's number, or v.detach() for a new leaf that holds it"
    if isinstance(x, (str, bytes)):
        return "write float(text) to convert it"
    if hasattr(x, "__iter__"):
        return "a node holds one number, so write [Value(x) for x in xs]"
    return "write a plain number, as in Value(0.0)"
