"""The op table's methods of `Value`, declared so that editors and type checkers see them.

Their bodies come from the table, at the foot of this file. tests/test_api.py holds the two alike.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, Self

from nodegrad.engine.fast_paths import unary
from nodegrad.engine.node import Node
from nodegrad.engine.op_function import FUNCTIONS, OpFunction


class OpMethods(Node):
    __slots__ = ()

    def exp(self) -> Self: """e to the power x."""
    def expm1(self) -> Self: """e^x − 1, exact near 0."""
    def log(self) -> Self: """The natural logarithm."""
    def log1p(self) -> Self: """log(1 + x), exact near 0."""
    def sqrt(self) -> Self: """The square root."""
    def sin(self) -> Self: """The sine, of radians."""
    def cos(self) -> Self: """The cosine, of radians."""
    def tan(self) -> Self: """The tangent, of radians."""
    def arcsin(self) -> Self: """The angle with this sine."""
    def arccos(self) -> Self: """The angle with this cosine."""
    def arctan(self) -> Self: """The angle with this tangent."""
    def sinh(self) -> Self: """The hyperbolic sine."""
    def cosh(self) -> Self: """The hyperbolic cosine."""
    def tanh(self) -> Self: """The hyperbolic tangent."""
    def sigmoid(self) -> Self: """1 / (1 + e^−x)."""
    def softplus(self) -> Self: """log(1 + e^x)."""
    def relu(self) -> Self: """max(x, 0). Its derivative at 0 is 0."""
    def erf(self) -> Self: """The error function."""
    def erfc(self) -> Self: """1 − erf(x), exact far out."""
    def gelu(self) -> Self: """x times the normal distribution function of x."""
    def abs(self) -> Self: """|x|. Its derivative at 0 is 0."""
    def negative(self) -> Self: """−x."""
    def positive(self) -> Self: """+x, as a new node."""
    def log2(self) -> Self: """The logarithm to base 2."""
    def log10(self) -> Self: """The logarithm to base 10."""
    def exp2(self) -> Self: """2 to the power x."""
    def cbrt(self) -> Self: """The real cube root."""
    def square(self) -> Self: """x²."""
    def reciprocal(self) -> Self: """1 / x."""
    def arcsinh(self) -> Self: """The inverse of sinh."""
    def arccosh(self) -> Self: """The inverse of cosh."""
    def arctanh(self) -> Self: """The inverse of tanh."""
    def floor(self) -> Self: """The whole number at or below x."""
    def ceil(self) -> Self: """The whole number at or above x."""
    def round(self) -> Self: """The nearest whole number, or at a half the even one."""
    def sign(self) -> Self: """−1, 0 or 1."""
    def logit(self) -> Self: """log(x / (1 − x)), the inverse of sigmoid."""
    def lgamma(self) -> Self: """log |Γ(x)|."""
    def digamma(self) -> Self: """The derivative of lgamma."""
    def ndtr(self) -> Self: """The normal distribution function."""
    def add(self, y: Node | float, /) -> Self: """x + y."""
    def subtract(self, y: Node | float, /) -> Self: """x − y."""
    def multiply(self, y: Node | float, /) -> Self: """x × y."""
    def divide(self, y: Node | float, /) -> Self: """x / y."""
    def power(self, y: Node | float, /) -> Self: """x to the power y."""
    def remainder(self, y: Node | float, /) -> Self: """x % y."""
    def floor_divide(self, y: Node | float, /) -> Self: """x // y."""
    def logaddexp(self, y: Node | float, /) -> Self: """log(e^x + e^y)."""
    def xlogy(self, y: Node | float, /) -> Self: """x · log y, which is 0 where x is."""
    def hypot(self, y: Node | float, /) -> Self: """√(x² + y²)."""
    def arctan2(self, x: Node | float, /) -> Self: """The angle of the point (x, y)."""

    def leaky_relu(self, negative_slope: Node | float = 0.01) -> Self:
        """x above 0, and negative_slope × x elsewhere."""

    def clip(self, min: Node | float | None = None, max: Node | float | None = None) -> Self:
        """x, held between the two bounds. Its derivative at a bound is 0."""


def _method(function: OpFunction) -> Callable[..., Any]:
    def general(self: Node, *others: Any, **named: Any) -> Any:
        return function(self, *others, **named)

    method: Callable[..., Any] = unary(function.op) if len(function.op.rules) == 1 else general
    method.__name__ = function.op.name
    declaration = getattr(OpMethods, function.op.name, None)
    return update_wrapper(method, declaration) if declaration else method


for _name in FUNCTIONS.keys() - {"where"}:
    setattr(OpMethods, _name, _method(FUNCTIONS[_name]))
