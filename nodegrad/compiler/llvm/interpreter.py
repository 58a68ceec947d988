"""The code of the interpreter: a case for each kind of node, written from the op table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from nodegrad.compiler.llvm import machine
from nodegrad.compiler.llvm.elementwise import compute
from nodegrad.compiler.llvm.ir import INT, POINTER, REAL, Function, Module, Register
from nodegrad.engine.op import FLAT
from nodegrad.graph.lowering import Lowered


def compile_interpreter(kinds: Sequence[Lowered]) -> Callable[..., int]:
    """Each kind is a tape of one node. `main` runs some nodes, and then some edges.

    The table has three entries for a node: its kind, its value's place, and its first edge. An edge
    has a partial, and the places that it leads from and to. `main` is not 0 if an alarm went off.
    """
    code = Function(Module(), *[POINTER] * 7, *[INT] * 4)
    values, partials, amounts, table, sources, targets, alarm = code.arguments[:7]
    nodes, edges, first_edge, step = code.arguments[7:]

    def node(k: Register) -> None:
        kind, result, edge = map(table.at(3 * k, "i32").index, range(3))
        places = sources.at(edge, "i32"), values.at(result), partials.at(edge), alarm
        code.switch(kind, [partial(_case, code, lowered, values, *places) for lowered in kinds])

    def along_edge(k: Register) -> None:
        edge = first_edge + k * step
        target, amount = targets.index(edge), amounts.load(sources.index(edge))
        amounts.store(target, amounts.load(target) + amount * partials.load(edge))

    alarm.store(0, code.widen(0.0, REAL, 1))
    code.loop(0, nodes, 1, node)
    code.loop(0, edges, 1, along_edge)
    code.finish((alarm.load(0) != 0.0).cast("zext", INT), "main")
    return machine.compile_module(code.module.text(), machine.host(), len(code.arguments))


def _case(
    code: Function,
    lowered: Lowered,
    values: Register,
    sources: Register,
    result: Register,
    partials: Register,
    alarm: Register,
) -> None:
    program, root = lowered.program, lowered.tape.roots[0]
    slopes = {k: x for k, x in enumerate(lowered.partials.get(root, ())) if x is not FLAT}
    stores = [(result, 0, lowered.symbols[root]), *((partials, k, x) for k, x in slopes.items())]
    numbers = [program.number(x) for _, _, x in stores]
    risk = program.number(lowered.alarm())
    registers: list[Register] = []
    for i, (name, operands) in enumerate(program.instructions):
        if name == "lane":
            registers.append(values.load(sources.index(i)))
        elif name == "shared":
            registers.append(code.widen(program.shared[i], REAL, 1))
        else:
            registers.append(compute(code, name, [registers[j] for j in operands], code.libm))
    for (memory, offset, _), i in zip(stores, numbers, strict=True):
        memory.store(offset, registers[i])
    if lowered.risky:
        alarm.store(0, alarm.load(0) + registers[risk])
