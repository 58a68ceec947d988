"""A program: straight-line arithmetic in a few primitives, each distinct instruction once.

A `Program` is also an `m` for the op table's formulas. Running a formula on its symbols writes the
formula down, which is how ops reach machine code without being written a second time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from nodegrad.engine.primitives import ARRAYS, Arithmetic

MOST_INSTRUCTIONS = 300_000
SHORT = 8  # a longer sum is cut into pieces of this length, unless it is a row of a matrix

# A name, and the numbers of the instructions that are its operands.
Instruction = tuple[str, tuple[int, ...]]


class CannotCompile(TypeError):
    """A program could not be trusted to give the eager answer. The message says why."""


class Program(Arithmetic):
    """Values are "lane" ones, which differ for each sample, or "shared" ones, read from memory."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.lanes: list[int] = []  # the inputs of a sample, in order
        self.shared: dict[int, float] = {}  # with its value, for a constant
        self.shares_reciprocals = False  # which changes a last digit, so it is for partials only
        self._known: dict[Any, Symbol] = {}

    def _new(self, name: str, operands: tuple[int, ...] = ()) -> Symbol:
        if len(self.instructions) >= MOST_INSTRUCTIONS:
            raise CannotCompile(f"the code would have over {MOST_INSTRUCTIONS:,} instructions")
        self.instructions.append((name, operands))
        return Symbol(self, len(self.instructions) - 1)

    def lane_input(self) -> Symbol:
        self.lanes.append(len(self.instructions))
        return self._new("lane")

    def shared_input(self, value: float = 0.0) -> Symbol:
        self.shared[len(self.instructions)] = value
        return self._new("shared")

    def number(self, x: Any) -> int:
        """The instruction for a symbol or a float."""
        if type(x) is Symbol:
            return x.number
        key = float(x).hex()
        if key not in self._known:
            self._known[key] = self.shared_input(float(x))
        return self._known[key].number

    def emit(self, name: str, *operands: Any) -> Symbol:
        key = name, tuple(map(self.number, operands))
        if key not in self._known:
            self._known[key] = self._new(*key)
        return self._known[key]

    def is_shared(self, x: Any) -> bool:
        return type(x) is not Symbol or x.number in self.shared

    def in_lanes(self, x: Any) -> Symbol:
        """x as a lane value, which kernels can read a vector at a time."""
        return self.emit("spread", x) if self.is_shared(x) else x

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def function(*xs: Any) -> Any:
            if any(type(x) is Symbol for x in xs):
                return self.emit(name, *xs)
            with np.errstate(all="ignore"):
                return float(getattr(ARRAYS, name)(*xs))

        return function

    def divide(self, x: Any, y: Any) -> Any:
        """A division takes as long as many multiplications."""
        if type(y) is not Symbol:
            is_exact = abs(math.frexp(y)[0]) == 0.5
            if 1e-300 < abs(y) < 1e300 and (is_exact or self.shares_reciprocals):
                return x * (1 / y)
        elif self.shares_reciprocals and ("truediv", (self.number(x), y.number)) not in self._known:
            return x * self.emit("truediv", 1.0, y)
        return self.emit("truediv", x, y)

    def pow(self, x: Any, y: Any) -> Any:
        """Small whole and half powers become products, which are much quicker."""
        if type(x) is not Symbol or type(y) is Symbol or abs(y) > 8 or 2 * y % 1:
            return self.__getattr__("pow")(x, y)
        if y < 0:
            return 1.0 / self.pow(x, -y)
        if y < 2:
            return (x if y >= 1 else 1.0) * (self.sqrt(x) if y % 1 else 1.0)
        half = self.pow(x, y // 2)
        return half * half * self.pow(x, y % 2)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        if isinstance(condition, Test):
            return condition.choose(a, b)
        return a if condition else b

    def max(self, xs: Sequence[Any]) -> Any:
        if len(xs) > 2:  # a tree is shallow, and each of its levels can be a loop
            return self.max([self.max(xs[k : k + 2]) for k in range(0, len(xs), 2)])
        return super().max(xs)

    def sum(self, terms: Iterable[Any]) -> Any:
        terms = [x for x in terms if type(x) is Symbol or x != 0]
        if len(terms) > SHORT:
            return self.sum(self.sum(terms[k : k + SHORT]) for k in range(0, len(terms), SHORT))
        if len(terms) > 1 and any(type(x) is Symbol for x in terms):
            return self.emit("sum", *terms)
        return sum(terms[1:], terms[0]) if terms else 0.0

    def dot(self, weights: Sequence[Any], inputs: Sequence[Any], bias: Any = 0.0) -> Any:
        """A "row" has shared weights: rows with the same inputs are a matrix times a vector."""
        if type(bias) is Symbol or bias != 0:
            if self.is_shared(bias) and all(map(self.is_shared, weights)):
                return self.dot([*weights, bias], [*inputs, 1.0])
            return self.dot(weights, inputs) + bias
        for ws, xs in ((weights, inputs), (inputs, weights)):
            is_weight = [type(w) is Symbol and w.number in self.shared for w in ws]
            if 2 < sum(is_weight) < len(ws):  # the other terms would spoil the row
                is_other = [not flag for flag in is_weight]
                row, rest = (
                    self.dot(list(compress(ws, flags)), list(compress(xs, flags)))
                    for flags in (is_weight, is_other)
                )
                return row + rest
            if len(ws) > 2 and all(map(self.is_shared, ws)) and any(type(w) is Symbol for w in ws):
                return self.emit("row", *ws, *map(self.in_lanes, xs))
        return self.sum(w * x for w, x in zip(weights, inputs, strict=True))


def _operation(name: str, neutral: float, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Symbol, other: Any) -> Any:
        if type(other) is not Symbol and other == neutral:
            return self
        return self.program.emit(name, *((other, self) if reflected else (self, other)))

    return method


def _test(name: str) -> Callable[..., Any]:
    def method(self: Symbol, other: Any) -> Test:
        return Test(lambda a, b: self.program.emit(f"if {name}", self, other, a, b))

    return method


_NONE = float("nan")  # equal to nothing


class Symbol:
    """The result of one instruction."""

    __slots__ = ("number", "program")

    def __init__(self, program: Program, number: int) -> None:
        self.program, self.number = program, number

    __add__, __radd__ = _operation("add", _NONE), _operation("add", _NONE, reflected=True)
    __sub__, __rsub__ = _operation("sub", 0.0), _operation("sub", _NONE, reflected=True)
    __mul__, __rmul__ = _operation("mul", 1.0), _operation("mul", 1.0)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _test, ("lt", "le", "gt", "ge", "eq", "ne")
    )

    def __truediv__(self, other: Any) -> Any:
        return self.program.divide(self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self.program.divide(other, self)

    def __pow__(self, other: Any) -> Any:
        return self.program.pow(self, other)

    def __rpow__(self, other: Any) -> Any:
        return self.program.pow(other, self)

    def __neg__(self) -> Symbol:
        return self.program.emit("neg", self)

    def __abs__(self) -> Symbol:
        return self.program.emit("abs", self)


class Test:
    """A comparison, waiting for `where` to say what it chooses between."""

    def __init__(self, choose: Callable[[Any, Any], Any]) -> None:
        self.choose = choose

    def __and__(self, other: Test | bool) -> Test | bool:
        if not isinstance(other, Test):
            return self if other else False
        return Test(lambda a, b: self.choose(other.choose(a, b), b))

    def __or__(self, other: Test | bool) -> Test | bool:
        if not isinstance(other, Test):
            return True if other else self
        return Test(lambda a, b: self.choose(a, other.choose(a, b)))

    __rand__, __ror__ = __and__, __or__
