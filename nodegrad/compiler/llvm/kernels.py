"""What the functions of a program's stages share: their memory, their table and their calls.

Samples ride in vector lanes, a block of them at a time. A value that outlives its stage has a slot
in the work area, with room for the block. Loops find their slots in a table that they read at run
time, so their code does not grow with a layer, and equal loops share it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from nodegrad.compiler.llvm import machine, two_cores, vector_math
from nodegrad.compiler.llvm.ir import INT, POINTER, Function, Module, Register
from nodegrad.compiler.scheduling.slots import assign_slots
from nodegrad.compiler.scheduling.stages import schedule
from nodegrad.graph.program import Program

_BLOCK = 128  # samples, at most
_WORK = 700_000  # bytes of work area to aim for, which fits the second cache
_WORTH_TWO_CORES = 200_000  # products
ACROSS = 8  # with one sample, so many neighbouring weights make a vector
_MOST_INLINED = 48  # calls to exp and its kin; a program with more shares one copy of each


class Kernels:
    """A program's stages as calls. `place` says where in the shared array each shared value is."""

    def __init__(
        self, program: Program, results: Iterable[int], rows: int, place: dict[int, int]
    ) -> None:
        """`rows` is how many samples to plan for: with 1, the code is scalar."""
        self.program, self.place, self.host = program, place, machine.host()
        self.width = self.host.width if rows > 1 else 1
        self.module = Module()
        self.table: list[int] = []
        self.calls: list[tuple[str, int, int, int, bool]] = []
        self.mailbox: int | None = None  # where a second core looks for work
        results = set(results)
        self.stages = stages = schedule(program, results)
        for i in program.shared:
            place.setdefault(i, len(place))
        self.slots = assign_slots(program, stages, results)
        count = max(self.slots.values(), default=0) + 1
        most = max(min(_WORK // (8 * count), _BLOCK) // self.width, 4)
        vectors = math.ceil(rows / self.width)
        self.vectors = math.ceil(vectors / math.ceil(vectors / most))  # blocks of even size
        self.stride = (self.vectors | 1) * self.width  # odd, so slots spread over the cache's sets
        self.work_size = count * self.stride
        names = (program.instructions[c[0]][0] for stage in stages for c in stage.columns)
        self.inline = sum(name in vector_math.FUNCTIONS for name in names) <= _MOST_INLINED
        # For one sample, the C library gives eager code's bits.
        self.uses_libm = self.width == 1 or not self.host.fused
        self.outlined: dict[tuple[str, int], str] = {}

    def reserve(self, size: int) -> int:
        """The offset of some more of the work area, which starts out as zeros."""
        self.work_size += size
        return self.work_size - size

    def offset(self, i: int) -> int:
        return self.place[i] if i in self.program.shared else self.slots[i] * self.stride

    def begin(self) -> Function:
        """A stage takes: work, shared, table, a range of turns, a length, and the lanes."""
        return Function(self.module, POINTER, POINTER, POINTER, INT, INT, INT, INT)

    def add(
        self, code: Function, entries: Iterable[int], turns: int, length: int = 0, products: int = 0
    ) -> None:
        """Turns that are independent of each other say how many `products` a sample costs."""
        is_split = products * self.vectors * self.width > _WORTH_TWO_CORES and turns > 1
        self.calls.append((code.finish(), len(self.table), turns, length, is_split))
        self.table += entries

    def run(
        self, code: Function, work: Register, shared: Register, table: Register, lanes: Any
    ) -> None:
        for name, start, turns, length, is_split in self.calls:
            memory = work, shared, table.at(start, "i32")
            if is_split and self.mailbox is not None:
                halves = [(*memory, *x, length, lanes) for x in pairwise((0, turns // 2, turns))]
                two_cores.call_both(code, work.at(self.mailbox), name, *halves)
            else:
                code.call(name, *memory, 0, turns, length, lanes)

    def use_two_cores(self) -> None:
        """If any stage is worth it. Either core computes the same, so no result depends on that."""
        if any(is_split for *_, is_split in self.calls):
            self.mailbox = self.reserve(two_cores.MAILBOX + 16) + 8  # a cache line of its own

    def gather(
        self,
        code: Function,
        work: Register,
        lanes: Any,
        row_at: Callable[[Any], Register],
        columns: int,
    ) -> None:
        """Fill the first slots from rows. `row_at` gives a pointer to the row for a lane."""

        width = self.width

        def vector(lane: Register) -> None:
            rows = [row_at(lane + k) for k in range(width)]

            def square(k: Register) -> None:
                """Read a square of the rows, and turn it. The last overlaps the one before."""
                k = code.least(k, columns - width)
                xs = [row.load(k, width) for row in rows]
                for _ in range(width.bit_length() - 1):
                    evens, odds = zip(*map(code.unzip, xs[::2], xs[1::2]), strict=True)
                    xs = [*evens, *odds]
                for n, x in enumerate(xs):
                    work.at(lane + k * self.stride).store(n * self.stride, x)

            if columns >= width:
                code.loop(0, columns, width, square)
            for k in range(columns if columns < width else 0):
                work.at(lane).store(k * self.stride, code.vector([row.load(k) for row in rows]))

        code.loop(0, lanes, self.width, vector)

    def multiply_add(self, a: Register, b: Register, c: Register) -> Any:
        return vector_math.fma(a, b, c) if self.host.fused and c.width > 1 else a * b + c

    def shared_values(self) -> Any:
        values = machine.aligned(max(self.place.values(), default=0) + 1 + ACROSS)
        values[[self.place[i] for i in self.program.shared]] = list(self.program.shared.values())
        return values

    def finish(self, main: Function, result: Register) -> tuple[Callable[..., int], Any]:
        """The compiled `main`, and the table that it needs."""
        main.finish(result, "main")
        function = machine.compile_module(self.module.text(), self.host, len(main.arguments))
        return function, np.array([*self.table, 0], dtype=np.int32)
