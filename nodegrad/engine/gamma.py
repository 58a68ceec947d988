"""log Γ and its first two derivatives, as formulas, so that they also run on arrays and natively.

Each reflects a negative x to 1 − x, climbs to 10 or more by Γ(x + 1) = x·Γ(x), and there sums
Stirling's series. `where` computes both sides, so the one not taken gets a harmless number.
"""

import math
from collections.abc import Sequence
from typing import Any

from nodegrad.engine.primitives import Math
from nodegrad.engine.staircases import off_whole

_CLIMB = 10
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_STIRLING = [[b / (n * (n - 1)), b / n, b] for n, b in _BERNOULLI.items()]
_FOR_LGAMMA, _FOR_DIGAMMA, _FOR_TRIGAMMA = zip(*_STIRLING, strict=True)
# log Γ(2 + z) / z, whose terms are 1 − γ and then (−1)^k (ζ(k) − 1) / k.
_NEAR_TWO = (
    0.42278433509846713, 0.3224670334241132, -0.0673523010531981, 0.020580808427784546,
    -0.007385551028673986, 0.0028905103307415234, -0.001192753911703261, 0.0005096695247430425,
    -0.00022315475845357939, 9.945751278180853e-05, -4.492623673813314e-05, 2.050721277567069e-05,
    -9.439488275268397e-06, 4.374866789907488e-06, -2.039215753801366e-06, 9.55141213040742e-07,
)  # fmt: skip


def _series(x: Any, coefficients: Sequence[float]) -> Any:
    total = coefficients[-1]
    for c in coefficients[-2::-1]:
        total = total * x + c
    return total


def _reflected(m: Math, x: Any) -> tuple[Any, Any]:
    """A positive argument, and the angle that the reflection needs."""
    return m.where(x <= 0, 1.0 - x, x), off_whole(m, m.where(x <= 0, x, 0.25))


def lgamma(m: Math, x: Any) -> Any:
    y, angle = _reflected(m, x)
    small, z = m.where(y < _CLIMB, y, 1.0), m.where(y < _CLIMB, y + _CLIMB, y)
    climbed = m.where(y < _CLIMB, math.prod([small + k for k in range(_CLIMB)]), 1.0)
    tail = _series(1.0 / (z * z), _FOR_LGAMMA) / z + 0.5 * (math.log(2 * math.pi) - 1)
    found = (z - 0.5) * (m.log(z) - 1.0) + tail - m.log(climbed)
    # That cancels near the zeros at 1 and 2, where Taylor's series does not.
    offset = m.where(small < 1.5, small - 1.0, small - 2.0)
    near = offset * _series(offset, _NEAR_TWO) - m.log(m.where(small < 1.5, small, 1.0))
    found = m.where((abs(offset) < 0.25) & (y < _CLIMB), near, found)
    return m.where(x <= 0, math.log(math.pi) - m.log(abs(m.sin(angle))) - found, found)


def digamma(m: Math, x: Any) -> Any:
    y, angle = _reflected(m, x)
    u, climbed = 1.0 / (y + _CLIMB), m.sum([1.0 / (y + k) for k in range(_CLIMB)])
    found = m.log(y + _CLIMB) - climbed - u * (0.5 + u * _series(u * u, _FOR_DIGAMMA))
    return m.where(x <= 0, found - math.pi / m.tan(angle), found)


def trigamma(m: Math, x: Any) -> Any:
    y, angle = _reflected(m, x)
    *steps, u = (1.0 / (y + k) for k in range(_CLIMB + 1))
    found = m.sum([s * s for s in steps]) + u * (1 + u * (0.5 + u * _series(u * u, _FOR_TRIGAMMA)))
    mirror = math.pi / m.sin(angle)
    return m.where(x <= 0, mirror * mirror - found, found)
