"""A node that stands for a whole compiled function. A tool that wants to see inside opens it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from nodegrad.engine.node import N, Node, Seal, new_leaf
from nodegrad.engine.op import Op

SEALED = Op("compiled", lambda m, *inputs: math.nan)  # its seal does the work


def sealed(
    kind: type[N], number: float, inputs: Sequence[Node], numbers: Sequence[float], seal: Seal
) -> N:
    node = new_leaf(kind, number)
    node._operation, node._left, node._left_data, node._seal = SEALED, inputs, numbers, seal
    node._right_data = None
    return node


def open_seals(nodes: Iterable[Node]) -> None:
    for node in nodes:
        if node._seal:
            node._seal.open(node)


def unseal(node: N, like: Node) -> N:
    """Give a sealed node the op and the inputs of another, which has the same value."""
    for field in ("_left", "_right", "_left_data", "_right_data", "_operation"):
        setattr(node, field, getattr(like, field, None))
    node._seal = None
    return node
