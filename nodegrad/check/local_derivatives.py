"""The local measurement: the slope of every op by each of its inputs, from its forward formula."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from nodegrad.check.finite_differences import EPS, Array, Slopes
from nodegrad.check.step_selection import measure
from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.op import Op
from nodegrad.engine.ops import DOT, SUM, split_dot
from nodegrad.engine.primitives import ARRAYS
from nodegrad.graph.tape import Tape

FEW = 16  # up to this many inputs, an op is measured whole


class Edges:
    """One lane for each use of a node as an input, in the order of the nodes that use them."""

    def __init__(self, tape: Tape, with_closures: bool) -> None:
        self.user: list[int] = []
        self.source: list[int] = []
        self.position: list[int] = []
        rules: list[float] = []
        problems: dict[tuple[Op, int, int], list[tuple[float, ...]]] = defaultdict(list)
        for i, op in enumerate(tape.ops):
            if op is None:
                continue
            inputs = tape.inputs[i]
            slopes = tape.partials(i) if with_closures or op is not CLOSURE else None
            for position, problem in enumerate(_problems(op, tape.operands[i])):
                j = inputs[position]
                if j is not None:
                    small_op, place, operands = problem
                    problems[small_op, place, len(operands)].append((len(rules), *operands))
                    self.user.append(i)
                    self.source.append(j)
                    self.position.append(position)
                    rules.append(slopes[position] if slopes else np.nan)
        self.rule = np.array(rules, dtype=float)
        self.measured = _measure_all(problems, self.rule)
        self._allow_for_merging(tape)

    def _allow_for_merging(self, tape: Tape) -> None:
        """Merging an op's other inputs into one rounds them, which moves the slope a little."""
        merged = {
            i: EPS * len(xs) ** 0.5 * abs(tape.values[i])
            for i, (op, xs) in enumerate(zip(tape.ops, tape.operands, strict=True))
            if op and op.associative and op is not SUM and not op.flat and len(xs) > FEW
        }
        if merged:
            shares = np.array([merged.get(i, 0.0) for i in self.user])
            self.measured.bound += np.where(shares > 0, 4 * shares * abs(self.measured.slope), 0)


def _problems(op: Op, xs: Sequence[float]) -> Iterator[tuple[Op, int, Sequence[float]]]:
    """For each input, an op, a position and operands with the same slope.

    Nudging each of n inputs through the whole of a long sum would take n² steps.
    """
    if op is SUM or op is CLOSURE:
        yield from ((op, 0, (x,)) for x in xs)
    elif op is DOT:
        weights, inputs, bias = split_dot(xs)
        for place in (0, 1):
            yield from ((DOT, place, pair) for pair in zip(weights, inputs, strict=True))
        yield from ((SUM, 0, (x,)) for x in bias)
    elif op.associative and len(xs) > FEW:
        before = list(accumulate(xs, lambda a, b: op.value((a, b))))
        after = list(accumulate(reversed(xs), lambda a, b: op.value((a, b))))[::-1]
        for k, x in enumerate(xs):
            yield op, 0, (x, op.value(before[max(k - 1, 0) : k] + after[k + 1 : k + 2]))
    else:
        yield from ((op, place, xs) for place in range(len(xs)))


def _measure_all(
    problems: dict[tuple[Op, int, int], list[tuple[float, ...]]], rules: Array
) -> Slopes:
    """Measure all lanes on the same ladders, each evaluated by its own op."""
    count = len(rules)
    x, scale = np.full(count, np.nan), np.ones(count)
    group, row = np.zeros(count, dtype=int), np.zeros(count, dtype=int)
    groups: list[tuple[Op, int, Array]] = []
    for (op, place, _), members in problems.items():
        table = np.array(members).T
        lanes, operands = table[0].astype(int), table[1:]
        group[lanes], row[lanes] = len(groups), np.arange(len(lanes))
        if op is not CLOSURE:
            x[lanes] = operands[place]
            scale[lanes] = np.where(np.isfinite(operands), abs(operands), 0).max(axis=0)
        groups.append((op, place, operands))

    def evaluate(lanes: Array, points: Array) -> Array:
        values = np.empty(points.shape)
        kinds = group[lanes]
        for kind in set(kinds.tolist()):
            op, place, table = groups[kind]
            chosen = np.flatnonzero(kinds == kind)
            operands = list(table[:, row[lanes[chosen]]])
            operands[place] = points[:, chosen]
            values[:, chosen] = op.forward(ARRAYS, *operands)
        return np.where(np.isnan(points), np.nan, values)

    found = measure(evaluate, x, scale, rules)
    # No nudge moves an infinite input, such as a mask, so nothing depends on it.
    masks = np.flatnonzero(np.isinf(x) & (rules == 0))
    for column in (found.slope, found.bound, found.left, found.right):
        column[masks] = 0.0
    found.reach[masks] = np.inf
    return found
