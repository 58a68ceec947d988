"""Textbook formulas, rearranged so that floats lose no digits and never overflow.

The first line of each docstring is the mathematics. The rest can be skipped.
"""

import math
from typing import Any

from nodegrad.engine.primitives import Math


def power_by_base(m: Math, x: Any, y: Any) -> Any:
    """y · x^(y − 1). For y = 0, that would be 0 × ∞ near x = 0."""
    return y * m.pow(x, m.where((abs(y) <= 0) & (abs(x) < 1e-300), 0.0, y - 1.0))


def power_by_exponent(m: Math, x: Any, y: Any) -> Any:
    """x^y · log x. 0^y stays 0 as y moves, although log 0 does not exist."""
    return m.pow(x, y) * m.log(m.where(abs(x) > 0, x, 1.0))


def unsigned_sqrt(m: Math, x: Any) -> Any:
    """√x. Adding 0.0 turns -0.0 into 0.0, so that 1 over it is never −∞."""
    return m.sqrt(x) + 0.0


def one_minus_square(m: Math, x: Any) -> Any:
    """1 − x². Near ±1 that loses its digits, and the factored form keeps them."""
    return m.where(abs(x) < 0.5, 1.0 - x * x, (1.0 - x) * (1.0 + x))


def over_squared_length(m: Math, a: Any, x: Any, y: Any) -> Any:
    """a / (x² + y²), with no square to overflow."""
    return a / m.hypot(x, y) / m.hypot(x, y)


def one_minus_tanh_squared(m: Math, x: Any) -> Any:
    """1 − tanh² x.

    That is exactly 0 from x = 19 on, and 1 / cosh² x keeps every digit. It underflows to 0 by
    x = 400, so stopping there spares cosh an overflow.
    """
    sech = 1.0 / m.cosh(m.where(abs(x) > 400.0, 400.0, x))
    return sech * sech


def sigmoid(m: Math, x: Any) -> Any:
    """1 / (1 + e^−x), with an exponent that is never positive."""
    small = m.exp(-abs(x))
    return m.where(x < 0, small, 1.0) / (1.0 + small)


def softplus(m: Math, x: Any) -> Any:
    """log(1 + e^x), likewise."""
    return m.where(x < 0, 0.0, x) + m.log1p(m.exp(-abs(x)))


def normal_cdf(m: Math, x: Any) -> Any:
    """(1 + erf(x / √2)) / 2.

    That cancels in the left tail. There erfc magnifies the rounding of x / √2 instead, so find
    what was lost, from 26-bit pieces that multiply exactly, and put it back.
    """
    t = x * -math.sqrt(0.5)
    far = m.where((t > 4) & (t < 30), -x, 0.0)
    high = (far + 2.0**32) - 2.0**32
    root_high, root_low = 47453133 / 2**26, -2.799544089368687e-09
    lost = (high * root_high - far * math.sqrt(0.5)) + (far - high) * root_high + far * root_low
    return 0.5 * m.erfc(t) * (1.0 - math.sqrt(2.0) * far * lost)


def logsumexp(m: Math, *xs: Any) -> Any:
    """log Σ e^x.

    Shifting by the largest input avoids overflow. Its term is then 1, which log1p supplies, so
    that terms far below it are not rounded away.
    """
    top = m.max(xs)
    ties = m.sum([m.where(x >= top, 1.0, 0.0) for x in xs])
    others = m.sum([m.where(x >= top, 0.0, m.exp(x - top)) for x in xs])
    return top + m.log1p(others + (ties - 1.0))


def softmax(m: Math, *xs: Any) -> list[Any]:
    """Each e^x / Σ e^x, shifted likewise."""
    top = m.max(xs)
    powers = [m.exp(x - top) for x in xs]
    total = m.sum(powers)
    return [power / total for power in powers]
