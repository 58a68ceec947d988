"""A dataclass, which compares by value and has no hash, with an object for each op."""

import math
from dataclasses import dataclass

import nodegrad as ng


class Add:
    def value(a, b):
        return a + b

    def slopes(a, b):
        return 1, 1


class Mul:
    def value(a, b):
        return a * b

    def slopes(a, b):
        return b, a


class Tanh:
    def value(x):
        return math.tanh(x)

    def slopes(x):
        return [1 / math.cosh(x) ** 2]
        # bug: return [1 / math.cosh(x)]


@dataclass
class Value:
    data: float
    operation: type | None = None
    operands: tuple = ()
    grad: float = 0.0

    def _apply(self, operation, *others):
        operands = (self, *(x if isinstance(x, Value) else Value(x) for x in others))
        return Value(operation.value(*(x.data for x in operands)), operation, operands)

    def __add__(self, other):
        return self._apply(Add, other)

    def __mul__(self, other):
        return self._apply(Mul, other)
        # bug: return self._apply(Add, other)

    def __sub__(self, other):
        return self + other * -1
        # bug: return self + other.data * -1 if isinstance(other, Value) else self + -other

    def tanh(self):
        return self._apply(Tanh)

    def backward(self, upstream=1.0):
        """Along every path in turn, which is slow and right."""
        self.grad += upstream
        if self.operation:
            slopes = self.operation.slopes(*(x.data for x in self.operands))
            for operand, slope in zip(self.operands, slopes, strict=True):
                operand.backward(upstream * slope)
                # bug: operand.backward(self.grad * slope)


def check():
    return ng.check_engine(Value)
