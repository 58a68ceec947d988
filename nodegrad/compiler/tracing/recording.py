"""Recording one run of a user's function, and refusing what a recording would get wrong."""

from __future__ import annotations

import linecache
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from nodegrad.compiler import CannotCompile, ChangesState
from nodegrad.compiler.cost import eager_seconds
from nodegrad.compiler.tracing.stand_ins import TESTS, Condition, StandIn
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine import Value, functions, ops
from nodegrad.engine.apply import apply
from nodegrad.engine.functions import NODES
from nodegrad.engine.modes import Watcher, with_grad
from nodegrad.engine.node import new_leaf, number_of, operands
from nodegrad.engine.noise import Stream, held
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op import Op
from nodegrad.engine.scopes import enclosing, through_poles
from nodegrad.graph.gradients import as_node
from nodegrad.graph.tape import Tape
from nodegrad.support.origins import is_library

MOST_NODES = 1_000_000
TOO_LARGE = (
    f"the graph has more than {MOST_NODES:,} nodes or inputs. If it is a sum over data, write it "
    "for one row, and pass the data as rows="
)
_STAND_INS = frozenset((StandIn, Condition))


def _constant_op(name: str, forward: Callable[..., Any], inputs: int) -> Op:
    return Op(name, forward, *[0.0] * inputs, flat=True, never_raises=True)


def _comparison(test: Callable[[Any, Any], Any]) -> Op:
    return _constant_op(test.__name__, lambda m, a, b: m.where(test(a, b), 1.0, 0.0), 2)


def _holds(m: Any, x: Any, was: Any) -> Any:
    return m.where(x == was, 0.0, math.nan)


_COMPARISONS = {test: _comparison(test) for test in TESTS}
DETACH, _DATA = (_constant_op(name, lambda m, x: x, 1) for name in ("detach", "data"))
# It leaves its domain where x is not what it was, and so hands the call back to eager code.
_GUARD = Op("guard", _holds, 0.0, 0.0, flat=True)
GIVE_NUMBERS = {*_COMPARISONS.values(), _DATA, _GUARD}


class Recording(Watcher):
    """The nodes that a function makes, in order.

    `outcomes` is what its branches came to, which tells this path from any other.
    """

    is_compiling = True

    def __init__(self, may_branch: bool = True) -> None:
        self.may_branch = may_branch
        self.outcomes: dict[Value, float] = {}
        self.draws: dict[Stream, list[Value]] = {}
        self.lookups: set[Value] = set()  # sums in which all terms but one are 0
        self.cost_of_lookups = 0.0  # which eager code does not have
        self._one_hot: dict[tuple[Value, int], list[Any]] = {}
        self.nodes: list[Value] = []
        self.copies: dict[Value, Value] = {}  # leaves that take their number from another node
        self.outputs: list[Value] = []
        self.refusal: CannotCompile | None = None

    def run(self, function: Callable[[], Sequence[Any]]) -> None:
        """Record `function`, which is known to work on plain numbers."""
        try:
            self.outputs = with_grad(lambda: list(map(_as_output, function())), self)
        except Exception as error:
            reason = f"the function works eagerly but not while it is recorded: {error!r}"
            raise self.refusal or CannotCompile(reason) from error
        if self.refusal:  # the function caught it
            raise self.refusal

    def tape(self, inputs: Sequence[Value]) -> tuple[Tape, list[Value]]:
        """It starts with the inputs, then the other nodes that the run used but did not make."""
        used = [x for node in self.nodes for x in operands(node)[0]]
        used += [*self.copies.values(), *self.outputs]
        known = {None, *inputs, *self.nodes}
        outside = [node for node in dict.fromkeys(used) if node not in known]
        tape = Tape(*self.outputs, leaves=[*inputs, *outside], order=self.nodes)
        for leaf, source in self.copies.items():
            if (i := tape.index.get(leaf)) is not None:
                tape.ops[i], tape.inputs[i] = DETACH, (tape.index[source],)
                tape.operands[i] = (tape.values[i],)
        return tape, outside

    def apply(self, op: Op, operands: Sequence[Any], proceed: Callable[..., Any]) -> Any:
        is_plain = _STAND_INS.isdisjoint(map(type, operands))
        given = operands if is_plain else [x.node if type(x) in _STAND_INS else x for x in operands]
        try:
            result = proceed(op, given)
        except (ArithmeticError, ValueError):
            if not all(map(is_number, operands)):
                self._note("catches a domain error, which is a branch on a value")
            raise
        return (
            result if is_plain or any(isinstance(x, Value) for x in operands) else StandIn(result)
        )

    def guard(self, node: Value, what: str) -> float:
        """The node's number, on which the program is about to branch."""
        if not self.may_branch:
            self.escape(what)
        if node not in self.outcomes:
            self.outcomes[node] = number_of(node)
            apply(_GUARD, (node, number_of(node)))
        return self.outcomes[node]

    def require(self, condition: StandIn) -> None:
        apply(_GUARD, (condition, 1.0))

    def read(self, node: Any) -> Any:
        return StandIn(apply(_DATA, [node]))

    def take(self, entries: Sequence[Any], index: Any) -> Any:
        """A weighted sum, so that it needs no memory access that an index could lead astray."""
        if not all(isinstance(x, (Value, StandIn)) or is_number(x) for x in entries):
            return entries[int(index)]
        position = index if isinstance(index, StandIn) else self.read(index)
        key, size = (position.node, len(entries)), len(entries)
        if key not in self._one_hot:
            ahead = NODES.where(position < 0, NODES.add(position, size), position)
            self._one_hot[key] = [self.compare(operator.eq, ahead, k) for k in range(size)]
            self.require(functions.sum(self._one_hot[key]))
            self.cost_of_lookups += eager_seconds([2] * size + [size])
        self.cost_of_lookups += eager_seconds([2 * size])
        found = apply(ops.DOT, [*entries, *self._one_hot[key]])
        self.lookups.add(found.node if isinstance(found, StandIn) else found)
        return found

    def draw(self, stream: Stream, numbers: list[float]) -> list[Any]:
        leaves = [new_leaf(Value, x) for x in numbers]
        self.draws.setdefault(stream, []).extend(leaves)
        return list(map(StandIn, leaves))

    def compare(self, test: Callable[..., Any], a: Any, b: Any, in_array: bool = False) -> Any:
        if not isinstance(b, (Value, StandIn)) and not is_number(b):
            return NotImplemented
        result = apply(_COMPARISONS[test], (a, b))
        is_numpys = in_array or any(isinstance(x, np.generic) for x in (a, b))
        kind = np.bool_ if is_numpys or enclosing((a, b), like_numpy=True) else bool
        return Condition(result.node if isinstance(result, StandIn) else result, kind)

    def start(self, leaf: Value, data: Any) -> Any:
        if not isinstance(data, StandIn):
            return data
        self.copies[leaf] = data.node
        return number_of(data.node)

    def made(self, node: Value, copy_of: Any = None) -> None:
        self.nodes.append(node)
        if copy_of is not None:
            self.copies[node] = copy_of
        if len(self.nodes) > MOST_NODES:
            self.refusal = CannotCompile(TOO_LARGE)
            raise self.refusal

    def escape(self, what: str) -> NoReturn:
        raise self._note(what)

    def _note(self, what: str) -> CannotCompile:
        frame = sys._getframe()
        while frame.f_back and is_library(frame.f_globals.get("__name__")):
            frame = frame.f_back
        file, line = frame.f_code.co_filename, frame.f_lineno
        self.refusal = self.refusal or CannotCompile(
            f"{file}:{line} {what}, which compiled code cannot follow: "
            f"`{linecache.getline(file, line).strip()}`. Compute with NumPy's or nodegrad's "
            "functions, move the line out of the compiled function, or pass jit=False"
        )
        return self.refusal


def record(
    function: Callable[[], Sequence[Any]],
    around: Surroundings,
    inputs: Sequence[Value],
    may_count_calls: bool = False,
) -> Recording:
    """With `may_count_calls`, the function may change things, so long as it keeps no nodes."""
    recording, draws = Recording(), around.draws()
    try:
        held(lambda: recording.run(function))
        if around.draws() != draws:
            raise CannotCompile(
                "the function draws random numbers, which a recording would freeze: draw them "
                "outside it and pass them in"
            )
        if not around.unchanged():
            after = Surroundings(*around.roots, asked=True)
            if not may_count_calls or not after.nodes.isdisjoint([*recording.nodes, *inputs]):
                raise ChangesState("the function changes its own state each time it is called")
    except BaseException:
        around.restore()
        raise
    return recording


def _as_output(x: Any) -> Value:
    return x.node if isinstance(x, StandIn) else as_node(x, None)


def expand_op(op: Op, function: Callable[..., Any], numbers: Sequence[float]) -> Tape:
    leaves, recording = [as_node(number, None) for number in numbers], Recording(may_branch=False)
    try:
        through_poles(lambda: recording.run(lambda: [function(*map(StandIn, leaves))]))
    except CannotCompile as refusal:
        raise CannotCompile(
            f"the op {op.name} works on plain floats only; write it with operators and nodegrad "
            f"functions, not with math or if. {refusal}"
        ) from None
    return recording.tape(leaves)[0]
