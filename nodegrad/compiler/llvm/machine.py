"""From LLVM IR to functions that Python can call, for this computer's processor."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler import CannotCompile, Unavailable
from nodegrad.compiler.llvm import versions

_LONG = 4000  # lines of IR; past this, LLVM's quickest setting costs less than it loses


class Host(NamedTuple):
    cpu: str
    features: str
    width: int  # floats in a vector
    registers: int
    fused: bool  # has a fused multiply-add


def _llvm() -> Any:
    """LLVM, if what it makes may run. Not cached, since a process can give up that right."""
    llvm = versions.load()
    try:
        llvm.check_jit_execution()  # or the first call of compiled code would end the process
    except OSError as error:
        raise Unavailable(f"this system forbids executable memory ({error})") from error
    return llvm


@functools.cache
def host() -> Host:
    """This computer's processor. Raises `Unavailable` where native code cannot run."""
    llvm = _llvm()
    try:
        cpu, has = llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    except RuntimeError as error:
        raise Unavailable(f"LLVM does not know this processor ({error})") from error
    if not llvm.get_process_triple().startswith("x86"):
        return Host(cpu, has.flatten(), 2, 32, True)
    width = 8 if has.get("avx512f") else 4 if has.get("avx") else 2
    return Host(cpu, has.flatten(), width, 32 if width == 8 else 16, bool(has.get("fma")))


@functools.lru_cache(maxsize=32)
def compile_module(text: str, target: Host, arguments: int) -> Callable[..., int]:
    """The module's function `main`, whose arguments are all pointers or 64-bit integers.

    The text holds a graph's structure and none of its numbers, so it is the key for reuse.
    """
    llvm = _llvm()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        target.cpu, target.features, opt=0 if text.count("\n") > _LONG else 1, jit=True
    )
    module, context = versions.parse(text)
    module.verify()
    engine = llvm.create_mcjit_compiler(module, machine)
    for name in re.findall(r"^declare double @(\w+)\(", text, re.MULTILINE):
        if not llvm.address_of_symbol(name):  # LLVM would end the process over it
            _free(engine, context)
            raise CannotCompile(f"the C library has no function {name}")
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arguments)
    main: Callable[..., int] = signature(engine.get_function_address("main"))
    # The code lives as long as anything can call it, which at exit may be another thread.
    weakref.finalize(main, _free, engine, context).atexit = False
    return main


def _free(engine: Any, context: Any) -> None:
    """In this order. The garbage collector might choose the other, and crash."""
    engine.close()
    context.close()


def aligned(size: int) -> NDArray[np.float64]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(size + 8)
    skip = -address(room) % 64 // 8
    return room[skip : skip + size]


def address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)


def helpers() -> ThreadPoolExecutor:
    return _pool(os.getpid())


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(1, cores() - 1), "nodegrad")
