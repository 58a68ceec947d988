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
from typing import Any, TypeVar

from nodegrad.engine import precision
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

# Exponentials and roots

op("exp", lambda m, x: m.exp(x), lambda m, x: m.exp(x), written="exp(x)")
op("expm1", lambda m, x: m.expm1(x), lambda m, x: m.exp(x), written="exp(x)")
op("log", lambda m, x: m.log(x), lambda m, x: 1.0 / x, written="1 / x")
op("log1p", lambda m, x: m.log1p(x), lambda m, x: 1.0 / (1.0 + x), written="1 / (1 + x)")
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
   lambda m, x, y: x / m.hypot(x, y), lambda m, x, y: y / m.hypot(x, y), written="x / r; y / r")
op("arctan2", lambda m, y, x: m.atan2(y, x),
   lambda m, y, x: precision.over_squared_length(m, x, x, y),
   lambda m, y, x: precision.over_squared_length(m, -y, x, y), never_raises=True,
   written="y / (x² + y²); −x / (x² + y²)")
op("sinh", lambda m, x: m.sinh(x), lambda m, x: m.cosh(x), written="cosh(x)")
op("cosh", lambda m, x: m.cosh(x), lambda m, x: m.sinh(x), written="sinh(x)")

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
   lambda m, x: precision.normal_cdf(m, x) + x * m.exp(-0.5 * x * x) / math.sqrt(2.0 * math.pi),
   never_raises=True, written="Φ(x) + x · φ(x)")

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


SUM = op("sum", lambda m, *xs: m.sum(xs), gradient=lambda m, *xs: (1.0,) * len(xs),
         never_raises=True, associative=True, written="1")
DOT = op("dot", _dot, gradient=_dot_partials, never_raises=True, written="y")
MAXIMUM = op("maximum", lambda m, *xs: m.max(xs), gradient=_share_among_largest,
             kinks=[(1.0, 1.0)], flat=True, never_raises=True, associative=True,
             written="[x ≥ r] / ties")
MINIMUM = op("minimum", lambda m, *xs: -m.max([-x for x in xs]),
             gradient=lambda m, *xs: _share_among_largest(m, *[-x for x in xs]),
             kinks=[(1.0, 1.0)], flat=True, never_raises=True, associative=True,
             written="[x ≤ r] / ties")
LOGSUMEXP = op("logsumexp", precision.logsumexp, gradient=precision.softmax,
               never_raises=True, associative=True, written="exp(x − r)")
