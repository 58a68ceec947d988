"""Jacobians as floats: in one sweep that carries vectors, and with care where that is due."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.engine import Value
from nodegrad.engine.guard import gradients_aside
from nodegrad.engine.node import numbers_of
from nodegrad.engine.scopes import as_numpy_would
from nodegrad.graph.sweep import FloatSweep, Sweep
from nodegrad.graph.tape import Tape


class _VectorSweep(Sweep):
    """Lets go of each vector after its last use, unless it is one of the `ends`."""

    def __init__(self, tape: Tape, sources: Sequence[int], ends: Sequence[int], forward: bool):
        super().__init__(tape.paths_from(sources), self._partials, forward)
        self.tape, self.ends = tape, set(ends)
        self.uses = Counter(j for inputs in self.inputs for j in inputs)

    def _partials(self, i: int) -> Sequence[float]:
        op = self.tape.ops[i]
        return op.float_partials(self.tape.operands[i], self.inputs[i]) if op else ()

    def visit(self, i: int) -> None:
        super().visit(i)
        for j in self.inputs[i] if self.forward else [i]:
            self.uses[j] -= 1
            if j is not None and j not in self.ends and (not self.uses[j] or not self.forward):
                self.totals.pop(j, None)


def float_jacobian(outputs: Sequence[Any], variables: Sequence[Value]) -> NDArray[Any]:
    """A row for each output, be it a node or a number, and a column for each variable."""
    roots = [out if isinstance(out, Value) else Value(0.0) for out in outputs]
    tape = Tape(*roots, leaves=variables) if len(roots) > 1 else None
    if tape is None or tape.closures:  # a closure takes one number at a time
        matrix = np.array([gradients_aside(root, variables, allow_nan=True) for root in roots])
    else:
        matrix = _in_one_sweep(tape, range(len(variables)))
    # In a vector, 0 also stands for "nothing arrived", which at a pole would make a false NaN.
    is_finite = np.isfinite(matrix).all(axis=1) & np.isfinite(numbers_of(roots))
    for row in () if is_finite.all() else np.flatnonzero(~is_finite):
        matrix[row] = _among_infinities(roots[row], variables)
    return matrix


def _in_one_sweep(tape: Tape, sources: Sequence[int]) -> NDArray[Any]:
    """From whichever end of the tape has fewer nodes."""
    forward = len(sources) <= len(tape.roots)
    starts, ends = (sources, tape.roots) if forward else (tape.roots, sources)
    with np.errstate(all="ignore"):
        seeds = zip(starts, np.eye(len(starts)), strict=True)
        totals = _VectorSweep(tape, sources, ends, forward).run(seeds)
    nothing = np.zeros(len(starts))
    matrix = np.array([totals.get(end, nothing) for end in ends])
    return matrix if forward else matrix.T


def _among_infinities(root: Value, variables: Sequence[Value]) -> list[float]:
    """A gradient that is NaN is an error as ever, unless the function has left its domain."""
    tape = Tape(root, leaves=variables)
    if all(map(math.isfinite, tape.values)):
        return gradients_aside(root, variables)
    overflowed = [tape.nodes[i] for i in range(len(tape)) if _overflowed(tape, i)]
    if math.isfinite(tape.values[tape.roots[0]]):
        # As in 1 / (1 + exp(x)) at 1000. No nudge moves that inf, so nothing flows through it.
        tape = Tape(root, leaves=[*variables, *overflowed])
    totals = FloatSweep(tape).run([(tape.roots[0], 1.0)])
    if not all(math.isfinite(totals.get(i, 0.0)) for i in range(len(variables))):
        from nodegrad.graph.long_floats import long_gradients

        totals = long_gradients(tape) or totals
    return [totals.get(i, 0.0) for i in range(len(variables))]


def _overflowed(tape: Tape, i: int) -> bool:
    op, numbers = tape.ops[i], tape.operands[i]
    if op is None or not math.isinf(tape.values[i]) or not all(map(math.isfinite, numbers)):
        return False
    try:
        op.value(numbers)
    except (ArithmeticError, ValueError) as error:
        return isinstance(error, OverflowError)
    as_numpy_would(op, numbers)  # Python's + and * overflow in silence, so the warning is still due
    return True
