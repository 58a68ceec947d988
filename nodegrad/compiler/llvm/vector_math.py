"""`exp`, `log`, `sin` and their kin for whole vectors, good to a few ulp.

The C library takes one number at a time. Each function here reduces its argument to a small range
and sums a series there. An argument that it does not cover gives NaN, which hands that
sample back to eager code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from nodegrad.compiler.llvm.ir import INT, REAL, Register

# Adding this leaves no room for a fraction, so it rounds, and the low bits then hold the integer.
_ROUNDER = 1.5 * 2.0**52
# Constants as a float plus what that float leaves out.
_LN2 = (math.log(2), 2.3190468138462996e-17)
_HALF_PI = (math.pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33)
# (1 + 2x)·exp(x²)·erfc(x) for x from 0 to 28, as a polynomial in (x - 4) / (x + 4). These are
# from mpmath's chebyfit.
_SCALED_ERFC = (
    1.2329951186255526, -0.13962111684056255, 0.015379652102606133,
    0.06809705425470212, -0.10103906603558063, 0.09373283499798463,
    -0.06633036582729279, 0.03716751554242076, -0.016197733895959854,
    0.005031969952329153, -0.0007577743061693371, -0.00019925669640425623,
    0.00015062567141369432, -2.4398609353512906e-05, -1.1232086023404734e-05,
    5.706827475068264e-06, 3.0994402010831546e-07, -8.187662562915786e-07,
    5.883230632914435e-08, 1.0181247475149971e-07, -9.456271524915692e-09,
    -8.906208663934622e-09,
)  # fmt: skip


def fma(a: Register, b: Any, c: Any) -> Register:
    return a.code.function("llvm.fma", a, b, c)


def _series(x: Register, coefficients: Sequence[float]) -> Register:
    """c0 + c1·x + c2·x² + ..., as even and odd halves that the processor can overlap."""
    square = x * x
    halves: list[Any] = []
    for half in (coefficients[::2], coefficients[1::2]):
        total: Any = half[-1]
        for c in half[-2::-1]:
            total = fma(square, total, c)
        halves.append(total)
    return fma(x, halves[1], halves[0])


def _reduce(x: Register, period: Sequence[float]) -> tuple[Register, Register]:
    """x = k·period + rest. Returns the rest, and bits whose low ones are k."""
    shifted = fma(x, 1 / period[0], _ROUNDER)
    for piece in period:
        x = fma(shifted - _ROUNDER, -piece, x)
    return x, shifted.cast("bitcast", INT)


def _clamp(x: Register, low: float, high: float) -> Register:
    return x.code.least(x.code.where(x < low, low, x), high)  # type: ignore[no-any-return]


def _power_of_two(bits: Register, offset: int) -> Register:
    return ((bits + (1023 + offset)) << 52).cast("bitcast", REAL)  # type: ignore[no-any-return]


def _small_expm1(r: Register) -> Register:
    return fma(r * r, _series(r, [1 / math.factorial(n) for n in range(2, 14)]), r)


def _signed_like(size: Register, x: Register) -> Register:
    return x.code.function("llvm.copysign", size, x)


def exp(x: Register) -> Any:
    r, k = _reduce(_clamp(x, -746.0, 710.0), _LN2)
    half = k >> 1  # 2^k goes in as two factors, since it may be out of range where e^x is not
    return (_small_expm1(r) + 1.0) * _power_of_two(half, 0) * _power_of_two(k - half, 0)


def expm1(x: Register) -> Any:
    r, k = _reduce(_clamp(x, -40.0, 710.0), _LN2)
    half_scale = _power_of_two(k, -1)
    result = 2.0 * fma(half_scale, _small_expm1(r), half_scale - 0.5)
    return x.code.where(abs(x) < 1e-300, x, result)  # halving would round a subnormal


def tanh(x: Register) -> Any:
    r, k = _reduce(2.0 * x.code.least(abs(x), 20.0), _LN2)
    scale = _power_of_two(k, 0)
    grown = fma(scale, _small_expm1(r), scale - 1.0)
    return _signed_like(grown / (grown + 2.0), x)


def cosh(x: Register) -> Any:
    # e^r and e^-r are the even terms of one series plus and minus the odd ones.
    r, k = _reduce(x.code.least(abs(x), 710.6), _LN2)
    even, odd = (_series(r * r, [1 / math.factorial(n) for n in range(s, 14, 2)]) for s in (0, 1))
    small = x.code.where(abs(x) < 40.0, _power_of_two(0 - k, -1), 0.0)
    return fma(fma(r, odd, even), _power_of_two(k, -1), fma(-r, odd, even) * small)


def sinh(x: Register) -> Any:
    grown = expm1(abs(x))
    return _signed_like(0.5 * (grown + grown / (grown + 1.0)), x)


def log(x: Register) -> Any:
    # x = 2^k · m with m between √½ and √2, and log(m) = 2·atanh((m - 1) / (m + 1)).
    root_half, one = 0x3FE6A09E667F3BCD, 0x3FF0000000000000
    moved = x.cast("bitcast", INT) + (one - root_half)
    k = ((moved >> 52) | 0x4330000000000000).cast("bitcast", REAL) - (2.0**52 + 1023)
    m = ((moved & (2**52 - 1)) + root_half).cast("bitcast", REAL)
    s = (m - 1.0) / (m + 1.0)
    tail = fma(s * s * s, _series(s * s, [2 / n for n in range(3, 23, 2)]), k * _LN2[1])
    result = fma(k, _LN2[0], fma(s, 2.0, tail))
    return x.code.where((x >= 2.0**-1022) & (x < math.inf), result, math.nan)


def log1p(x: Register) -> Any:
    rounded = x + 1.0
    return log(rounded) + (x - (rounded - 1.0)) / rounded


def _sine(x: Register, quarter_turns: int) -> Any:
    r, k = _reduce(x.code.where(abs(x) < 1e12, x, math.nan), _HALF_PI)
    terms = [(-1) ** (n // 2) / math.factorial(n) for n in range(18)]
    sine = fma(r * r * r, _series(r * r, terms[3::2]), r)
    cosine = fma(r * r, _series(r * r, terms[2::2]), 1.0)
    k = k + quarter_turns if quarter_turns else k
    size = x.code.where((k & 1) == 0, sine, cosine)
    return (size.cast("bitcast", INT) ^ ((k & 2) << 62)).cast("bitcast", REAL)


def atan(x: Register) -> Any:
    # Measure the angle from 0, 45 or 90 degrees, whichever is nearest.
    where, a = x.code.where, abs(x)
    steep, middle = a > 1 + math.sqrt(2), a > math.sqrt(2) - 1
    t = where(steep, -1.0, where(middle, a - 1.0, a)) / where(steep, a, where(middle, a + 1.0, 1.0))
    quarters = where(steep, 1.0, where(middle, 0.5, 0.0))
    rest = fma(t * t * t, _series(t * t, [(-1) ** n / (2 * n + 1) for n in range(1, 21)]), t)
    return _signed_like(fma(quarters, _HALF_PI[0], fma(quarters, _HALF_PI[1], rest)), x)


def _small_erf(x: Register) -> Any:
    scale = 2 / math.sqrt(math.pi)
    terms = [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(14)]
    return x * _series(x * x, terms)


def _large_erfc(a: Register) -> Any:
    a = a.code.least(a, 28.0)
    square = a * a
    bell = exp(-square) * (1.0 - fma(a, a, -square))  # exp would magnify the square's rounding
    return _series((a - 4.0) / (a + 4.0), _SCALED_ERFC) / fma(a, 2.0, 1.0) * bell


def erf(x: Register) -> Any:
    return x.code.where(abs(x) < 0.6, _small_erf(x), _signed_like(1.0 - _large_erfc(abs(x)), x))


def erfc(x: Register) -> Any:
    where, tail = x.code.where, _large_erfc(abs(x))
    return where(abs(x) < 0.6, 1.0 - _small_erf(x), where(x < 0.0, 2.0 - tail, tail))


FUNCTIONS: dict[str, Callable[[Register], Register]] = {
    **{f.__name__: f for f in (exp, expm1, tanh, cosh, sinh, log, log1p, atan, erf, erfc)},
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 1),
    "tan": lambda x: _sine(x, 0) / _sine(x, 1),
    "asin": lambda x: atan(x / x.code.sqrt((1.0 - x) * (1.0 + x))),
    "acos": lambda x: 2.0 * atan(x.code.sqrt((1.0 - x) / (1.0 + x))),
}
