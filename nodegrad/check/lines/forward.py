"""The true gradients of the forward run's arrays, found by nudging each as it appears."""

from __future__ import annotations

import ast
import copy
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from types import CodeType, FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.check.lines.statements import Part, called
from nodegrad.check.lines.tracer import (
    DIRECTIONS,
    Step,
    Tracer,
    arguments,
    as_numbers,
    directions,
    projected,
)
from nodegrad.engine.primitives import NO_ANSWER

Array = NDArray[Any]
Cost = Callable[[], float]

_STEPS_TO_SPEND = 2_000_000  # over all reruns, which is some seconds
_NUDGES_AN_ARRAY = 14  # each takes 6 calls
_NOT_TWICE = {"pop", "popleft", "next", "append", "rand", "randn", "random", "normal", "binomial"}


@dataclass(eq=False)
class Spot:
    """An array of the forward run: an argument, a statement's output, or a term inside one."""

    step: int
    kind: str
    index: int  # among the arguments or the outputs
    file: str
    line: int
    name: str
    values: Array
    memory: Hashable  # the same for each use of one array
    term: int = -1
    row: tuple[int, int] | None = None  # if `values` is one row of the array: which, of how many


@dataclass(eq=False)
class Truth:
    """A gradient along the random directions. A partial one counts only some uses of its array."""

    spot: Spot
    along: Array
    error: float
    is_partial: bool = False


def _memory(x: Any, numbers: Array) -> Hashable:
    return (numbers.ctypes.data, numbers.shape, numbers.strides) if numbers.ndim else id(x)


def _spot(
    step: int, kind: str, index: int, place: tuple[str, int], name: str, x: Any
) -> Spot | None:
    numbers = as_numbers(x)
    if numbers is None or numbers.dtype.kind != "f":
        return None
    return Spot(step, kind, index, *place, name, numbers.copy(), _memory(x, numbers))


class _Survey(Tracer):
    """Lists the arrays. Of one that is filled in piece by piece, only the last state counts."""

    def __init__(self, home: str) -> None:
        super().__init__(home)
        self.spots: dict[Hashable, Spot] = {}
        self.simple_steps: set[int] = set()
        self.sources: dict[str, set[str]] = {}  # the expressions that each name is given
        self.alive: list[Any] = []  # so that no memory is used again for another array
        self.seen: set[Hashable] = set()

    def _add(self, key: Hashable, spot: Spot | None, x: Any, if_new: bool) -> None:
        if spot and not (if_new and spot.memory in self.seen):
            self.spots[key] = spot
            self.seen.add(spot.memory)
            self.alive.append(x)

    def entered(self, frame: FrameType) -> None:
        place = frame.f_code.co_filename, frame.f_code.co_firstlineno
        for k, (name, x) in enumerate(arguments(frame)):
            spot = _spot(self.count, "argument", k, place, name, x) if np.ndim(x) else None
            self._add((self.count, "argument", k), spot, x, if_new=True)

    def started(self, step: Step) -> None:
        step.look_before()

    def finished(self, step: Step, returned: Any) -> None:
        for part in step.statement.parts:
            self.sources.setdefault(part.name, set()).add(part.source)
        if step.inner <= 3:  # what it calls is small enough to call again
            self.simple_steps.add(step.number)
        for k, (part, name, x, is_direct) in enumerate(step.outputs(returned)):
            spot = _spot(step.number, "output", k, (step.statement.file, part.line), name, x)
            is_piecewise = not is_direct and (part.target is not None or step.statement.mutates)
            is_alias = not is_piecewise and not part.adds and (part.is_move or not part.target)
            self._add((part, id(x)) if is_piecewise else (step.number, k), spot, x, is_alias)


@functools.lru_cache(maxsize=1024)
def _tapped(part: Part) -> tuple[CodeType, list[str]] | None:
    """The part's expression with each term passed through `__tap__(k, term)`, and those terms."""
    calls = {called(node) for node in ast.walk(part.value) if isinstance(node, ast.Call)}
    if part.is_shared or part.is_move or calls & _NOT_TWICE:
        return None
    terms: list[str] = []

    def tap(node: Any, is_whole: bool = False) -> Any:
        text = ast.unparse(node)
        if isinstance(node, ast.BinOp):
            node.left, node.right = tap(node.left), tap(node.right)
        elif isinstance(node, ast.UnaryOp):
            node.operand = tap(node.operand)
        elif isinstance(node, ast.Call):
            node.args = list(map(tap, node.args))
            if isinstance(node.func, ast.Attribute):
                node.func.value = tap(node.func.value)
        elif isinstance(node, (ast.Tuple, ast.List)):
            node.elts = list(map(tap, node.elts))
        elif isinstance(node, (ast.Attribute, ast.Subscript)):
            node.value = tap(node.value)
        if is_whole or isinstance(node, (ast.Constant, ast.Starred)):
            return node
        terms.append(text)
        return ast.Call(ast.Name("__tap__", ast.Load()), [ast.Constant(len(terms) - 1), node], [])

    tree = ast.Expression(tap(copy.deepcopy(part.value), is_whole=True))
    return compile(ast.fix_missing_locations(tree), "<nodegrad>", "eval"), terms


def _value_with(step: Step, part: Part, tap: Callable[[int, Any], Any]) -> Any:
    """What the part would come to, if each of its terms went through `tap`."""
    tapped = _tapped(part)
    if not tapped:
        return None
    try:
        return eval(tapped[0], {**step.frame.f_globals, **step.frame.f_locals, "__tap__": tap})
    except Exception:
        return None


class _TermSurvey(_Survey):
    """Also lists the terms inside statements, which a backward pass often gives names to."""

    def __init__(self, home: str, steps: Collection[int]) -> None:
        super().__init__(home)
        self.steps = steps

    def started(self, step: Step) -> None:
        super().started(step)
        for index, part in enumerate(step.statement.parts if step.number in self.steps else ()):
            _value_with(step, part, functools.partial(self._note, step, index))

    def _note(self, step: Step, index: int, term: int, x: Any) -> Any:
        part = step.statement.parts[index]
        name = (_tapped(part) or (None, []))[1][term]
        if spot := _spot(step.number, "term", index, (step.statement.file, part.line), name, x):
            spot.term, self.spots[step.number, index, term] = term, spot
            self.alive.append(x)
        return x


class _Nudge(Tracer):
    """A run in which one spot is moved by `amount`."""

    def __init__(self, home: str, spot: Spot, amount: Array, centre: float) -> None:
        super().__init__(home)
        self.spot, self.amount, self.centre = spot, amount, centre
        self.undo: Callable[[], object] | None = None
        self.extra = 0.0  # for the cost itself, which once returned cannot be changed

    def cost(self, cost: Cost) -> float:
        try:
            found = self.run(cost)
        except NO_ANSWER:
            return np.nan
        finally:
            if self.undo:  # the array may be a view of the user's data
                self.undo()
        return float(found) + self.extra if not self.is_on else np.nan

    def entered(self, frame: FrameType) -> None:
        if self.spot.kind == "argument" and self.count == self.spot.step:
            for k, (name, x) in enumerate(arguments(frame)):
                if (k, name) == (self.spot.index, self.spot.name):
                    self._move(x)

    def started(self, step: Step) -> None:
        if step.number != self.spot.step:
            return
        step.look_before()
        if self.spot.kind == "term":  # a nudge to a term is one to the statement's output
            part = step.statement.parts[self.spot.index]
            moved, plain = (as_numbers(_value_with(step, part, tap)) for tap in (self._tap, _as_is))
            self.amount = np.array(np.nan) if moved is None or plain is None else moved - plain

    def _tap(self, term: int, x: Any) -> Any:
        if term != self.spot.term:
            return x
        return x + (x.new_tensor(self.amount) if hasattr(x, "new_tensor") else self.amount)

    def finished(self, step: Step, returned: Any) -> None:
        if step.number != self.spot.step or self.spot.kind == "argument":
            return
        outputs = list(step.outputs(returned))
        if self.spot.kind == "output":
            part, _, x, _ = outputs[self.spot.index]
        else:
            part = step.statement.parts[self.spot.index]
            x = next((out.thing for out in outputs if out.part is part and out.is_direct), None)
        if x is not None and not np.isscalar(x):
            self._move(x)
        elif part.target and not part.path:
            self._assign(step.frame, part.target)
        elif x == self.centre:
            self.extra, self.is_on = float(self.amount), False

    def _move(self, x: Any) -> None:
        numbers = as_numbers(x)
        if numbers is not None and numbers.flags.writeable and numbers.dtype.kind == "f":
            self.undo = functools.partial(np.copyto, numbers, numbers.copy())
            numbers += np.nan_to_num(self.amount) if np.isfinite(self.amount).any() else np.nan
            self.is_on = False

    def _assign(self, frame: FrameType, target: ast.expr) -> None:
        names = {**frame.f_globals, **frame.f_locals, "__amount__": self.amount[()]}
        exec(f"{ast.unparse(target)} = {ast.unparse(target)} + __amount__", names)
        if isinstance(target, ast.Name):
            frame.f_locals[target.id] = names[target.id]
        self.is_on = False


def _as_is(term: int, x: Any) -> Any:
    return x


class ForwardRun:
    def __init__(self, cost: Cost, home: str) -> None:
        self.cost, self.home = cost, home
        first = _Survey(home)
        self.centre = first.run(cost)
        second = _TermSurvey(home, _thinned_steps(first))
        is_harmless = second.run(cost) == self.centre and second.count == first.count
        self.spots = list((second if is_harmless else first).spots.values())
        self.most_nudges = min(
            _NUDGES_AN_ARRAY * len(first.spots), max(30, _STEPS_TO_SPEND // (6 * first.count + 600))
        )
        self.is_thinned, self.sources = False, first.sources
        self._by_size: dict[int, list[Spot]] = defaultdict(list)
        for spot in self.spots:
            self._by_size[spot.values.size].append(spot)
        self._values = functools.cache(
            lambda size: np.array([projected(spot.values) for spot in self._by_size[size]])
        )
        self._slope = functools.cache(
            lambda spot, k: self.slope(spot, directions(spot.values.size)[k])
        )
        self._matters: dict[Hashable, bool] = {}

    def has_computed(self, size: int, along: Array) -> bool:
        """Whether an array is a value that the cost depends on. f may compute gradients too."""
        if not self._by_size[size] or not along.any():
            return False
        is_equal = (abs(self._values(size) - along) <= 1e-12 * abs(along)).all(axis=1)
        for spot in [self._by_size[size][k] for k in np.flatnonzero(is_equal)[:3]]:
            place = spot.file, spot.line, spot.name
            if place not in self._matters:
                self._matters[place] = abs(self._slope(spot, 0)[0]) > 0
            if self._matters[place]:
                return True
        return False

    def slope(self, spot: Spot, direction: Array) -> tuple[float, float]:
        """The cost's slope as the array moves in a direction, and the rounding in that."""
        sizes = abs(spot.values[np.isfinite(spot.values) & (spot.values != 0)])
        eps = float(np.finfo(spot.values.dtype).eps)
        step = eps**0.4 * (float(np.quantile(sizes, 0.4)) if sizes.size else 1.0)
        amount = (step * direction).reshape(spot.values.shape).astype(spot.values.dtype)
        if spot.row:
            amount = np.multiply.outer(np.arange(spot.row[1]) == spot.row[0], amount)
        up, down = (
            _Nudge(self.home, spot, x, self.centre).cost(self.cost) for x in (amount, -amount)
        )
        slope = (up - down) / (2 * step)
        return slope, 20 * eps * abs(self.centre) / step + 3 * eps**0.4 * abs(slope)

    def truths(self, sizes: Collection[int]) -> list[Truth]:
        """The gradients of the arrays of these sizes, and of some of their uses alone."""
        wanted = [spot for spot in self.spots if spot.values.size in sizes]
        # A backward pass may take one sample at a time where the forward pass took them all.
        unmatched = set(sizes) - {spot.values.size for spot in wanted}
        wanted += [row for spot in self.spots for row in _rows(spot, unmatched)]
        self.is_thinned = len(wanted) > self.most_nudges
        by_memory: dict[Hashable, list[Truth]] = defaultdict(list)
        for spot in _evenly(wanted, self.most_nudges):
            found = []
            for k in range(DIRECTIONS):
                found.append(self._slope(spot, k))
                if not abs(found[0][0]) > 0:  # the cost does not depend on it
                    break
            else:
                along, errors = np.array(found).T
                if np.isfinite(along).all():
                    by_memory[spot.memory].append(Truth(spot, along, errors.max()))
        return [truth for group in by_memory.values() for truth in _with_sums(group)]


def _rows(spot: Spot, sizes: Collection[int]) -> Iterator[Spot]:
    if spot.kind != "term" and spot.values.ndim > 1 and spot.values[0].size in sizes:
        for k, values in enumerate(spot.values):
            yield replace(spot, values=values, memory=(spot.memory, k), row=(k, len(spot.values)))


def _thinned_steps(survey: _Survey, most: int = 3000) -> set[int]:
    steps = sorted(survey.simple_steps)
    return set(steps if len(steps) <= most else steps[: most // 2] + steps[-most // 2 :])


def _evenly(spots: list[Spot], most: int) -> list[Spot]:
    """Within a budget: of each place in a loop, its last and first turns before the others."""
    turns: dict[Hashable, list[Spot]] = defaultdict(list)
    for spot in spots:
        turns[spot.file, spot.line, spot.name, spot.kind].append(spot)
    rank = {
        spot: min(len(group) - 1 - k, 2 * k + 1) + (spot.kind == "term")
        for group in turns.values()
        for k, spot in enumerate(group)
    }
    kept = set(sorted(spots, key=rank.__getitem__)[:most])
    return [spot for spot in spots if spot in kept]


def _with_sums(group: list[Truth]) -> Iterator[Truth]:
    """One array's truths, and the sums over its uses that a backward pass might form."""
    wholes = [truth for truth in group if truth.spot.kind != "term"]
    uses = [truth for truth in group if truth.spot.kind == "term"]
    yield from wholes
    sets: list[Any] = [uses[k:] for k in range(len(uses))] + [uses[:k] for k in range(1, len(uses))]
    if len(uses) <= 6:
        sets = [s for n in range(1, len(uses) + 1) for s in itertools.combinations(uses, n)]
    else:
        sets += [[use] for use in uses]
    for chosen in sets:
        along, error = np.sum([use.along for use in chosen], 0), sum(use.error for use in chosen)
        if not any((abs(along - whole.along) <= error + whole.error).all() for whole in wholes):
            is_partial = bool(wholes) or len(chosen) < len(uses)
            yield Truth((wholes or chosen)[0].spot, along, error, is_partial)
