"""The two things that change how nodes are made: `no_grad`, and a tool that is watching.

Both hold for one thread only.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nodegrad.engine.op import Op
    from nodegrad.engine.value import Value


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
special: list[None] = []


@contextmanager
def using(recording: bool, watcher: Watcher | None) -> Iterator[None]:
    before = mode.recording, mode.watcher
    special.append(None)
    try:
        mode.recording, mode.watcher = recording, watcher
        yield
    finally:
        mode.recording, mode.watcher = before
        special.pop()


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without recording: inside this block every result is a fresh leaf."""
    with using(False, mode.watcher):
        yield


def with_grad() -> AbstractContextManager[None]:
    """Record again, whatever `no_grad` block the caller is in."""
    return nullcontext() if mode.recording else using(True, mode.watcher)


def escape(what: str) -> None:
    if mode.watcher:
        mode.watcher.escape(what)
