"""Nodes that pass their gradient back with a `_backward` closure of the user's, as in micrograd."""

from __future__ import annotations

import math
from collections.abc import Sequence

from nodegrad.engine.chain_rule import ARRIVED_ZERO, has_arrived
from nodegrad.engine.node import Node, operands
from nodegrad.engine.op import Op
from nodegrad.support.atomic import assignment, undoing

CLOSURE = Op("closure", lambda m, *inputs: math.nan)  # it has no forward formula, and no rules
in_use: set[Op] = set()  # empty until a program has closures, so that others need not look for one


def call_closure(node: Node) -> None:
    """A closure may clamp or add noise, so it is always called, and never taken as linear.

    It cannot know whether a gradient of 0 has arrived, so that is settled for it here.
    """
    arrived, inputs = has_arrived(node.grad), operands(node)[0]
    before = [x.grad for x in inputs]
    try:
        node._backward()
    except ArithmeticError:  # at a pole, which matters only if a gradient goes through it
        if arrived:
            raise
    for x, old in zip(inputs, before, strict=True):
        if not arrived and (x.grad == old or x.grad != x.grad):
            x.grad = old
        elif x.grad is not old:
            x.grad = x.grad or ARRIVED_ZERO


def try_closure(node: Node, grads: Sequence[float]) -> list[float]:
    """What the closure makes of these gradients for the node and its inputs. No `.grad` changes."""
    involved = [node, *operands(node)[0]]
    restore = undoing(involved, "grad")
    try:
        assignment(involved, "grad", grads)()
        call_closure(node)
        return [float(x.grad) for x in involved]
    finally:
        restore()
