"""A trace's results and their gradient, summed over rows of data in one native call."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler.kernels.function import Array
from nodegrad.compiler.llvm import machine
from nodegrad.compiler.llvm.gradient_sums import GradientSums
from nodegrad.compiler.llvm.ir import INT, POINTER, Function, Register
from nodegrad.compiler.llvm.kernels import Kernels
from nodegrad.compiler.llvm.machine import address
from nodegrad.compiler.llvm.stages import write_stages
from nodegrad.compiler.tracing.trace import Trace

# The shared array starts with these rows, each with an entry for every cell of `GradientSums`.
WEIGHTS, GRADS = range(2)
_ONE_CALL = 1e9  # instructions × samples, after which Python gets to see a Ctrl-C
_FIRST_ROW = np.zeros(1, np.int64)


class NativeSum:
    """The gradient is by `variables`, which are among the trace's shared and outside leaves,
    and then by any `observed` nodes.

    Of several results, it is that of a weighted sum. `batch_size` is how many rows to plan for.
    """

    def __init__(
        self,
        trace: Trace,
        variables: range,
        batch_size: int,
        height: int = 2,
        observed: Sequence[int] = (),
    ) -> None:
        lowered, roots, host = (
            trace.lower([*variables, *observed]),
            trace.tape.roots,
            machine.host(),
        )
        program, self.columns, self.height = lowered.program, trace.lanes, height
        in_batch = program.lane_input()  # 1, or 0 in a spare lane
        seeds = [program.shared_input(1.0) for _ in roots] if len(roots) > 1 else []
        amounts = [in_batch * seed for seed in seeds] or [in_batch]
        results = {f"result {k}": (lowered.symbols[i], in_batch) for k, i in enumerate(roots)}
        extras: dict[str, Any] = results | {"alarm": (lowered.alarm(), 1.0)}
        starts = list(zip(roots, amounts, strict=True))
        sums = GradientSums(
            lowered, starts, variables, extras, host.registers, batch_size == 1, observed
        )
        self._find_homes(sums.owners)
        self.results = np.array(
            [self.home[key] for key in (*results, *variables, *observed, "alarm")]
        )

        place = {lowered.symbols[i].number: self.home[i] for i in variables}
        rest = [i for i in (*program.shared, -1) if i not in place]  # so that all rows are covered
        place |= {i: height * self.cells + k for k, i in enumerate(rest)}
        self.places = np.array(
            [place[x.number] for x in lowered.symbols[trace.lanes : trace.leaves]], int
        )
        self.seed_places = np.array([place[x.number] for x in seeds], int)

        self.kernels = kernels = Kernels(program, sums.needs(), batch_size, place)
        kernels.uses_libm = not host.fused  # ours are quicker, even for one sample
        sums.add_kernels(write_stages(kernels), GRADS * self.cells)
        self.main, self.table = kernels.finish(*self._write_main())
        self.work, self.shared = machine.aligned(kernels.work_size), kernels.shared_values()
        self.rows = self.shared[: height * self.cells].reshape(height, self.cells)
        self.pointers = address(self.work), address(self.shared), address(self.table)
        size = len(program.instructions) - len(program.shared) + self.cells / 10
        self.rows_a_call, self.lock = int(_ONE_CALL / size) + 1, threading.RLock()

    def _find_homes(self, owners: list[Hashable]) -> None:
        """Each variable lives at its first cell. Any other cells it has are added to that one."""
        self.cells = len(owners)
        self.home: dict[Hashable, int] = {}
        self.merges: list[int] = []
        for cell, owner in enumerate(owners):
            if owner is not None and self.home.setdefault(owner, cell) != cell:
                self.merges += [cell, self.home[owner]]

    def of_rows(
        self, data: Array, order: NDArray[Any], shared: Any, seeds: Any = 1.0
    ) -> Array | None:
        """The sums over the rows that `order` lists, or None if it cannot take all of them."""
        if data.shape[1] != self.columns or not data.flags.c_contiguous or order.dtype != np.int64:
            raise ValueError(f"expected rows of {self.columns} numbers, not the shape {data.shape}")
        found: Any = None
        with self.lock:
            self.shared[self.places], self.shared[self.seed_places] = shared, seeds
            for start in range(0, len(order), self.rows_a_call):
                self.rows[GRADS] = 0.0
                self._add_up(data, np.ascontiguousarray(order[start : start + self.rows_a_call]))
                part = self.rows[GRADS].take(self.results)
                found = part if found is None else found + part
        return found[:-1] if np.isfinite(found).all() else None

    def of_row(self, row: Array, shared: Any, seeds: Any) -> Array | None:
        return self.of_rows(row[None], _FIRST_ROW, shared, seeds)

    def _add_up(self, data: Array, order: NDArray[Any]) -> None:
        self.main(*self.pointers, address(data), address(order), len(order))

    def _write_main(self) -> tuple[Function, Register]:
        code = Function(self.kernels.module, *[POINTER] * 5, INT)
        _, shared, _, _, order, size = code.arguments
        self._write_gradient(code, order, size, shared.at(GRADS * self.cells))
        return code, size

    def _write_gradient(
        self, code: Function, order: Register, size: Register, grads: Register
    ) -> None:
        """Sum the gradients and the loss of the `size` rows that `order` lists."""
        kernels, width, columns = self.kernels, self.kernels.width, self.columns
        work, shared, table, data = code.arguments[:4]

        def block(start: Register) -> None:
            lanes = code.least(size - start, kernels.vectors * width)

            def row_at(lane: Register) -> Register:  # spare lanes repeat the last row
                return data.at(order.load(start + code.least(lane, lanes - 1), kind=INT) * columns)

            def mark(lane: Register) -> None:
                numbers = code.vector([code.widen(k, INT, 1) for k in range(width)]) + lane
                work.store(lane + columns * kernels.stride, code.where(numbers < lanes, 1.0, 0.0))

            kernels.gather(code, work, lanes, row_at, columns)
            code.loop(0, lanes, width, mark)
            kernels.run(code, work, shared, table, lanes)

        code.loop(0, size, kernels.vectors * width, block)
        merges = table.at(len(kernels.table), "i32")
        kernels.table += self.merges

        def merge(k: Register) -> None:
            home = merges.index(k + 1)
            grads.store(home, grads.load(home) + grads.load(merges.index(k)))

        code.loop(0, len(self.merges), 2, merge)
