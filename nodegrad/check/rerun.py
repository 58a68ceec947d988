"""Running the function again, to measure closures and the paths that its graph does not hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from nodegrad.check.finite_differences import Array, Slopes
from nodegrad.check.step_selection import measure
from nodegrad.engine import Value
from nodegrad.engine.modes import Watcher, with_grad
from nodegrad.engine.node import (
    keeping_numbers,
    number_of,
    numbers_of,
    operands,
    set_number,
    set_numbers,
)
from nodegrad.engine.noise import held
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.graph.tape import Tape
from nodegrad.support.progress import Progress


class _Run(Watcher):
    """Numbers the nodes of one run, notes their values, and overwrites the chosen ones."""

    def __init__(self, pinned: dict[int, float]) -> None:
        self.pinned = pinned
        self.nodes: list[Value] = []
        self.values: list[float] = []
        self.detached: list[int] = []
        self.reads_data = False

    def escape(self, what: str) -> None:
        self.reads_data |= ".data" in what

    def made(self, node: Value, copy_of: object = None) -> None:
        number = len(self.nodes)
        self.nodes.append(node)
        self.values.append(number_of(node))
        if number in self.pinned:
            set_number(node, self.pinned[number])
        if copy_of is not None:
            self.detached.append(number)


class Rerunner:
    """Runs `build` once for its graph, and again with some nodes held at other values.

    A node is known in another run by its place in the order of creation.
    """

    def __init__(self, build: Callable[[], Value]) -> None:
        self.build = lambda: held(build)  # dropout keeps its masks
        self.first = _Run({})
        self.root = with_grad(self.build, self.first)
        self.numbers = {node: k for k, node in enumerate(self.first.nodes)}

    def repeats(self) -> bool:
        """Whether the function computes the same each time. Twice, as a mask may repeat once."""
        runs = (self._run({}) for _ in range(2))
        return all(run is not None and run.values == self.first.values for run in runs)

    def moved(self, result: Value, source: Value, x: float) -> Value | None:
        """The node in `result`'s place when `source` is held at x."""
        run = self._run({source: x})
        return run.nodes[self.numbers[result]] if run and result in self.numbers else None

    def leaks(self, tape: Tape, leaves: Sequence[Value]) -> bool:
        """Whether moving these leaves moves a constant of the graph, as `.data` would make it."""
        if not self.first.reads_data or not leaves:
            return False
        x = np.array(numbers_of(leaves))
        x += 1e-4 * np.random.default_rng(0).uniform(0.5, 1, len(x)) * np.where(x, abs(x), 1)
        run = self._run(dict(zip(leaves, x.tolist(), strict=True)))
        if run is None:
            return True
        for old, new, value in zip(self.first.nodes, run.nodes, run.values, strict=True):
            if old in tape.index and _constants(old, number_of(old)) != _constants(new, value):
                return True
        return False

    def moves_by(self, leaves: Sequence[Value], slopes: Array) -> bool:
        """Whether the result follows these slopes, when all the leaves are nudged at once."""
        x = np.array(numbers_of(leaves))
        nudge = 1e-6 * np.random.default_rng(0).uniform(-1, 1, len(x)) * np.where(x, abs(x), 1)
        runs = [
            self._run(dict(zip(leaves, (x + n).tolist(), strict=True))) for n in (nudge, -nudge)
        ]
        up, down = (run.values[self.numbers.get(self.root, 0)] if run else math.nan for run in runs)
        return bool(abs((up - down) / 2 - slopes @ nudge) <= 1e-6 * abs(slopes * nudge).max())

    def _run(self, pins: dict[Value, float]) -> _Run | None:
        """Another run, or None if it failed or took another path."""
        made = {self.numbers[node]: x for node, x in pins.items() if node in self.numbers}
        older = [node for node in pins if node not in self.numbers]
        restore = keeping_numbers(older)
        run = _Run({k: self.first.values[k] for k in self.first.detached} | made)
        try:
            set_numbers(older, [pins[node] for node in older])
            with_grad(self.build, run)
        except NO_ANSWER:
            return None
        finally:
            restore()
        return run if len(run.nodes) == len(self.first.nodes) else None

    def slopes(
        self, pairs: Sequence[tuple[Value, Value]], claims: Array, hold: Collection[Value] = ()
    ) -> Slopes:
        """For each (input, result), how the result moves with the input while `hold` stays put.

        With every closure's inputs held, closures cannot disturb each other, so one run can nudge
        many: all that differ in which of their closure's inputs they are.
        """
        pins = dict(zip(hold, numbers_of(hold), strict=True))

        def results(lanes: list[int], points: list[float]) -> list[float]:
            run = self._run(pins | {pairs[k][0]: x for k, x in zip(lanes, points, strict=True)})
            if run:
                numbers = [self.numbers.get(pairs[k][1]) for k in lanes]
                return [math.nan if k is None else run.values[k] for k in numbers]
            if len(lanes) == 1:
                return [math.nan]
            half = len(lanes) // 2  # some nudge spoilt the run for all, so find it
            return results(lanes[:half], points[:half]) + results(lanes[half:], points[half:])

        def evaluate(lanes: Array, points: Array) -> Array:
            values = np.full(points.shape, np.nan)
            teams = _teams([pairs[k] for k in lanes], points) if hold else np.arange(len(lanes))
            with Progress(len(points) * (teams.max() + 1), "rerunning") as progress:
                for number in set(teams.tolist()):
                    for row, value_row in zip(points, values, strict=True):
                        chosen = np.flatnonzero((teams == number) & np.isfinite(row))
                        if len(chosen):
                            value_row[chosen] = results(
                                lanes[chosen].tolist(), row[chosen].tolist()
                            )
                        progress.advance(1)
            return values

        x = np.array(numbers_of(source for source, _ in pairs))
        return measure(evaluate, x, abs(x), claims, one_op=bool(hold))


def _constants(node: Value, value: float) -> list[float]:
    inputs, numbers = operands(node)
    return [x for j, x in zip(inputs, numbers, strict=True) if j is None] if inputs else [value]


def _teams(pairs: Sequence[tuple[Value, Value]], points: Array) -> Array:
    """Put pairs in teams, such that within a team each closure sees its own nudge alone."""
    nudged: list[dict[Value, bytes]] = []
    still: list[set[Value]] = []
    teams = []
    for (source, result), column in zip(pairs, points.T, strict=True):
        others, nudge = set(operands(result)[0]) - {source}, column.tobytes()
        for team, (moves, stays) in enumerate(zip(nudged, still, strict=True)):  # noqa: B007
            if (
                source not in stays
                and moves.get(source, nudge) == nudge
                and not moves.keys() & others
            ):
                break
        else:
            team = len(nudged)
            nudged.append({})
            still.append(set())
        nudged[team][source] = nudge
        still[team] |= others
        teams.append(team)
    return np.array(teams)
