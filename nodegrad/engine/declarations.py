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
@of_one
def log2(x: Any, /) -> Any: """The logarithm to base 2."""
@of_one
def log10(x: Any, /) -> Any: """The logarithm to base 10."""
@of_one
def exp2(x: Any, /) -> Any: """2 to the power x."""
@of_one
def cbrt(x: Any, /) -> Any: """The real cube root."""
@of_one
def square(x: Any, /) -> Any: """x²."""
@of_one
def reciprocal(x: Any, /) -> Any: """1 / x."""
@of_one
def arcsinh(x: Any, /) -> Any: """The inverse of sinh."""
@of_one
def arccosh(x: Any, /) -> Any: """The inverse of cosh."""
@of_one
def arctanh(x: Any, /) -> Any: """The inverse of tanh."""
@of_one
def floor(x: Any, /) -> Any: """The whole number at or below x."""
@of_one
def ceil(x: Any, /) -> Any: """The whole number at or above x."""
@of_one
def round(x: Any, /) -> Any: """The nearest whole number, or at a half the even one."""
@of_one
def sign(x: Any, /) -> Any: """−1, 0 or 1."""
@of_one
def logit(x: Any, /) -> Any: """log(x / (1 − x)), the inverse of sigmoid."""
@of_one
def lgamma(x: Any, /) -> Any: """log |Γ(x)|."""
@of_one
def digamma(x: Any, /) -> Any: """The derivative of lgamma."""
@of_one
def ndtr(x: Any, /) -> Any: """The normal distribution function."""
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
def remainder(x: Any, y: Any, /) -> Any: """x % y."""
@of_several
def floor_divide(x: Any, y: Any, /) -> Any: """x // y."""
@of_several
def logaddexp(x: Any, y: Any, /) -> Any: """log(e^x + e^y)."""
@of_several
def xlogy(x: Any, y: Any, /) -> Any: """x · log y, which is 0 where x is."""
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
