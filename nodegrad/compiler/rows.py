"""Recording a function of the rows of some tables, such as a model or one sample's loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.function import Array, NativeFunction
from nodegrad.compiler.llvm import machine
from nodegrad.compiler.tracing.recording import Recording, record
from nodegrad.compiler.tracing.stand_ins import StandIn
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine import Value
from nodegrad.engine.numbers import as_list


def record_row(
    function: Callable[..., Any], tables: Sequence[NDArray[Any]], k: int, around: Surroundings
) -> tuple[Recording, list[Value]]:
    """A recording at row k, and its input leaves. `around` is what the user's code can reach."""
    if not around.asked:
        _require_safe(around, tables)
    machine.host()
    if any(table.dtype.kind in "iu" and abs(table.astype(float)).max() > 2**53 for table in tables):
        raise CannotCompile("the data holds whole numbers too large for a float")
    stand_ins = [
        StandIn(Value(x), type(x), None if table.dtype.kind == "f" else column)
        for table in tables
        for x, column in zip(table[k].tolist(), table.T, strict=True)
    ]
    leaves, given = [x.node for x in stand_ins], iter(stand_ins)
    rows = [list(islice(given, table.shape[1])) for table in tables]
    return record(lambda: as_list(function(*rows)), around, leaves), leaves


def _require_safe(around: Surroundings, tables: Sequence[NDArray[Any]]) -> None:
    doubt = around.doubt
    rows = [tables[0], *(y for y in tables[1:] if y.shape[1] > 1)]  # one target is a number
    if not doubt and around.assigns_items and any(table.dtype.kind != "f" for table in rows):
        doubt = "it assigns to an item, and in a row of whole numbers NumPy would cut off fractions"
    if doubt:
        raise CannotCompile(f"{doubt}. If each call computes the same, jit=True insists")


def side_by_side(tables: Sequence[NDArray[Any]]) -> Array:
    return np.ascontiguousarray(np.hstack(tables) if len(tables) > 1 else tables[0], np.float64)


class NativeRows:
    def __init__(
        self, function: Callable[..., Any], tables: Sequence[NDArray[Any]], around: Surroundings
    ) -> None:
        recording, leaves = record_row(function, tables, 0, around)
        lowered, outside = recording.lower(leaves, (), ())
        results = [lowered.symbols[root] for root in lowered.tape.roots]
        self.function = NativeFunction(lowered, results, 0, outside, batch=True)
        self.data = side_by_side(tables)

    def __call__(self, eagerly: Callable[[int], Any]) -> Array:
        return self.function.many(self.data, (), eagerly)
