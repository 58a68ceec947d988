"""Speed tricks. Nothing here is needed to understand the engine.

Each function is `apply` or `chain_rule` unrolled for the common case, which doubles the speed. At
anything unusual it hands over to the general code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nodegrad.engine.apply import apply, split
from nodegrad.engine.chain_rule import ARRIVED_ZERO, chain_rule
from nodegrad.engine.closures import CLOSURE, call_closure
from nodegrad.engine.modes import active_modes, is_recording, mode, note_made
from nodegrad.engine.node import N, Node, operands
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op import Op
from nodegrad.engine.ops import DOT
from nodegrad.engine.primitives import FLOATS
from nodegrad.engine.sealed import SEALED

_new = object.__new__


def unary(op: Op) -> Callable[[N], N]:
    """A method that does `apply(op, [self])`."""
    forward = op.forward

    def method(self: Any) -> Any:
        if active_modes:
            return apply(op, (self,))
        out = _new(type(self))
        x = out._left_data = self._number
        try:
            out._number = forward(FLOATS, x)
        except (ArithmeticError, ValueError):
            pass
        else:
            out._operation = op
            out._left = self
            out._right = out._right_data = out._mark = None
            out.grad = 0.0
            return out
        return apply(op, (self,))

    return method


def binary(op: Op, reflected: bool = False) -> Callable[[N, Any], N]:
    """An operator that does `apply(op, [self, other])`, or if `reflected` the other way round."""
    forward = op.forward

    def general(self: Node, other: Any) -> Any:
        if not isinstance(other, Node) and not is_number(other):
            return NotImplemented  # an array, say, which then applies the operator to each element
        return apply(op, (other, self) if reflected else (self, other))

    def method(self: Any, other: Any) -> Any:
        if active_modes:
            return general(self, other)
        kind = type(self)
        out = _new(kind)
        if type(other) is kind:
            right, y = other, other._number
        elif type(other) is float and other == other:
            right, y = None, other
        elif type(other) is int:
            right, y = None, float(other)
        else:
            return general(self, other)
        if reflected:
            out._left, out._right = right, self
            x, y = y, self._number
        else:
            out._left, out._right = self, right
            x = self._number
        try:
            out._number = forward(FLOATS, x, y)
        except (ArithmeticError, ValueError):
            pass
        else:
            out._operation = op
            out._left_data = x
            out._right_data = y
            out._mark = None
            out.grad = 0.0
            return out
        return general(self, other)

    return method


def weighted_sums(neurons: Sequence[Any], x: Sequence[Any]) -> Iterator[Any]:
    """`apply(DOT, [*w, *x, b])` for each neuron's `w` and `b`, with `x` read only once."""
    inputs, numbers, kind = ((), (), None) if active_modes else split(x, "a neuron's input")
    for neuron in neurons:
        w, b = neuron.w, neuron.b
        if len(w) != len(x):
            raise ValueError(f"this neuron takes {len(w)} input(s), but was given {len(x)}")
        try:
            weights, bias = [weight._number for weight in w], b._number
        except AttributeError:  # there is a plain number among the parameters
            weights = []
        if active_modes or not (weights and numbers):
            yield apply(DOT, (*w, *x, b))
            continue
        out = _new(kind or type(b))
        out._number = FLOATS.dot(weights, numbers, bias)
        out._operation = DOT
        out._left, out._left_data = (*w, *inputs, b), (*weights, *numbers, bias)
        out._right = out._right_data = out._mark = None
        out.grad = 0.0
        yield out


def dots(rows: Sequence[Sequence[Any]], columns: Sequence[Sequence[Any]]) -> Iterator[Any]:
    """`apply(DOT, [*row, *column])` for each row and column, with each read only once."""
    if active_modes and (mode.watcher or not is_recording()):
        yield from (apply(DOT, (*row, *column)) for row in rows for column in columns)
        return
    import numpy as np

    left, right = ([split(xs, "a product") for xs in side] for side in (rows, columns))
    numbers_in = ([numbers for _, numbers, _ in side] for side in (left, right))
    totals = np.einsum("ik,jk", *numbers_in).tolist() if left and right else []
    for (inputs, numbers, kind), row in zip(left, totals, strict=False):
        for (other_inputs, other_numbers, other_kind), out in zip(right, row, strict=True):
            if kind or other_kind:
                total, out = out, _new(kind or other_kind)
                out._number, out._operation, out.grad = total, DOT, 0.0
                out._left, out._left_data = inputs + other_inputs, numbers + other_numbers
                out._right = out._right_data = out._mark = None
                if active_modes:
                    note_made(out)
            yield out


def pass_back(node: Any) -> None:
    """Apply `chain_rule` at a node, or call the node's own closure."""
    op, grad = node._operation, node.grad
    if op.irregular:
        if op is CLOSURE:
            call_closure(node)
        elif op is SEALED:
            node._seal.pass_back(node)
        elif op.variadic:
            chain_rule(grad, op, node._left, node._left_data)
        else:
            chain_rule(grad, op, *operands(node))
    elif grad or grad is ARRIVED_ZERO:
        left, right = node._left, node._right
        by_left, by_right = op.left_rule, op.right_rule
        if not op.linear:  # so those are formulas, which give the partials
            a, b = node._left_data, node._right_data
            try:
                if b is None:
                    by_left = by_left(FLOATS, a)
                    if not by_left and op.flat:
                        return
                else:
                    if left is not None:
                        by_left = by_left(FLOATS, a, b)
                    if right is not None:
                        by_right = by_right(FLOATS, a, b)
            except (ArithmeticError, ValueError):
                return chain_rule(grad, op, *operands(node))
        if left is not None:
            left.grad = left.grad + grad * by_left or ARRIVED_ZERO
        if right is not None:
            right.grad = right.grad + grad * by_right or ARRIVED_ZERO
