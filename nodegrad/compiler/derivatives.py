"""The derivatives of a user's function as native code, recorded anew whenever that is needed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.function import Array, NativeFunction
from nodegrad.compiler.tracing.arguments import Arguments
from nodegrad.compiler.tracing.recording import MOST_NODES
from nodegrad.compiler.tracing.stand_ins import StandIn
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.compiler.tracing.trial import record_faithfully
from nodegrad.engine import Value
from nodegrad.engine.node import holds_nodes
from nodegrad.engine.scopes import Scope, enclosing, scopes

Shape = tuple[int, ...]

_MOST_VERSIONS = 16
_NO_ARGUMENTS = Arguments(((), {}), baked=False)


class _Version(NamedTuple):
    function: NativeFunction
    shape: Shape
    surroundings: Surroundings
    objects: list[Any]  # kept alive, since the key holds their ids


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
        self.baked = False
        self.lock = threading.RLock()

    def __call__(self, x: Array, args: Any, named: Any) -> tuple[Shape, Array] | None:
        """None if there are nodes among the arguments, since the results must then be nodes."""
        arguments = Arguments((args, named), self.baked) if args or named else _NO_ARGUMENTS
        if arguments.objects and holds_nodes(arguments.objects):
            return None
        key = x.ndim, x.shape[-1:], arguments.form
        version = self.versions.get(key)
        if version is None or not version.surroundings.unchanged():
            try:
                version = self._add_version(key, x, arguments)
            except CannotCompile:
                if self.baked or not arguments.numbers.size:
                    raise
                self.baked = True
                return self(x, args, named)
        if scopes and enclosing(version.function.outside):  # a derivative of another thread
            return None
        if x.ndim == 2:
            return version.shape, version.function.many(
                x, arguments.numbers, lambda row: self.eagerly(x[row], args, named)[1]
            )
        flat = version.function.one(x, arguments.numbers)
        return self.eagerly(x, args, named) if flat is None else (version.shape, flat)

    def _add_version(self, key: Hashable, x: Array, arguments: Arguments) -> _Version:
        version = self._compile(x[0] if x.ndim == 2 else x, arguments, batch=x.ndim == 2)
        with self.lock:
            self.versions[key] = version
            if len(self.versions) > _MOST_VERSIONS:
                del self.versions[next(iter(self.versions))]
        return version

    def _compile(self, point: Array, arguments: Arguments, batch: bool) -> _Version:
        if point.size + arguments.numbers.size > MOST_NODES:
            raise CannotCompile(f"the function has more than {MOST_NODES:,} inputs")
        shapes = []

        def run(leaves: list[Value], args_and_named: Any) -> list[Any]:
            x: Any = np.array(leaves) if point.ndim else leaves[0]
            with np.errstate(all="ignore"):  # outside the domain, eager code takes over and warns
                results = Scope(set(leaves), like_numpy=True).run(self.results, x, *args_and_named)
            shapes.append(results.shape)
            return list(results.flat)

        leaves = [Value(number) for number in point.flat]
        given = [Value(number) for number in arguments.numbers]
        recording, surroundings = record_faithfully(
            (self.f, *arguments.objects),
            lambda: run([Value(number) for number in point.flat], arguments.given),
            lambda: run(leaves, arguments.rebuilt(map(StandIn, given))),
            leaves + given,
            may_count_calls=True,
        )

        lowered, outside = recording.lower(leaves, given, leaves)
        values = [lowered.symbols[root] for root in lowered.tape.roots]
        # Eager code refuses a NaN in x, even where nothing depends on it.
        lowered.risky += lowered.symbols[: len(leaves)]
        results = values * self.with_values + lowered.jacobian(range(len(leaves)))
        function = NativeFunction(lowered, results, len(given), outside, batch)
        return _Version(function, shapes[-1], surroundings, arguments.objects)
