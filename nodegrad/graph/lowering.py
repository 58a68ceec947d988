"""From a tape to a program: its values from the op table, and its gradients from the sweep."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from nodegrad.engine.op import FLAT, Op
from nodegrad.engine.ops import DIV
from nodegrad.graph.program import Program, Symbol
from nodegrad.graph.sweep import Sweep
from nodegrad.graph.tape import Inputs, Tape

Term = tuple[Any, Any]  # an amount, and a factor that it has yet to be multiplied by
# Given a user's op, one of its functions and a point: a tape of that function, its inputs first.
Expand = Callable[[Op, Callable[..., Any], Sequence[float]], Tape]


class Lowered:
    """A tape's values as symbols, and the partials on the paths that lead on from `variables`.

    The tape's first `lanes` leaves differ for each sample, and the next `shared` are read afresh
    at each call. Any other leaf is a constant.
    """

    def __init__(
        self, tape: Tape, lanes: int, shared: int, variables: Collection[int], expand: Expand
    ) -> None:
        self.tape, self.expand = tape, expand
        self.program = program = Program()
        self.risky: list[Any] = []  # results that are not finite where eager code would object
        self.inputs: list[Inputs] = [()] * len(tape)
        self.partials: dict[int, Sequence[Any]] = {}
        given = [program.lane_input() for _ in range(lanes)]
        given += [program.shared_input() for _ in range(shared)]
        self.symbols = self._lower(tape, given, set(variables))

    def _lower(self, tape: Tape, symbols: list[Any], live: set[int]) -> list[Any]:
        for i in range(len(symbols), len(tape)):
            op, inputs, numbers = tape.ops[i], tape.inputs[i], tape.operands[i]
            if op is None:
                symbols.append(tape.values[i])
                continue
            operands = [
                x if j is None else symbols[j] for j, x in zip(inputs, numbers, strict=True)
            ]
            wanted = tuple([j if j in live else None for j in inputs])
            try:
                value, partials = self._apply(op, operands, numbers, wanted)
            except ArithmeticError:  # Python has divided by a constant 0, so leave that for later
                operands = [Symbol(self.program, self.program.number(x)) for x in operands]
                value, partials = self._apply(op, operands, numbers, wanted)
            symbols.append(value)
            if not op.never_raises:
                self.risky.append(value)
            if any(j is not None and p is not FLAT for j, p in zip(wanted, partials, strict=False)):
                self.inputs[i], self.partials[i] = wanted, partials
                live.add(i)
        return symbols

    def _apply(
        self, op: Op, operands: list[Any], numbers: Sequence[float], wanted: Inputs
    ) -> tuple[Any, Sequence[Any]]:
        if not op.source:
            program = self.program
            program.shares_reciprocals = False
            value, is_wanted = op.forward(program, *operands), wanted.count(None) < len(wanted)
            program.shares_reciprocals = op is DIV
            return value, op.partials(program, operands, wanted) if is_wanted else ()

        def formula(function: Callable[..., Any]) -> Any:
            tape = self.expand(op, function, numbers)  # a user's op is written in our ops
            return self._lower(tape, operands.copy(), set())[tape.roots[0]]

        value, rules = formula(op.source[0]), zip(op.source[1:], wanted, strict=True)
        return value, [0.0 if j is None else formula(rule) for rule, j in rules]

    def alarm(self, results: Iterable[Any] = ()) -> Any:
        """0, or NaN if an op has left its domain or one of `results` is not finite."""
        program = self.program
        watched = {program.number(x): x for x in (*self.risky, *results)}
        return program.sum(watched.values()) * 0.0

    def jacobian(self, variables: Sequence[int]) -> list[Any]:
        """The derivative of each root by each variable, swept from whichever end has fewer."""
        roots = self.tape.roots
        forward = len(variables) < len(roots)
        sweep = SymbolSweep(self, self.inputs, forward)
        sweep.run((i, {k: (1.0, 1.0)}) for k, i in enumerate(variables if forward else roots))
        return [
            sweep.at(root).get(column, 0.0) if forward else sweep.at(x).get(row, 0.0)
            for row, root in enumerate(roots)
            for column, x in enumerate(variables)
        ]


class SymbolSweep(Sweep):
    """Its amounts are sparse vectors, with a term under the key of each seed that has reached them.

    A node's terms are added up only when asked for, as one dot product, which for a layer is a row
    of its transposed matrix.
    """

    def __init__(self, lowered: Lowered, inputs: Sequence[Inputs], forward: bool = False) -> None:
        super().__init__(inputs, lowered.partials.__getitem__, forward)
        self.program, self.ops = lowered.program, lowered.tape.ops
        self._sums: dict[int, dict[int, Any]] = {}

    def add(self, i: int, amount: dict[int, Term]) -> None:
        terms = self.totals.setdefault(i, {})
        for key, term in amount.items():
            terms.setdefault(key, []).append(term)

    def flow(self, source: int, partial: Any, edge: tuple[int, int]) -> dict[int, Term]:
        flows = {}
        for key, terms in self.totals[source].items():
            amount, factor = terms[0]
            if len(terms) == 1 and type(factor) is type(partial) is float:
                flows[key] = amount, factor * partial  # one multiplication fewer to wait for
            else:
                flows[key] = self.term(self.at(source)[key], partial, edge[0])
        return flows

    def term(self, amount: Any, partial: Any, i: int) -> Term:
        """amount × a partial of node i. Whether a symbol is `FLAT` is known only when it runs."""
        op, program = self.ops[i], self.program
        if not (op and op.flat and type(partial) is Symbol):
            return amount, partial
        name, operands = program.instructions[partial.number]
        if name.startswith("if") and operands[2:] == (program.number(1), program.number(0)):
            compared = (Symbol(program, k) for k in operands[:2])
            return program.emit(name, *compared, amount, 0.0), 1.0
        return program.where(partial != 0, amount * partial, 0.0), 1.0

    def at(self, i: int) -> dict[int, Any]:
        if i not in self._sums:
            self._sums[i] = {key: self.total(t) for key, t in self.totals.get(i, {}).items()}
        return self._sums[i]

    def total(self, terms: Sequence[Term]) -> Any:
        amounts, factors = zip(*terms, strict=True)
        return self.program.dot(factors, amounts)
