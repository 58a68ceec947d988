"""The chain rule, at one node.

`Value.backward` applies it to each node in turn, through `pass_back` in fast_paths.py, which is the
same thing unrolled. The two marked zeros matter only beside an infinite partial. In sqrt(relu(-1)),
an infinite gradient meets ReLU's `FLAT` side and stops. In sqrt(0) ** 2, an `ARRIVED_ZERO` meets an
infinite partial, and the NaN that this makes is refused.
"""

from __future__ import annotations

from collections.abc import Sequence

from nodegrad.engine.node import Node
from nodegrad.engine.op import FLAT, Op

# A gradient of 0 usually means that nothing has arrived, and then nothing goes on, even through an
# infinite partial. A gradient that did arrive and came to 0 is this very object, and does go on.
ARRIVED_ZERO = float(0)


def chain_rule(
    grad: float, op: Op, inputs: Sequence[Node | None], numbers: Sequence[float]
) -> None:
    """Each input's gradient gains the result's gradient × the op's partial by that input."""
    if has_arrived(grad):
        for x, partial in zip(inputs, op.float_partials(numbers, inputs)):  # noqa: B905
            if x is not None and partial is not FLAT:
                x.grad += grad * partial
                if x.grad == 0:
                    x.grad = ARRIVED_ZERO


def has_arrived(grad: float) -> bool:
    return grad != 0 or grad is ARRIVED_ZERO
