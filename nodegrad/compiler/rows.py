"""Recording a function of the rows of some tables, such as a model or one sample's loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.function import Array, NativeFunction
from nodegrad.compiler.tracing.recording import Recording
from nodegrad.compiler.tracing.stand_ins import StandIn
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.compiler.tracing.trial import record_faithfully
from nodegrad.engine import Value
from nodegrad.engine.numbers import as_list


def record_row(
    function: Callable[..., Any], tables: Sequence[NDArray[Any]]
) -> tuple[Recording, list[Value], Surroundings]:
    """A recording at the first row, its input leaves, and what it relies on staying the same."""
    rows = [table[0].tolist() for table in tables]
    leaves = [Value(number) for row in rows for number in row]
    if any(table.dtype.kind in "iu" and abs(table).max() > 2**53 for table in tables):
        raise CannotCompile("the data holds whole numbers too large for a float")
    kinds = [type(number) for row in rows for number in row]
    stand_ins = map(StandIn, leaves, kinds)
    recording, surroundings = record_faithfully(
        function,
        lambda: as_list(function(*(row.copy() for row in rows))),
        lambda: as_list(function(*(list(islice(stand_ins, len(row))) for row in rows))),
        leaves,
        may_count_calls=False,
    )
    return recording, leaves, surroundings


def side_by_side(tables: Sequence[NDArray[Any]]) -> Array:
    return np.ascontiguousarray(np.hstack(tables) if len(tables) > 1 else tables[0], np.float64)


class NativeRows:
    def __init__(self, function: Callable[..., Any], tables: Sequence[NDArray[Any]]) -> None:
        recording, leaves, _ = record_row(function, tables)
        lowered, outside = recording.lower(leaves, (), ())
        results = [lowered.symbols[root] for root in lowered.tape.roots]
        self.function = NativeFunction(lowered, results, 0, outside, batch=True)
        self.data = side_by_side(tables)

    def __call__(self, eagerly: Callable[[int], Any]) -> Array:
        return self.function.many(self.data, (), eagerly)
