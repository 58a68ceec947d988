"""The machine code for a program, one function for each stage."""

from __future__ import annotations

from nodegrad.compiler.llvm.across import add_across
from nodegrad.compiler.llvm.elementwise import add_elementwise
from nodegrad.compiler.llvm.kernels import Kernels
from nodegrad.compiler.llvm.matrix import add_matrix


def write_stages(kernels: Kernels) -> Kernels:
    add_product = add_matrix if kernels.width > 1 else add_across
    for stage in kernels.stages:
        (add_product if stage.kind == "matrix" else add_elementwise)(kernels, stage)
    return kernels
