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
    allow_rounding,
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
        self.has_hub = len(path.trace.form.nodes) > 1
        self.count = len(path.trace.tape.roots)
        self.seeds: dict[int, float] = {}  # the results' gradients in the last pass
        self.results: dict[int, weakref.ref[Value]] = {}

    def outputs(self) -> Iterator[Any]:
        trace, made = self.path.trace, dict[int, Value]()
        hub = sealed(Value, 0.0, self.inputs, self.numbers, self) if self.has_hub else None
        for k, (recorded, i) in enumerate(zip(trace.form.items, trace.tape.roots, strict=False)):
            if not isinstance(recorded, Value):
                yield recorded.kind(self.found[k]) if isinstance(recorded, StandIn) else recorded
            elif i < trace.leaves:
                yield self.inputs[i - trace.lanes]
            else:
                made[i] = made.get(i) or self._node(k, recorded, hub)
                yield made[i]

    def _node(self, k: int, recorded: Value, hub: Value | None) -> Value:
        kind, number = type(recorded), self.found.item(k)
        if not is_recording():
            return cut_off(new_leaf(kind, number))
        links: Any = ([hub], [0.0], _Result(self, k)) if hub else (self.inputs, self.numbers, self)
        node = take_names(sealed(kind, number, *links), recorded)
        self.results[k] = weakref.ref(node)
        if active_modes:
            note_made(node)
        return node

    def gradient(self, seeds: dict[int, float]) -> Array:
        if self.count == 1:
            return self.found[1:] * seeds.get(0, 0.0)  # type: ignore[no-any-return]
        weights = [seeds.get(k, 0.0) for k in range(self.count)]
        found = self.path.kernel.of_row(self.row, floats_of(self.numbers), weights)
        if found is None:
            raise ValueError("a gradient that reaches this compiled function is not finite")
        return found[self.count :]  # type: ignore[no-any-return]

    def pass_back(self, node: Any) -> None:
        trace = self.path.trace
        if self.has_hub:
            self.seeds, node.grad = node.grad or {}, 0.0
        else:
            self.seeds = {trace.form.nodes[0]: node.grad}
        if any(self.seeds.values()):
            with np.errstate(all="ignore"):
                gradient = self.gradient(self.seeds)
            add_to_grads(self.inputs, gradient.data)
            inner = dict(
                zip(trace.inner_results, gradient[len(self.inputs) :].tolist(), strict=True)
            )
            for k, result in self._alive().items() if inner else ():
                result.grad = inner.get(trace.tape.roots[k], result.grad)

    def _alive(self) -> dict[int, Value]:
        return {k: x for k, alive in self.results.items() if (x := alive()) is not None}

    def whole_pass(self, node: Value) -> bool:
        if closures.in_use or not self.path.trace.is_of_leaves or not all(map(is_leaf, self.given)):
            return False
        node.grad = 1.0
        self.pass_back(node)
        return True

    def open(self, node: Value) -> None:
        """Make the graph that eager code would have made, with the gradients of the last pass."""
        alive, trace = self._alive(), self.path.trace
        seeds = self.seeds if self.has_hub else dict.fromkeys(self.seeds, node.grad)
        made = with_grad(lambda: self._replay(alive))
        self.results, leaves = {}, list(dict.fromkeys(self.inputs))
        if not any(seeds.values()):
            return
        roots = {k: alive.get(k) or made[trace.tape.roots[k]] for k in (*alive, *seeds)}
        tape = Tape(*filter(None, roots.values()), leaves=leaves)
        totals = BetweenLeaves(tape, len(leaves)).run(
            (tape.index.get(roots[k]), grad) for k, grad in seeds.items()
        )
        for i in range(len(leaves), len(tape)):
            tape.nodes[i].grad = totals.get(i, 0.0)
        # The inputs hold native code's gradients, which may differ from these by rounding.
        rounding = 1e-13 * max(map(abs, totals.values()), default=0.0)
        for leaf in leaves:
            allow_rounding(leaf, rounding)

    def _replay(self, results: dict[int, Value]) -> list[Any]:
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
            if node and i in waiting:
                node = unseal(waiting.pop(i), node)
                numbers[i] = numbers_of([node])[0]
            made.append(node and take_names(node, tape.nodes[i]))
        for k, node in results.items():
            if made[i := tape.roots[k]] is not node:
                source = made[i] or new_leaf(Value, numbers[i])
                unseal(node, record(ops.POS, (source,), (numbers[i],), Value))
        return made


def _node_for(op: Op | None, sources: Any, xs: tuple[float, ...], number: float) -> Value | None:
    if op is None or op is DETACH:
        return new_leaf(Value, number)
    return None if op in GIVE_NUMBERS or not any(sources) else record(op, sources, xs, Value)


class BetweenLeaves(FloatSweep):
    """It leaves out the closures of the function's inputs, which the pass around it will call."""

    def __init__(self, tape: Tape, leaves: int) -> None:
        super().__init__(tape)
        self.leaves = leaves

    def visit(self, i: int) -> None:
        if i >= self.leaves:
            super().visit(i)


class _Result:
    """The seal of one of several nodes."""

    def __init__(self, call: Call, position: int) -> None:
        self.call, self.position, self.has_hub = call, position, True

    def pass_back(self, node: Value) -> None:
        (hub,) = operands(node)[0]
        hub.grad = hub.grad or {}
        hub.grad[self.position] = node.grad

    def whole_pass(self, node: Value) -> bool:
        return False

    def open(self, node: Value) -> None:
        self.call.open(node)
