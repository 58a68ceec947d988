"""Recording one run of a user's function, and refusing what a recording would get wrong."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any, NoReturn

import numpy as np

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.tracing.stand_ins import TESTS, Condition, StandIn
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine import Value
from nodegrad.engine.apply import apply
from nodegrad.engine.modes import Watcher, with_grad
from nodegrad.engine.node import has_closure, is_leaf, number_of, operands
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op import Op
from nodegrad.engine.scopes import enclosing, through_poles
from nodegrad.engine.topological import in_order
from nodegrad.graph.gradients import as_node
from nodegrad.graph.lowering import Lowered
from nodegrad.graph.tape import Tape
from nodegrad.support.origins import is_library

MOST_NODES = 100_000


def _constant_op(name: str, forward: Callable[..., Any], inputs: int) -> Op:
    return Op(name, forward, *[0.0] * inputs, flat=True, never_raises=True)


def _comparison(test: Callable[[Any, Any], Any]) -> Op:
    return _constant_op(test.__name__, lambda m, a, b: m.where(test(a, b), 1.0, 0.0), 2)


_COMPARISONS = {test: _comparison(test) for test in TESTS}
_DETACH = _constant_op("detach", lambda m, x: x, 1)


class Recording(Watcher):
    """The nodes that a function makes, in order."""

    is_compiling = True

    def __init__(self) -> None:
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
        used = chain(
            *(operands(node)[0] for node in self.nodes), self.copies.values(), self.outputs
        )
        known = {None, *inputs, *self.nodes}
        outside = [node for node in dict.fromkeys(used) if node not in known]
        tape = Tape(*self.outputs, leaves=[*inputs, *outside], order=self.nodes)
        for leaf, source in self.copies.items():
            if (i := tape.index.get(leaf)) is not None:
                tape.ops[i], tape.inputs[i] = _DETACH, (tape.index[source],)
                tape.operands[i] = (tape.values[i],)
        return tape, outside

    def lower(
        self, lanes: Sequence[Value], shared: Sequence[Value], variables: Collection[Value]
    ) -> tuple[Lowered, list[Value]]:
        """The program, and the nodes after `shared` that it reads afresh at each call."""
        tape, outside = self.tape([*lanes, *shared])
        earlier = in_order(node for node in outside if not is_leaf(node))
        if earlier and not set(variables).isdisjoint(earlier):
            raise CannotCompile("it uses a node that was computed earlier from the parameters")
        positions = [tape.index[x] for x in variables]
        if has_closure(variables):
            raise CannotCompile("a parameter has a _backward closure of its own")
        return Lowered(tape, len(lanes), len(shared) + len(outside), positions, expand_op), outside

    def apply(self, op: Op, operands: Sequence[Any], proceed: Callable[..., Any]) -> Any:
        try:
            result = proceed(op, [x.node if isinstance(x, StandIn) else x for x in operands])
        except (ArithmeticError, ValueError):
            if not all(map(is_number, operands)):
                self._note("catches a domain error, which is a branch on a value")
            raise
        is_node = any(isinstance(x, Value) for x in operands)
        return StandIn(result) if isinstance(result, Value) and not is_node else result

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
            self.refusal = CannotCompile(f"the graph has more than {MOST_NODES:,} nodes")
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
            f"`{linecache.getline(file, line).strip()}`. Choose between values with nodegrad.where "
            "or nodegrad.maximum, stop a gradient with .detach(), or pass jit=False"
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
        recording.run(function)
        if around.draws() != draws:
            raise CannotCompile(
                "the function draws random numbers, which a recording would freeze: draw them "
                "outside it and pass them in"
            )
        if not around.unchanged():
            after = Surroundings(*around.roots, asked=True)
            if not may_count_calls or not after.nodes.isdisjoint([*recording.nodes, *inputs]):
                raise CannotCompile("the function changes its own state each time it is called")
    except BaseException:
        around.restore()
        raise
    return recording


def _as_output(x: Any) -> Value:
    return x.node if isinstance(x, StandIn) else as_node(x, None)


def expand_op(op: Op, function: Callable[..., Any], numbers: Sequence[float]) -> Tape:
    leaves, recording = [as_node(number, None) for number in numbers], Recording()
    try:
        through_poles(lambda: recording.run(lambda: [function(*map(StandIn, leaves))]))
    except CannotCompile as refusal:
        raise CannotCompile(
            f"the op {op.name} works on plain floats only; write it with operators and nodegrad "
            f"functions, not with math or if. {refusal}"
        ) from None
    return recording.tape(leaves)[0]
