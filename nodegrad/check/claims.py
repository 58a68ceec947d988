"""The gradients under test, and how much rounding they are allowed."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from nodegrad.check.finite_differences import Array
from nodegrad.check.precision import precision_of
from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.numbers import as_float
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.graph.sweep import Sweep
from nodegrad.graph.tape import Tape


class Claims:
    """A number for each node, with NaN where none is claimed.

    `slack` allows for the rounding of a user's own numbers, and for that of native code.
    """

    def __init__(self, tape: Tape, claimed: Mapping[Any, Any] | None, decimals: int | None) -> None:
        self.stored, self.listed = claimed is None, list(range(len(tape)))
        self.numbers, self.slack = np.array(tape.grads()), np.zeros(len(tape))
        self.unanswered: list[int] = []
        if claimed is None:
            self.slack += tape.roundings()
            return
        if not claimed:
            raise ValueError("claimed is empty, so there is nothing to check")
        given = {tape.directory.find(key): claim for key, claim in claimed.items()}
        written = {i: _read(x, tape.name(i)) for i, x in given.items() if not _is_blank(x)}
        self.listed, self.unanswered = list(given), [i for i in given if i not in written]
        answered = list(written)
        self.numbers[:] = np.nan
        self.numbers[answered] = [float(x) for x in written.values()]
        rounded = [i for i in answered if "/" not in str(given[i])]  # a fraction is exact
        self.slack[rounded] = _rounding([written[i] for i in rounded], decimals)
        if precision := precision_of(self.numbers[answered], [given[i] for i in answered]):
            self.slack += _narrow_rounding(tape, precision)


def _is_blank(claim: Any) -> bool:
    is_nan = isinstance(claim, float) and claim != claim  # an empty cell of a table
    return (
        claim is None
        or claim is ...
        or is_nan
        or (isinstance(claim, str) and not claim.strip(" ?_.…"))
    )


def _read(claim: Any, name: str) -> Decimal:
    """A claim with the digits that it shows. Only text can show trailing zeros."""
    if not isinstance(claim, (str, Decimal)):
        claim = np.squeeze(claim)[()] if isinstance(claim, np.ndarray) else claim
        return Decimal(repr(as_float(claim, f"the claim for {name!r}"))).normalize()
    text = "".join(str(claim).split()).replace("\N{MINUS SIGN}", "-")
    try:
        return Decimal(text) if "/" not in text else _quotient(*text.split("/", 1))
    except ArithmeticError:
        raise ValueError(f"the claim for {name!r} is {claim!r}, which is no number") from None


def _quotient(above: str, below: str) -> Decimal:
    return Decimal(above) / Decimal(below)


def _rounding(claims: Sequence[Decimal], decimals: int | None) -> list[float]:
    """Half a last digit of each claim, if all were rounded alike. 0.5 may well be meant exactly."""
    if decimals is not None:
        return [0.5 * 10.0**-decimals] * len(claims)
    shown = [x.as_tuple() for x in claims if x.is_finite()]
    digits = max((len(x.digits) for x in shown), default=0)
    if digits < 3:
        return [0.0] * len(claims)
    last = min(0, *(int(x.exponent) for x in shown))
    return [0.5 * 10.0 ** max(last, x.adjusted() + 1 - digits if x else last) for x in claims]


def _narrow_rounding(tape: Tape, precision: float) -> Array:
    """How far each gradient strays when every number on the way is rounded to this precision."""
    rng = random.Random(0)

    def gradients(size: float) -> Array:
        def blur(x: float) -> float:
            return x * (1 + size * rng.uniform(-1, 1))

        values: list[float] = []
        partials: list[list[float]] = []
        for i, (op, inputs) in enumerate(zip(tape.ops, tape.inputs, strict=True)):
            pairs = zip(inputs, tape.operands[i], strict=True)
            xs = [x if j is None else values[j] for j, x in pairs]
            try:
                has_formula = op and op is not CLOSURE
                value = op.value(xs) if op and has_formula else tape.values[i]
                slopes = op.float_partials(xs, inputs) if op and has_formula else tape.partials(i)
            except NO_ANSWER:
                value, slopes = tape.values[i], tape.partials(i)
            values.append(blur(value))
            partials.append([blur(slope) for slope in slopes])
        totals = Sweep(tape.inputs, partials.__getitem__).run([(len(tape) - 1, 1.0)])
        return np.array([totals.get(i, math.nan) for i in range(len(tape))])

    exact = gradients(0.0)
    strays = np.median([abs(gradients(precision) - exact) for _ in range(9)], axis=0)
    return np.asarray(np.nan_to_num(12 * strays + 4 * precision * abs(exact), posinf=0))
