"""Users' tables, in whatever form they come, as checked arrays of rows."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodegrad.engine import Value
from nodegrad.engine.modes import is_recording
from nodegrad.engine.node import is_leaf, numbers_of
from nodegrad.engine.numbers import is_number
from nodegrad.engine.scopes import enclosing

Table = NDArray[Any]

_MOST_PADDED = 200_000_000  # numbers


class Form(NamedTuple):
    """What a sample was before it became a flat row.

    Samples of different lengths have no `shape`. Their rows hold the length, the numbers and zeros.
    """

    shape: tuple[int, ...] | None
    dtype: np.dtype[Any]
    is_list: bool  # and no array. `2 * x` tells them apart.


def as_table(data: Any, name: str, may_be_uneven: bool = True) -> tuple[Table, Form]:
    """A 2-D array of finite numbers, a row for each sample.

    Integers and bools keep their type, since a model or a loss may index with them.
    """
    if hasattr(data, "toarray"):
        raise ValueError(f"{name} is a sparse matrix: pass {name}.toarray()")
    is_list = isinstance(data, (list, tuple)) and not any(type(x) is np.ndarray for x in data[:1])
    try:
        masked = np.ma.is_masked(data)
        array = np.ma.filled(data.astype(float), np.nan) if masked else np.asarray(data)
    except ValueError:
        if not may_be_uneven or any(np.asarray(row, object).ndim != 1 for row in data):
            raise ValueError(_ragged(data, name)) from None
        table = _padded(list(map(list, data)), name)
        return table, Form(None, table.dtype, is_list)
    if not array.ndim:
        raise ValueError(f"{name} must be a table with a row for each sample")
    table = _checked(array.reshape(len(array), math.prod(array.shape[1:])), data, name)
    return table, Form(array.shape[1:], table.dtype, is_list)


def _padded(rows: list[list[Any]], name: str) -> Table:
    widest = max(map(len, rows))
    if len(rows) * widest > _MOST_PADDED:
        raise ValueError(f"the longest row of {name} has {widest:,} numbers: cut it into pieces")
    full = [row + [0] * (widest - len(row)) for row in rows]
    table = _checked(np.asarray(full), full, name)
    return np.column_stack([list(map(len, rows)), table])


def _checked(table: Table, data: Any, name: str) -> Table:
    if not table.size:
        raise ValueError(f"{name} is empty")
    if table.dtype.kind in "biu":
        return table
    if table.dtype.kind != "f":
        table = _as_floats(data, table.shape, name)
    if not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        what = "NaN" if np.isnan(table[row, column]) else "an infinity"
        raise ValueError(f"{_place(data, name, row, column)} holds {what}: drop it or fill it in")
    return table.astype(float, copy=False)


def _as_floats(data: Any, shape: tuple[int, ...], name: str) -> Table:
    table = np.empty(shape)
    for (row, column), x in np.ndenumerate(np.asarray(data, dtype=object).reshape(shape)):
        if not is_number(x) and not isinstance(x, Value):
            raise ValueError(
                f"{_place(data, name, row, column)} holds {x!r}, which is not a number: "
                "turn text into numbers or class indices, as pandas' .cat.codes does, and fill in "
                "what is missing"
            )
        if isinstance(x, Value) and is_recording() and (not is_leaf(x) or enclosing([x])):
            raise TypeError(
                f"{_place(data, name, row, column)} is part of a graph, which a table of plain "
                "numbers would cut: call model(x) on it or, if no gradient should flow, pass .data"
            )
        (table[row, column],) = numbers_of([x])
    return table


def _place(data: Any, name: str, row: int, column: int) -> str:
    label = data.columns[column] if hasattr(data, "columns") else getattr(data, "name", None)
    heading = "" if label is None else f" ({label!r})"
    return f"{name} at row {row}, column {column}{heading}"


def _ragged(data: Any, name: str) -> str:
    lengths = [np.size(np.asarray(row, dtype=object)) for row in data]
    row = next((k for k, length in enumerate(lengths) if length != lengths[0]), 0)
    return f"{name} is uneven: row 0 has {lengths[0]} numbers and row {row} has {lengths[row]}"
