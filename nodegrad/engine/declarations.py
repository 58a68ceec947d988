"""The op table's functions, declared so that editors and type checkers see them.

Each takes nodes, numbers or arrays of them, and gives the like. tests/test_api.py holds these
lines to the table.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast, overload

from nodegrad.engine.node import N
from nodegrad.engine.op_function import FUNCTIONS

if TYPE_CHECKING:
    from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])


class OfOne(Protocol):
    @overload
    def __call__(self, x: N, /) -> N: ...
    @overload
    def __call__(self, x: float, /) -> float: ...
    @overload
    def __call__(self, x: Collection[Any], /) -> NDArray[Any]: ...


def of_several(declaration: F) -> F:
    """The table's function of the same name, with the declaration's signature and docstring."""
    return cast(F, update_wrapper(FUNCTIONS[declaration.__name__], declaration, ["__doc__"]))


def of_one(declaration: Callable[[Any], Any]) -> OfOne:
    return cast(OfOne, of_several(declaration))


@of_one
def exp(x: Any, /) -> Any: """e to the power x."""
@of_one
def expm1(x: Any, /) -> Any: """e^x − 1, exact near 0."""
@of_one
def log(x: Any, /) -> Any: """The natural logarithm."""
@of_one
def log1p(x: Any, /) -> Any: """log(1 + x), exact near 0."""
@of_one
def sqrt(x: Any, /) -> Any: """The square root."""
@of_one
def sin(x: Any, /) -> Any: """The sine, of radians."""
@of_one
def cos(x: Any, /) -> Any: """The cosine, of radians."""
@of_one
def tan(x: Any, /) -> Any: """The tangent, of radians."""
@of_one
def arcsin(x: Any, /) -> Any: """The angle with this sine."""
@of_one
def arccos(x: Any, /) -> Any: """The angle with this cosine."""
@of_one
def arctan(x: Any, /) -> Any: """The angle with this tangent."""
@of_one
def sinh(x: Any, /) -> Any: """The hyperbolic sine."""
@of_one
def cosh(x: Any, /) -> Any: """The hyperbolic cosine."""
@of_one
def tanh(x: Any, /) -> Any: """The hyperbolic tangent."""
@of_one
def sigmoid(x: Any, /) -> Any: """1 / (1 + e^−x)."""
@of_one
def softplus(x: Any, /) -> Any: """log(1 + e^x)."""
@of_one
def relu(x: Any, /) -> Any: """max(x, 0). Its derivative at 0 is 0."""
@of_one
def erf(x: Any, /) -> Any: """The error function."""
@of_one
def erfc(x: Any, /) -> Any: """1 − erf(x), exact far out."""
@of_one
def gelu(x: Any, /) -> Any: """x times the normal distribution function of x."""
@of_one
def abs(x: Any, /) -> Any: """|x|. Its derivative at 0 is 0."""
@of_one
def negative(x: Any, /) -> Any: """−x."""
@of_one
def positive(x: Any, /) -> Any: """+x, as a new node."""
@of_several
def add(x: Any, y: Any, /) -> Any: """x + y."""
@of_several
def subtract(x: Any, y: Any, /) -> Any: """x − y."""
@of_several
def multiply(x: Any, y: Any, /) -> Any: """x × y."""
@of_several
def divide(x: Any, y: Any, /) -> Any: """x / y."""
@of_several
def power(x: Any, y: Any, /) -> Any: """x to the power y."""
@of_several
def hypot(x: Any, y: Any, /) -> Any: """√(x² + y²)."""
@of_several
def arctan2(y: Any, x: Any, /) -> Any: """The angle of the point (x, y)."""
@of_several
def leaky_relu(x: Any, /, negative_slope: Any = 0.01) -> Any:
    """x above 0, and negative_slope × x elsewhere."""
@of_several
def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """x, held between the two bounds. Its derivative at a bound is 0."""
@of_several
def where(condition: Any, a: Any, b: Any, /) -> Any:
    """a if the condition holds, and else b. The gradient goes to the one chosen."""
