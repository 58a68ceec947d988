"""Summing the parameters' gradients over the samples of a block.

A weight's gradient is Σ δ·x over samples. The kernel takes a tile of such products at once, and
adds their sums to neighbouring cells. The parameters are then stored in the order of those cells,
so the optimizer can run straight through weights and gradients a vector at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from nodegrad.compiler.llvm.ir import REAL, Function, Register
from nodegrad.compiler.llvm.kernels import Kernels
from nodegrad.compiler.llvm.matrix import in_blocks
from nodegrad.engine.op import FLAT
from nodegrad.engine.ops import DOT
from nodegrad.graph.lowering import Lowered, SymbolSweep

_ROW = 8  # cells in a tile of one row; every vector width divides it


class Tiles(NamedTuple):
    """Tiles of one pattern. A tile's cells are products of pairs of its operands."""

    pattern: list[tuple[int, int]]
    operands: list[list[int]]


class GradientSums:
    """`owners[cell]` is what a cell sums for: a parameter, a name from `extras`, or None.

    Parameters go by their positions on the tape. `loss` is the sweep's seed, its root and amount.
    """

    def __init__(
        self,
        lowered: Lowered,
        loss: tuple[int, Any],
        parameters: Sequence[int],
        extras: dict[str, tuple[Any, Any]],
        registers: int,
    ) -> None:
        self.program = program = lowered.program
        self.owners: list[Hashable] = []
        self.tiles: list[Tiles] = []
        # The last step, to the parameters, is left to the tiles.
        ends = set(parameters)
        inputs = [
            tuple([None if j in ends else j for j in js]) if js else js for js in lowered.inputs
        ]
        sweep = SymbolSweep(lowered, inputs)
        sweep.run([(loss[0], {0: (loss[1], 1.0)})])
        layers, others = self._sort_terms(lowered, sweep, ends)
        for shared, rows in layers.items():
            tall = len(rows) if len(rows) % 4 == 3 else len(rows) // 4 * 4
            self._add_layer(shared, rows[:tall], 4, registers // 8)
            self._add_layer(shared, rows[tall:], 1, _ROW)

        products: list[tuple[Hashable, Any, Any]] = [(name, *pair) for name, pair in extras.items()]
        placed = set(self.owners)
        for p in parameters:
            if p in others or p not in placed:
                products.append((p, sweep.total(others[p]) if p in others else 0.0, 1.0))
        self.owners += [owner for owner, _, _ in products] + [None] * (-len(products) % _ROW)
        numbers = [[program.in_lanes(x).number for x in pair] for _, *pair in products]
        blocks = [[i for pair in block for i in pair] for block in in_blocks(numbers, _ROW)]
        self.tiles.append(Tiles([(2 * k, 2 * k + 1) for k in range(_ROW)], blocks))

    def _sort_terms(self, lowered: Lowered, sweep: SymbolSweep, ends: set[int]) -> tuple[Any, Any]:
        """The terms that form a layer's outer product, by their inputs, and all the others."""
        in_lanes = self.program.in_lanes
        layers, others = defaultdict(list), defaultdict(list)
        for i, partials in lowered.partials.items():
            edges = zip(lowered.inputs[i], partials, strict=True)
            used = [(j, partial) for j, partial in edges if j in ends and partial is not FLAT]
            if not used or i not in sweep.totals:
                continue
            amount = sweep.at(i)[0]
            if lowered.tape.ops[i] is DOT and len(used) > 1:
                inputs = tuple([in_lanes(partial).number for _, partial in used])
                layers[inputs].append((in_lanes(amount).number, [j for j, _ in used]))
            else:
                for j, partial in used:
                    others[j].append(sweep.term(amount, partial, i))
        for j in ends.intersection(sweep.totals):  # the loss is itself a parameter
            others[j] += sweep.totals[j][0]
        return layers, others

    def _add_layer(self, inputs: Sequence[int], rows: list[Any], height: int, length: int) -> None:
        operands = []
        for top in range(0, len(rows), height):
            (deltas,) = in_blocks([delta for delta, _ in rows[top : top + height]], height)
            weights = [ws for _, ws in rows[top : top + height]] + [[]] * height
            for k, block in enumerate(in_blocks(inputs, length)):
                operands.append(deltas + block)
                for ws in weights[:height]:
                    self.owners += (ws[k * length : (k + 1) * length] + [None] * length)[:length]
        pattern = [(r, height + c) for r in range(height) for c in range(length)]
        if operands:
            self.tiles.append(Tiles(pattern, operands))

    def needs(self) -> set[int]:
        return {i for tiles in self.tiles for tile in tiles.operands for i in tile}

    def add_kernels(self, kernels: Kernels, first_cell: int) -> None:
        """The cells are in the shared array, from `first_cell` on."""
        for tiles in self.tiles:
            entries = (kernels.offset(i) for tile in tiles.operands for i in tile)
            code = _kernel(kernels, tiles.pattern, len(tiles.operands[0]))
            kernels.add(code, entries, len(tiles.operands), first_cell)
            first_cell += len(tiles.pattern) * len(tiles.operands)


def _kernel(kernels: Kernels, pattern: list[tuple[int, int]], operands: int) -> Function:
    code, width = kernels.begin(), kernels.width
    work, shared, table, count, first_cell, lanes = code.arguments

    def tile(k: Register) -> None:
        sources = [work.at(table.at(k * operands, "i32").index(n)) for n in range(operands)]

        def vector(lane: Register, *sums: Register) -> list[Register]:
            xs = [source.load(lane, width) for source in sources]
            pairs = zip(pattern, sums, strict=True)
            return [kernels.multiply_add(xs[a], xs[b], total) for (a, b), total in pairs]

        _, *sums = code.loop(0, lanes, width, vector, [code.widen(0.0, REAL, width)] * len(pattern))
        # Each round halves the lanes of every sum, and packs two sums into one vector.
        while len(sums) * width > len(pattern):
            sums = [even + odd for even, odd in map(code.unzip, sums[::2], sums[1::2])]
        cells = shared.at(first_cell + k * len(pattern))
        for n, total in enumerate(sums):
            cells.store(n * width, cells.load(n * width, width) + total)

    code.loop(0, count, 1, tile)
    return code
