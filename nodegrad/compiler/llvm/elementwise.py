"""The code for a straight line of instructions, or for a loop over many alike."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from nodegrad.compiler.llvm import vector_math
from nodegrad.compiler.llvm.ir import REAL, Function, Register
from nodegrad.compiler.llvm.kernels import Kernels
from nodegrad.compiler.scheduling.stages import Stage, operand_columns


def add_elementwise(kernels: Kernels, stage: Stage) -> None:
    code, program, width = kernels.begin(), kernels.program, kernels.width
    work, shared, table, count, _, lanes = code.arguments
    math = functools.partial(_math, kernels, code)
    sources = {tuple(column): operand_columns(program, column) for column in stage.columns}
    read = dict.fromkeys(s for operands in sources.values() for s in operands if s not in sources)
    in_memory = [*read, *(column for column in sources if column[0] in kernels.slots)]

    def one_vector(offsets: dict[tuple[int, ...], Any], lane: Any) -> None:
        @functools.cache
        def value(column: tuple[int, ...]) -> Register:
            if column in sources:
                name = program.instructions[column[0]][0]
                return compute(code, name, [value(s) for s in sources[column]], math)
            if column[0] in program.shared:
                return code.widen(shared.load(offsets[column]), REAL, width)
            return work.at(lane).load(offsets[column], width)

        for column in sources:  # in order, so that `value` never has to go deep
            result = value(column)
            if column in offsets:
                work.at(lane).store(offsets[column], result)

    def all_lanes(offsets: Sequence[Any]) -> None:
        body = functools.partial(one_vector, dict(zip(in_memory, offsets, strict=True)))
        if width > 1:
            code.loop(0, lanes, width, body)
        else:
            body(0)

    def turn(k: Register) -> None:
        entries = table.at(k * len(in_memory), "i32")
        all_lanes([entries.index(n) for n in range(len(in_memory))])

    if stage.kind == "line":
        all_lanes([kernels.offset(i) for (i,) in in_memory])
        kernels.add(code, [], 1)
    else:
        code.loop(0, count, 1, turn)
        offsets = (kernels.offset(i) for row in zip(*in_memory, strict=True) for i in row)
        kernels.add(code, offsets, len(stage.columns[0]))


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
    if name not in kernels.outlined:
        body = Function(kernels.module, REAL, width=kernels.width)
        kernels.outlined[name] = body.finish(vector_math.FUNCTIONS[name](body.arguments[0]))
    return code.function(kernels.outlined[name], xs[0], declare=False)
