"""From a user's scalar code to machine code.

tracing/ records a run, graph/lowering.py turns that into a program, scheduling/ puts the program's
instructions into stages, and llvm/ writes those as machine code. The files here put that to work
for derivatives, `predict` and `fit`.
"""

from nodegrad.graph.program import CannotCompile

__all__ = ["CannotCompile", "Mismatch", "Unavailable"]


class Mismatch(CannotCompile):
    """Native code has been found to differ from eager code."""


class Unavailable(CannotCompile):
    """This computer cannot run machine code. Work goes on eagerly, even if `jit=True`."""
