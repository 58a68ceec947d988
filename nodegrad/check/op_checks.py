"""`check_op`: one op, checked at a spread of points and on each of its pieces."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from nodegrad.check.graph_checks import check_function, parameter_names
from nodegrad.check.pieces import smooth_cells
from nodegrad.check.report import Report
from nodegrad.engine import Value
from nodegrad.engine.modes import with_grad
from nodegrad.engine.node import number_of
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.graph.sweep import FloatSweep
from nodegrad.graph.tape import Tape

# Both signs, near 0 and 1, and out in the tails, at no round number where two formulas might meet.
_SPREAD = (0.7, -1.3, 0.23, -0.41, 2.9, -3.7, 1.1, 0.93, 0.0043, -0.017, 11.3, -14.9, 67.1, 523.7)


def check_op(op: Callable[..., Any], *point: Any) -> Report:
    """Check one op at a point, or with no point at a spread of points in its domain.

    `op` comes from `define_op`, or is any function of nodes, with `_backward` closures or not.
    """
    if point:
        return check_function(op, point, None, None)
    reports = []
    for candidate in _spread(len(parameter_names(op)) or 1):
        try:
            op(*map(Value, candidate))
        except NO_ANSWER as error:
            problem = error
            continue
        reports.append((candidate, check_op(op, *candidate)))
    if not reports:
        message = "the op failed at every point tried, so give one: check_op(op, 0.5)"
        raise ValueError(f"{message}. The last error was: {problem}") from problem
    if all(report for _, report in reports):
        with np.errstate(all="ignore"):
            suspects = sorted(
                _suspects(op, [point for point, _ in reports[:3]]), key=np.linalg.norm
            )
        closer = ((point, check_op(op, *point)) for point in suspects[:40])
        reports += islice((pair for pair in closer if pair[1].culprits), 1)
    return _merge(reports)


def _suspects(
    op: Callable[..., Any], points: list[tuple[float, ...]]
) -> Iterator[tuple[float, ...]]:
    """Points on any piece of the op, along each input, where its rule seems to be off."""
    lines = dict.fromkeys((p[:k], p[k + 1 :]) for p in points for k in range(len(p)))
    for before, after in lines:
        for x in _suspects_along(op, before, after):
            yield (*before, x, *after)


def _suspects_along(
    op: Callable[..., Any], before: Sequence[float], after: Sequence[float]
) -> Iterator[float]:
    def run(leaf: Value) -> Any:
        return with_grad(lambda: op(*map(Value, before), leaf, *map(Value, after)))

    def value(x: float) -> float:
        try:
            return number_of(run(Value(x)))
        except Exception:  # the search goes far afield, where an op may refuse in any way
            return np.nan

    for x, slope, bound in smooth_cells(value):
        try:
            tape = Tape(run(leaf := Value(x)))
            given = FloatSweep(tape).run([(len(tape) - 1, 1.0)]).get(tape.index.get(leaf, -1), 0.0)
        except NO_ANSWER:
            continue
        if abs(given - slope) > bound:
            yield x


def _spread(count: int) -> list[tuple[float, ...]]:
    rng = random.Random(0)
    mixed = [tuple(rng.sample(_SPREAD * count, count)) for _ in range(2 * len(_SPREAD))]
    return [(x,) for x in _SPREAD] if count == 1 else mixed


def _merge(reports: list[tuple[tuple[float, ...], Report]]) -> Report:
    """One report for many points. It speaks of, and draws, the first that fails."""
    for point, report in reports:
        for row in report.rows:
            row.name += f" at {', '.join(map(str, point))}"
    failed = [report for _, report in reports if not report]
    showing = [report for report in failed if any(row.verdict == "wrong" for row in report)]
    first = [*showing, *failed, reports[0][1]][0]
    rows = first.rows if failed else [row for _, report in reports for row in report.rows]
    scope = f"It fails at {len(failed)} of" if failed else "It holds at all"
    return Report(rows, first.remarks, first.root, footnotes=[f"{scope} {len(reports)} points."])
