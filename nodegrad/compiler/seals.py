"""The nodes that stand for one call of a `jit` function, and the graph that they open into."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from nodegrad.arrays.elements import floats_of
from nodegrad.compiler.kernels.function import Array
from nodegrad.compiler.paths import Path
from nodegrad.compiler.tracing.recording import DETACH, GIVE_NUMBERS
from nodegrad.compiler.tracing.stand_ins import StandIn
from nodegrad.engine import Value, closures, ops
from nodegrad.engine.apply import record
from nodegrad.engine.modes import active_modes, is_recording, note_made, with_grad
from nodegrad.engine.node import (
    add_to_grads,
    cut_off,
    is_leaf,
    new_leaf,
    numbers_of,
    operands,
    take_names,
)
from nodegrad.engine.op import Op
from nodegrad.engine.sealed import sealed, unseal
from nodegrad.graph.sweep import FloatSweep
from nodegrad.graph.tape import Tape


class Call:
    """`found` has the results and then the gradient of their sum, or is None for a failed try.

    One resulting node has the function's inputs as its own. Several hang from a hub that has them,
    and leave their gradients there, so that native code runs backward once for all.
    """

    def __init__(self, path: Path, row: Array, given: list[Value]) -> None:
        self.path, self.row, self.given = path, row, given
        self.inputs = given + path.trace.outside if given else path.trace.outside
        self.numbers = numbers_of(self.inputs)
        self.found: Any = path.kernel.of_row(row, floats_of(self.numbers), 1.0)
        self.count = len(path.trace.tape.roots)
        self.seeds: dict[int, float] = {}  # the results' gradients in the last pass
        self.results: dict[int, weakref.ref[Value]] = {}

    def outputs(self) -> Iterator[Any]:
        form = self.path.trace.form
        inputs, numbers = self.inputs, self.numbers
        if len(form.nodes) > 1:
            inputs, numbers = [sealed(Value, 0.0, inputs, numbers, self)], [0.0]
        for k, (recorded, number) in enumerate(zip(form.items, self.found.flat, strict=False)):
            if not isinstance(recorded, Value):
                yield recorded.kind(number) if isinstance(recorded, StandIn) else recorded
            elif not is_recording():
                yield cut_off(new_leaf(type(recorded), float(number)))
            else:
                seal = _Result(self, k) if len(form.nodes) > 1 else self
                node = take_names(
                    sealed(type(recorded), float(number), inputs, numbers, seal), recorded
                )
                self.results[k] = weakref.ref(node)
                if active_modes:
                    note_made(node)
                yield node

    def gradient(self, seeds: dict[int, float]) -> Array:
        if self.count == 1:
            return self.found[1:] * seeds.get(0, 0.0)  # type: ignore[no-any-return]
        weights = [seeds.get(k, 0.0) for k in range(self.count)]
        found = self.path.kernel.of_row(self.row, floats_of(self.numbers), weights)
        if found is None:
            raise ValueError("a gradient that reaches this compiled function is not finite")
        return found[self.count :]  # type: ignore[no-any-return]

    def pass_back(self, node: Any) -> None:
        nodes = self.path.trace.form.nodes
        if len(nodes) > 1:
            self.seeds, node.grad = node.grad or {}, 0.0
        else:
            self.seeds = {nodes[0]: node.grad}
        if any(self.seeds.values()):
            with np.errstate(all="ignore"):
                add_to_grads(self.inputs, self.gradient(self.seeds).data)

    def whole_pass(self, node: Value) -> bool:
        if closures.in_use or not self.path.trace.is_of_leaves or not all(map(is_leaf, self.given)):
            return False
        node.grad = 1.0
        self.pass_back(node)
        return True

    def open(self, node: Value) -> None:
        """Make the graph that eager code would have made, with the gradients of the last pass."""
        results = {k: x for k, alive in self.results.items() if (x := alive()) is not None}
        seeds = {
            k: grad for k, grad in self.seeds.items() if k in results and results[k].grad == grad
        }
        with_grad(lambda: self._replay(results))
        self.results = {}
        leaves = list(dict.fromkeys(self.inputs))
        tape = Tape(*results.values(), leaves=leaves)
        sweep = FloatSweep(tape)
        for k, grad in seeds.items():
            sweep.add(tape.index[results[k]], grad)
        for i in reversed(range(len(leaves), len(tape)) if seeds else range(0)):
            sweep.visit(i)
            tape.nodes[i].grad = sweep.totals.get(i, 0.0)

    def _replay(self, results: dict[int, Value]) -> None:
        trace, tape = self.path.trace, self.path.trace.as_recorded
        numbers = [*self.row.tolist(), *self.numbers]
        made: list[Any] = [None] * trace.lanes + list(self.inputs)  # None for a plain number
        waiting = {tape.roots[k]: node for k, node in results.items()}
        for i in range(trace.leaves, len(tape)):
            op, inputs = tape.ops[i], tape.inputs[i]
            pairs = zip(inputs, tape.operands[i], strict=True)
            xs = tuple([x if j is None else numbers[j] for j, x in pairs])
            sources = tuple([None if j is None else made[j] for j in inputs])
            numbers.append(op.value(xs) if op else tape.values[i])
            if tape.nodes[i] in trace.lookups:
                made.append(sources[xs.index(1.0, len(xs) // 2) - len(xs) // 2])
                continue
            node = _node_for(op, sources, xs, numbers[i])
            if node and i in waiting and not is_leaf(node):
                node = unseal(waiting.pop(i), node)
                numbers[i] = numbers_of([node])[0]
            made.append(node and take_names(node, tape.nodes[i]))
        for k, node in results.items():
            if made[i := tape.roots[k]] is not node:
                source = made[i] or new_leaf(Value, numbers[i])
                unseal(node, record(ops.POS, (source,), (numbers[i],), Value))


def _node_for(op: Op | None, sources: Any, xs: tuple[float, ...], number: float) -> Value | None:
    if op is None or op is DETACH:
        return new_leaf(Value, number)
    return None if op in GIVE_NUMBERS or not any(sources) else record(op, sources, xs, Value)


class _Result:
    """The seal of one of several nodes."""

    def __init__(self, call: Call, position: int) -> None:
        self.call, self.position = call, position

    def pass_back(self, node: Value) -> None:
        (hub,) = operands(node)[0]
        hub.grad = hub.grad or {}
        hub.grad[self.position] = node.grad

    def whole_pass(self, node: Value) -> bool:
        return False

    def open(self, node: Value) -> None:
        self.call.open(node)
