"""A program's results as a native function, of one point or of many."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.engine import Value
from nodegrad.jit.code import INT, POINTER, REAL, Function, Register
from nodegrad.jit.kernels import Kernels
from nodegrad.jit.lower import Lowered
from nodegrad.jit.machine import address, aligned

Array = NDArray[np.float64]

_BLOCK = 128  # samples
# In instructions × samples: the work that makes a second thread pay, and the most for one call,
# after which Python gets to see a Ctrl-C.
_WORTH_A_THREAD, _ONE_CALL = 3e6, 3e8


class NativeFunction:
    """`given` are leaves whose numbers come with each call, as a function's other arguments do."""

    def __init__(
        self, lowered: Lowered, results: Sequence[Any], given: Sequence[Value], batch: bool
    ) -> None:
        program = lowered.program
        self.inputs, self.outputs = len(program.lanes), len(results)
        outputs = [program.in_lanes(x).number for x in (*results, lowered.alarm(results))]
        first = [lowered.symbol(leaf).number for leaf in given]
        passed = set(given)
        self.outside = [node for node in lowered.outside if node not in passed]
        first += [lowered.symbol(node).number for node in self.outside]
        place = {i: k for k, i in enumerate(first)}
        self.kernels = kernels = Kernels(program, outputs, _BLOCK if batch else 1, place)
        self.given, self.cost = len(given), sum(len(xs) for _, xs in program.instructions) / 2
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
                return [total + work.at(kernels.offset(outputs[-1])).load(lane, width)]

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
            own.x, own.out = np.empty(self.inputs), np.empty(self.outputs + 1)
            own.results = own.out[:-1]
            own.pointers = address(own.work), address(own.shared), address(self.table)
            own.one_point = *own.pointers, address(own.x), 1, address(own.out), 1
        if self.given:
            own.shared[: self.given] = given
        if self.outside:
            own.shared[self.given :][: len(self.outside)] = [node._data for node in self.outside]
        return own

    def one(self, x: Array, given: Any) -> Array | None:
        """The results at one point, or None if eager code has to take it."""
        own = self._memory(given)
        own.x[:] = x
        return None if self.main(*own.one_point) else own.results.copy()

    def many(self, x: Array, given: Any, eagerly: Callable[[int], Any]) -> Array:
        """A row of results for each row of `x`. Rows that native code cannot do go to `eagerly`."""
        x = np.ascontiguousarray(x, dtype=np.float64)
        if x.ndim != 2 or x.shape[1] != self.inputs:
            raise ValueError(f"expected rows of {self.inputs} numbers, not the shape {x.shape}")
        pitch = len(x) + -len(x) % self.kernels.width
        out = np.empty((self.outputs + 1, pitch))
        alarms: list[int] = []

        def work(start: int, stop: int) -> None:
            pointers = self._memory(given).pointers
            arguments = address(x) + 8 * start * self.inputs, stop - start, address(out) + 8 * start
            alarms.append(self.main(*pointers, *arguments, pitch))

        # Samples are independent, so how they are shared out cannot change any result.
        threads = min(_cores(), 1 + int(len(x) * self.cost / _WORTH_A_THREAD))
        share = min(-(-len(x) // threads), int(_ONE_CALL / self.cost) + 1)
        share += -share % self.kernels.width
        pieces = [(start, min(start + share, len(x))) for start in range(0, len(x), share)]
        for k in range(0, len(pieces), threads):
            helpers = [threading.Thread(target=work, args=p) for p in pieces[k + 1 : k + threads]]
            for helper in helpers:
                helper.start()
            work(*pieces[k])
            for helper in helpers:
                helper.join()
        if len(alarms) != len(pieces):
            raise MemoryError("a helper thread could not do its share of the rows")
        if any(alarms):
            for row in np.flatnonzero(out[-1, : len(x)]).tolist():
                out[:-1, row] = eagerly(row)
        return out[:-1, : len(x)].T


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)
