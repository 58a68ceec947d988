"""The code for weighted sums that share their inputs: a matrix times each sample's vector."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from nodegrad.compiler.llvm.ir import REAL, Function, Register
from nodegrad.compiler.llvm.kernels import Kernels
from nodegrad.compiler.scheduling.stages import Stage, operand_columns


def add_matrix(kernels: Kernels, stage: Stage) -> None:
    """The table lists the inputs, then for each block of rows its weights and its outputs."""
    (rows,) = stage.columns
    operands = kernels.program.instructions[rows[0]][1]
    length = len(operands) // 2
    height = len(rows) if len(rows) < 4 else min((4, 5), key=lambda h: -len(rows) % h)
    entries = list(operands[length:])
    blocks = in_blocks(rows, height)
    for block in blocks:
        entries += [
            i for ws in operand_columns(kernels.program, block)[:length] for i in ws
        ] + block
    offsets, products = map(kernels.offset, entries), len(rows) * length
    kernels.add(_kernel(kernels, height), offsets, len(blocks), length, products)


def _kernel(kernels: Kernels, height: int) -> Function:
    """Takes `height` rows and a few vectors of samples at once, with their sums in registers."""
    code, width = kernels.begin(), kernels.width
    work, shared, table, first, count, length, lanes = code.arguments

    def strip(entries: Register, vectors: int, lane: Register) -> None:
        def term(t: Register, *sums: Register) -> list[Register]:
            source, places = work.at(lane).at(table.index(t)), entries.at(t * height, "i32")
            xs = [source.load(v * width, width) for v in range(vectors)]
            weights = (shared.load(places.index(r)) for r in range(height))
            pairs = ((w, x) for w in weights for x in xs)
            return [kernels.multiply_add(w, x, s) for (w, x), s in zip(pairs, sums, strict=True)]

        zeros = [code.widen(0.0, REAL, width)] * (height * vectors)
        _, *sums = code.loop(0, length, 1, term, zeros)
        for r in range(height):
            target = work.at(lane).at(entries.at(length * height, "i32").index(r))
            for v in range(vectors):
                target.store(v * width, sums[r * vectors + v])

    def block(k: Register) -> None:
        entries = table.at(length + k * (length + 1) * height, "i32")
        most = min(kernels.host.registers // 8, kernels.vectors)
        done: Any = 0
        if most > 1:
            last = lanes - (most - 1) * width
            (done,) = code.loop(0, last, most * width, functools.partial(strip, entries, most))
        code.loop(done, lanes, width, functools.partial(strip, entries, 1))

    code.loop(first, count, 1, block)
    return code


def in_blocks(items: Sequence[Any], size: int) -> list[list[Any]]:
    """Blocks of equal size. The last item fills out the last block, and is computed again."""
    padded = [*items, *[items[-1]] * (-len(items) % size)]
    return [padded[k : k + size] for k in range(0, len(padded), size)]
