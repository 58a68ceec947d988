"""The machine code for a program, one function for each stage.

Samples ride in vector lanes, a block of them at a time. A value that outlives its stage has a slot
in the work area, with room for the block. Loops find their slots in a table that they read at run
time, so their code does not grow with a layer, and equal loops share it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nodegrad.jit import machine, vector_math
from nodegrad.jit.code import INT, POINTER, REAL, Function, Module, Register
from nodegrad.jit.program import Program
from nodegrad.jit.schedule import Stage, operand_columns, schedule

_WORK = 600_000  # bytes of work area to aim for, which fits the second cache
_MOST_INLINED = 48  # calls to exp and its kin; a program with more shares one copy of each


class Kernels:
    """A program's stages as calls. `place` says where in the shared array each shared value is."""

    def __init__(
        self, program: Program, results: Iterable[int], rows: int, place: dict[int, int]
    ) -> None:
        """`rows` is the most samples that one block should take: with 1, the code is scalar."""
        self.program, self.place, self.host = program, place, machine.host()
        self.width = self.host.width if rows > 1 else 1
        self.module = Module()
        self.table: list[int] = []
        self.calls: list[tuple[str, int, int, int]] = []  # name, start in the table, two counts
        results = set(results)
        stages = schedule(program, results)
        for i in program.shared:
            place.setdefault(i, len(place))
        self.slots = _assign_slots(program, stages, results)
        count = max(self.slots.values(), default=0) + 1
        self.vectors = min(-(-rows // self.width), max(_WORK // (8 * self.width * count), 4))
        self.stride = (self.vectors | 1) * self.width  # odd, so slots spread over the cache's sets
        self.work_size = count * self.stride
        names = (program.instructions[c[0]][0] for stage in stages for c in stage.columns)
        self.inline = sum(name in vector_math.FUNCTIONS for name in names) <= _MOST_INLINED
        self.outlined: dict[str, str] = {}
        for stage in stages:
            (self._matrix if stage.kind == "matrix" else self._elementwise)(stage)

    def offset(self, i: int) -> int:
        return self.place[i] if i in self.program.shared else self.slots[i] * self.stride

    def begin(self) -> Function:
        """A stage takes: work, shared, table, two counts, and how many lanes are in use."""
        return Function(self.module, POINTER, POINTER, POINTER, INT, INT, INT)

    def add(self, code: Function, entries: Iterable[int], count: int, length: int = 0) -> None:
        self.calls.append((code.finish(), len(self.table), count, length))
        self.table += entries

    def run(
        self, code: Function, work: Register, shared: Register, table: Register, lanes: Any
    ) -> None:
        for name, start, count, length in self.calls:
            code.call(name, work, shared, table.at(start, "i32"), count, length, lanes)

    def gather(
        self,
        code: Function,
        work: Register,
        lanes: Any,
        row_at: Callable[[Any], Register],
        columns: int,
    ) -> None:
        """Fill the first slots from rows. `row_at` gives a pointer to the row for a lane."""

        def vector(lane: Register) -> None:
            rows = [row_at(lane + k) for k in range(self.width)]

            def column(k: Register) -> None:
                work.at(lane).store(k * self.stride, code.vector([row.load(k) for row in rows]))

            code.loop(0, columns, 1, column)

        code.loop(0, lanes, self.width, vector)

    def multiply_add(self, a: Register, b: Register, c: Register) -> Any:
        return vector_math.fma(a, b, c) if self.host.fused and self.width > 1 else a * b + c

    def shared_values(self) -> Any:
        values = machine.aligned(max(self.place.values(), default=0) + 1)
        values[[self.place[i] for i in self.program.shared]] = list(self.program.shared.values())
        return values

    def finish(self, main: Function, result: Register) -> tuple[Callable[..., int], Any]:
        """The compiled `main`, and the table that it needs."""
        main.finish(result, "main")
        function = machine.compile_module(self.module.text(), self.host, len(main.arguments))
        return function, np.array([*self.table, 0], dtype=np.int32)

    def _elementwise(self, stage: Stage) -> None:
        code, program, width = self.begin(), self.program, self.width
        work, shared, table, count, _, lanes = code.arguments
        made = dict.fromkeys(tuple(column) for column in stage.columns)
        sources = {column: operand_columns(program, list(column)) for column in made}
        read = dict.fromkeys(s for column in made for s in sources[column] if s not in made)
        kept = [column for column in made if column[0] in self.slots]
        addressed = [*read, *kept]

        def turn(offsets: Sequence[Any]) -> None:
            offset = dict(zip(addressed, offsets, strict=True))

            def vector(lane: Any) -> None:
                values: dict[tuple[int, ...], Register] = {}
                here = work.at(lane)
                for column in made:
                    for source in sources[column]:
                        if source in values:
                            continue
                        if source[0] in program.shared:
                            values[source] = code.widen(shared.load(offset[source]), REAL, width)
                        else:
                            values[source] = here.load(offset[source], width)
                    name = program.instructions[column[0]][0]
                    values[column] = self._compute(code, name, [values[s] for s in sources[column]])
                    if column in offset:
                        here.store(offset[column], values[column])

            code.loop(0, lanes, width, vector) if width > 1 else vector(0)

        if stage.kind == "line":
            turn([self.offset(i) for (i,) in addressed])
            return self.add(code, [], 1)
        size = len(addressed)
        code.loop(
            0, count, 1, lambda k: turn([table.at(k * size, "i32").index(c) for c in range(size)])
        )
        entries = (self.offset(i) for row in zip(*addressed, strict=True) for i in row)
        self.add(code, entries, len(stage.columns[0]))

    def _compute(self, code: Function, name: str, xs: list[Register]) -> Any:
        if name == "spread":
            return xs[0]
        if name in ("add", "sub", "mul", "truediv", "neg", "abs"):
            return getattr(operator, name)(*xs)
        if name.startswith("if "):
            return code.where(getattr(operator, name[3:])(xs[0], xs[1]), xs[2], xs[3])
        if name in ("sum", "row"):
            half = len(xs) // 2
            terms = xs if name == "sum" else map(operator.mul, xs[:half], xs[half:])
            return functools.reduce(operator.add, terms)
        if name == "sqrt":
            return code.sqrt(xs[0])
        if name not in vector_math.FUNCTIONS or self.width == 1 or not self.host.fused:
            return code.libm(name, *xs)
        if self.inline:
            return vector_math.FUNCTIONS[name](xs[0])
        if name not in self.outlined:
            body = Function(self.module, REAL, width=self.width)
            self.outlined[name] = body.finish(vector_math.FUNCTIONS[name](body.arguments[0]))
        return code.function(self.outlined[name], xs[0], declare=False)

    def _matrix(self, stage: Stage) -> None:
        """A few rows times a few vectors of samples at once, with all their sums in registers."""
        (rows,) = stage.columns
        length = len(self.program.instructions[rows[0]][1]) // 2
        height = len(rows) if len(rows) < 4 else min((4, 5), key=lambda h: -len(rows) % h)
        code, width = self.begin(), self.width
        work, shared, table, count, terms, lanes = code.arguments

        def block(k: Register) -> None:
            entries = table.at(terms + k * (terms + 1) * height, "i32")

            def strip(vectors: int, lane: Register) -> None:
                def term(t: Register, *sums: Register) -> list[Register]:
                    source, places = work.at(lane).at(table.index(t)), entries.at(t * height, "i32")
                    xs = [source.load(v * width, width) for v in range(vectors)]
                    weights = (shared.load(places.index(r)) for r in range(height))
                    pairs = ((w, x) for w in weights for x in xs)
                    return [
                        self.multiply_add(w, x, s) for (w, x), s in zip(pairs, sums, strict=True)
                    ]

                zeros = [code.widen(0.0, REAL, width)] * (height * vectors)
                _, *sums = code.loop(0, terms, 1, term, zeros)
                for r in range(height):
                    target = work.at(lane).at(entries.at(terms * height, "i32").index(r))
                    for v in range(vectors):
                        target.store(v * width, sums[r * vectors + v])

            most = min(self.host.registers // 8, self.vectors)
            done: Any = 0
            if most > 1:
                last = lanes - (most - 1) * width
                (done,) = code.loop(0, last, most * width, functools.partial(strip, most))
            code.loop(done, lanes, width, functools.partial(strip, 1))

        code.loop(0, count, 1, block)
        entries = [self.offset(i) for i in self.program.instructions[rows[0]][1][length:]]
        blocks = in_blocks(rows, height)
        for members in blocks:
            weights = operand_columns(self.program, members)[:length]
            entries += [self.place[i] for column in weights for i in column]
            entries += map(self.offset, members)
        self.add(code, entries, len(blocks), length)


def in_blocks(items: Sequence[Any], size: int) -> list[list[Any]]:
    """Blocks of equal size. The last item fills out the last block, and is computed again."""
    padded = [*items, *[items[-1]] * (-len(items) % size)]
    return [padded[k : k + size] for k in range(0, len(padded), size)]


def _assign_slots(program: Program, stages: list[Stage], results: set[int]) -> dict[int, int]:
    """Slots for the inputs and for what crosses stages. A slot is used again once it is dead."""
    last_use = {}
    for s, stage in enumerate(stages):
        for column in stage.columns:
            for i in column:
                last_use.update(dict.fromkeys(program.instructions[i][1], s))
    last_use.update(dict.fromkeys(results, len(stages)))
    slots = {i: slot for slot, i in enumerate(program.lanes)}
    count = len(slots)
    free: list[int] = []
    dying: list[list[int]] = [[] for _ in range(len(stages) + 1)]
    for s, stage in enumerate(stages):
        for column in stage.columns:
            if any(last_use[i] > s for i in column):
                for i in column:
                    if not free:
                        free.append(count)
                        count += 1
                    slots[i] = free.pop()
                    dying[last_use[i]].append(slots[i])
        free += dying[s]
    return slots
