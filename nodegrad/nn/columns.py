"""Matching a pandas table's columns by their names."""

from __future__ import annotations

from typing import Any

from nodegrad.support.words import listing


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
