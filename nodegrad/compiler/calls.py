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
from nodegrad.compiler.seals import BetweenLeaves, Call
from nodegrad.compiler.tracing.arguments import Arguments
from nodegrad.compiler.tracing.recording import record
from nodegrad.compiler.tracing.stand_ins import StandIn
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.compiler.tracing.trace import Trace
from nodegrad.engine import Value
from nodegrad.engine.modes import with_grad
from nodegrad.engine.node import is_leaf, number_of, numbers_of, take_names
from nodegrad.engine.numbers import is_number
from nodegrad.graph.tape import Tape
from nodegrad.support.nesting import flatten, unflatten

_FOR_EACH_INPUT = 4e-8  # seconds, to read its number and to add to its gradient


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

    takes_nodes = gives_nodes = True

    def natively(self, paths: Paths, job: None, arguments: Arguments) -> Any:
        call = self._call(paths, arguments)
        return call and (call.path.trace.form.like(call.outputs()),)

    def cost_of_a_call(self, trace: Trace) -> float:
        return _FOR_EACH_INPUT * len(trace.outside)

    def _call(self, paths: Paths, arguments: Arguments) -> Call | None:
        nodes = arguments.nodes
        if nodes and not paths.around.nodes.isdisjoint(nodes):
            self.takes_nodes = (
                False  # it may ask which node it has, so they become part of the form
            )
            return None

        def attempt(path: Path) -> Call | None:
            trace = path.trace
            if trace.differentiates and not (trace.is_of_leaves and all(map(is_leaf, nodes))):
                return None  # that derivative goes on into the inputs' own graphs
            call = Call(path, trace.with_draws(arguments.numbers), nodes)
            return None if call.found is None else call

        return paths.first_that(attempt, lambda: self.trace(None, arguments, paths.around))

    def _results(self, args: Any, named: Any) -> _Results:
        return _Results(self.f(*args, **named))

    def trace(self, job: None, arguments: Arguments, around: Surroundings) -> Trace:
        """It runs on a new leaf for each node among the arguments, so that it holds for any."""
        twins = {x: take_names(Value(number_of(x)), x) for x in arguments.nodes}
        lanes, given = list(map(Value, arguments.numbers)), [twins[x] for x in arguments.nodes]
        returned = []

        def run() -> list[Any]:
            returned.append(arguments.call(self._results, lanes, given))
            return returned[0].items or [0.0]

        recording = record(run, around, lanes + given, may_count_calls=True)
        return Trace(recording, lanes, given, returned[0])

    def builder(self, job: None) -> Build:
        def build(trace: Trace, interpreted: bool) -> Any:
            variables, observed = range(trace.lanes, trace.leaves), trace.inner_results
            if interpreted:
                return Interpreted(trace, variables, observed=observed)
            return NativeSum(trace, variables, 1, observed=observed)

        return build

    # To compare the two ways, take the results and the gradient of a weighted sum of them.

    def eagerly(self, job: None, arguments: Arguments) -> Any:
        return with_grad(lambda: arguments.call(self._results, None, arguments.nodes))

    def to_compare(self, paths: Paths, job: None, arguments: Arguments) -> Any:
        call = self._call(paths, arguments)
        if call is None:
            return None
        form, gradient = call.path.trace.form, dict.fromkeys(call.inputs, 0.0)
        amounts = call.gradient({k: 1 / (1 + k) for k in form.nodes}).tolist()
        for node, amount in zip(call.inputs, amounts, strict=False):
            gradient[node] += amount

        def as_numbers(results: _Results) -> Array:
            tape = Tape(*(results.items[k] for k in results.nodes), leaves=gradient)
            starts = zip(tape.roots, (1 / (1 + k) for k in results.nodes), strict=True)
            totals = BetweenLeaves(tape, len(gradient)).run(starts)
            by_input = [totals.get(i, 0.0) for i in range(len(gradient))]
            return floats_of(numbers_of(results.items) + by_input)

        return np.append(call.found[: len(form.items)], list(gradient.values())), as_numbers
