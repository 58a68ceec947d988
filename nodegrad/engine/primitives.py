"""The `m` that the op table's formulas compute with, for floats and for NumPy arrays.

A formula such as `lambda m, x: m.exp(-x)` is written once and runs on whatever `m` works with.
"""

from __future__ import annotations

import functools
import math
import operator
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, Protocol, cast

# How a user's function may say that a point is outside its domain. A complex result, for one,
# ends in a TypeError.
NO_ANSWER = (ArithmeticError, ValueError, TypeError, AssertionError)


class Math(Protocol):
    """What every `m` has: the `math` module's functions, and those of `Arithmetic`."""

    def exp(self, x: Any, /) -> Any: ...
    def expm1(self, x: Any, /) -> Any: ...
    def log(self, x: Any, /) -> Any: ...
    def log1p(self, x: Any, /) -> Any: ...
    def log2(self, x: Any, /) -> Any: ...
    def log10(self, x: Any, /) -> Any: ...
    def sqrt(self, x: Any, /) -> Any: ...
    def cbrt(self, x: Any, /) -> Any: ...
    def sin(self, x: Any, /) -> Any: ...
    def cos(self, x: Any, /) -> Any: ...
    def tan(self, x: Any, /) -> Any: ...
    def asin(self, x: Any, /) -> Any: ...
    def acos(self, x: Any, /) -> Any: ...
    def atan(self, x: Any, /) -> Any: ...
    def sinh(self, x: Any, /) -> Any: ...
    def cosh(self, x: Any, /) -> Any: ...
    def tanh(self, x: Any, /) -> Any: ...
    def asinh(self, x: Any, /) -> Any: ...
    def acosh(self, x: Any, /) -> Any: ...
    def atanh(self, x: Any, /) -> Any: ...
    def floor(self, x: Any, /) -> Any: ...
    def fmod(self, x: Any, y: Any, /) -> Any: ...
    def erf(self, x: Any, /) -> Any: ...
    def erfc(self, x: Any, /) -> Any: ...
    def pow(self, x: Any, y: Any, /) -> Any: ...
    def hypot(self, x: Any, y: Any, /) -> Any: ...
    def atan2(self, y: Any, x: Any, /) -> Any: ...
    def apply(self, op: Any, /, *operands: Any) -> Any: ...
    def where(self, condition: Any, a: Any, b: Any, /) -> Any: ...
    def sum(self, terms: Iterable[Any], /) -> Any: ...
    def dot(self, weights: Sequence[Any], inputs: Sequence[Any], bias: Any, /) -> Any: ...
    def max(self, xs: Sequence[Any], /) -> Any: ...


Formula = Callable[Concatenate[Math, ...], Any]


class Arithmetic:
    """What formulas need beyond `math`, in terms that hold for any kind of number."""

    def apply(self, op: Any, *operands: Any) -> Any:
        """Use one op inside the formula of another."""
        return op.forward(self, *operands)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return a if condition else b

    def sum(self, terms: Iterable[Any]) -> Any:
        return sum(terms, 0.0)

    def dot(self, weights: Sequence[Any], inputs: Sequence[Any], bias: Any) -> Any:
        return sum(map(operator.mul, weights, inputs), bias)

    def max(self, xs: Sequence[Any]) -> Any:
        # The second test lets a NaN through, so that it cannot vanish unseen.
        return functools.reduce(lambda a, b: self.where((a >= b) | (a != a), a, b), xs)


class _Arrays(Arithmetic):
    """NumPy arrays: outside a function's domain the answer is NaN, and at a pole infinite."""

    def __getattr__(self, name: str) -> Any:
        import numpy as np

        return getattr(np, name, None) or functools.partial(one_by_one, getattr(math, name))

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        import numpy as np

        return np.where(condition, a, b)


def one_by_one(function: Callable[..., Any], *arrays: Any) -> Any:
    """Run a function of floats over arrays, with NaN wherever it has no real answer."""
    import numpy as np

    def at(*point: float) -> float:
        try:
            return math.nan if any(map(math.isnan, point)) else float(function(*point))
        except NO_ANSWER:
            return math.nan

    return np.asarray(np.frompyfunc(at, len(arrays), 1)(*arrays), dtype=float)


def _floats() -> Math:
    """A module and not an object, because Python looks up a module's functions faster."""
    floats = types.ModuleType("floats")
    for source in (math, Arithmetic()):
        vars(floats).update({name: getattr(source, name) for name in dir(source) if name[0] != "_"})
    vars(floats)["apply"] = lambda op, *operands: op.forward(floats, *operands)
    vars(floats)["floor"] = lambda x: float(math.floor(x)) if math.isfinite(x) else x
    return cast(Math, floats)


FLOATS = _floats()  # outside a function's domain, it raises as `math` does
ARRAYS = _Arrays()
