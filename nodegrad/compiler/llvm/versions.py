"""Loading whichever llvmlite is installed, and bridging the differences between its versions.

numba pins llvmlite, so we take the version that we find, and change none of its global settings.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from nodegrad.compiler import Unavailable

_OLDEST = (0, 44)  # has LLVM 15, the first that reads our untyped pointers


def _version() -> tuple[int, ...]:
    import llvmlite

    return tuple(map(int, re.findall(r"\d+", llvmlite.__version__)[:2]))


@functools.cache
def load() -> Any:
    """`llvmlite.binding`, ready to compile for this computer."""
    try:
        if _version() < _OLDEST:
            raise ImportError("the one installed is older")
        from llvmlite import binding

        if _version() == _OLDEST:
            binding.initialize()  # later versions do this themselves, and forbid the call
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
    except Exception as error:  # a broken install can fail in any way
        raise Unavailable(
            f"native code needs llvmlite 0.44 or newer: `pip install -U llvmlite` ({error})"
        ) from error
    return binding


def parse(text: str) -> tuple[Any, Any]:
    """A module, and the context of its own that it lives in."""
    llvm = load()
    if _version() == _OLDEST:
        # create_context() takes the kind of pointer from a global, and numba needs the other kind.
        context = llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
        text = "\n".join(map(_without_splats, text.split("\n")))
    else:
        context = llvm.create_context()
    return llvm.parse_assembly(text, context), context


def _without_splats(line: str) -> str:
    """LLVM 15 wants `<2 x i64> splat (i64 7)` spelled out, as `<2 x i64> <i64 7, i64 7>`."""
    vector = re.search(r"<(\d+) x ", line)  # an instruction's operands are all of one width
    if not vector:
        return line
    return re.sub(r"splat \((.*?)\)", lambda m: f"<{', '.join([m[1]] * int(vector[1]))}>", line)
