"""The formulas of the ops that move in steps, with the answers that Python and NumPy give."""

import math
from typing import Any

from nodegrad.engine.primitives import Math


def sign(m: Math, x: Any) -> Any:
    return m.where(x > 0, 1.0, m.where(x < 0, -1.0, abs(x)))  # which is 0, or NaN


def nearest(m: Math, x: Any) -> Any:
    """A half goes to the even neighbour."""
    below = m.floor(x)
    is_odd = below > 2.0 * m.floor(0.5 * below)
    return m.where((x - below > 0.5) | ((x - below >= 0.5) & is_odd), below + 1.0, below)


def _overshoots(rest: Any, y: Any) -> Any:
    """`fmod` has the sign of x, and `%` that of y."""
    return ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))


def remainder(m: Math, x: Any, y: Any) -> Any:
    rest = m.fmod(x, y)
    return m.where(_overshoots(rest, y), rest + y, rest)


def floor_divide(m: Math, x: Any, y: Any) -> Any:
    """Not floor(x / y): 1 // 0.1 is 9, although the quotient rounds to 10."""
    quotient, rest = x / y, m.fmod(x, y)
    almost = (x - rest) / y - m.where(_overshoots(rest, y), 1.0, 0.0)
    whole = m.floor(almost) + m.where(almost - m.floor(almost) > 0.5, 1.0, 0.0)
    return m.where(abs(y) <= 0, quotient, whole)


def off_whole(m: Math, x: Any) -> Any:
    """π times the distance to the nearest whole number, at which sin(πx) is then exactly 0."""
    return math.pi * (x - m.floor(x + 0.5))
