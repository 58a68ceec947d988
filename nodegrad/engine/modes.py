"""What changes how nodes are made: `no_grad`, `group`, and a tool that is watching."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, ParamSpec, TypeVar

from nodegrad.engine.node import Node
from nodegrad.engine.op import Op

_P = ParamSpec("_P")
_Result = TypeVar("_Result")
_ENTERING = {"__enter__", "__aenter__", "enter_context", "enter_async_context"}

# The watchers, groups and `no_grad` blocks of all threads. That it is empty is all that ordinary
# arithmetic has to test.
active_modes: set[object] = set()
_blocks: set[_Block] = set()  # the `no_grad` blocks among them


class Watcher:
    """Sees a program run. The compiler and the checker override what they need."""

    is_compiling = False
    differentiates = False  # the program has built a derivative as a graph

    def apply(self, op: Op, operands: Sequence[Any], proceed: Callable[..., Any]) -> Any:
        """An op is about to run."""
        return proceed(op, operands)

    def compare(self, test: Callable[..., Any], a: Any, b: Any, in_array: bool = False) -> Any:
        """A node is compared by value. None leaves the answer to the node."""

    def start(self, leaf: Any, data: Any) -> Any:
        """`Value(data)` is being built. Returns the data to use."""
        return data

    def made(self, node: Any, copy_of: Node | None = None) -> None:
        """A node is new. A leaf cut from the graph comes with the node that it copies."""

    def escape(self, what: str) -> None:
        """The program handles a node's number outside the graph."""

    def read(self, node: Node) -> Any:
        """What `.data` is to give."""
        self.escape("reads a node's .data")
        return node._number

    def take(self, entries: Sequence[Any], index: Any) -> Any:
        """While compiling: one of some nodes or numbers, by an index that is data."""
        raise NotImplementedError

    def draw(self, stream: Any, numbers: list[float]) -> list[Any]:
        """Random numbers have been drawn for dropout. Returns those to use."""
        return numbers


class _ThisThread(threading.local):
    watcher: Watcher | None = None
    groups: tuple[str, ...] = ()
    evaluating = False  # in `predict` and validation, where dropout is off
    lifted: frozenset[_Block] = frozenset()  # the `no_grad` blocks that `with_grad` overrules


mode = _ThisThread()


class _Block:
    """One use of `no_grad`. That of a generator or a coroutine holds only while it is running."""

    def __enter__(self) -> None:
        self.thread, self.owner = threading.get_ident(), None
        for frame in _frames(sys._getframe(1)):
            if frame.f_code.co_name in _ENTERING:  # a wrapper, so look for the `with` around that
                self.owner = None
            elif _can_pause(frame.f_code):
                self.owner = self.owner or frame
            else:
                break
        active_modes.add(self)
        _blocks.add(self)

    def __exit__(self, *_: object) -> None:
        _blocks.discard(self)
        active_modes.discard(self)

    def __call__(self, function: Callable[_P, _Result]) -> Callable[_P, _Result]:
        if hasattr(function, "__code__") and _can_pause(function.__code__):
            raise TypeError(
                "put `with no_grad():` inside a generator or a coroutine, not around it"
            )

        @functools.wraps(function)
        def unrecorded(*args: _P.args, **named: _P.kwargs) -> _Result:
            with _Block():
                return function(*args, **named)

        return unrecorded

    def holds(self) -> bool:
        if self.owner:
            return self.owner in _frames(sys._getframe(1))
        return self.thread == threading.get_ident()


def _can_pause(code: CodeType) -> bool:
    import inspect  # slow to import

    flags = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    return bool(code.co_flags & flags)


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _blocks_here() -> set[_Block]:
    return {block for block in tuple(_blocks) if block.holds()}


def is_recording() -> bool:
    return not _blocks or _blocks_here() <= mode.lifted


def no_grad() -> _Block:
    """Compute without recording: inside this block, or function, every result is a fresh leaf.

    Other threads and tasks, and the code that a generator yields to, go on recording.
    """
    return _Block()


@contextlib.contextmanager
def group(name: str) -> Iterator[None]:
    """Frame the nodes made in this block together in pictures, or fold them into one named box."""
    before, entry = mode.groups, object()
    try:
        mode.groups = (*before, str(name))
        active_modes.add(entry)
        yield
    finally:
        mode.groups = before
        active_modes.discard(entry)


def note_made(node: Node) -> None:
    """Tell the active modes of a new node."""
    if mode.groups:
        node._groups = mode.groups
    if mode.watcher:
        mode.watcher.made(node)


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


def while_evaluating(function: Callable[[], _Result]) -> _Result:
    before = mode.evaluating
    try:
        mode.evaluating = True
        return function()
    finally:
        mode.evaluating = before


def compiling() -> Watcher | None:
    """The watcher, if it is recording for code that will run on other numbers."""
    return mode.watcher if active_modes and mode.watcher and mode.watcher.is_compiling else None


def escape(what: str) -> None:
    if mode.watcher:
        mode.watcher.escape(what)
