"""A derivative over rows of data, eagerly. Native code is held to this, and falls back on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

_ROWS_A_GRAPH = 64  # more rows in one graph would only take more memory


class Eager(Protocol):
    """A derivative of the user's function, without native code."""

    with_values: bool

    def results(self, x: Any, args: Any, named: Any) -> Array: ...
    def eagerly(self, point: Array, args: Any, named: Any) -> tuple[Shape, Array]: ...


def over_rows(
    eager: Eager,
    tables: Sequence[Array],
    point: Array,
    rows: Array,
    args: Any,
    named: Any,
    is_summed: bool,
) -> tuple[Shape, Array]:
    """`eager` takes a list of rows after the point. Its results are added up, or put end to end."""
    parts: list[Array] = []
    for start in range(0, len(rows), _ROWS_A_GRAPH):
        some = rows[start : start + _ROWS_A_GRAPH]
        listed = list(zip(*(table[some].tolist() for table in tables), strict=True))
        shape, flat = eager.eagerly(point, (listed, *args), named)
        parts.append(parts.pop() + flat if is_summed and parts else flat)
    return shape if is_summed else (len(rows), *shape[1:]), np.concatenate(parts)
