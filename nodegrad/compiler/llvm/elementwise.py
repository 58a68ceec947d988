"""The code for a straight line of instructions, or for a loop over many alike."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from nodegrad.compiler.llvm import vector_math
from nodegrad.compiler.llvm.across import gathered, scatter
from nodegrad.compiler.llvm.ir import REAL, Function, Register
from nodegrad.compiler.llvm.kernels import ACROSS, Kernels
from nodegrad.compiler.llvm.matrix import in_blocks
from nodegrad.compiler.scheduling.stages import Stage, operand_columns

Column = tuple[int, ...]


def add_elementwise(kernels: Kernels, stage: Stage) -> None:
    code, program, width = kernels.begin(), kernels.program, kernels.width
    work, shared, table, first, count, _, lanes = code.arguments
    math = functools.partial(_math, kernels, code)
    sources = {tuple(column): operand_columns(program, column) for column in stage.columns}
    read = dict.fromkeys(s for operands in sources.values() for s in operands if s not in sources)
    in_memory = [*read, *(column for column in sources if column[0] in kernels.slots)]

    def run(load: Callable[..., Register], store: Callable[..., None]) -> None:
        @functools.cache
        def value(column: Column) -> Register:
            if column not in sources:
                return load(shared if column[0] in program.shared else None, column)
            name = program.instructions[column[0]][0]
            return compute(code, name, [value(s) for s in sources[column]], math)

        for column in sources:  # in order, so that `value` never has to go deep
            result = value(column)
            if column[0] in kernels.slots:
                store(column, result)

    def all_lanes(places: Sequence[Any]) -> None:
        offsets = dict(zip(in_memory, places, strict=True))

        def one_vector(lane: Any) -> None:
            def load(memory: Register | None, column: Column) -> Register:
                if memory is None:
                    return work.at(lane).load(offsets[column], width)
                return code.widen(memory.load(offsets[column]), REAL, width)

            run(load, lambda column, x: work.at(lane).store(offsets[column], x))

        code.loop(0, lanes, width, one_vector) if width > 1 else one_vector(0)

    def turn(k: Register) -> None:
        entries = table.at(k * len(in_memory), "i32")
        all_lanes([entries.index(n) for n in range(len(in_memory))])

    def several_turns(k: Register) -> None:
        """With one sample, costly functions are worth gathering into vectors."""
        start = table.at(k * len(in_memory) * ACROSS, "i32")
        entries = {column: start.at(n * ACROSS, "i32") for n, column in enumerate(in_memory)}
        run(
            lambda memory, column: gathered(work if memory is None else memory, entries[column]),
            lambda column, x: scatter(work, entries[column], x.lanes()),
        )

    turns = range(len(stage.columns[0]))
    is_costly = any(program.instructions[c[0]][0] in vector_math.FUNCTIONS for c in stage.columns)
    if stage.kind == "line":
        all_lanes([kernels.offset(i) for (i,) in in_memory])
        kernels.add(code, [], 1)
    else:
        size = ACROSS if width == 1 and is_costly and not kernels.uses_libm else 1
        code.loop(first, count, 1, several_turns if size > 1 else turn)
        blocks = in_blocks(turns, size)
        offsets = (kernels.offset(c[k]) for block in blocks for c in in_memory for k in block)
        kernels.add(code, offsets, len(blocks))


def compute(code: Function, name: str, xs: list[Register], math: Callable[..., Any]) -> Register:
    """One instruction. `math` is asked for `exp` and its kin."""
    if name in ("add", "sub", "mul", "truediv", "neg", "abs"):
        result: Register = getattr(operator, name)(*xs)
    elif name.startswith("if "):
        result = code.where(getattr(operator, name[3:])(xs[0], xs[1]), xs[2], xs[3])
    elif name in ("sum", "spread"):
        result = functools.reduce(operator.add, xs)
    elif name == "row":
        half = len(xs) // 2
        result = functools.reduce(operator.add, map(operator.mul, xs[:half], xs[half:]))
    elif name in ("sqrt", "floor"):
        result = code.function(f"llvm.{name}", xs[0])
    else:
        result = math(name, *xs)
    return result


def _math(kernels: Kernels, code: Function, name: str, *xs: Register) -> Register:
    if name not in vector_math.FUNCTIONS or kernels.uses_libm:
        return code.libm(name, *xs)
    if kernels.inline:
        return vector_math.FUNCTIONS[name](xs[0])
    if (key := (name, xs[0].width)) not in kernels.outlined:
        body = Function(kernels.module, REAL, width=xs[0].width)
        kernels.outlined[key] = body.finish(vector_math.FUNCTIONS[name](body.arguments[0]))
    return code.function(kernels.outlined[key], xs[0], declare=False)
