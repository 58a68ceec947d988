"""The op table. An entry here is all it takes to add an op.

Each entry gives a name, the forward formula and one partial derivative for each input. From it
come the `Value` method, the `nodegrad` function, backpropagation, higher derivatives, the checker's
replay, machine code, the picture and the tests.

Formulas compute with `m` (see primitives.py), so they choose with `m.where` and not with `if`.
`m.where` evaluates both sides, and `==` on nodes means identity, so formulas compare with `<=`.
"""

import math
from typing import Any

from nodegrad.engine.op import TABLE, op

__all__ = ["TABLE"]

# Arithmetic

ADD = op("add", lambda m, a, b: a + b, 1.0, 1.0, symbol="+", total=True)
SUB = op("subtract", lambda m, a, b: a - b, 1.0, -1.0, symbol="-", total=True)
MUL = op("multiply", lambda m, a, b: a * b, lambda m, a, b: b, lambda m, a, b: a,
         symbol="*", total=True)
DIV = op("divide", lambda m, a, b: a / b, lambda m, a, b: 1.0 / b, lambda m, a, b: -(a / b) / b,
         symbol="/")
NEG = op("negative", lambda m, x: -x, -1.0, symbol="neg", total=True)
POS = op("positive", lambda m, x: x, 1.0, symbol="pos", total=True)
ABS = op("abs", lambda m, x: abs(x), lambda m, x: m.where(x > 0, 1.0, m.where(x < 0, -1.0, 0.0)),
         kinks=[(0.0,)], total=True)


def _power_base_slope(m: Any, x: Any, y: Any) -> Any:
    # x**0 is constant, but near x = 0 the plain rule would multiply 0 by infinity.
    return y * m.pow(x, m.where((abs(y) <= 0) & (abs(x) < 1e-300), 0.0, y - 1.0))


def _power_exponent_slope(m: Any, x: Any, y: Any) -> Any:
    # 0**y stays 0 as y moves, although log(0) does not exist.
    return m.pow(x, y) * m.log(m.where(abs(x) > 0, x, 1.0))


POW = op("power", lambda m, x, y: m.pow(x, y), _power_base_slope, _power_exponent_slope,
         symbol="**")

# Exponentials and roots

op("exp", lambda m, x: m.exp(x), lambda m, x: m.exp(x))
op("expm1", lambda m, x: m.expm1(x), lambda m, x: m.exp(x))
op("log", lambda m, x: m.log(x), lambda m, x: 1.0 / x)
op("log1p", lambda m, x: m.log1p(x), lambda m, x: 1.0 / (1.0 + x))
# Adding 0.0 turns -0.0 into 0.0, so that the slope at zero is never minus infinity.
op("sqrt", lambda m, x: m.sqrt(x), lambda m, x: 0.5 / (m.sqrt(x) + 0.0))

# Angles


def _arcsin_slope(m: Any, x: Any) -> Any:
    # Near ±1, 1 - x² loses its digits and the factored form keeps them.
    return 1.0 / m.sqrt(m.where(abs(x) < 0.5, 1.0 - x * x, (1.0 - x) * (1.0 + x)))


op("sin", lambda m, x: m.sin(x), lambda m, x: m.cos(x))
op("cos", lambda m, x: m.cos(x), lambda m, x: -m.sin(x))
op("tan", lambda m, x: m.tan(x), lambda m, x: 1.0 + m.tan(x) * m.tan(x))
op("arcsin", lambda m, x: m.asin(x), _arcsin_slope)
op("arccos", lambda m, x: m.acos(x), lambda m, x: -_arcsin_slope(m, x))
op("arctan", lambda m, x: m.atan(x), lambda m, x: 1.0 / (1.0 + x * x), total=True)
op("hypot", lambda m, x, y: m.hypot(x, y),
   lambda m, x, y: x / m.hypot(x, y), lambda m, x, y: y / m.hypot(x, y))
op("arctan2", lambda m, y, x: m.atan2(y, x),
   lambda m, y, x: x / m.hypot(x, y) / m.hypot(x, y),
   lambda m, y, x: -y / m.hypot(x, y) / m.hypot(x, y), total=True)
op("sinh", lambda m, x: m.sinh(x), lambda m, x: m.cosh(x))
op("cosh", lambda m, x: m.cosh(x), lambda m, x: m.sinh(x))

# Activations


def _tanh_slope(m: Any, x: Any) -> Any:
    # The textbook's 1 - tanh² is exactly 0 from x = 19 on; 1 / cosh² keeps every digit.
    # It underflows to 0 by x = 400, so stopping there spares cosh an overflow.
    sech = 1.0 / m.cosh(m.where(abs(x) > 400.0, 400.0, x))
    return sech * sech


def _sigmoid(m: Any, x: Any) -> Any:
    small = m.exp(-abs(x))  # never overflows
    return m.where(x < 0, small, 1.0) / (1.0 + small)


def _bell(m: Any, x: Any) -> Any:
    return 2.0 / math.sqrt(math.pi) * m.exp(-x * x)


def _normal_cdf(m: Any, x: Any) -> Any:
    # 1 + erf would cancel in the left tail. There erfc magnifies the rounding of x/√2 instead,
    # so find what was lost, from 26-bit pieces that multiply exactly, and put it back.
    t = x * -math.sqrt(0.5)
    far = m.where((t > 4) & (t < 30), -x, 0.0)
    high = (far + 2.0**32) - 2.0**32
    root_high, root_low = 47453133 / 2**26, -2.799544089368687e-09
    lost = (high * root_high - far * math.sqrt(0.5)) + (far - high) * root_high + far * root_low
    return 0.5 * m.erfc(t) * (1.0 - math.sqrt(2.0) * far * lost)


op("tanh", lambda m, x: m.tanh(x), _tanh_slope, total=True)
SIGMOID = op("sigmoid", _sigmoid, lambda m, x: 0.25 * _tanh_slope(m, 0.5 * x), total=True)
op("softplus", lambda m, x: m.where(x < 0, 0.0, x) + m.log1p(m.exp(-abs(x))),
   lambda m, x: m.apply(SIGMOID, x), total=True)
op("relu", lambda m, x: m.where(x <= 0.0, 0.0, x), lambda m, x: m.where(x > 0.0, 1.0, 0.0),
   symbol="ReLU", kinks=[(0.0,)], flat=True, total=True)
op("leaky_relu", lambda m, x, slope: m.where(x > 0, x, slope * x),
   lambda m, x, slope: m.where(x > 0, 1.0, slope), lambda m, x, slope: m.where(x > 0, 0.0, x),
   defaults={"negative_slope": 0.01}, kinks=[(0.0, 0.01)], total=True)
op("erf", lambda m, x: m.erf(x), _bell, total=True)
op("erfc", lambda m, x: m.erfc(x), lambda m, x: -_bell(m, x), total=True)
op("gelu", lambda m, x: x * _normal_cdf(m, x),
   lambda m, x: _normal_cdf(m, x) + x * m.exp(-0.5 * x * x) / math.sqrt(2.0 * math.pi), total=True)

# Choices


def _clip(m: Any, x: Any, low: Any, high: Any) -> Any:
    raised = m.where(x <= low, low, x)
    return m.where(raised >= high, high, raised)


op("clip", _clip,
   lambda m, x, low, high: m.where((low < x) & (x < high), 1.0, 0.0),
   lambda m, x, low, high: m.where((x <= low) & (low < high), 1.0, 0.0),
   lambda m, x, low, high: m.where((x >= high) | (low >= high), 1.0, 0.0),
   defaults={"min": -math.inf, "max": math.inf},
   kinks=[(-1.0, -1.0, 1.0), (1.0, -1.0, 1.0)], flat=True, total=True)
WHERE = op("where", lambda m, c, a, b: m.where(abs(c) > 0, a, b),
           0.0,
           lambda m, c, a, b: m.where(abs(c) > 0, 1.0, 0.0),
           lambda m, c, a, b: m.where(abs(c) > 0, 0.0, 1.0), flat=True, total=True)

# Ops of any number of inputs


def _dot(m: Any, *xs: Any) -> Any:
    """The inputs are n weights, the n things they weigh and, if there is one left, a bias."""
    n = len(xs) // 2
    return m.dot(xs[:n], xs[n : 2 * n], xs[-1] if len(xs) % 2 else 0.0)


def _dot_slopes(m: Any, *xs: Any) -> Any:
    n = len(xs) // 2
    return xs[n : 2 * n] + xs[:n] + (1.0,) * (len(xs) % 2)


def _share_among_largest(m: Any, *xs: Any) -> Any:
    top = m.max(xs)
    wins = [m.where(x >= top, 1.0, 0.0) for x in xs]
    ties = m.sum(wins)
    return [win / ties for win in wins]


def _logsumexp(m: Any, *xs: Any) -> Any:
    # Shifting by the largest input avoids overflow. Its term is then 1, which log1p supplies,
    # so that terms far below it are not rounded away.
    top = m.max(xs)
    ties = m.sum([m.where(x >= top, 1.0, 0.0) for x in xs])
    others = m.sum([m.where(x >= top, 0.0, m.exp(x - top)) for x in xs])
    return top + m.log1p(others + (ties - 1.0))


def softmax(m: Any, *xs: Any) -> Any:
    """The slopes of logsumexp."""
    top = m.max(xs)
    powers = [m.exp(x - top) for x in xs]
    total = m.sum(powers)
    return [power / total for power in powers]


SUM = op("sum", lambda m, *xs: m.sum(xs), gradient=lambda m, *xs: (1.0,) * len(xs),
         total=True, splits=True)
DOT = op("dot", _dot, gradient=_dot_slopes, total=True)
MAXIMUM = op("maximum", lambda m, *xs: m.max(xs), gradient=_share_among_largest,
             kinks=[(1.0, 1.0)], flat=True, total=True, splits=True)
MINIMUM = op("minimum", lambda m, *xs: -m.max([-x for x in xs]),
             gradient=lambda m, *xs: _share_among_largest(m, *[-x for x in xs]),
             kinks=[(1.0, 1.0)], flat=True, total=True, splits=True)
LOGSUMEXP = op("logsumexp", _logsumexp, gradient=softmax, total=True, splits=True)
