"""The two things that change how nodes are made: `no_grad`, and a tool that is watching."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

from nodegrad.engine.node import Node
from nodegrad.engine.op import Op

_Result = TypeVar("_Result")
_ENTERING = {"__enter__", "__aenter__", "enter_context", "enter_async_context"}

# The watchers and `no_grad` blocks of all threads. That it is empty is all that ordinary
# arithmetic has to test.
active_modes: set[object] = set()


class Watcher:
    """Sees a program run. The compiler and the checker override what they need."""

    def apply(self, op: Op, operands: Sequence[Any], proceed: Callable[..., Any]) -> Any:
        """An op is about to run."""
        return proceed(op, operands)

    def compare(self, test: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
        """A node is compared by value. None leaves the answer to the node."""

    def start(self, leaf: Any, data: Any) -> Any:
        """`Value(data)` is being built. Returns the data to use."""
        return data

    def made(self, node: Any, copy_of: Node | None = None) -> None:
        """A node is new. A leaf cut from the graph comes with the node that it copies."""

    def escape(self, what: str) -> None:
        """The program handles a node's number outside the graph."""


class _ThisThread(threading.local):
    watcher: Watcher | None = None
    lifted: frozenset[_Block] = frozenset()  # the `no_grad` blocks that `with_grad` overrules


mode = _ThisThread()


class _Block:
    """One use of `no_grad`. That of a generator or a coroutine holds only while it is running."""

    def __init__(self) -> None:
        from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR  # slow to import

        self.thread, self.owner = threading.get_ident(), None
        for frame in _frames(sys._getframe(1)):  # skip wrappers, to the `with` that will end it
            names = {f.f_code.co_name for f in (frame, frame.f_back) if f}
            if names.isdisjoint(_ENTERING):
                if frame.f_code.co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR):
                    self.owner = frame
                break

    def holds(self) -> bool:
        if self.owner:
            return self.owner in _frames(sys._getframe(1))
        return self.thread == threading.get_ident()


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _blocks_here() -> set[_Block]:
    return {block for block in tuple(active_modes) if type(block) is _Block and block.holds()}


def is_recording() -> bool:
    return not active_modes or _blocks_here() <= mode.lifted


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without recording: inside this block every result is a fresh leaf.

    Other threads and tasks, and the code that a generator yields to, go on recording.
    """
    block = _Block()
    try:
        active_modes.add(block)
        yield
    finally:
        active_modes.discard(block)


def with_grad(function: Callable[[], _Result], watcher: Watcher | None = None) -> _Result:
    """Run a function and record it, whatever `no_grad` block the caller is in.

    Unlike a `with` block, this ends cleanly on any Ctrl-C.
    """
    before = mode.lifted, mode.watcher
    try:
        mode.lifted = frozenset(_blocks_here())
        if watcher:
            active_modes.add(watcher)
            mode.watcher = watcher
        return function()
    finally:
        mode.lifted, mode.watcher = before
        active_modes.discard(watcher)


def escape(what: str) -> None:
    if mode.watcher:
        mode.watcher.escape(what)
