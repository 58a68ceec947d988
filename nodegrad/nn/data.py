"""Users' tables, in whatever form they come, as checked arrays of rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.engine import Value
from nodegrad.engine.modes import is_recording
from nodegrad.engine.node import is_leaf, numbers_of
from nodegrad.engine.numbers import is_number
from nodegrad.engine.scopes import enclosing
from nodegrad.support.words import listing

Table = NDArray[Any]


def as_table(data: Any, name: str) -> Table:
    """A 2-D array of finite numbers, a row for each sample.

    Integers and bools keep their type, since a model or a loss may index with them.
    """
    if hasattr(data, "toarray"):
        raise ValueError(f"{name} is a sparse matrix: pass {name}.toarray()")
    try:
        table = (
            np.ma.filled(data.astype(float), np.nan) if np.ma.is_masked(data) else np.asarray(data)
        )
    except ValueError:
        raise ValueError(_ragged(data, name)) from None
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2:
        raise ValueError(
            f"{name} must be a table with a row for each sample, not of shape {table.shape}"
        )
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


def as_samples(X: Any, y: Any, prefix: str = "") -> tuple[Table, Table]:
    inputs, targets = as_table(X, f"{prefix}X"), as_table(y, f"{prefix}y")
    if len(inputs) != len(targets):
        raise ValueError(f"{prefix}X has {len(inputs)} rows, but {prefix}y has {len(targets)}")
    if np.can_cast(targets.dtype, np.int64):
        targets = targets.astype(np.int64)  # so that 1 - y means what it says
    return inputs.copy(), targets.copy()  # eager and native code must see the same, all through


def is_of_lists(data: Any) -> bool:
    """Whether `data[k]` would be a list and not an array. `2 * x` tells them apart."""
    return isinstance(data, (list, tuple)) and not isinstance(data[0], np.ndarray)


def column_names(data: Any) -> list[str] | None:
    return list(map(str, data.columns)) if hasattr(data, "iloc") and data.ndim == 2 else None


def in_named_order(data: Any, names: list[str] | None, what: str) -> Any:
    """A pandas table's columns by the names that training had. Other data goes by position."""
    if names and isinstance(data, list) and data and hasattr(data[0], "iloc"):
        return [in_named_order(row, names, what).to_numpy() for row in data]
    if not names or not hasattr(data, "iloc"):
        return data
    found = list(map(str, data.axes[-1]))
    is_column = data.ndim == 1 and (len(names) == 1 or not set(found) & set(names))
    if (
        found == names or is_column
    ):  # a series with other labels holds one feature, or goes by place
        return data
    if missing := [repr(name) for name in names if name not in found]:
        raise ValueError(
            f"{what} lacks the column(s) {listing(missing)} that the model was trained on: rename "
            f"its columns, or pass {what}.to_numpy() to go by position"
        )
    if any(found.count(name) > 1 or names.count(name) > 1 for name in names):
        raise ValueError(f"{what} cannot be matched to the model's columns: some share a name")
    return data.take([found.index(name) for name in names], axis=data.ndim - 1)


def _as_floats(data: Any, shape: tuple[int, ...], name: str) -> Table:
    table = np.empty(shape)
    for (row, column), x in np.ndenumerate(np.asarray(data, dtype=object).reshape(shape)):
        if not is_number(x) and not isinstance(x, Value):
            raise ValueError(
                f"{_place(data, name, row, column)} holds {x!r}, which is not a number: "
                "turn text into numbers or class indices, and fill in what is missing"
            )
        if isinstance(x, Value) and is_recording() and (not is_leaf(x) or enclosing([x])):
            raise TypeError(
                f"{_place(data, name, row, column)} is part of a graph, which a table of plain "
                "numbers would cut: call model(x) on it or, if no gradient should flow, pass .data"
            )
        (table[row, column],) = numbers_of([x])
    return table


def _place(data: Any, name: str, row: int, column: int) -> str:
    heading = f" ({data.columns[column]!r})" if hasattr(data, "columns") else ""
    return f"{name} at row {row}, column {column}{heading}"


def _ragged(data: Any, name: str) -> str:
    lengths = [np.size(np.asarray(row, dtype=object)) for row in data]
    row = next((k for k, length in enumerate(lengths) if length != lengths[0]), 0)
    return f"{name} is uneven: row 0 has {lengths[0]} numbers and row {row} has {lengths[row]}"
