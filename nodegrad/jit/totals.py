"""Summing the parameters' gradients over the samples of a block.

A weight's gradient is Σ δ·x over samples. The kernel takes a tile of such products at once, and
adds their sums to neighbouring cells. The parameters are then stored in the order of those cells,
so the optimizer can run straight through weights and gradients a vector at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from nodegrad.engine import Value
from nodegrad.engine.ops import DOT
from nodegrad.jit.code import REAL, Function, Register
from nodegrad.jit.kernels import Kernels
from nodegrad.jit.lower import Flows, Lowered
from nodegrad.jit.matrix import in_blocks

_ROW = 8  # cells in a tile of one row; every vector width divides it


class Tiles(NamedTuple):
    """Tiles of one pattern. A tile's cells are products of pairs of its operands."""

    pattern: list[tuple[int, int]]
    operands: list[list[int]]


class Totals:
    """`owners[cell]` is what a cell sums for: a parameter, a name from `extras`, or None."""

    def __init__(
        self,
        lowered: Lowered,
        flows: Flows,
        parameters: Sequence[Value],
        extras: dict[str, tuple[Any, Any]],
        registers: int,
    ) -> None:
        self.program = program = lowered.program
        self.owners: list[Hashable] = []
        self.tiles: list[Tiles] = []
        layers, others = self._sort_terms(lowered, flows)
        for inputs, rows in layers.items():
            tall = len(rows) if len(rows) % 4 == 3 else len(rows) // 4 * 4
            self._add_layer(inputs, rows[:tall], 4, registers // 8)
            self._add_layer(inputs, rows[tall:], 1, _ROW)

        products: list[tuple[Hashable, Any, Any]] = [(name, *pair) for name, pair in extras.items()]
        placed = set(self.owners)
        for p in parameters:
            if p in others or p not in placed:
                products.append((p, flows.total(others[p]) if p in others else 0.0, 1.0))
        self.owners += [owner for owner, _, _ in products] + [None] * (-len(products) % _ROW)
        numbers = [[program.in_lanes(x).number for x in pair] for _, *pair in products]
        blocks = [[i for pair in block for i in pair] for block in in_blocks(numbers, _ROW)]
        self.tiles.append(Tiles([(2 * k, 2 * k + 1) for k in range(_ROW)], blocks))

    def _sort_terms(self, lowered: Lowered, flows: Flows) -> tuple[Any, Any]:
        """The terms that form a layer's outer product, by their inputs, and all the others."""
        program = self.program
        by_node = defaultdict(list)
        for edge in lowered.edges:
            if edge.tail in lowered.variables and flows.at(edge.head):
                by_node[edge.head].append(edge)
        layers, others = defaultdict(list), defaultdict(list)
        for node, edges in by_node.items():
            amount = flows.at(node)[0]
            if node._rule is DOT and len(edges) > 1:
                inputs = tuple(program.in_lanes(edge.slope).number for edge in edges)
                layers[inputs].append((program.in_lanes(amount).number, [e.tail for e in edges]))
            else:
                for edge in edges:
                    others[edge.tail].append(flows.term(amount, edge))
        for out in lowered.outputs:
            if out in lowered.variables:
                others[out].append(flows.terms[out][0][0])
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
