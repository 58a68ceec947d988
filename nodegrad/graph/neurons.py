"""Finding the neurons in a graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from nodegrad.engine.op import Op
from nodegrad.engine.ops import DOT, split_dot


class Place(NamedTuple):
    """Where a neuron sits. It is written on the bias, once, so running the neuron costs no more."""

    layer: int
    position: int
    activated: bool
    family: object  # the same for the neurons of one layer, since layer numbers can repeat


def set_place(bias: Any, place: Place) -> None:
    bias._neuron = place


def place_of(bias: Any) -> Place | None:
    return getattr(bias, "_neuron", None)


def weighted_sums(
    ops: Sequence[Op | None], inputs: Sequence[Sequence[int | None]]
) -> dict[int, list[int]]:
    """For each bias on a tape, the weighted sums that it is part of: one for each sample."""
    sums = defaultdict(list)
    for i, op in enumerate(ops):
        for bias in split_dot(inputs[i])[2] if op is DOT else ():
            if bias is not None:
                sums[bias].append(i)
    return sums
