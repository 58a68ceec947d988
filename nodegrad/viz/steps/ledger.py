"""Every number that the steps show: as it is now, and as an instruction that computes it afresh.

The page runs those instructions when a leaf is edited, so it holds no formula and no chain rule.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nodegrad.compiler.tracing.recording import expand_op
from nodegrad.engine.primitives import FLOATS
from nodegrad.graph.lowering import Lowered
from nodegrad.graph.program import CannotCompile, Program, Symbol
from nodegrad.graph.sweep import FloatSweep, Sweep
from nodegrad.graph.tape import Tape
from nodegrad.viz.scene import Scene

MOST_LIVE = 5000  # nodes


class Book:
    """One pass, in floats or in symbols. `m` computes with either."""

    def __init__(self, tape: Tape, values: Sequence[Any], sweep: Any, m: Any) -> None:
        self.tape, self.values, self.sweep, self.m = tape, values, sweep, m

    def operand(self, i: int, position: int) -> Any:
        j = self.tape.inputs[i][position]
        is_own = j is None or self.m is FLOATS
        return self.tape.operands[i][position] if is_own else self.values[j or 0]

    def grad(self, i: int) -> Any:
        return self.sweep.totals.get(i, 0.0)

    def largest(self, nodes: Iterable[int]) -> Any:
        sizes = [abs(self.grad(i)) for i in nodes]
        return max(sizes) if self.m is FLOATS else self.m.max(sizes)

    def partial(self, i: int, position: int) -> Any:
        return self.sweep.partials(i)[position]

    def flow(self, i: int, position: int) -> Any:
        return self.sweep.flows.get((i, position), 0.0)


class _LiveSweep(Sweep):
    """Keeps each edge's symbol. Whether anything arrives is known only when it runs."""

    def __init__(self, tape: Tape, partials: Callable[[int], Any], program: Program) -> None:
        super().__init__(tape.inputs, partials)
        self.ops, self.program = tape.ops, program
        self.flows: dict[tuple[int, int], Any] = {}

    def flow(self, source: int, partial: Any, edge: tuple[int, int]) -> Any:
        flow, op = super().flow(source, partial, edge), self.ops[source]
        for factor in [self.totals[source], *([partial] if op and op.flat else [])]:
            flow = self.program.where(factor != 0, flow, 0.0)
        self.flows[edge] = flow
        return flow


class Ledger:
    """A slot is a number's place in `numbers`. `why_still` says why the page is not live."""

    def __init__(self, scene: Scene, may_be_live: bool) -> None:
        tape = scene.tape
        self.floats = Book(tape, scene.values, FloatSweep(tape), FLOATS)
        self.leaves = [i for i, op in enumerate(tape.ops) if op is None]
        self.numbers: list[float] = []
        self.instructions: list[int] = []
        self.live: Book | None = None
        self.why_still = _why_still(scene) if may_be_live else "this is a quiz"
        try:
            self.live = None if self.why_still else self._live_book(tape)
        except CannotCompile:
            self.why_still = "an op of your own is written with math or if, and has no formula"
        self.books = [self.floats, *filter(None, [self.live])]

    def _live_book(self, tape: Tape) -> Book:
        count = len(self.leaves)
        ordered = Tape(
            *(tape.nodes[i] for i in tape.roots), leaves=[tape.nodes[i] for i in self.leaves]
        )
        lowered = Lowered(ordered, count, 0, range(len(tape)), expand_op)
        places = [ordered.index[node] for node in tape.nodes]

        def partials(i: int) -> Sequence[Any]:
            return lowered.partials.get(places[i], [0.0] * len(tape.inputs[i]))

        sweep = _LiveSweep(tape, partials, lowered.program)
        return Book(tape, [lowered.symbols[k] for k in places], sweep, lowered.program)

    def slot(self, read: Callable[[Book], Any]) -> int:
        self.numbers.append(float(read(self.floats)))
        if self.live:
            self.instructions.append(self.live.m.number(read(self.live)))
        return len(self.numbers) - 1

    def slots(self, read: Callable[[Book, int], Any], count: int) -> range:
        """The same for each node."""
        self.numbers += [float(read(self.floats, i)) for i in range(count)]
        if self.live:
            self.instructions += [self.live.m.number(read(self.live, i)) for i in range(count)]
        return range(len(self.numbers) - count, len(self.numbers))

    def total(self, a: int, b: int) -> int:
        self.numbers.append(self.numbers[a] + self.numbers[b])
        if self.live:
            terms = (Symbol(self.live.m, self.instructions[slot]) for slot in (a, b))
            self.instructions.append(self.live.m.emit("add", *terms).number)
        return len(self.numbers) - 1

    def seed(self, root: int) -> None:
        for book in self.books:
            book.sweep.add(root, 1.0)

    def visit(self, nodes: Sequence[int]) -> None:
        for book in self.books:
            for i in reversed(nodes):
                book.sweep.visit(i)


def _why_still(scene: Scene) -> str:
    tape = scene.tape
    if scene.report is not None:
        return "the verdicts hold at this point alone"
    if tape.is_foreign:
        return "the nodes are of your own class"
    if tape.closures:
        return "a _backward closure has no formula"
    if len(tape) > MOST_LIVE or sum(map(len, tape.inputs)) > 4 * MOST_LIVE:
        return f"the graph is too large, past {MOST_LIVE:,} nodes or {4 * MOST_LIVE:,} edges"
    uses = (pair for i in range(len(tape)) for pair in zip(tape.inputs[i], tape.operands[i]))  # noqa: B905
    if any(j is not None and used != scene.values[j] for j, used in uses):
        return "a node's number was changed between two of its uses"
    return ""
