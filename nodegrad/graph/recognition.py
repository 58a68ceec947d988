"""Recognising the op behind someone else's node, from its name and its numbers."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import permutations
from typing import Any, NamedTuple

from nodegrad.engine import ops
from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.op import TABLE, Op
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.graph.own_ops import own_op

OTHER_NAMES = {"+": "add", "plus": "add", "*": "multiply", "mul": "multiply", "times": "multiply"}
OTHER_NAMES |= {"-": "subtract", "sub": "subtract", "/": "divide", "div": "divide"}
OTHER_NAMES |= {"truediv": "divide", "**": "power", "^": "power", "pow": "power", "neg": "negative"}
OTHER_NAMES |= {"ln": "log", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "σ": "sigmoid"}
OTHER_NAMES |= {"max": "maximum", "min": "minimum"}
_OF_TWO = (ops.ADD, ops.MUL, ops.SUB, ops.DIV, ops.POW, ops.MAXIMUM, ops.MINIMUM)
_OF_ONE = [op for op in TABLE.values() if len(op.rules) == 1]
_EXPONENTS = [k / 2 for k in range(-8, 17) if k not in (0, 2)]


class Reading(NamedTuple):
    """`places` says which of the node's inputs each operand is, with None for a constant."""

    op: Op
    places: tuple[int | None, ...]
    operands: tuple[float, ...]


def recognise(
    node: Any, inputs: Sequence[Any], symbol: str, closure: Any, slopes: Sequence[float]
) -> Reading:
    """Where several ops fit the numbers, the user's `slopes` get the benefit of the doubt."""
    numbers, value = tuple(float(x.data) for x in inputs), float(node.data)
    maker = getattr(closure, "__qualname__", "").rpartition(".<locals>")[0].rpartition(".")[2]
    named, everything = _named(symbol) or _named(maker), tuple(range(len(inputs)))

    def guesses() -> Iterator[Iterable[Reading]]:
        yield _readings(named, symbol, numbers, value) if named else ()
        own = own_op(type(node), inputs, [maker, symbol.lower()], closure)
        yield [Reading(own, everything, numbers)] if own else ()
        if not own and not symbol.isalpha():  # a name that we do not know is some other op
            yield _readings(None, symbol, numbers, value)

    for readings in guesses():
        if fitting := [reading for reading in readings if _gives(reading, value)]:
            return min(fitting, key=lambda reading: _disagreement(reading, slopes))
    return Reading(CLOSURE, everything, numbers)


def _named(word: str) -> Op | None:
    word = re.sub(r"^_*|_*backward_*$|_*$|(?<=[*^w]) *\(?-?[\d.].*", "", word.lower())
    word = word[1:] if word[:1] == "r" and word[1:] in (*OTHER_NAMES, "add") else word
    return TABLE.get(OTHER_NAMES.get(word, word))


def _readings(named: Op | None, symbol: str, xs: Sequence[float], y: float) -> Iterator[Reading]:
    everything = tuple(range(len(xs)))
    if len(xs) > 2:
        for op in (ops.SUM, ops.MAXIMUM, ops.MINIMUM, ops.LOGSUMEXP):
            yield Reading(op, everything, tuple(xs))
    elif len(xs) == 2:
        for op in [named] if named in _OF_TWO else _OF_TWO:
            yield from (Reading(op, p, (xs[p[0]], xs[p[1]])) for p in permutations(everything))
    else:
        is_minus = named is ops.SUB
        for op in [named] if named in _OF_ONE else [ops.NEG] if is_minus else _OF_ONE * (not named):
            yield Reading(op, (0,), (xs[0],))
        for op in [named] if named in _OF_TWO else _OF_TWO[:2] * (not named):
            yield Reading(_with_itself(op), (0,), (xs[0],))
        yield from _with_a_constant(named, symbol, xs[0], y)


def _with_a_constant(named: Op | None, symbol: str, x: float, y: float) -> Iterator[Reading]:
    """Any result fits some constant, so the op has to be named, or the exponent plain."""
    written = [float(text) for text in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", symbol)]
    constants: dict[Op | None, Callable[[], list[float]]] = {
        None: lambda: _EXPONENTS,
        ops.POW: lambda: written or ([*_EXPONENTS, 0.0, 1.0, *_exponent(x, y)]),
        ops.ADD: lambda: [y - x] if y != 2 * x or not x else [],
        ops.SUB: lambda: [x - y],
        ops.MUL: lambda: [y / x] if x and y != x * x else [],
        ops.DIV: lambda: [x / y] if y else [],
    }
    for constant in constants.get(named, list)():
        yield Reading(named or ops.POW, (0, None), (x, constant))
    if named in (ops.SUB, ops.DIV):
        yield Reading(named, (None, 0), (y + x if named is ops.SUB else y * x, x))


def _exponent(x: float, y: float) -> list[float]:
    return [math.log(y) / math.log(x)] if x > 0 and y > 0 and x != 1 else []


@functools.cache
def _with_itself(op: Op) -> Op:
    """As in `x * x`, whose two inputs are one in a set."""

    def rule(m: Any, x: Any) -> Any:
        return sum(op.partials(m, (x, x), (x, x)))

    def forward(m: Any, x: Any) -> Any:
        return op.forward(m, x, x)

    return Op(op.name, forward, rule, symbol=op.symbol)


def _gives(reading: Reading, value: float) -> bool:
    try:
        return math.isclose(reading.op.value(reading.operands), value, rel_tol=1e-11, abs_tol=1e-15)
    except (*NO_ANSWER, AttributeError):
        return False


def _disagreement(reading: Reading, slopes: Sequence[float]) -> float:
    partials = reading.op.float_partials(reading.operands, reading.places)
    gaps = [
        abs(p - slopes[k]) for k, p in zip(reading.places, partials, strict=True) if k is not None
    ]
    return round(sum(gaps), 9) if math.isfinite(sum(gaps)) else math.inf
