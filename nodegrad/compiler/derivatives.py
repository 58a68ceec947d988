"""The derivatives of a user's function as native code, recorded anew whenever that is needed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nodegrad.arrays import NodeArray
from nodegrad.compiler import CannotCompile, Mismatch, Unavailable
from nodegrad.compiler.agreement import require_agreement
from nodegrad.compiler.cost import Budget, Cost
from nodegrad.compiler.function import Array, NativeFunction
from nodegrad.compiler.llvm import machine
from nodegrad.compiler.tracing.arguments import Arguments
from nodegrad.compiler.tracing.recording import MOST_NODES, record
from nodegrad.compiler.tracing.stand_ins import StandIn
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine import Value
from nodegrad.engine.node import holds_nodes
from nodegrad.engine.scopes import Scope, enclosing, scopes

Shape = tuple[int, ...]

_MOST_VERSIONS = 16
_FREE_RECORDINGS = 4
_EAGER_CALL = 4e-5  # seconds, beside the graph's own
_NO_ARGUMENTS = Arguments(((), {}), baked=False)


@dataclass(slots=True)
class _Version:
    function: NativeFunction
    shape: Shape
    around: Surroundings  # it also keeps alive the arguments whose ids are in the key
    eager_seconds: float
    next_check: int
    calls: int = 0


class Compiled:
    """Gives what `eagerly` gives: the shape of the results, and a flat row for each point."""

    def __init__(
        self,
        f: Callable[..., Any],
        results: Callable[[Any, Any, Any], Any],
        eagerly: Callable[[Array, Any, Any], tuple[Shape, Array]],
        with_values: bool,
    ) -> None:
        self.f, self.results, self.eagerly, self.with_values = f, results, eagerly, with_values
        self.versions: dict[Hashable, _Version] = {}
        self.baked = self.given_up = False
        self.budget, self.cost = Budget(_FREE_RECORDINGS), Cost([])
        self.lock = threading.RLock()

    def __call__(self, x: Array, args: Any, named: Any) -> tuple[Shape, Array] | None:
        """None where eager code has to do it, as when there are nodes among the arguments."""
        arguments = Arguments((args, named), self.baked) if args or named else _NO_ARGUMENTS
        if self.given_up or (arguments.objects and holds_nodes(arguments.objects)):
            return None
        version = self.versions.get((x.ndim, x.shape[-1:], arguments.form))
        if version is None or not version.around.unchanged():
            version = self._new_version(x, args, named)
            if version is None:
                return None
            arguments = Arguments((args, named), self.baked)
        if scopes and enclosing(version.function.outside):  # a derivative of another thread
            return None
        flat: Array | None
        if x.ndim == 2:
            flat = version.function.many(
                x, arguments.numbers, lambda row: self.eagerly(x[row], args, named)[1]
            )
            self.budget.credit += version.eager_seconds * len(x)
        else:
            flat = version.function.one(x, arguments.numbers)
            self.budget.credit += version.eager_seconds
        version.calls += 1
        if version.calls >= version.next_check:
            self._check(version, x, flat, args, named)
        return None if flat is None else (version.shape, flat)

    def _check(self, version: _Version, x: Array, flat: Array | None, *given: Any) -> None:
        """Compare with eager code, at ever longer intervals. In a batch, each time at a new row."""
        if flat is None:
            return
        row = -version.calls % len(x) if x.ndim == 2 else ...
        try:
            if np.isfinite(flat[row]).all():
                require_agreement(flat[row], lambda: self.eagerly(x[row], *given)[1])
        except BaseException:
            self.versions = {key: v for key, v in self.versions.items() if v is not version}
            raise
        version.next_check = 4 * version.calls
        if not version.around.unchanged():  # the function counts its calls
            version.around = Surroundings(*version.around.roots, asked=True)

    def _new_version(self, x: Array, args: Any, named: Any) -> _Version | None:
        rows = len(x) if x.ndim == 2 else 1
        eager_seconds = rows * (_EAGER_CALL + self.cost.eager)
        if eager_seconds < self.cost.recording and not self.budget.grants(self.cost.recording):
            self.budget.waited(eager_seconds)
            return None
        arguments = Arguments((args, named), self.baked)
        try:
            version = self._compile(x[0] if x.ndim == 2 else x, arguments, batch=x.ndim == 2)
        except CannotCompile as refusal:
            if not isinstance(refusal, Unavailable) and not self.baked and arguments.numbers.size:
                self.baked = True
                self.budget.free += 1
                return self._new_version(x, args, named)
            self.budget.free += 1  # so that the next call is refused in the same words
            self.budget.fall_back(refusal, asked=True)
            self.given_up = True
            return None
        if version.around.seconds > rows * version.eager_seconds:
            self.budget.warn("watching the arrays that it uses would take longer than running it")
            self.given_up = True
            return None
        with self.lock:
            self.versions[x.ndim, x.shape[-1:], arguments.form] = version
            if len(self.versions) > _MOST_VERSIONS:
                del self.versions[next(iter(self.versions))]
        return version

    def _compile(self, point: Array, arguments: Arguments, batch: bool) -> _Version:
        machine.host()  # without LLVM, nothing else matters
        if point.size + arguments.numbers.size > MOST_NODES:
            raise CannotCompile(f"the function has more than {MOST_NODES:,} inputs")

        def run() -> list[Any]:
            x: Any = np.array(leaves).view(NodeArray) if point.ndim else leaves[0]
            args, named = arguments.rebuilt(map(StandIn, given))
            return list(Scope(set(leaves), like_numpy=True).run(self.results, x, args, named).flat)

        with np.errstate(all="ignore"):  # outside the domain, the call itself goes eager and warns
            # The eager run comes first: it raises the function's own errors, and fills its caches.
            shape, expected = self.eagerly(point, *arguments.given)
            leaves, given = list(map(Value, point.flat)), list(map(Value, arguments.numbers))
            around = Surroundings(self.f, *arguments.objects, asked=True)
            recording = record(run, around, leaves + given, may_count_calls=True)
        if not around.unchanged():
            around = Surroundings(*around.roots, asked=True)
        self.cost = Cost(recording.outputs)

        lowered, outside = recording.lower(leaves, given, leaves)
        values = [lowered.symbols[root] for root in lowered.tape.roots]
        # Eager code refuses a NaN in x, even where nothing depends on it.
        lowered.risky += lowered.symbols[: len(leaves)]
        results = values * self.with_values + lowered.jacobian(range(len(leaves)))
        if len(results) != len(expected):
            raise Mismatch("the function is not deterministic: its number of results changes")
        function = NativeFunction(lowered, results, len(given), outside, batch)
        if batch:
            found = function.many(point[None], arguments.numbers, lambda _: np.nan)[0]
        else:
            found = np.asarray(function.one(point, arguments.numbers), float)
        if np.isfinite(found).all():
            require_agreement(found, lambda: self.eagerly(point, *arguments.given)[1], expected)
        return _Version(function, shape, around, _EAGER_CALL + self.cost.eager, 1 if batch else 4)
