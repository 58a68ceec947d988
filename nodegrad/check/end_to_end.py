"""The end-to-end measurement: nudge a node, recompute what depends on it, and watch the root."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nodegrad.check.chain_rule import Chained
from nodegrad.check.finite_differences import SHORT, Array, Ladder, Slopes
from nodegrad.check.local_derivatives import FEW
from nodegrad.engine.op import Op
from nodegrad.engine.primitives import ARRAYS
from nodegrad.graph.tape import Tape
from nodegrad.support.progress import Progress

# Work is counted in array elements read. Leaves and other nodes each have this much: some seconds.
BUDGET = 6e9
_CALL = 3000  # what one NumPy call costs, in elements
_PYTHON = 500  # what an element costs when a user's function takes them one at a time
_ROWS = 2 * SHORT + 1
_MEMORY = 20_000_000  # floats held at once


def end_to_end(tape: Tape, chained: Chained) -> tuple[Slopes, Array]:
    """The measurements, and which nodes the budget covered."""
    found, nudged = Slopes.unknown(len(tape)), np.zeros(len(tape), dtype=bool)
    values = np.array(tape.values)
    width = min(512, max(1, _MEMORY // (_ROWS * _most_alive(tape))))
    leaves = [i for i, op in enumerate(tape.ops) if op is None]
    others = [i for i, op in enumerate(tape.ops) if op is not None]
    phases = [leaves + others] if len(tape) <= width else [leaves, others]

    with Progress(len(phases), "checking") as progress:
        for phase in phases:
            spent = 0.0
            for lanes in _sample(phase, width, chained.bent):
                replay = _Replay(tape, lanes.tolist())
                lowest = chained.reach[lanes] * 2.0 ** -(SHORT + 1)
                ladder = Ladder(replay.evaluate, lanes, values[lanes], lowest, SHORT)
                found.put(lanes, ladder.read(chained.noise))
                nudged[lanes] = True
                spent += replay.cost
                progress.advance(max(replay.cost / BUDGET, len(lanes) / len(phase)))
                if spent > BUDGET:
                    break
    return found, nudged


def _sample(nodes: list[int], width: int, bent: Array) -> list[Array]:
    """Runs of neighbours, which reach much the same nodes, in a seeded order with kinks first."""
    runs = [np.array(nodes[start : start + width]) for start in range(0, len(nodes), width)]
    random.Random(0).shuffle(runs)
    return sorted(runs, key=lambda run: not bent[run].any())


def _most_alive(tape: Tape) -> int:
    """The most results that a replay of the whole tape must hold at one time."""
    changes = np.zeros(len(tape) + 1, dtype=int)
    for i, users in enumerate(tape.consumers):
        if users and tape.ops[i] is not None:
            changes[i] += 1
            changes[users[-1]] -= 1
    return int(changes.cumsum().max()) + 1


class _Replay:
    """Recomputes the part of the tape that some nodes reach, with a column for each of them."""

    def __init__(self, tape: Tape, targets: list[int]) -> None:
        self.tape = tape
        self.columns = {i: column for column, i in enumerate(targets)}
        self.reached = sorted(tape.downstream(targets))
        self.cost = sum(self._cost(i, _ROWS * len(targets)) for i in self.reached)

    def _cost(self, i: int, size: int) -> int:
        op, count = self.tape.ops[i], len(self.tape.inputs[i])
        if op and op.source:
            return size * _PYTHON
        if op and op.associative:  # several passes, but over the inputs that moved alone
            return count * _PYTHON + 4 * min(count, len(self.reached)) * (size + _CALL)
        return count * (size + _CALL)

    def evaluate(self, lanes: Array, points: Array) -> Array:
        tape = self.tape
        moved: dict[int | None, Any] = {}
        for i in self.reached:
            op, inputs = tape.ops[i], tape.inputs[i]
            value: Any = tape.values[i]
            if op and any(map(moved.__contains__, inputs)):
                value = op.forward(ARRAYS, *_operands(op, inputs, tape.operands[i], moved))
                for j in inputs:
                    if j is not None and tape.consumers[j][-1] == i:
                        moved.pop(j, None)
            if i in self.columns:
                value = np.full(points.shape, value)
                value[:, self.columns[i]] = points[:, self.columns[i]]
            moved[i] = value
        return np.full(points.shape, moved[len(tape) - 1])


def _operands(
    op: Op, inputs: Sequence[int | None], numbers: Sequence[float], moved: dict[int | None, Any]
) -> Iterable[Any]:
    """Of a long sum or maximum, the inputs that have not moved are merged into one."""
    if not (op.associative and len(inputs) > FEW):
        return map(moved.get, inputs, numbers)
    still = [x for j, x in zip(inputs, numbers, strict=True) if j not in moved]
    return [moved[j] for j in inputs if j in moved] + ([op.value(still)] if still else [])
