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


def share_of(m: Math, x: Any, length: Any) -> Any:
    """x / length. A length has a kink at the origin, where its slope is taken to be 0."""
    return x / m.where(length <= 0, 1.0, length)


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


def logit(m: Math, p: Any) -> Any:
    """log(p / (1 − p)). Near ½ that loses its digits, and 2·artanh(2p − 1) keeps them."""
    is_near = abs(p - 0.5) < 0.2
    near = 2.0 * m.atanh(m.where(is_near, 2.0 * p - 1.0, 0.0))
    return m.where(is_near, near, m.log(p / (1.0 - p)))


def difference(m: Math, x: Any, y: Any) -> Any:
    """x − y, which is 0 for two infinities that are alike."""
    return m.where((x >= y) & (x <= y) & (abs(x) >= math.inf), 0.0, x - y)


def logaddexp(m: Math, x: Any, y: Any) -> Any:
    """log(e^x + e^y), with an exponent that is never positive."""
    return m.max([x, y]) + m.log1p(m.exp(-abs(difference(m, x, y))))


def normal_pdf(m: Math, x: Any) -> Any:
    """e^(−x²/2) / √(2π)."""
    return m.exp(-0.5 * x * x) / math.sqrt(2.0 * math.pi)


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
