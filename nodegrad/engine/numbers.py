"""What counts as a number, and what to tell the user about things that do not."""

from __future__ import annotations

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


def as_list(x: Any) -> list[Any]:
    """The elements of a sequence or an array, or else a list of the one thing."""
    x = x.tolist() if hasattr(x, "tolist") else x
    return list(x) if hasattr(x, "__iter__") else [x]


def _advice(x: Any) -> str:
    if hasattr(x, "_prev"):
        return "write v.data for a node's number, or v.detach() for a new leaf that holds it"
    if isinstance(x, (str, bytes)):
        return "write float(text) to convert it"
    if hasattr(x, "__iter__"):
        return "a node holds one number, so write [Value(x) for x in xs]"
    return "write a plain number, as in Value(0.0)"
