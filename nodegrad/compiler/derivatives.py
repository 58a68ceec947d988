"""The derivatives of a user's function as native code: at a point, in a batch, or over rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nodegrad.arrays import NodeArray
from nodegrad.compiler.driver import Driver
from nodegrad.compiler.eager_rows import Eager, over_rows
from nodegrad.compiler.kernels.function import Array, NativeFunction
from nodegrad.compiler.kernels.interpreted import Interpreted
from nodegrad.compiler.kernels.sums import NativeSum
from nodegrad.compiler.paths import Build, Path, Paths, Rows
from nodegrad.compiler.rows import RowSums, Tables, each_row, side_by_side, stand_in_rows
from nodegrad.compiler.tracing.arguments import Arguments
from nodegrad.compiler.tracing.recording import Recording, record
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.compiler.tracing.trace import Trace
from nodegrad.engine import Value
from nodegrad.engine.scopes import Scope

Shape = tuple[int, ...]

_MOST_AT_ONCE = 4_000_000  # numbers, of results that are only to be added up


def _record(
    eager: Eager, point: Array, arguments: Arguments, around: Surroundings, *first: Any
) -> tuple[Recording, list[Value], list[Value], Shape]:
    """Also the leaves for the point and for the arguments, and the shape of the results."""
    leaves, given = list(map(Value, point.flat)), list(map(Value, arguments.numbers))
    shapes = []

    def run() -> list[Any]:
        x = np.array(leaves).view(NodeArray) if point.ndim else leaves[0]
        inside = partial(Scope(set(leaves), like_numpy=True).run, eager.results, x)
        results = arguments.call(lambda args, named: inside((*first, *args), named), given, ())
        shapes.append(results.shape)
        return list(results.flat)

    with np.errstate(all="ignore"):
        return record(run, around, leaves + given, may_count_calls=True), leaves, given, shapes[0]


class AtPoints(Driver):
    """A job is a point or a batch. It gives the results' shape, and a flat row for each."""

    def __init__(self, f: Callable[..., Any], eager: Eager) -> None:
        super().__init__(f)
        self.eager = eager

    def size(self, job: Array) -> int:
        return len(job) if job.ndim == 2 else 1

    def sample(self, job: Array, number: int) -> Array:
        return job[[-number % len(job)]] if job.ndim == 2 else job

    def eagerly(self, job: Array, arguments: Arguments) -> Array:
        return self.eager.eagerly(job[0] if job.ndim == 2 else job, *arguments.given)[1]

    def trace(self, job: Array, arguments: Arguments, around: Surroundings) -> Trace:
        point = job[0] if job.ndim == 2 else job
        return Trace(*_record(self.eager, point, arguments, around))

    def builder(self, job: Array) -> Build:
        variables, batch = range(job.shape[-1] if job.ndim else 1), job.ndim == 2
        size = self.size(job)

        def build(trace: Trace, interpreted: bool) -> Any:
            if interpreted and size < trace.runs_to_wait:
                return Interpreted(trace, variables, self.eager.with_values)
            return NativeFunction(trace, variables, self.eager.with_values, batch)

        return build

    def natively(self, paths: Paths, job: Array, arguments: Arguments) -> Any:
        if job.ndim == 2:
            return paths.all[0].trace.form, each_row(
                paths,
                job,
                arguments.numbers,
                lambda k: self.trace(job[k], arguments, paths.around),
                lambda k: self.eagerly(job[k], arguments),
            )

        def attempt(path: Path) -> tuple[Shape, Array] | None:
            x = path.trace.with_draws(job) if path.trace.draws else job
            flat = path.kernel.one(x, arguments.numbers)
            return None if flat is None else (path.trace.form, flat)

        return paths.first_that(attempt, lambda: self.trace(job, arguments, paths.around))


class OverRows(Driver):
    """A job is a point and some rows' numbers. `eager` takes a list of rows after the point."""

    def __init__(
        self, f: Callable[..., Any], eager: Eager, tables: Tables, is_summed: bool
    ) -> None:
        super().__init__(f)
        self.eager, self.tables, self.is_summed = eager, tables, is_summed
        self.sums = RowSums(side_by_side(tables))

    def size(self, job: tuple[Array, Rows]) -> int:
        return len(job[1])

    def sample(self, job: tuple[Array, Rows], number: int) -> tuple[Array, Rows]:
        return job[0], job[1][[-(7919 * number) % len(job[1]), number % len(job[1])]]

    def eagerly(self, job: tuple[Array, Rows], arguments: Arguments) -> Array:
        args, named = arguments.given
        return over_rows(self.eager, self.tables, *job, args, named, self.is_summed)[1]

    def trace(self, job: tuple[Array, Rows], arguments: Arguments, around: Surroundings) -> Trace:
        row, lanes = stand_in_rows(self.tables, job[1][0])
        recording, leaves, given, shape = _record(self.eager, job[0], arguments, around, [row])
        return Trace(recording, lanes, leaves + given, shape)

    def builder(self, job: tuple[Array, Rows]) -> Build:
        count = job[0].size

        def build(trace: Trace, interpreted: bool) -> Any:
            variables = range(trace.lanes, trace.lanes + count)
            if self.eager.with_values:
                return NativeSum(trace, variables, len(self.sums.data))
            return NativeFunction(trace, variables, with_values=False, batch=True)

        return build

    def natively(self, paths: Paths, job: tuple[Array, Rows], arguments: Arguments) -> Any:
        (point, rows), shape = job, paths.all[0].trace.form
        given = np.append(point, arguments.numbers)

        def trace(k: int) -> Trace:
            return self.trace((point, np.array([k])), arguments, paths.around)

        def eagerly(some: Rows) -> Array:
            return self.eagerly((point, some), arguments)

        def each(some: Rows) -> Array:
            data = self.sums.data if len(some) == len(self.sums.data) > 2 else self.sums.data[some]
            return each_row(
                paths, data, given, lambda k: trace(some[k]), lambda k: eagerly(some[[k]])
            )

        if self.eager.with_values:
            return shape, self.sums(paths, rows, given, trace, eagerly)
        if not self.is_summed:
            return (len(rows), *shape[1:]), each(rows).ravel()
        pieces = np.array_split(
            rows, min(len(rows) * point.size**2 // _MOST_AT_ONCE + 1, len(rows))
        )
        return shape, sum(each(piece).sum(axis=0) for piece in pieces)
