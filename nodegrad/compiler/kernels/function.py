"""A program's results as a native function, of one point or of many."""

from __future__ import annotations

import ctypes
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler.llvm.ir import INT, POINTER, REAL, Function, Register
from nodegrad.compiler.llvm.kernels import Kernels
from nodegrad.compiler.llvm.machine import address, aligned, cores, helpers
from nodegrad.compiler.llvm.stages import write_stages
from nodegrad.compiler.tracing.trace import Trace
from nodegrad.engine.node import numbers_of

Array = NDArray[np.float64]

# In instructions × samples: the work that makes a second thread pay, and the most for one call,
# after which Python gets to see a Ctrl-C.
_WORTH_A_THREAD, _ONE_CALL = 3e6, 3e8


class NativeFunction:
    """For each sample, the results if `with_values`, and then their partials by `variables`."""

    def __init__(self, trace: Trace, variables: range, with_values: bool, batch: bool) -> None:
        lowered = trace.lower(variables)
        program, values = lowered.program, [lowered.symbols[root] for root in trace.tape.roots]
        results = values * with_values + (lowered.jacobian(variables) if variables else [])
        lowered.risky += [lowered.symbols[i] for i in variables]  # eager code refuses a NaN there
        self.inputs, self.outputs = trace.lanes, len(results)
        self.given, self.outside = trace.shared, trace.outside
        # The first result carries the alarm: it is NaN for a sample that this code cannot take.
        marked = [results[0] + lowered.alarm(results), *results[1:]]
        outputs = [program.in_lanes(x).number for x in marked]
        shared = lowered.symbols[trace.lanes : trace.leaves]
        place = {symbol.number: k for k, symbol in enumerate(shared)}
        self.kernels = kernels = write_stages(
            Kernels(program, outputs, 4096 if batch else 1, place)
        )
        self.cost = sum(len(xs) for _, xs in program.instructions) / 2
        self.main, self.table = kernels.finish(*self._write_main(outputs))
        self.constants = kernels.shared_values()
        self.own = threading.local()

    def _write_main(self, outputs: list[int]) -> tuple[Function, Register]:
        """main(work, shared, table, x, count, out, pitch) is not 0 if any alarm went off.

        `x` has a row for each sample. `out` has a row of `pitch` floats for each output.
        """
        kernels, width = self.kernels, self.kernels.width
        code = Function(kernels.module, POINTER, POINTER, POINTER, POINTER, INT, POINTER, INT)
        work, shared, table, x, count, out, pitch = code.arguments
        places = table.at(len(kernels.table), "i32")
        kernels.table += map(kernels.offset, outputs)

        def block(start: Register, alarms: Register) -> list[Register]:
            lanes = code.least(count - start, kernels.vectors * width)

            def row_at(lane: Register) -> Register:  # spare lanes repeat the last row
                return x.at((start + code.least(lane, lanes - 1)) * self.inputs)

            def copy(k: Register) -> None:
                source, target = work.at(places.index(k)), out.at(k * pitch + start)
                code.loop(
                    0, lanes, width, lambda lane: target.store(lane, source.load(lane, width))
                )

            def listen(lane: Register, total: Register) -> list[Register]:
                return [total + work.at(kernels.offset(outputs[0])).load(lane, width) * 0.0]

            kernels.gather(code, work, lanes, row_at, self.inputs)
            kernels.run(code, work, shared, table, lanes)
            code.loop(0, len(outputs), 1, copy)
            return code.loop(0, lanes, width, listen, [alarms])[1:]

        _, alarms = code.loop(
            0, count, kernels.vectors * width, block, [code.widen(0.0, REAL, width)]
        )
        return code, (code.sum(alarms.lanes()) != 0.0).cast("zext", INT)

    def _memory(self, given: Any) -> Any:
        """This thread's own memory, with the shared values brought up to date."""
        own = self.own
        if not hasattr(own, "pointers"):
            own.work, own.shared = aligned(self.kernels.work_size), self.constants.copy()
            own.x, own.out = np.empty(self.inputs), np.empty(self.outputs)
            own.pointers = address(own.work), address(own.shared), address(self.table)
            arguments = *own.pointers, address(own.x), 1, address(own.out), 1
            own.one_point = tuple(map(ctypes.c_int64, arguments))  # converted once, for speed
        if self.given:
            own.shared[: self.given] = given
        if self.outside:
            own.shared[self.given :][: len(self.outside)] = numbers_of(self.outside)
        return own

    def one(self, x: Array, given: Any) -> Array | None:
        """The results at one point, or None if it cannot take that."""
        own = self._memory(given)
        own.x[:] = x
        return None if self.main(*own.one_point) else own.out.copy()

    def many(self, x: Array, given: Any) -> tuple[Array, NDArray[np.intp]]:
        """A row of results for each row of `x`, and the positions of those that it cannot take."""
        x = np.ascontiguousarray(x, dtype=np.float64)
        if x.ndim != 2 or x.shape[1] != self.inputs:
            raise ValueError(f"expected rows of {self.inputs} numbers, not the shape {x.shape}")
        pitch = len(x) + -len(x) % self.kernels.width
        out = np.empty((self.outputs, pitch))

        def work(start: int, stop: int) -> int:
            pointers = self._memory(given).pointers
            arguments = address(x) + 8 * start * self.inputs, stop - start, address(out) + 8 * start
            return self.main(*pointers, *arguments, pitch)

        # Samples are independent, so how they are shared out cannot change any result.
        threads = min(cores(), 1 + int(len(x) * self.cost / _WORTH_A_THREAD))
        share = min(-(-len(x) // threads), int(_ONE_CALL / self.cost) + 1)
        share += -share % self.kernels.width
        pieces = [(start, min(start + share, len(x))) for start in range(0, len(x), share)]
        alarms = 0
        for k in range(0, len(pieces), threads):
            others = [helpers().submit(work, *p) for p in pieces[k + 1 : k + threads]]
            alarms += work(*pieces[k]) + sum(other.result() for other in others)
        return out[:, : len(x)].T, np.flatnonzero(np.isnan(out[0, : len(x) if alarms else 0]))
