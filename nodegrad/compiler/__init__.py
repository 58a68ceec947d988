"""From a user's scalar code to machine code.

tracing/ records a run, graph/lowering.py turns that into a program, scheduling/ puts the program's
instructions into stages, and llvm/ writes those as machine code. kernels/ makes functions of
that, and the files here put them to work for `jit`, derivatives, `predict` and `fit`.
"""

from nodegrad.graph.program import CannotCompile

__all__ = ["CannotCompile", "ChangesState", "Mismatch", "Unavailable"]


class Mismatch(CannotCompile):
    """Native code has been found to differ from eager code."""


class ChangesState(Mismatch):
    """The function changes what it can reach, which native code would not do."""


class Unavailable(CannotCompile):
    """This computer cannot run machine code. Work goes on eagerly, even if `jit=True`."""
