"""Sharing a stage between two cores, through a mailbox in memory.

A stage takes microseconds, and waking a thread takes longer. So the helper watches the mailbox for
as long as a native call lasts. If it does not come, the caller does both halves.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler.llvm import machine
from nodegrad.compiler.llvm.ir import BOOL, INT, POINTER, Function, Module, Register

# The mailbox holds its state, a stage's function and that one's seven arguments.
MAILBOX, _POINTERS = 9, 4
_IDLE, _POSTED, _TAKEN, _CLOSED = range(4)
_FOR_EVER = 2**62


def _state(mailbox: Register) -> Register:
    return mailbox.code.here(f"load atomic i64, {mailbox} acquire, align 8", INT)


def _set_state(mailbox: Register, state: int) -> None:
    mailbox.code.scope.lines.append(f"store atomic i64 {state}, {mailbox} release, align 8")


def _takes_it(mailbox: Register) -> Register:
    """1 for the one core that finds the work still posted."""
    code, exchange = mailbox.code, f"i64 {_POSTED}, i64 {_TAKEN} acq_rel acquire"
    pair = code.here(f"cmpxchg {mailbox}, {exchange}", "{i64, i1}")
    return code.here(f"extractvalue {pair}, 1", BOOL).cast("zext", INT)


def _do_the_work(mailbox: Register) -> None:
    function, *arguments = (
        mailbox.at(k).load(0, kind=POINTER if k <= _POINTERS else INT) for k in range(1, MAILBOX)
    )
    mailbox.code.scope.lines.append(f"call void {function.name}({', '.join(map(str, arguments))})")
    _set_state(mailbox, _IDLE)


def _until(mailbox: Register, state: int, meanwhile: Callable[[Register], object]) -> None:
    def turn(_: Register, seen: Register) -> list[Register]:
        meanwhile(seen)
        return [_state(mailbox)]

    mailbox.code.loop(0, _FOR_EVER, 1, turn, [_state(mailbox)], lambda seen: seen == state)


def call_both(
    code: Function, mailbox: Register, name: str, mine: Sequence[Any], theirs: Sequence[Any]
) -> None:
    function = Register(code, f"@{name}", POINTER, 1, code.top)
    for k, x in enumerate([function, *theirs], 1):
        mailbox.store(k, code.widen(x, INT, 1))
    _set_state(mailbox, _POSTED)
    code.call(name, *mine)
    code.switch(_takes_it(mailbox), [lambda: None, lambda: _do_the_work(mailbox)])
    _until(mailbox, _IDLE, lambda _: None)


@functools.cache
def _helper(host: machine.Host) -> Callable[..., int]:
    code = Function(Module(), POINTER)
    (mailbox,) = code.arguments

    def try_it() -> None:
        code.loop(0, _takes_it(mailbox), 1, lambda _: _do_the_work(mailbox))

    def look(seen: Register) -> None:
        code.loop(0, (seen == _POSTED).cast("zext", INT), 1, lambda _: try_it())

    _until(mailbox, _CLOSED, look)
    code.finish(code.widen(0, INT, 1), "main")
    return machine.compile_module(code.module.text(), host, 1)


def with_helper(mailbox: NDArray[np.float64], call: Callable[[], int]) -> int:
    """Make a native call, with a helper at its mailbox if there is a core for one."""
    if machine.cores() < 2:
        return call()
    state, helper = mailbox.view(np.int64), _helper(machine.host())
    job = None
    try:
        state[0] = _IDLE
        job = machine.helpers().submit(lambda: helper(machine.address(mailbox)))
        return call()
    finally:
        state[0] = _CLOSED
        if job and not job.cancel():
            job.result()
