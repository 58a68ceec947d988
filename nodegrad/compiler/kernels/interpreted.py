"""A long trace as tables for a native interpreter, which is ready far sooner than compiled code.

One run stores each node's value and each edge's partial. A sweep then only multiplies and adds.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler.kernels.function import Array
from nodegrad.compiler.llvm.interpreter import compile_interpreter
from nodegrad.compiler.llvm.machine import address
from nodegrad.compiler.tracing.recording import expand_op
from nodegrad.compiler.tracing.trace import Trace
from nodegrad.engine import Value
from nodegrad.engine.apply import record
from nodegrad.engine.modes import with_grad
from nodegrad.engine.node import new_leaf, numbers_of
from nodegrad.engine.op import Op
from nodegrad.engine.ops import DOT, POW, SUM, split_dot
from nodegrad.engine.scopes import through_poles
from nodegrad.graph.lowering import Lowered
from nodegrad.graph.program import SHORT
from nodegrad.graph.tape import Tape


class _Tables:
    def __init__(self, tape: Tape) -> None:
        self.values = list(tape.values)  # then constants, and the parts of long sums
        self.kinds: dict[Any, int] = {}
        self.lowered: list[Lowered] = []
        self.nodes: list[int] = []
        self.sources: list[int] = []
        for i, op in enumerate(tape.ops):
            if op:
                self._add(i, op, tape.inputs[i], tape.operands[i])

    def _place(self, number: float) -> int:
        self.values.append(number)
        return len(self.values) - 1

    def _add(self, i: int, op: Op, inputs: Sequence[Any], numbers: Sequence[float]) -> None:
        key: Any = op, len(inputs)
        if None in inputs:
            is_baked = op is POW and inputs[1] is None and numbers[1] in (2, 3, 4, 0.5, -1, -2)
            key = op, tuple([j is None for j in inputs]), is_baked and numbers[1]
            pairs = zip(inputs, numbers)  # noqa: B905
            inputs = [self._place(x) if j is None else j for j, x in pairs]
        if len(inputs) > 2 * SHORT and (op is DOT or (op.associative and not op.flat)):
            return self._add_in_parts(i, op, inputs)
        if key not in self.kinds:
            self.kinds[key] = len(self.lowered)
            self.lowered.append(_one_node(op, numbers, *key[1:] if len(key) > 2 else ()))
        self.nodes += self.kinds[key], i, len(self.sources)
        self.sources += inputs
        return None

    def _add_in_parts(self, i: int, op: Op, inputs: Sequence[int]) -> None:
        weights, others, rest = split_dot(inputs) if op is DOT else (inputs, (), ())
        parts = list(rest)
        for k in range(0, len(weights), SHORT):
            parts.append(self._place(0.0))
            piece = [*weights[k : k + SHORT], *others[k : k + SHORT]]
            self._add(parts[-1], op, piece, [1.0] * len(piece))
        self._add(i, SUM if op is DOT else op, parts, [1.0] * len(parts))


def _one_node(
    op: Op, numbers: Sequence[float], is_constant: Sequence[bool] = (), exponent: float = 0
) -> Lowered:
    leaves = [new_leaf(Value, x) for x in numbers]
    inputs = (leaves[0], None) if exponent else tuple(leaves)
    node = with_grad(lambda: through_poles(lambda: record(op, inputs, tuple(numbers), Value)))
    variables = [k for k in range(len(leaves)) if not (is_constant and is_constant[k])]
    return Lowered(Tape(node, leaves=leaves), len(leaves), 0, variables, expand_op)


class Interpreted:
    """It can take the place of a `NativeFunction`, and for one row that of a `NativeSum`."""

    def __init__(
        self, trace: Trace, variables: range, with_values: bool = True, observed: Sequence[int] = ()
    ) -> None:
        tables = _Tables(trace.tape)
        self.trace, self.variables, self.with_values = (
            trace,
            np.array([*variables, *observed], int),
            with_values,
        )
        self.roots, self.main = np.array(trace.tape.roots), compile_interpreter(tables.lowered)
        self.values, self.table = np.array(tables.values), np.array(tables.nodes, np.int32)
        self.sources = np.array(tables.sources, np.int32)
        self.targets = self.table[1::3].repeat(np.diff(self.table[2::3], append=len(self.sources)))
        self.partials, self.amounts = np.zeros(len(self.sources)), np.zeros(len(self.values))
        self.alarm, self.lock = np.zeros(1), threading.RLock()

    def _call(self, ends: tuple[NDArray[Any], NDArray[Any]], *counts: int) -> int:
        memory = self.values, self.partials, self.amounts, self.table, *ends, self.alarm
        return self.main(*map(address, memory), *counts)

    def _runs_at(self, *leaves: Any) -> bool:
        self.values[: self.trace.leaves] = np.hstack(leaves)
        is_alarmed = self._call((self.sources, self.targets), len(self.table) // 3, 0, 0, 0)
        return not is_alarmed and not np.isnan(self.values[self.variables]).any()

    def _sweep(self, starts: Any, seeds: Any, ends: Any, forward: bool) -> Array:
        self.amounts[:] = 0.0
        np.add.at(self.amounts, starts, seeds)
        count = len(self.sources)
        if forward:
            self._call((self.sources, self.targets), 0, count, 0, 1)
        else:
            self._call((self.targets, self.sources), 0, count, count - 1, -1)
        return self.amounts[ends]  # type: ignore[no-any-return]

    def _results(self, partials: Any) -> Array | None:
        found = np.append(self.values[self.roots], partials)
        return (
            found[len(self.roots) * (not self.with_values) :] if np.isfinite(found).all() else None
        )

    def one(self, x: Array, given: Any) -> Array | None:
        forward = len(self.variables) < len(self.roots)
        starts, ends = (self.variables, self.roots) if forward else (self.roots, self.variables)
        with self.lock:
            if not self._runs_at(x, given, numbers_of(self.trace.outside)):
                return None
            matrix = np.array([self._sweep(i, 1.0, ends, forward) for i in starts])
            return self._results(matrix.T if forward else matrix)

    def many(self, x: Array, given: Any) -> tuple[Array, NDArray[np.intp]]:
        out = np.empty((len(x), len(self.roots) * (self.with_values + len(self.variables))))
        for row, point in zip(out, x, strict=True):
            row[:] = np.nan if (found := self.one(point, given)) is None else found
        return out, np.flatnonzero(np.isnan(out[:, 0]))

    def of_row(self, row: Array, shared: Array, seeds: Any) -> Array | None:
        with self.lock:
            if not self._runs_at(row, shared):
                return None
            return self._results(self._sweep(self.roots, seeds, self.variables, forward=False))
