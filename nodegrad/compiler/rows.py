"""A function of the rows of some tables, such as a model or one sample's loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler import CannotCompile, ChangesState
from nodegrad.compiler.cost import Budget
from nodegrad.compiler.kernels.function import Array, NativeFunction
from nodegrad.compiler.llvm import machine
from nodegrad.compiler.paths import Path, Paths, Rows
from nodegrad.compiler.tracing.recording import record
from nodegrad.compiler.tracing.stand_ins import StandIn
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.compiler.tracing.trace import Trace
from nodegrad.engine import Value
from nodegrad.engine.node import numbers_of
from nodegrad.engine.numbers import as_flat_list

Tables = Sequence[NDArray[Any]]

_NO_ROWS = np.empty(0, np.int64)


def stand_in_rows(tables: Tables, k: int) -> tuple[list[list[StandIn]], list[Value]]:
    """Row k of each table, and the leaves behind them."""
    if any(table.dtype.kind in "iu" and abs(table.astype(float)).max() > 2**53 for table in tables):
        raise CannotCompile("the data holds whole numbers too large for a float")
    stand_ins = [
        StandIn(Value(x), type(x), None if table.dtype.kind == "f" else column)
        for table in tables
        for x, column in zip(table[k].tolist(), table.T, strict=True)
    ]
    given = iter(stand_ins)
    return [list(islice(given, table.shape[1])) for table in tables], [x.node for x in stand_ins]


def trace_row(
    function: Callable[..., Any], tables: Tables, around: Surroundings, shared: Any, k: int
) -> Trace:
    """`around` is what the user's code can reach."""
    if not around.asked:
        _require_safe(around, tables)
    machine.host()
    rows, leaves = stand_in_rows(tables, k)
    return Trace(record(lambda: as_flat_list(function(*rows)), around, leaves), leaves, shared)


def _require_safe(around: Surroundings, tables: Tables) -> None:
    doubt = around.doubt
    rows = [tables[0], *(y for y in tables[1:] if y.shape[1] > 1)]  # one target is a number
    if not doubt and around.assigns_items and any(table.dtype.kind != "f" for table in rows):
        doubt = "it assigns to an item, and in a row of whole numbers NumPy would cut off fractions"
    if doubt:
        raise CannotCompile(f"{doubt}. If each call computes the same, jit=True insists")


def side_by_side(tables: Tables) -> Array:
    return np.ascontiguousarray(np.hstack(tables) if len(tables) > 1 else tables[0], np.float64)


def each_row(
    paths: Paths,
    data: Array,
    given: Any,
    trace: Callable[[int], Trace],
    eagerly: Callable[..., Any],
) -> Array:
    """A row of results for each row of data. `eagerly` gives those of one row, by its number."""
    found: list[Array] = []

    def store(rows: Any, results: Array) -> None:
        if not found:
            found.append(
                results if len(rows) == len(data) else np.empty((len(data), results.shape[1]))
            )
        if results.shape[1] != found[0].shape[1]:
            raise ValueError("the function must give the same number of results for every row")
        if results is not found[0]:
            found[0][rows] = results

    def attempt(path: Path, rows: Rows) -> Rows:
        x = data if len(rows) == len(data) else data[rows]
        results, failed = path.kernel.many(path.trace.with_draws(x), given)
        if len(failed) < len(rows):
            store(rows, results)
        return rows[failed]  # type: ignore[no-any-return]

    def the_rest(rows: Rows) -> None:
        for k in rows.tolist():
            store([k], np.array([eagerly(k)], float))

    paths.share_out(_numbers_below(len(data)), attempt, trace, the_rest)
    return found[0]


@lru_cache(maxsize=1)
def _numbers_below(count: int) -> Rows:
    return np.arange(count)


def native_rows(
    function: Callable[..., Any], tables: Tables, around: Surroundings, budget: Budget
) -> Callable[[Callable[[int], Any]], Array]:
    """The function's results for all rows, given a way to compute those of one row eagerly."""
    trace = partial(trace_row, function, tables, around, ())
    paths = Paths(trace(0), lambda x, _: NativeFunction(x, range(0), True, True), around, budget)

    def watched(eagerly: Callable[[int], Any], k: int) -> Any:
        found = eagerly(k)
        require_no_change(paths)
        return found

    data = side_by_side(tables)
    return lambda eagerly: each_row(paths, data, (), trace, partial(watched, eagerly))


def require_no_change(paths: Paths) -> None:
    """After eager code has taken a branch that was never recorded."""
    if paths.all[0].trace.outcomes and not paths.around.unchanged():
        paths.around.restore()
        raise ChangesState("on one of its branches, the function changes its own state")


class RowSums:
    """The sum of a result and its gradient over some rows. It remembers each row's path."""

    def __init__(self, data: Array) -> None:
        self.data, self.path_of = data, np.zeros(len(data), np.int8)

    def __call__(
        self,
        paths: Paths,
        rows: Rows,
        given: Any,
        trace: Callable[[int], Trace],
        eagerly: Callable[[Rows], Any],
    ) -> Array:
        """`given` has the numbers of the traces' shared leaves."""
        parts: list[Array] = []

        def add_up(path: Path, rows: Rows) -> bool:
            data, order = self.data, rows
            if path.trace.draws:
                data, order = path.trace.with_draws(data[rows]), np.arange(len(rows))
            outside = path.trace.outside
            shared = np.append(given, numbers_of(outside)) if outside else given
            if (found := path.kernel.of_rows(data, order, shared)) is not None:
                parts.append(found)
            return found is not None

        def attempt(path: Path, rows: Rows) -> Rows:
            is_mine = np.ones(len(rows), bool)
            if len(rows) > 1:
                path.router = path.router or NativeFunction(path.trace, range(0), True, batch=True)
                is_mine[path.router.many(self.data[rows], given)[1]] = False
            left = _those_that_fail(lambda some: add_up(path, some), rows[is_mine])
            self.path_of[rows[is_mine]] = paths.all.index(path)
            return np.sort(np.append(rows[~is_mine], left))

        rows = self._as_before(paths, rows, add_up)
        paths.share_out(rows, attempt, trace, lambda rows: parts.append(eagerly(rows)))
        return sum(parts[1:], parts[0])

    def _as_before(self, paths: Paths, rows: Rows, add_up: Callable[[Path, Rows], bool]) -> Rows:
        """Send each row the way that it went last time. Returns the rows that are left."""
        ways = self.path_of[rows] if len(paths.all) > 1 else np.zeros(1, np.int8)
        groups = np.unique(ways).tolist() if len(ways) > 1 else ways.tolist()
        if len(groups) > 1 and paths.around.streams:
            return rows
        left = [_NO_ROWS]
        for k in groups:
            mine = rows[ways == k] if len(groups) > 1 else rows
            if k < len(paths.all) and add_up(paths.all[k], mine):
                paths.ran(paths.all[k], len(mine))
            else:
                left.append(mine)
        return np.concatenate(left)


def _those_that_fail(succeeds: Callable[[Rows], bool], rows: Rows) -> Rows:
    """By halving, since it is rare that only the gradient is not finite."""
    if not len(rows) or succeeds(rows):
        return _NO_ROWS
    if len(rows) == 1:
        return rows
    return np.concatenate([_those_that_fail(succeeds, half) for half in np.array_split(rows, 2)])
