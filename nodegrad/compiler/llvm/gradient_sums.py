"""Summing the parameters' gradients over the samples of a block.

A weight's gradient is Σ δ·x over samples. The kernel takes a tile of such products at once, and
adds their sums to neighbouring cells. The parameters are then stored in the order of those cells,
so the optimizer can run straight through weights and gradients a vector at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from nodegrad.compiler.llvm.across import gathered
from nodegrad.compiler.llvm.ir import REAL, Function, Register
from nodegrad.compiler.llvm.kernels import ACROSS, Kernels
from nodegrad.compiler.llvm.matrix import in_blocks
from nodegrad.engine.op import FLAT
from nodegrad.engine.ops import DOT
from nodegrad.graph.lowering import Lowered, SymbolSweep

_ROW = 8  # cells in a tile of one row; every vector width divides it


class Tiles(NamedTuple):
    """Tiles of one pattern. A tile's cells are products of pairs of its operands."""

    pattern: list[tuple[int, int]]
    operands: list[list[int]]
    cells: list[int]  # the first of each tile


class Outer(NamedTuple):
    """For one sample: each of a layer's inputs times each block of its δs."""

    inputs: Sequence[int]
    deltas: list[list[int]]
    cells: list[int]


class GradientSums:
    """`owners[cell]` is what a cell sums for: a parameter, an `observed` node, an extra, or None.

    Parameters go by their positions on the tape. `seeds` are roots with their amounts.
    """

    def __init__(
        self,
        lowered: Lowered,
        seeds: Sequence[tuple[int, Any]],
        parameters: Sequence[int],
        extras: dict[str, tuple[Any, Any]],
        registers: int,
        is_alone: bool,
        observed: Sequence[int],
    ) -> None:
        self.program = program = lowered.program
        self.owners: list[Hashable] = []
        self.tiles: list[Tiles] = []
        self.outers: list[Outer] = []
        self._starts: dict[tuple[Hashable, ...], int] = {}
        # The last step, to the parameters, is left to the tiles.
        ends = set(parameters)
        inputs = [
            tuple([None if j in ends else j for j in js]) if js else js for js in lowered.inputs
        ]
        sweep = SymbolSweep(lowered, inputs)
        sweep.run((root, {0: (amount, 1.0)}) for root, amount in seeds)
        layers, others = self._sort_terms(lowered, sweep, ends)
        for shared, rows in layers.items():
            if is_alone:
                self._add_outer(shared, rows)
                continue
            tall = len(rows) if len(rows) % 4 == 3 else len(rows) // 4 * 4
            self._add_layer(shared, rows[:tall], 4, registers // 8)
            self._add_layer(shared, rows[tall:], 1, _ROW)

        products: list[tuple[Hashable, Any, Any]] = [(name, *pair) for name, pair in extras.items()]
        products += [(i, sweep.at(i).get(0, 0.0), 1.0) for i in observed]
        placed = set(self.owners)
        for p in parameters:
            if p in others or p not in placed:
                products.append((p, sweep.total(others[p]) if p in others else 0.0, 1.0))
        start = self._cells([owner for owner, _, _ in products] + [None] * (-len(products) % _ROW))
        numbers = [[program.in_lanes(x).number for x in pair] for _, *pair in products]
        blocks = [[i for pair in block for i in pair] for block in in_blocks(numbers, _ROW)]
        cells = list(range(start, len(self.owners), _ROW))
        self.tiles.append(Tiles([(2 * k, 2 * k + 1) for k in range(_ROW)], blocks, cells))

    def _cells(self, owners: list[Any]) -> int:
        """Where they start. A layer that runs many times adds to the same cells each time."""
        start = self._starts.setdefault(tuple(owners), len(self.owners))
        if start == len(self.owners):
            self.owners += owners
        return start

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
        operands, cells = [], []
        for top in range(0, len(rows), height):
            (deltas,) = in_blocks([delta for delta, _ in rows[top : top + height]], height)
            weights = [ws for _, ws in rows[top : top + height]] + [[]] * height
            for k, block in enumerate(in_blocks(inputs, length)):
                operands.append(deltas + block)
                parts = (ws[k * length : (k + 1) * length] for ws in weights[:height])
                cells.append(
                    self._cells([w for ws in parts for w in (ws + [None] * length)[:length]])
                )
        pattern = [(r, height + c) for r in range(height) for c in range(length)]
        if operands:
            self.tiles.append(Tiles(pattern, operands, cells))

    def _add_outer(self, inputs: Sequence[int], rows: list[Any]) -> None:
        nothing = self.program.in_lanes(0.0).number, [None] * len(inputs)
        blocks = in_blocks(rows + [nothing] * (-len(rows) % ACROSS), ACROSS)
        columns = ([ws for _, ws in block] for block in blocks)
        cells = [
            self._cells([w for ws in zip(*block, strict=True) for w in ws]) for block in columns
        ]
        self.outers.append(
            Outer(inputs, [[delta for delta, _ in block] for block in blocks], cells)
        )

    def needs(self) -> set[int]:
        lists = [tile for tiles in self.tiles for tile in tiles.operands]
        return set().union(*lists, *(xs for x in self.outers for xs in (x.inputs, *x.deltas)))

    def add_kernels(self, kernels: Kernels, first_cell: int) -> None:
        """The cells are in the shared array, from `first_cell` on."""

        def listed(operands: list[list[int]], cells: list[int]) -> list[int]:
            pairs = zip(operands, cells, strict=True)
            return [k for xs, cell in pairs for k in (*map(kernels.offset, xs), first_cell + cell)]

        for pattern, operands, cells in self.tiles:
            code = _kernel(kernels, pattern, len(operands[0]))
            products = len(pattern) * len(cells) if len(set(cells)) == len(cells) else 0
            kernels.add(code, listed(operands, cells), len(operands), 0, products)
        for inputs, deltas, cells in self.outers:
            entries = [*map(kernels.offset, inputs), *listed(deltas, cells)]
            kernels.add(_outer_kernel(kernels), entries, len(deltas), len(inputs))


def _outer_kernel(kernels: Kernels) -> Function:
    code = kernels.begin()
    work, shared, table, first, count, length, _ = code.arguments

    def block(k: Register) -> None:
        entries = table.at(length + k * (ACROSS + 1), "i32")
        deltas, cells = gathered(work, entries), shared.at(entries.index(ACROSS))

        def term(t: Register) -> None:
            x, before = work.load(table.index(t)), cells.load(t * ACROSS, ACROSS)
            cells.store(t * ACROSS, kernels.multiply_add(deltas, x, before))

        code.loop(0, length, 1, term)

    code.loop(first, count, 1, block)
    return code


def _kernel(kernels: Kernels, pattern: list[tuple[int, int]], operands: int) -> Function:
    code, width = kernels.begin(), kernels.width
    work, shared, table, first, count, _, lanes = code.arguments

    def tile(k: Register) -> None:
        entries = table.at(k * (operands + 1), "i32")
        sources = [work.at(entries.index(n)) for n in range(operands)]

        def vector(lane: Register, *sums: Register) -> list[Register]:
            xs = [source.load(lane, width) for source in sources]
            pairs = zip(pattern, sums, strict=True)
            return [kernels.multiply_add(xs[a], xs[b], total) for (a, b), total in pairs]

        _, *sums = code.loop(0, lanes, width, vector, [code.widen(0.0, REAL, width)] * len(pattern))
        # Each round halves the lanes of every sum, and packs two sums into one vector.
        while len(sums) * width > len(pattern):
            sums = [even + odd for even, odd in map(code.unzip, sums[::2], sums[1::2])]
        cells = shared.at(entries.index(operands))
        for n, total in enumerate(sums):
            cells.store(n * width, cells.load(n * width, width) + total)

    code.loop(first, count, 1, tile)
    return code
