"""Random numbers that can be drawn again, as dropout needs.

A stream's numbers depend on its seed and their position alone. So native code can draw those that
eager code would, and a check can run a function many times with the same masks.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from nodegrad.engine.modes import mode

_Result = TypeVar("_Result")


class _ThisThread(threading.local):
    starts: dict[Stream, int] | None = None  # where each stream stood when `held` began


_holding = _ThisThread()


class Stream:
    """Uniform numbers from 0 to 1."""

    def __init__(self, seed: int) -> None:
        self.seed, self.position = seed, 0

    def peek(self, count: int) -> Any:
        import numpy as np

        return np.random.Generator(np.random.PCG64(self.seed).advance(self.position)).random(count)

    def advance(self, count: int) -> None:
        if _holding.starts is not None:
            _holding.starts.setdefault(self, self.position)
        self.position += count

    def draw(self, count: int) -> list[Any]:
        numbers: list[float] = self.peek(count).tolist()
        self.advance(count)
        return mode.watcher.draw(self, numbers) if mode.watcher else numbers


def held(function: Callable[[], _Result], drawn: dict[Stream, int] | None = None) -> _Result:
    """Run a function, and put back all that it draws. `drawn` is told how much that was."""
    before, starts = _holding.starts, dict[Stream, int]()
    try:
        _holding.starts = starts
        return function()
    finally:
        _holding.starts = before
        for stream, start in starts.items():
            if drawn is not None:
                drawn[stream] = stream.position - start
            stream.position = start
