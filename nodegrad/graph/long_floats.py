"""A gradient that float64 has rounded away, found again with more digits.

At z = 40, a sigmoid p rounds to 1 and log(1 − p) to −∞, although its derivative by z is simply −1.
SciPy's line searches need that number to find their way back from such a point.
"""

from __future__ import annotations

import math
from typing import Any

import mpmath

from nodegrad.engine.primitives import Arithmetic
from nodegrad.graph.sweep import Sweep
from nodegrad.graph.tape import Tape

_BITS = (256, 4096)
_LARGEST_EXPONENT = 20_000  # past this, exp would take for ever


class LongFloats(Arithmetic):
    """The `m` that runs a formula in mpmath."""

    def __init__(self, context: Any) -> None:
        self.context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, "power" if name == "pow" else name)

    def log2(self, x: Any) -> Any:
        return self.context.log(x, 2)

    def cbrt(self, x: Any) -> Any:
        return self.context.sign(x) * self.context.cbrt(abs(x))  # the real root


def long_gradients(tape: Tape) -> dict[int, float] | None:
    """Each node's gradient, or None if more digits are no help, as at a true pole."""
    if tape.closures or any(op and op.source for op in tape.ops):
        return None  # users' formulas are for floats
    for bits in _BITS:
        context = mpmath.MPContext()  # mpmath's own is shared with the user, and with other threads
        context.prec = bits
        try:
            totals = _sweep(tape, LongFloats(context))
            found = {i: float(x) for i, x in totals.items() if tape.ops[i] is None}
        except (ArithmeticError, TypeError, ValueError):  # a pole, or a complex number
            continue
        if not any(map(math.isnan, found.values())):
            return found
    return None


def _sweep(tape: Tape, m: LongFloats) -> dict[int, Any]:
    values: list[Any] = []

    def operands(i: int) -> list[Any]:
        pairs = zip(tape.inputs[i], tape.operands[i], strict=True)
        return [m.mpf(x) if j is None else values[j] for j, x in pairs]

    def partials(i: int) -> Any:
        op = tape.ops[i]
        return op.partials(m, operands(i), tape.inputs[i]) if op else ()

    for i, op in enumerate(tape.ops):
        values.append(m.mpf(op.forward(m, *operands(i)) if op else tape.values[i]))
        if not m.mag(values[i]) < _LARGEST_EXPONENT:
            raise OverflowError
    return Sweep(tape.inputs, partials).run([(tape.roots[0], 1.0)])
