"""One recorded run, in the form that the compiler takes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler.cost import Cost
from nodegrad.compiler.tracing.recording import Recording, expand_op
from nodegrad.engine import Value
from nodegrad.engine.node import is_leaf
from nodegrad.graph.fusion import with_weighted_sums
from nodegrad.graph.lowering import Lowered

# Past these counts of nodes, a trace is interpreted until it has run so many times.
_WAITS = {1_000: 300, 10_000: 30_000}


class Trace:
    """The tape starts with three kinds of leaves.

    lanes:   what differs for each sample, and then dropout's random numbers
    shared:  what comes with each call
    outside: the user's own nodes, which are read afresh

    `form` says how the results were arranged.
    """

    def __init__(
        self,
        recording: Recording,
        lanes: Sequence[Value],
        shared: Sequence[Value],
        form: Any = None,
    ) -> None:
        drawn = [leaf for leaves in recording.draws.values() for leaf in leaves]
        self.as_recorded, self.outside = recording.tape([*lanes, *drawn, *shared])
        self.lanes, self.shared, self.form = len(lanes) + len(drawn), len(shared), form
        self.leaves = self.lanes + self.shared + len(self.outside)
        self.is_of_leaves = all(map(is_leaf, self.outside))
        self.draws = {stream: len(leaves) for stream, leaves in recording.draws.items()}
        self.outcomes, self.lookups = tuple(recording.outcomes.values()), recording.lookups
        self.tape = with_weighted_sums(self.as_recorded, self.leaves)
        self.differentiates, counts = recording.differentiates, _input_counts(self.tape)
        self.cost = Cost(_input_counts(self.as_recorded), counts)
        self.cost.eager -= recording.cost_of_lookups
        self.runs_to_wait = max([0, *(n for size, n in _WAITS.items() if len(counts) > size)])

    @cached_property
    def inner_results(self) -> list[int]:
        """The results that other results are computed from."""
        roots = [i for i in dict.fromkeys(self.tape.roots) if i >= self.leaves]
        used = set(chain(*self.tape.inputs)) if len(roots) > 1 else ()
        return [i for i in roots if i in used]

    def lower(self, variables: Collection[int]) -> Lowered:
        return Lowered(self.tape, self.lanes, self.leaves - self.lanes, variables, expand_op)

    def with_draws(self, rows: NDArray[Any]) -> NDArray[Any]:
        """One row or many, each with the random numbers that its run would draw."""
        if not self.draws:
            return rows
        table = np.atleast_2d(rows)
        drawn = (s.peek(len(table) * n).reshape(len(table), n) for s, n in self.draws.items())
        table = np.hstack([table, *drawn])
        return table if rows.ndim == 2 else table[0]

    def use_up_draws(self, runs: int) -> None:
        for stream, count in self.draws.items():
            stream.advance(runs * count)


def _input_counts(tape: Any) -> list[int]:
    return list(filter(None, map(len, tape.inputs)))
