"""Following a run of the user's code statement by statement, and looking at its arrays."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodegrad.check.lines.statements import Part, Statement, statement_at
from nodegrad.support.origins import is_installed, is_library

DIRECTIONS = 3
_MOST_ITEMS = 500  # of one container
_LARGEST = 5_000_000  # elements of one array


def as_numbers(x: Any) -> NDArray[Any] | None:
    """An array that shares its memory with an array or a PyTorch tensor, or that holds a number."""
    if type(x).__module__.startswith("torch") and hasattr(x, "numpy"):
        x = x.detach().numpy() if x.device.type == "cpu" and x.element_size() != 2 else None
    if isinstance(x, (np.ndarray, np.number, float, int)):
        numbers = np.asarray(x)
        return numbers if numbers.dtype.kind in "biuf" and 0 < numbers.size < _LARGEST else None
    return None


@functools.lru_cache(maxsize=64)
def directions(size: int) -> NDArray[Any]:
    """The same for every array of one size, so that a reshaped array matches too."""
    return np.random.default_rng(size).standard_normal((DIRECTIONS, size))


def projected(numbers: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        return np.asarray(directions(numbers.size) @ numbers.ravel())


def leaves(x: Any, name: str = "", depth: int = 3) -> Iterator[tuple[str, Any]]:
    """The arrays and numbers in some nested containers."""
    if as_numbers(x) is not None:
        yield name, x
    elif isinstance(x, (list, tuple, Mapping)) and depth and len(x) < _MOST_ITEMS:
        for key, item in x.items() if isinstance(x, Mapping) else enumerate(x):
            yield from leaves(item, f"{name}[{key!r}]" if name else str(key), depth - 1)


class Output(NamedTuple):
    part: Part
    name: str
    thing: Any
    is_direct: bool  # it is the part's very value, and not an item of that or the array around it


@dataclass(eq=False)
class Step:
    """One execution of a statement. `number` counts them, and `inner` those in what it calls."""

    number: int
    statement: Statement
    frame: FrameType
    caller: Step | None
    inner: int = 0
    before: list[tuple[Any, bytes]] = field(default_factory=list)

    def evaluate(self, chain: list[CodeType]) -> Any:
        """What a reference leads to, or the first array on the way."""
        found = None
        for code in chain:
            try:
                found = eval(code, self.frame.f_globals, self.frame.f_locals)
            except Exception:  # such as a comprehension's own variable
                break
            if as_numbers(found) is not None:
                break
        return found

    def reads(self, part: Part) -> list[Any]:
        return [self.evaluate(chain) for chain in part.reads]

    def look_before(self) -> None:
        if self.statement.mutates:
            self.before = [(x, np.asarray(as_numbers(x)).tobytes()) for _, _, x in self._in_reach()]

    def _in_reach(self) -> Iterator[tuple[Part, str, Any]]:
        for part in self.statement.parts:
            for chain, thing in zip(part.reads, self.reads(part), strict=True):
                yield from ((part, *leaf) for leaf in leaves(thing, ".".join(chain[-1].co_names)))

    def outputs(self, returned: Any) -> Iterator[Output]:
        """What the statement has made or changed, now that it is over."""
        for part in self.statement.parts:
            if part.target or self.statement.returns:
                yield from self._outputs_of(part, returned)
        before = {id(x): contents for x, contents in self.before}
        for part, name, x in self._in_reach() if self.statement.mutates and not self.inner else ():
            if before.get(id(x)) != np.asarray(as_numbers(x)).tobytes():
                yield Output(part, name, x, False)

    def _outputs_of(self, part: Part, returned: Any) -> Iterator[Output]:
        whole = self.evaluate(part.writes) if part.target else returned
        own = self.evaluate(part.writes[-1:]) if part.target else returned
        if (array := as_numbers(whole)) is not None and own is not whole and array.ndim:
            piece = as_numbers(own)  # as in `dx[t] += ...`
            if piece is not None and piece.ndim and np.may_share_memory(piece, array):
                yield Output(part, part.name, own, True)
            yield Output(part, part.name.partition("[")[0], whole, False)
            return
        for k in part.path:
            items = list(own.values() if isinstance(own, Mapping) else own or ())
            own = items[k] if k < len(items) else None
        for name, x in leaves(own, part.name):
            yield Output(part, name, x, x is own)


class TooLong(Exception):
    """The run has more statements than can be followed in a few seconds."""


class Tracer:
    """Calls its methods as the user's own frames run. `home` is the package of the user's code."""

    def __init__(self, home: str, most_steps: int = 300_000) -> None:
        self.home, self.most_steps = home, most_steps
        self.count = 0
        self.current: Step | None = None
        self.is_on = True

    def entered(self, frame: FrameType) -> None:
        """A function of the user's has been called, by `self.current` if by any."""

    def started(self, step: Step) -> None: ...

    def finished(self, step: Step, returned: Any) -> None: ...

    def run(self, function: Callable[[], Any]) -> Any:
        before = sys.gettrace()  # a debugger's, or coverage's
        try:
            sys.settrace(self._on_call)
            return function()
        finally:
            sys.settrace(before)

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        module, name = frame.f_globals.get("__name__"), frame.f_code.co_name
        is_comprehension = name[0] == "<" and name != "<lambda>"
        if not self.is_on or is_comprehension or not _is_users(str(module), self.home):
            return None
        caller, step = self.current, None
        self.entered(frame)

        def on_event(frame: FrameType, event: str, returned: Any) -> Any:
            nonlocal step
            statement = statement_at(frame) if event == "line" else None
            if event == "exception" or (step and statement is step.statement):
                return on_event
            if step and self.is_on:
                step.inner = self.count - step.number
                self.finished(step, returned)
            step = self._start(statement, frame, caller) if statement and self.is_on else None
            self.current = step or caller
            if not self.is_on:
                sys.settrace(None)
            return on_event

        return on_event

    def _start(self, statement: Statement, frame: FrameType, caller: Step | None) -> Step:
        self.count += 1
        if self.count > self.most_steps:
            raise TooLong(f"it runs over {self.most_steps:,} statements: try smaller arrays")
        step = Step(self.count, statement, frame, caller)
        self.started(step)
        return step


@functools.cache
def _is_users(module: str, home: str) -> bool:
    package = module.partition(".")[0]
    return not is_library(module) and (package == home or not is_installed(package))


def arguments(frame: FrameType) -> Iterator[tuple[str, Any]]:
    code, values = frame.f_code, frame.f_locals
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        yield from leaves(values.get(name), name)
