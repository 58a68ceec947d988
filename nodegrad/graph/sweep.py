"""The chain rule over a tape, for every tool: on floats, arrays, nodes or symbols, either way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nodegrad.engine.chain_rule import ARRIVED_ZERO, has_arrived
from nodegrad.engine.op import FLAT
from nodegrad.graph.tape import Inputs, Tape


class Sweep:
    """Carries amounts along the edges in `inputs`, and multiplies them by each edge's partial.

    From the roots back, that gives gradients. From the leaves `forward`, it gives how fast each
    node moves with them. A node that nothing has reached is absent from `totals`, and passes
    nothing on.
    """

    def __init__(
        self,
        inputs: Sequence[Inputs],
        partials: Callable[[int], Sequence[Any]],
        forward: bool = False,
    ) -> None:
        self.inputs, self.partials, self.forward = inputs, partials, forward
        self.totals: dict[int, Any] = {}

    def run(self, seeds: Iterable[tuple[int | None, Any]]) -> dict[int, Any]:
        for i, amount in seeds:
            if i is not None:
                self.add(i, amount)
        order = range(len(self.inputs))
        for i in order if self.forward else reversed(order):
            self.visit(i)
        return self.totals

    def visit(self, i: int) -> None:
        inputs, totals = self.inputs[i], self.totals
        is_reached = not totals.keys().isdisjoint(inputs) if self.forward else i in totals
        if is_reached and inputs.count(None) < len(inputs):
            for position, (j, partial) in enumerate(zip(inputs, self.partials(i))):  # noqa: B905
                if j is not None and partial is not FLAT:
                    source, target = (j, i) if self.forward else (i, j)
                    if source in totals:
                        self.add(target, self.flow(source, partial, (i, position)))

    def flow(self, source: int, partial: Any, edge: tuple[int, int]) -> Any:
        """What goes along an edge, which is known by its node and the position of the input."""
        amount = self.totals[source]
        if type(partial) is float and partial == 1.0:  # spend no node on a factor of 1
            return amount
        return partial if type(amount) is float and amount == 1.0 else amount * partial

    def add(self, i: int, amount: Any) -> None:
        self.totals[i] = self.totals[i] + amount if i in self.totals else amount


class FloatSweep(Sweep):
    """What `backward()` does, closures included, with what flowed along each edge in `flows`."""

    def __init__(self, tape: Tape) -> None:
        super().__init__(tape.inputs, tape.partials)
        self.tape = tape
        self.flows: dict[tuple[int, int], float] = {}

    def flow(self, source: int, partial: Any, edge: tuple[int, int]) -> Any:
        self.flows[edge] = super().flow(source, partial, edge)
        return self.flows[edge]

    def visit(self, i: int) -> None:
        if i not in self.tape.users_rules:
            return super().visit(i)
        involved: list[Any] = [i, *self.inputs[i]]
        before = [self.totals[j] or ARRIVED_ZERO if j in self.totals else 0.0 for j in involved]
        after = self.tape.try_closure(i, before)
        for position, (j, old, new) in enumerate(zip(involved, before, after, strict=True), -1):
            if has_arrived(new) or j in self.totals:
                self.totals[j], self.flows[i, position] = new, new - old
        return None
