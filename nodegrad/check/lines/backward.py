"""The arrays that the backward run makes, and which of them feed which."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from nodegrad.check.lines.forward import Array, Truth
from nodegrad.check.lines.statements import Part
from nodegrad.check.lines.tracer import (
    Output,
    Step,
    Tracer,
    arguments,
    as_numbers,
    leaves,
    projected,
)  # fmt: skip
from nodegrad.support.origins import Place

_MOST_KEPT = 20_000_000  # numbers, in copies


@dataclass(eq=False)
class Made:
    """An array as a statement left it. `along` is its projection, `across` its transpose's."""

    order: int
    name: str
    place: Place  # the upstream gradient, which no line made, has line 0
    shape: tuple[int, ...]
    along: Array
    across: Array
    values: Array | None
    parents: list[Made]
    is_mask: bool  # it holds whole numbers or only two values, as masks and one-hots do
    is_move: bool = False  # its numbers were only passed on or rearranged
    adds: bool = False
    source: str = ""  # the expression that gave it
    called_from: Place | None = None
    loop: Place | None = None
    function: Callable[..., Any] | None = None  # that returned it
    children: list[Made] = field(default_factory=list)
    # Once it has been judged: it is `factor` times `truth`.
    truth: Truth | None = None
    factor: float = 0.0
    is_transposed: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class _Read(NamedTuple):
    thing: Any
    makers: list[Made]
    of_items: list[Made]  # the same, but for a container those of all that it holds


class BackwardRun(Tracer):
    """`upstream` is the gradient that a layer's backward pass is given."""

    def __init__(self, home: str, upstream: Array | None) -> None:
        super().__init__(home, most_steps=100_000)
        self.upstream = upstream
        self.made: list[Made] = []
        self._makers: dict[int, tuple[Any, Made]] = {}  # by id, with the object to keep that unique
        # What gave a name its number, or made it another name for an array, and what it meant then.
        self._names: dict[tuple[FrameType, CodeType], tuple[Any, list[Made], Made]] = {}
        self._reads: dict[Step, dict[Part, list[_Read]]] = {}
        self._returned: dict[Step | None, list[Made]] = {}
        self._kept = 0

    def _maker(self, x: Any) -> list[Made]:
        """What last wrote to an object, or to the array that it is a view of."""
        owners = (x, getattr(x, "base", None), getattr(x, "_base", None))
        return [self._makers[id(y)][1] for y in owners if id(y) in self._makers]

    def _read(self, step: Step, chain: list[CodeType]) -> _Read:
        x = step.evaluate(chain)
        makers = self._maker(x)
        for code in chain:
            thing, makers_then, naming = self._names.get((step.frame, code), (None, [], None))
            if naming and thing is x and makers_then == makers:
                return _Read(x, [naming], [naming])
        return _Read(x, makers, [m for _, item in leaves(x) for m in self._maker(item)])

    def _add(self, name: str, x: Any, place: Place, parents: Iterable[Made]) -> Made:
        numbers = np.asarray(as_numbers(x))
        is_mask = numbers.dtype.kind != "f" or len(set(numbers.flat[:999])) < 3 < numbers.size
        self._kept += numbers.size
        values = numbers.astype(float) if self._kept < _MOST_KEPT else None
        turned = numbers.swapaxes(-1, -2) if numbers.ndim > 1 else numbers
        about = numbers.shape, projected(numbers), projected(turned), values
        made = Made(len(self.made), name, place, *about, list(dict.fromkeys(parents)), is_mask)
        for parent in made.parents:
            parent.children.append(made)
        self.made.append(made)
        return made

    def _own(self, x: Any, made: Made) -> None:
        if not isinstance(x, int):  # Python shares those between all who use them
            self._makers[id(x)] = x, made

    def entered(self, frame: FrameType) -> None:
        """An argument that is new is the upstream gradient, or was computed by the caller."""
        step = self.current
        for name, x in arguments(frame):
            if self._maker(x) or not np.ndim(x) or "[" in name:
                continue
            if self.upstream is not None and np.array_equal(
                np.asarray(as_numbers(x)), self.upstream
            ):
                self._own(x, self._add(name, x, ("", 0), []))
            elif step and step.statement.parts:
                part = step.statement.parts[0]
                reads = self._reads[step][part]
                if not any(x is read.thing for read in reads):
                    parents = [m for read in reads for m in read.makers]
                    self._own(x, self._add(name, x, (step.statement.file, part.line), parents))
                    self._note_setting(self.made[-1], step)

    def started(self, step: Step) -> None:
        step.look_before()
        parts = step.statement.parts
        self._reads[step] = {part: [self._read(step, c) for c in part.reads] for part in parts}

    def finished(self, step: Step, returned: Any) -> None:
        reads, from_calls = self._reads.pop(step), self._returned.pop(step, [])
        for output in list(step.outputs(returned)):
            # A container that goes to a function of the user's is followed in there.
            makers = (read.makers if step.inner else read.of_items for read in reads[output.part])
            made = self._output(step, output, [m for found in makers for m in found], from_calls)
            if step.statement.returns:
                self._returned.setdefault(step.caller, []).append(made)
                if not made.is_move and not step.frame.f_code.co_freevars:
                    made.function = FunctionType(step.frame.f_code, step.frame.f_globals)

    def _output(self, step: Step, output: Output, read: list[Made], called: list[Made]) -> Made:
        part, name, x, is_direct = output
        place, known = (step.statement.file, part.line), self._makers.get(id(x), (None, None))[1]
        is_written = part.adds or (not is_direct and step.evaluate(part.writes) is x)
        numbers = np.asarray(as_numbers(x))
        if known and not is_written and np.array_equal(known.along, projected(numbers)):
            if not is_direct:
                return known
            made = self._add(
                name, x, place, [m for m in read if m.is_move and part.is_move][:1] or [known]
            )
            made.is_move = True
        else:
            earlier = self._maker(x) if part.adds or not is_direct else []
            made, known = self._add(name, x, place, [*read, *called, *earlier]), None
            made.is_move, made.adds = part.is_move and is_direct, part.adds or not is_direct
        if not known or not part.target:
            self._own(x, made)
        if part.writes and is_direct and not part.path:
            self._names[step.frame, part.writes[-1]] = x, self._maker(x), made
        base = getattr(x, "base", None)
        if part.adds and id(base) in self._makers and len(part.writes) == 1:  # through a view
            self._own(base, self._add(self._makers[id(base)][1].name, base, place, [made]))
            self.made[-1].adds = True
        made.source = part.source
        self._note_setting(made, step)
        return made

    def _note_setting(self, made: Made, step: Step) -> None:
        file, caller = step.statement.file, step.caller
        made.loop = (file, step.statement.loop) if step.statement.loop else None
        if caller and caller.statement.parts:
            made.called_from = caller.statement.file, caller.statement.parts[0].line

    def with_value(self, numbers: Array) -> Made | None:
        """The last array that was made with these numbers."""
        along = projected(numbers)
        same = (m for m in reversed(self.made) if m.size == numbers.size and m.place[1])
        return next((m for m in same if np.allclose(m.along, along, 1e-9, 0, equal_nan=True)), None)


def ancestors(starts: Iterable[Made], through: Callable[[Made], Any] = bool) -> set[Made]:
    """These, and all that feeds them by way of arrays that pass a test."""
    found = set(starts)
    stack = list(found)
    while stack:
        new = [parent for parent in stack.pop().parents if parent not in found and through(parent)]
        found.update(new)
        stack += new
    return found
