"""A matrix times one sample's vector. With no other samples, the lanes run across the weights.

Those must be neighbours in memory: either the same weight of several rows, or several weights of a
row. A vector may take in more than it needs, and the spare lanes are dropped or multiplied by 0.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler.llvm.ir import REAL, Function, Register
from nodegrad.compiler.llvm.kernels import ACROSS, Kernels
from nodegrad.compiler.llvm.matrix import in_blocks
from nodegrad.compiler.scheduling.stages import Stage

Offsets = NDArray[np.intp]


def add_across(kernels: Kernels, stage: Stage) -> None:
    (rows,) = stage.columns
    operands = [kernels.program.instructions[i][1] for i in rows]
    length = len(operands[0]) // 2
    weights = np.array([list(map(kernels.place.__getitem__, xs[:length])) for xs in operands])
    inputs, outputs = (
        np.array(list(map(kernels.offset, xs))) for xs in (operands[0][length:], rows)
    )
    by_row, by_term = np.argsort(weights[:, 0]), np.argsort(weights[0])
    weights, inputs, outputs = weights[by_row][:, by_term], inputs[by_term], outputs[by_row]
    row_runs, term_runs = _runs(weights), _runs(weights.T)
    if len(row_runs) * length <= (len(term_runs) + 1) * len(rows) + len(term_runs) * ACROSS / 2:
        _across_rows(kernels, weights, inputs, outputs, row_runs)
    else:
        _across_terms(kernels, weights, inputs, outputs, term_runs)


def _runs(weights: Offsets) -> list[list[int]]:
    """Rows that follow each other in memory, a vector of them at a time."""
    runs = [[0]]
    for k, follows in enumerate((np.diff(weights, axis=0) == 1).all(axis=1).tolist(), 1):
        runs[-1].append(k) if follows and len(runs[-1]) < ACROSS else runs.append([k])
    return runs


def _filled(offsets: Offsets, spare: int) -> list[int]:
    return [*offsets.tolist(), *[spare] * (ACROSS - len(offsets))]


def gathered(work: Register, entries: Register) -> Register:
    return work.code.vector([work.load(entries.index(k)) for k in range(ACROSS)])


def scatter(work: Register, entries: Register, values: list[Register]) -> None:
    for k, value in enumerate(values):
        work.store(entries.index(k), value)


def _zeros(code: Function, count: int) -> list[Register]:
    return [code.widen(0.0, REAL, ACROSS)] * count


def _across_rows(
    kernels: Kernels, weights: Offsets, inputs: Offsets, outputs: Offsets, runs: list[list[int]]
) -> None:
    """The table lists the inputs, then for each block of runs its weights and its outputs."""
    height, spare = min(len(runs), 4), kernels.reserve(1)
    entries, blocks = inputs.tolist(), in_blocks(runs, height)
    for block in blocks:
        entries += weights[[run[0] for run in block]].T.ravel().tolist()
        entries += [k for run in block for k in _filled(outputs[run], spare)]
    code = kernels.begin()
    work, shared, table, first, count, length, _ = code.arguments

    def one_block(k: Register) -> None:
        places = table.at(length + k * (length + ACROSS) * height, "i32")

        def term(t: Register, *sums: Register) -> list[Any]:
            x, starts = work.load(table.index(t)), places.at(t * height, "i32")
            ws = (shared.load(starts.index(r), ACROSS) for r in range(height))
            return [kernels.multiply_add(w, x, total) for w, total in zip(ws, sums, strict=True)]

        _, *sums = code.loop(0, length, 1, term, _zeros(code, height))
        scatter(work, places.at(length * height, "i32"), [x for s in sums for x in s.lanes()])

    code.loop(first, count, 1, one_block)
    kernels.add(code, entries, len(blocks), len(inputs))


def _across_terms(
    kernels: Kernels, weights: Offsets, inputs: Offsets, outputs: Offsets, runs: list[list[int]]
) -> None:
    """The table has a place for the inputs, then those, then each block's weights and outputs."""
    height, zero = min(2 ** (len(outputs) - 1).bit_length(), ACROSS), kernels.reserve(1)
    entries = [kernels.reserve(len(runs) * ACROSS)]
    entries += [k for run in runs for k in _filled(inputs[run], zero)]
    blocks = in_blocks(range(len(outputs)), height)
    for block in blocks:
        entries += weights[block][:, [run[0] for run in runs]].T.ravel().tolist()
        entries += outputs[block].tolist()
    code = kernels.begin()
    work, shared, table, first, count, length, _ = code.arguments
    xs, table = work.at(table.index(0)), table.at(1, "i32")
    code.loop(0, length * ACROSS, ACROSS, lambda t: xs.store(t, gathered(work, table.at(t, "i32"))))

    def one_block(k: Register) -> None:
        places = table.at(length * ACROSS + k * (length + 1) * height, "i32")

        def term(t: Register, *sums: Register) -> list[Any]:
            x, starts = xs.load(t * ACROSS, ACROSS), places.at(t * height, "i32")
            ws = (shared.load(starts.index(r), ACROSS) for r in range(height))
            return [kernels.multiply_add(w, x, total) for w, total in zip(ws, sums, strict=True)]

        _, *sums = code.loop(0, length, 1, term, _zeros(code, height))
        for _round in range(ACROSS.bit_length() - 1):  # each halves the lanes of every sum
            sums = [a + b for a, b in map(code.unzip, sums[::2], sums[1::2] or sums)]
        scatter(work, places.at(length * height, "i32"), sums[0].lanes()[:height])

    code.loop(first, count, 1, one_block)
    kernels.add(code, entries, len(blocks), len(runs))
