"""The op table. Each entry is a name, a forward formula and a partial derivative for each input.

To add an op, write its entry here. From that come the `Value` method, the `nodegrad` function,
backpropagation, higher derivatives, the checker's nudges, machine code, the picture and the tests.
Then declare it for editors, with one line each in methods.py and declarations.py. For an op in a
program of your own, `define_op` is enough.

Think of `m` as the `math` module. It may also compute with arrays, nodes or symbols (see
primitives.py), so formulas choose with `m.where`, which evaluates both sides, and not with `if`.
`==` on two nodes means identity, so they compare with `<=`.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Any, TypeVar

from nodegrad.engine import gamma, precision, staircases
from nodegrad.engine.op import op
from nodegrad.engine.primitives import Math

T = TypeVar("T")

# Arithmetic

ADD = op("add", lambda m, a, b: a + b, 1.0, 1.0, symbol="+", never_raises=True, written="1; 1")
SUB = op("subtract", lambda m, a, b: a - b, 1.0, -1.0, symbol="-", never_raises=True,
         written="1; −1")
MUL = op("multiply", lambda m, a, b: a * b, lambda m, a, b: b, lambda m, a, b: a,
         symbol="*", never_raises=True, written="y; x")
DIV = op("divide", lambda m, a, b: a / b, lambda m, a, b: 1.0 / b, lambda m, a, b: -(a / b) / b,
         symbol="/", written="1 / y; −x / y²")
POW = op("power", lambda m, x, y: m.pow(x, y), precision.power_by_base, precision.power_by_exponent,
         symbol="**", written="y · x^(y − 1); x^y · log(x)")
NEG = op("negative", lambda m, x: -x, -1.0, symbol="neg", never_raises=True, written="−1")
POS = op("positive", lambda m, x: x, 1.0, symbol="pos", never_raises=True, written="1")
ABS = op("abs", lambda m, x: abs(x), lambda m, x: m.where(x > 0, 1.0, m.where(x < 0, -1.0, 0.0)),
         kinks=[(0.0,)], never_raises=True, written="sign(x)")
op("square", lambda m, x: x * x, lambda m, x: 2.0 * x, never_raises=True, written="2 · x")
op("reciprocal", lambda m, x: 1.0 / x, lambda m, x: -(1.0 / x) / x, written="−1 / x²")

# Exponentials and roots

op("exp", lambda m, x: m.exp(x), lambda m, x: m.exp(x), written="exp(x)")
op("expm1", lambda m, x: m.expm1(x), lambda m, x: m.exp(x), written="exp(x)")
op("log", lambda m, x: m.log(x), lambda m, x: 1.0 / x, written="1 / x")
op("log1p", lambda m, x: m.log1p(x), lambda m, x: 1.0 / (1.0 + x), written="1 / (1 + x)")
op("exp2", lambda m, x: m.pow(2.0, x), lambda m, x: math.log(2) * m.pow(2.0, x),
   written="2^x · log(2)")
op("log2", lambda m, x: m.log2(x), lambda m, x: 1 / math.log(2) / x, written="1 / (x · log(2))")
op("log10", lambda m, x: m.log10(x), lambda m, x: 1 / math.log(10) / x, written="1 / (x · log(10))")
op("cbrt", lambda m, x: m.cbrt(x), lambda m, x: 1.0 / (3.0 * m.cbrt(x) * m.cbrt(x)),
   written="1 / (3 · r²)")
op("sqrt", lambda m, x: m.sqrt(x), lambda m, x: 0.5 / precision.unsigned_sqrt(m, x),
   written="1 / (2 · √(x))")

# Angles

op("sin", lambda m, x: m.sin(x), lambda m, x: m.cos(x), written="cos(x)")
op("cos", lambda m, x: m.cos(x), lambda m, x: -m.sin(x), written="−sin(x)")
op("tan", lambda m, x: m.tan(x), lambda m, x: 1.0 + m.tan(x) * m.tan(x), written="1 + tan²(x)")
op("arcsin", lambda m, x: m.asin(x), lambda m, x: 1.0 / m.sqrt(precision.one_minus_square(m, x)),
   written="1 / √(1 − x²)")
op("arccos", lambda m, x: m.acos(x), lambda m, x: -1.0 / m.sqrt(precision.one_minus_square(m, x)),
   written="−1 / √(1 − x²)")
op("arctan", lambda m, x: m.atan(x), lambda m, x: 1.0 / (1.0 + x * x), never_raises=True,
   written="1 / (1 + x²)")
op("hypot", lambda m, x, y: m.hypot(x, y),
   lambda m, x, y: precision.share_of(m, x, m.hypot(x, y)),
   lambda m, x, y: precision.share_of(m, y, m.hypot(x, y)),
   kinks=[(0.0, 0.0)], written="x / r; y / r")
op("arctan2", lambda m, y, x: m.atan2(y, x),
   lambda m, y, x: precision.over_squared_length(m, x, x, y),
   lambda m, y, x: precision.over_squared_length(m, -y, x, y), never_raises=True,
   written="y / (x² + y²); −x / (x² + y²)")
op("sinh", lambda m, x: m.sinh(x), lambda m, x: m.cosh(x), written="cosh(x)")
op("cosh", lambda m, x: m.cosh(x), lambda m, x: m.sinh(x), written="sinh(x)")
op("arcsinh", lambda m, x: m.asinh(x), lambda m, x: 1.0 / m.hypot(x, 1.0), never_raises=True,
   written="1 / √(x² + 1)")
op("arccosh", lambda m, x: m.acosh(x), lambda m, x: 1.0 / (m.sqrt(x - 1.0) * m.sqrt(x + 1.0)),
   written="1 / √(x² − 1)")
op("arctanh", lambda m, x: m.atanh(x), lambda m, x: 1.0 / precision.one_minus_square(m, x),
   written="1 / (1 − x²)")

# Activations

op("tanh", lambda m, x: m.tanh(x), precision.one_minus_tanh_squared, never_raises=True,
   written="1 − tanh²(x)")
SIGMOID = op("sigmoid", precision.sigmoid,
             lambda m, x: 0.25 * precision.one_minus_tanh_squared(m, 0.5 * x), never_raises=True,
             written="σ(x) · (1 − σ(x))")
op("softplus", precision.softplus, lambda m, x: m.apply(SIGMOID, x), never_raises=True,
   written="σ(x)")
op("relu", lambda m, x: m.where(x <= 0.0, 0.0, x), lambda m, x: m.where(x > 0.0, 1.0, 0.0),
   symbol="ReLU", kinks=[(0.0,)], flat=True, never_raises=True, written="[x > 0]")
op("leaky_relu", lambda m, x, slope: m.where(x > 0, x, slope * x),
   lambda m, x, slope: m.where(x > 0, 1.0, slope), lambda m, x, slope: m.where(x > 0, 0.0, x),
   defaults={"negative_slope": 0.01}, kinks=[(0.0, 0.01)], never_raises=True,
   written="[x > 0] + y · [x ≤ 0]; x · [x ≤ 0]")
op("erf", lambda m, x: m.erf(x), lambda m, x: 2.0 / math.sqrt(math.pi) * m.exp(-x * x),
   never_raises=True, written="2 / √(π) · exp(−x²)")
op("erfc", lambda m, x: m.erfc(x), lambda m, x: -2.0 / math.sqrt(math.pi) * m.exp(-x * x),
   never_raises=True, written="−2 / √(π) · exp(−x²)")
op("gelu", lambda m, x: x * precision.normal_cdf(m, x),
   lambda m, x: precision.normal_cdf(m, x) + x * precision.normal_pdf(m, x),
   never_raises=True, written="Φ(x) + x · φ(x)")

# Likelihoods

op("logit", precision.logit, lambda m, p: 1.0 / (p * (1.0 - p)), written="1 / (x · (1 − x))")
op("logaddexp", precision.logaddexp,
   lambda m, x, y: m.apply(SIGMOID, precision.difference(m, x, y)),
   lambda m, x, y: m.apply(SIGMOID, precision.difference(m, y, x)), never_raises=True,
   written="σ(x − y); σ(y − x)")
op("xlogy", lambda m, x, y: x * m.log(m.where((abs(x) <= 0) & (y <= math.inf), 1.0, y)),
   lambda m, x, y: m.log(y), lambda m, x, y: x / m.where(abs(x) + abs(y) <= 0, 1.0, y),
   written="log(y); x / y")
op("ndtr", precision.normal_cdf, precision.normal_pdf, never_raises=True, written="φ(x)")
DIGAMMA = op("digamma", gamma.digamma, gamma.trigamma, written="ψ′(x)")
op("lgamma", gamma.lgamma, lambda m, x: m.apply(DIGAMMA, x), written="ψ(x)")

# Staircases, which are flat between their jumps

op("floor", lambda m, x: m.floor(x), 0.0, flat=True, never_raises=True, written="0")
op("ceil", lambda m, x: -m.floor(-x), 0.0, flat=True, never_raises=True, written="0")
op("round", staircases.nearest, 0.0, flat=True, never_raises=True, written="0")
op("sign", staircases.sign, 0.0, flat=True, never_raises=True, written="0")
FLOOR_DIV = op("floor_divide", staircases.floor_divide, 0.0, 0.0, symbol="//", flat=True,
               written="0; 0")
MOD = op("remainder", staircases.remainder, 1.0, lambda m, x, y: -m.apply(FLOOR_DIV, x, y),
         symbol="%", written="1; −floor(x / y)")

# Choices


def _clip(m: Math, x: Any, low: Any, high: Any) -> Any:
    raised = m.where(x <= low, low, x)
    return m.where(raised >= high, high, raised)


op("clip", _clip,
   lambda m, x, low, high: m.where((low < x) & (x < high), 1.0, 0.0),
   lambda m, x, low, high: m.where((x <= low) & (low < high), 1.0, 0.0),
   lambda m, x, low, high: m.where((x >= high) | (low >= high), 1.0, 0.0),
   defaults={"min": -math.inf, "max": math.inf},
   kinks=[(-1.0, -1.0, 1.0), (1.0, -1.0, 1.0)], flat=True, never_raises=True,
   written="[y < x < z]; [x ≤ y < z]; [z ≤ max(x, y)]")
WHERE = op("where", lambda m, c, a, b: m.where(abs(c) <= 0, b, a),
           0.0,
           lambda m, c, a, b: m.where(abs(c) <= 0, 0.0, 1.0),
           lambda m, c, a, b: m.where(abs(c) <= 0, 1.0, 0.0), flat=True, never_raises=True,
           written="0; [x ≠ 0]; [x = 0]")

# Ops of any number of inputs


def split_dot(xs: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
    """`dot`'s operands are n weights, the n things they weigh and, if there is one left, a bias."""
    n = len(xs) // 2
    return xs[:n], xs[n : 2 * n], xs[2 * n :]


def _dot(m: Math, *xs: Any) -> Any:
    weights, inputs, bias = split_dot(xs)
    return m.dot(weights, inputs, bias[0] if bias else 0.0)


def _dot_partials(m: Math, *xs: Any) -> Any:
    weights, inputs, bias = split_dot(xs)
    return (*inputs, *weights, 1.0) if bias else (*inputs, *weights)


def _share_among_largest(m: Math, *xs: Any) -> Any:
    top = m.max(xs)
    wins = [m.where(x < top, 0.0, 1.0) for x in xs]
    ties = m.sum(wins)
    return [win / ties for win in wins]


def _products_of_the_others(m: Math, *xs: Any) -> Any:
    """With no division, since an input may be 0."""
    before, after = (list(accumulate(order[:-1], mul, initial=1.0)) for order in (xs, xs[::-1]))
    return list(map(mul, before, after[::-1]))


def _direction(m: Math, *xs: Any) -> Any:
    length = m.apply(NORM, *xs)
    return [precision.share_of(m, x, length) for x in xs]


SUM = op("sum", lambda m, *xs: m.sum(xs), gradient=lambda m, *xs: (1.0,) * len(xs),
         never_raises=True, associative=True, written="1")
DOT = op("dot", _dot, gradient=_dot_partials, never_raises=True, written="y")
PROD = op("prod", lambda m, *xs: math.prod(xs, start=1.0), gradient=_products_of_the_others,
          never_raises=True, associative=True, written="r / x")
NORM = op("norm", lambda m, *xs: m.sqrt(m.sum([x * x for x in xs])), gradient=_direction,
          kinks=[(0.0, 0.0)], never_raises=True, associative=True, written="x / r")
MAXIMUM = op("maximum", lambda m, *xs: m.max(xs), gradient=_share_among_largest,
             kinks=[(1.0, 1.0)], flat=True, never_raises=True, associative=True,
             written="[x ≥ r] / ties")
MINIMUM = op("minimum", lambda m, *xs: -m.max([-x for x in xs]),
             gradient=lambda m, *xs: _share_among_largest(m, *[-x for x in xs]),
             kinks=[(1.0, 1.0)], flat=True, never_raises=True, associative=True,
             written="[x ≤ r] / ties")
LOGSUMEXP = op("logsumexp", precision.logsumexp, gradient=precision.softmax,
               never_raises=True, associative=True, written="exp(x − r)")
