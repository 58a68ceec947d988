"""Running a user's function as native code: when to record it anew, and when to check it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from nodegrad.compiler import CannotCompile, Mismatch, Unavailable
from nodegrad.compiler.agreement import require_agreement
from nodegrad.compiler.cost import Budget, Cost, without_collecting
from nodegrad.compiler.llvm import machine
from nodegrad.compiler.paths import Build, Paths
from nodegrad.compiler.tracing.arguments import Arguments, Baked
from nodegrad.compiler.tracing.recording import MOST_NODES, TOO_LARGE
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.compiler.tracing.trace import Trace
from nodegrad.engine.modes import mode
from nodegrad.engine.node import holds_nodes
from nodegrad.engine.noise import held
from nodegrad.engine.scopes import enclosing, scopes

_MOST_VERSIONS = 64
_FREE_RECORDINGS = 4
_EAGER_CALL = 4e-5  # seconds, beside the graph's own
_NO_ARGUMENTS = Arguments(((), {}), Baked.NOTHING)


class Driver:
    """Keeps a version for each form of the arguments. A subclass says what a call computes.

    A `job` is what a call has besides the function's other arguments, such as a point or a batch.
    """

    takes_nodes = gives_nodes = False

    def __init__(self, f: Callable[..., Any]) -> None:
        self.f = f
        self.versions: dict[Hashable, Paths] = {}
        self.baked, self.given_up = Baked.NOTHING, False
        self.budget, self.cost = Budget(_FREE_RECORDINGS), Cost((), ())
        self.lock = threading.RLock()

    def size(self, job: Any) -> int:
        """How many times eager code would run the function."""
        return 1

    def cost_of_a_call(self, trace: Trace) -> float:
        """In seconds, whatever the function computes."""
        return 0.0

    def sample(self, job: Any, number: int) -> Any:
        """A small job of the same kind, and another one for each number."""
        return job

    def eagerly(self, job: Any, arguments: Arguments) -> Any:
        raise NotImplementedError

    def to_compare(self, paths: Paths, job: Any, arguments: Arguments) -> Any:
        """None, or a flat array of native results and how to make the like of an eager run."""
        found = self.natively(paths, job, arguments)
        return found and (found[1].ravel(), np.asarray)

    def natively(self, paths: Paths, job: Any, arguments: Arguments) -> Any:
        raise NotImplementedError

    def trace(self, job: Any, arguments: Arguments, around: Surroundings) -> Trace:
        raise NotImplementedError

    def builder(self, job: Any) -> Build:
        raise NotImplementedError

    def run(self, job: Any, kind: Hashable, args: Any, named: Any) -> Any:
        """None where eager code has to do it. Jobs of one `kind` can share their code."""
        if self.given_up:
            return None
        arguments = _NO_ARGUMENTS
        if args or named:
            arguments = Arguments((args, named), self.baked, self.takes_nodes)
            if arguments.objects and not self.gives_nodes and holds_nodes(arguments.objects):
                return None
        paths = self.versions.get((kind, arguments.form, mode.evaluating))
        if paths is None or not paths.around.unchanged():
            if not (version := self._new_version(job, kind, args, named)):
                return None
            paths, arguments = version
        if scopes and any(enclosing(path.trace.outside) for path in paths.all):
            return None  # a derivative that another thread is taking
        paths.calls += 1
        if paths.calls >= paths.next_check:
            self._check(paths, self.sample(job, paths.calls), arguments)
        if paths.wasted > 0 and paths.is_futile():
            self.given_up = True
        return self.natively(paths, job, arguments)

    def _check(self, paths: Paths, job: Any, arguments: Arguments, known: Any = None) -> None:
        """Compare with eager code, at ever longer intervals."""
        try:
            with np.errstate(all="ignore"):
                found = held(partial(self.to_compare, paths, job, arguments))
            if found and np.isfinite(found[0]).all():
                (native, as_numbers), run = found, partial(self.eagerly, job, arguments)
                first = None if known is None else as_numbers(known)
                require_agreement(native, lambda: as_numbers(held(run)), first)
        except Mismatch:
            self.versions = {key: x for key, x in self.versions.items() if x is not paths}
            raise
        paths.next_check = max(paths.calls, 1) * (4 if paths.eager_seconds < 0.01 else 64)
        if not paths.around.unchanged():  # the function counts its calls
            paths.around = Surroundings(*paths.around.roots, asked=True)

    def _new_version(self, job: Any, kind: Hashable, *given: Any) -> tuple[Paths, Arguments] | None:
        eager_seconds = self.size(job) * (_EAGER_CALL + self.cost.eager)
        if eager_seconds < self.cost.recording and not self.budget.grants_version(
            self.cost.recording
        ):
            self.budget.waited(eager_seconds)
            return None
        try:
            paths, arguments = without_collecting(partial(self._compile_somehow, job, given))
        except CannotCompile as refusal:
            self.budget.free += 1  # so that the next call is refused in the same words
            self.budget.fall_back(refusal, asked=True)
            self.given_up = True
            return None
        overhead = paths.around.seconds + self.cost_of_a_call(paths.all[0].trace)
        if overhead > self.size(job) * paths.eager_seconds:
            self.budget.warn("watching all that it can use would take longer than running it")
            self.given_up = True
            return None
        with self.lock:
            self.versions[kind, arguments.form, mode.evaluating] = paths
            if len(self.versions) > _MOST_VERSIONS:
                del self.versions[next(iter(self.versions))]
        return paths, arguments

    def _compile_somehow(self, job: Any, given: Any) -> tuple[Paths, Arguments]:
        """If stand-ins will not do for the arguments, try with fewer of them."""
        ways: dict[int, Arguments] = {}
        for baked in list(Baked)[self.baked :]:
            arguments = Arguments(given, baked, self.takes_nodes)
            ways.setdefault(arguments.numbers.size, arguments)
        for arguments in ways.values():
            try:
                paths = self._compile(job, arguments)
            except CannotCompile as refusal:
                if isinstance(refusal, Unavailable) or arguments.numbers.size == min(ways):
                    raise
            else:
                break
        self.baked = arguments.baked
        return paths, arguments

    def _compile(self, job: Any, arguments: Arguments) -> Paths:
        machine.host()  # without LLVM, nothing else matters
        if arguments.numbers.size > MOST_NODES:
            raise CannotCompile(TOO_LARGE)
        sample = self.sample(job, 0)
        with np.errstate(all="ignore"):  # outside the domain, the call itself goes eager and warns
            # The eager run comes first: it raises the function's own errors, and fills its caches.
            expected = held(partial(self.eagerly, sample, arguments))
            around = Surroundings(self.f, *arguments.objects, asked=True)
            trace = self.trace(sample, arguments, around)
        if not around.unchanged():
            around = Surroundings(*around.roots, asked=True)
        self.cost = trace.cost
        paths = Paths(trace, self.builder(job), around, self.budget)
        paths.eager_seconds += _EAGER_CALL
        self._check(paths, sample, arguments, expected)
        return paths
