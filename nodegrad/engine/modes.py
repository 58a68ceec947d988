"""The two things that change how nodes are made: `no_grad`, and a tool that is watching.

Both hold for one thread only.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from nodegrad.engine.op import Op
    from nodegrad.engine.value import Value

_Result = TypeVar("_Result")


class Watcher:
    """Sees a program run. The compiler and the checker override what they need."""

    def apply(self, op: Op, operands: Sequence[Any], proceed: Callable[..., Any]) -> Any:
        """An op is about to run."""
        return proceed(op, operands)

    def compare(self, test: Callable[[Any, Any], Any], a: Value, b: Any) -> Any:
        """A node is compared. None leaves the answer to the node."""

    def start(self, leaf: Value, data: Any) -> Any:
        """`Value(data)` is being built. Returns the data to use."""
        return data

    def made(self, node: Value, copy_of: Value | None = None) -> None:
        """A node is new. A leaf cut from the graph comes with the node that it copies."""

    def escape(self, what: str) -> None:
        """The program handles a node's number outside the graph."""


class _Mode(threading.local):
    recording = True
    watcher: Watcher | None = None


mode = _Mode()

# Not empty while any thread is in a special mode. Testing this is far quicker than reading
# `mode`, and it is all that ordinary arithmetic pays.
special: set[object] = set()


@contextmanager
def _recording(on: bool) -> Iterator[None]:
    before, token = mode.recording, object()
    try:
        special.add(token)
        mode.recording = on
        yield
    finally:
        mode.recording = before
        special.discard(token)


def no_grad() -> AbstractContextManager[None]:
    """Compute without recording: inside this block every result is a fresh leaf."""
    return _recording(False)


def with_grad() -> AbstractContextManager[None]:
    """Record again, whatever `no_grad` block the caller is in."""
    return nullcontext() if mode.recording else _recording(True)


def watched(watcher: Watcher, function: Callable[[], _Result]) -> _Result:
    """Run a function under a watcher. Unlike a `with` block, this ends cleanly on any Ctrl-C."""
    before = mode.recording, mode.watcher
    try:
        special.add(watcher)
        mode.recording, mode.watcher = True, watcher
        return function()
    finally:
        mode.recording, mode.watcher = before
        special.discard(watcher)


def escape(what: str) -> None:
    if mode.watcher:
        mode.watcher.escape(what)
