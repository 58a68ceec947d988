"""The machine code for a program, one function for each stage."""

from __future__ import annotations

from collections.abc import Iterable

from nodegrad.compiler.llvm.elementwise import add_elementwise
from nodegrad.compiler.llvm.kernels import Kernels
from nodegrad.compiler.llvm.matrix import add_matrix
from nodegrad.graph.program import Program


def write_stages(
    program: Program, results: Iterable[int], rows: int, place: dict[int, int]
) -> Kernels:
    kernels = Kernels(program, results, rows, place)
    for stage in kernels.stages:
        (add_matrix if stage.kind == "matrix" else add_elementwise)(kernels, stage)
    return kernels
