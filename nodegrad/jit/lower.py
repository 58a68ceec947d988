"""From a recording to a program, with derivatives from the op table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from nodegrad.engine import Value
from nodegrad.engine.backward import nodes
from nodegrad.engine.op import Op
from nodegrad.jit import CannotCompile
from nodegrad.jit.program import Program, Symbol
from nodegrad.jit.record import Recording, StandIn


class Edge(NamedTuple):
    """A gradient can flow between these nodes, multiplied by `slope`."""

    tail: Value
    head: Value
    slope: Any
    flat: bool


class Lowered:
    """A recording's values as symbols, and the edges that lead on from the `variables`.

    `lanes` are the leaves that differ for each sample. `outside` lists the other nodes that the
    recording used but did not make. They are shared, and read afresh at every call.
    """

    def __init__(
        self, recording: Recording, lanes: Sequence[Value], variables: Collection[Value]
    ) -> None:
        self.program = Program()
        self.symbols: dict[Value, Any] = {leaf: self.program.lane_input() for leaf in lanes}
        self.outside: list[Value] = []
        self.edges: list[Edge] = []
        self.risky: list[Any] = []  # results that are not finite where eager code would raise
        self.variables = set(variables)
        self.live = set(variables)
        for node in recording.nodes:
            self._lower(node, recording.copies)
        self.outputs = recording.outputs

    def symbol(self, node: Value | float) -> Any:
        if not isinstance(node, Value):
            return node
        if node not in self.symbols:
            if node._rule and not self.variables.isdisjoint(nodes(node)):
                raise CannotCompile("it uses a node that was computed earlier from the parameters")
            self.outside.append(node)
            self.symbols[node] = self.program.shared_input()
        return self.symbols[node]

    def _lower(self, node: Value, copies: dict[Value, Value]) -> None:
        op = node._rule
        if op is None:
            self.symbols[node] = self.symbol(copies[node]) if node in copies else node._data
            return
        inputs, numbers = node._operands()
        operands = [
            n if x is None else self.symbol(x) for x, n in zip(inputs, numbers, strict=True)
        ]
        wanted = [x if x in self.live else None for x in inputs]
        any_wanted = wanted.count(None) < len(wanted)
        if op.source:
            value, slopes = self._users_op(op, operands, numbers, wanted)
        else:
            value = op.forward(self.program, *operands)
            slopes = op.slopes(self.program, operands, wanted) if any_wanted else wanted
        self.symbols[node] = value
        if not op.total:
            self.risky.append(value)
        for x, slope in zip(wanted, slopes, strict=True):
            if x is not None and (type(slope) is Symbol or slope or not op.flat):
                self.edges.append(Edge(x, node, slope, op.flat))
                self.live.add(node)

    def _users_op(
        self, op: Op, operands: list[Any], numbers: Sequence[float], wanted: list[Any]
    ) -> tuple[Any, Sequence[Any]]:
        """Record the user's formulas in turn, since they are written in our ops."""

        def formula(function: Callable[..., Any]) -> Any:
            leaves = [Value(number) for number in numbers]
            self.symbols.update(zip(leaves, operands, strict=True))
            recording = Recording()
            try:
                recording.run(lambda: [function(*map(StandIn, leaves))])
            except CannotCompile as refusal:
                raise CannotCompile(
                    f"the op {op.name} works on plain floats only; write it with operators and "
                    f"nodegrad functions, not with math or if. {refusal}"
                ) from None
            live, self.live = self.live, set()  # the op's own partials speak for what is inside
            for inner in recording.nodes:
                self._lower(inner, recording.copies)
            self.live = live
            return self.symbol(recording.outputs[0])

        value = formula(op.source[0])
        return value, [x and formula(f) for f, x in zip(op.source[1:], wanted, strict=True)]

    def alarm(self, results: Iterable[Any] = ()) -> Any:
        """0, or NaN if an op would have raised or one of `results` is not finite."""
        program = self.program
        watched = {program.number(x): x for x in (*self.risky, *results)}
        return program.sum(watched.values()) * 0.0

    def jacobian(self, variables: Sequence[Value]) -> list[Any]:
        """The slope of each output by each variable, swept from whichever end has fewer."""
        outputs = [out if isinstance(out, Value) else None for out in self.outputs]
        if len(variables) < len(outputs):
            flows = Flows(self.program, self.edges, [(x, k, 1.0) for k, x in enumerate(variables)])
            return [flows.at(out).get(k, 0.0) for out in outputs for k in range(len(variables))]
        flows = self.backward([(out, k, 1.0) for k, out in enumerate(outputs)])
        return [flows.at(x).get(k, 0.0) for k in range(len(outputs)) for x in variables]

    def backward(
        self, seeds: Iterable[tuple[Any, int, Any]], short_of: Collection[Value] = ()
    ) -> Flows:
        """Gradients from the seeds back, stopping short of the given nodes."""
        edges = [
            Edge(head, tail, slope, flat)
            for tail, head, slope, flat in reversed(self.edges)
            if tail not in short_of
        ]
        return Flows(self.program, edges, seeds)


class Flows:
    """The chain rule on symbols. Each seed (node, key, amount) is carried along the edges.

    `terms[node][key]` lists the (amount, slope) pairs that arrive. They are added up only when
    asked for, as one dot product, which for a layer is a row of its transposed matrix.
    """

    def __init__(
        self, program: Program, edges: Iterable[Edge], seeds: Iterable[tuple[Any, int, Any]]
    ) -> None:
        self.program = program
        self.terms: dict[Any, dict[int, list[tuple[Any, Any]]]] = defaultdict(dict)
        self._totals: dict[Any, dict[int, Any]] = {}
        for node, key, amount in seeds:
            self.terms[node].setdefault(key, []).append((amount, 1.0))
        for edge in edges:
            for key, arrived in self.terms[edge.tail].items():
                amount, factor = arrived[0]
                if (
                    len(arrived) == 1
                    and type(factor) is type(edge.slope) is float
                    and not edge.flat
                ):
                    term = amount, factor * edge.slope  # one multiplication fewer to wait for
                else:
                    term = self.term(self.at(edge.tail)[key], edge)
                self.terms[edge.head].setdefault(key, []).append(term)

    def term(self, amount: Any, edge: Edge) -> tuple[Any, Any]:
        return (self._gate(amount, edge.slope), 1.0) if edge.flat else (amount, edge.slope)

    def at(self, node: Any) -> dict[int, Any]:
        if node not in self._totals:
            self._totals[node] = {key: self.total(t) for key, t in self.terms[node].items()}
        return self._totals[node]

    def total(self, terms: Sequence[tuple[Any, Any]]) -> Any:
        amounts, slopes = zip(*terms, strict=True)
        return self.program.dot(slopes, amounts)

    def _gate(self, amount: Any, slope: Any) -> Any:
        """amount × slope, but 0 on a flat side even if the amount is infinite."""
        program = self.program
        if type(slope) is Symbol:
            name, operands = program.instructions[slope.number]
            if name.startswith("if") and operands[2:] == (program.number(1), program.number(0)):
                compared = (Symbol(program, k) for k in operands[:2])
                return program.emit(name, *compared, amount, 0.0)
        return program.where(slope != 0, amount * slope, 0.0)
