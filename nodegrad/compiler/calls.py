"""The calls of a `jit` function, each of which makes sealed nodes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from nodegrad.arrays.elements import floats_of, objects
from nodegrad.compiler import CannotCompile
from nodegrad.compiler.driver import Driver
from nodegrad.compiler.kernels.function import Array
from nodegrad.compiler.kernels.interpreted import Interpreted
from nodegrad.compiler.kernels.sums import NativeSum
from nodegrad.compiler.paths import Build, Path, Paths
from nodegrad.compiler.seals import Call
from nodegrad.compiler.tracing.arguments import Arguments
from nodegrad.compiler.tracing.recording import record
from nodegrad.compiler.tracing.stand_ins import StandIn
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.compiler.tracing.trace import Trace
from nodegrad.engine import Value
from nodegrad.engine.modes import with_grad
from nodegrad.engine.node import numbers_of
from nodegrad.engine.numbers import is_number
from nodegrad.graph.sweep import FloatSweep
from nodegrad.graph.tape import Tape
from nodegrad.support.nesting import flatten, unflatten


class _Results:
    """What a function returned, taken apart into nodes and numbers."""

    def __init__(self, returned: Any) -> None:
        leaves, self.structure = flatten(returned)
        self.parts = [x for _, x in leaves]
        self.items = [y for x in self.parts for y in _items(x)]
        self.nodes = [k for k, x in enumerate(self.items) if isinstance(x, Value)]

    def like(self, items: Iterator[Any]) -> Any:
        def part(x: Any) -> Any:
            if not isinstance(x, np.ndarray):
                return next(items) if _items(x) else x
            found = objects(islice(items, x.size), x.shape)
            if any(isinstance(y, Value) for y in found.flat):
                return found.view(type(x))
            return np.array(found.tolist(), None if x.dtype == object else x.dtype)

        return unflatten(self.structure, map(part, self.parts))


def _items(x: Any) -> list[Any]:
    if isinstance(x, np.ndarray):
        return x.ravel().tolist()
    if isinstance(x, (Value, StandIn)) or is_number(x):
        return [x]
    if x is None or isinstance(x, str):
        return []
    raise CannotCompile(
        f"it returns a {type(x).__name__}: return nodes and numbers, in lists, dicts or arrays"
    )


class Calls(Driver):
    """It has no job but the arguments. A call gives a tuple of the one thing that f returns."""

    takes_nodes = True

    def natively(self, paths: Paths, job: None, arguments: Arguments) -> Any:
        call = self._call(paths, arguments)
        return call and (call.path.trace.form.like(call.outputs()),)

    def _call(self, paths: Paths, arguments: Arguments) -> Call | None:
        def attempt(path: Path) -> Call | None:
            call = Call(path, path.trace.with_draws(arguments.numbers), arguments.nodes)
            return None if call.found is None else call

        return paths.first_that(attempt, lambda: self.trace(None, arguments, paths.around))

    def trace(self, job: None, arguments: Arguments, around: Surroundings) -> Trace:
        lanes, nodes = list(map(Value, arguments.numbers)), _copies(arguments)
        returned = []

        def run() -> list[Any]:
            args, named = arguments.rebuilt(lanes, nodes)
            returned.append(_Results(self.f(*args, **named)))
            return returned[0].items or [0.0]

        recording = record(run, around, lanes + nodes, may_count_calls=True)
        return Trace(recording, lanes, nodes, returned[0])

    def builder(self, job: None) -> Build:
        def build(trace: Trace, interpreted: bool) -> Any:
            variables = range(trace.lanes, trace.leaves)
            return Interpreted(trace, variables) if interpreted else NativeSum(trace, variables, 1)

        return build

    # To compare the two ways, take the results and the gradient of a weighted sum of them.

    def eagerly(self, job: None, arguments: Arguments) -> Any:
        nodes = _copies(arguments)
        args, named = arguments.rebuilt(None, nodes)
        return with_grad(lambda: _Results(self.f(*args, **named))), nodes

    def to_compare(self, paths: Paths, job: None, arguments: Arguments) -> Any:
        call = self._call(paths, arguments)
        if call is None:
            return None
        trace, count = call.path.trace, len(call.path.trace.form.items)
        seeds = {k: 1 / (1 + k) for k in trace.form.nodes}

        def as_numbers(run: tuple[_Results, list[Value]]) -> Array:
            results, nodes = run
            leaves = nodes + trace.outside
            tape = Tape(*(results.items[k] for k in results.nodes), leaves=leaves)
            starts = zip(tape.roots, (1 / (1 + k) for k in results.nodes), strict=True)
            totals = _BetweenLeaves(tape, len(leaves)).run(starts)
            gradient = [totals.get(i, 0.0) for i in range(len(leaves))]
            return floats_of(numbers_of(results.items) + gradient)

        return np.append(call.found[:count], call.gradient(seeds)), as_numbers


class _BetweenLeaves(FloatSweep):
    """It leaves out the closures of the function's inputs, which the pass around it will call."""

    def __init__(self, tape: Tape, leaves: int) -> None:
        super().__init__(tape)
        self.leaves = leaves

    def visit(self, i: int) -> None:
        if i >= self.leaves:
            super().visit(i)


def _copies(arguments: Arguments) -> list[Value]:
    """A leaf for each use of a node as an argument, so that the code holds for any nodes."""
    return list(map(Value, numbers_of(arguments.nodes)))
