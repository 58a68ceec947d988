"""Watching what a function reads from outside itself, so that its recording is never stale.

Nodes are read afresh at each call anyway. Everything else is baked into a recording: numbers,
arrays and containers in closures, globals, defaults and attributes, and which node a name means.
"""

from __future__ import annotations

import functools
import pickle
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from nodegrad.engine import Value
from nodegrad.jit import CannotCompile
from nodegrad.jit.record import is_library

_MOST_OBJECTS = 20_000
_INERT = (Value, int, float, complex, str, bytes, type(None), np.generic)
_UNSET = object()


class Surroundings:
    """A snapshot of all that some objects can reach."""

    def __init__(self, *roots: Any) -> None:
        self.readings: list[tuple[Callable[[], Any], Any]] = []
        self.generators: list[Any] = [random.random.__self__]  # type: ignore[attr-defined]
        if "numpy.random" in sys.modules:
            self.generators.append(np.random.random.__self__)  # type: ignore[attr-defined]
        self.names: set[str] = set()  # that the code mentions, and so may look up in a module
        seen: dict[int, Any] = {}
        modules = []
        pending = list(roots)
        while pending:
            thing = pending.pop()
            if not isinstance(thing, _INERT) and id(thing) not in seen:
                seen[id(thing)] = thing
                if len(seen) > _MOST_OBJECTS:
                    raise CannotCompile(
                        f"the function can reach over {_MOST_OBJECTS:,} objects, too many to watch "
                        "for changes: keep its data in NumPy arrays"
                    )
                if isinstance(thing, types.ModuleType):
                    modules.append(thing)
                else:
                    pending += self._look_into(thing)
            if not pending:
                pending = [x for module in modules for x in self._look_into_module(module, seen)]

    def unchanged(self) -> bool:
        try:
            for read, before in self.readings:
                now = read()
                if now is not before and now != before:
                    return False
        except ValueError:  # one array has replaced another, or a closure's variable is gone
            return False
        return True

    @contextmanager
    def keeping_random_state(self) -> Iterator[None]:
        """Refuse a function that draws random numbers, and take its draws back."""
        before = [_state_of(rng) for rng in self.generators]
        yield
        if [_state_of(rng) for rng in self.generators] != before:
            for rng, state in zip(self.generators, before, strict=True):
                _restore(rng, state)
            raise CannotCompile(
                "the function draws random numbers, which a recording would freeze: draw them "
                "outside it and pass them in"
            )

    def _watch(self, read: Callable[[], Any]) -> Any:
        self.readings.append((read, read()))
        return self.readings[-1][1]

    def _watch_contents(self, container: Any) -> None:
        """Comparing with a copy is quick: elements that are the same object count as equal."""
        self.readings.append((lambda: container, container.copy()))

    def _look_into(self, thing: Any) -> Iterator[Any]:
        """Watch one object, and give the objects that it leads to."""
        if isinstance(thing, (list, set, deque, dict, bytearray)):
            self._watch_contents(thing)
        if isinstance(thing, (list, set, deque, tuple, frozenset, dict)):
            yield from thing.values() if isinstance(thing, dict) else thing
        elif isinstance(thing, types.FunctionType):
            yield from self._look_into_function(thing)
        elif isinstance(thing, types.MethodType):
            yield from (thing.__self__, thing.__func__)
        elif isinstance(thing, types.BuiltinMethodType):
            yield thing.__self__
        elif isinstance(thing, functools.partial):
            yield from (thing.func, thing.args, thing.keywords)
        elif isinstance(thing, (property, staticmethod, classmethod)):
            yield thing.fget if isinstance(thing, property) else thing.__func__
        elif isinstance(thing, type):
            if not is_library({"__name__": thing.__module__}):
                yield from self._watch(lambda: tuple(vars(thing).values()))
                yield from thing.__bases__
        elif isinstance(thing, random.Random) or type(thing).__name__ in (
            "Generator",
            "RandomState",
        ):
            if not isinstance(thing, random.SystemRandom):
                self.generators.append(thing)
        elif hasattr(type(thing), "__array__") or type(thing).__module__ == "array":
            self._watch(lambda: (np.shape(thing), np.asarray(thing).tobytes()))
            if np.asarray(thing).dtype == object:
                yield np.asarray(thing).ravel().tolist()
        elif _may_hold_settings(thing):
            yield from (type(thing), getattr(thing, "__dict__", None))
            for kind in type(thing).__mro__:
                for name, slot in vars(kind).items():
                    if isinstance(slot, types.MemberDescriptorType) and name != "__dict__":
                        yield self._watch(functools.partial(getattr, thing, name, _UNSET))

    def _look_into_function(self, function: types.FunctionType) -> Iterator[Any]:
        for cell in function.__closure__ or ():
            if cell != types.CellType():  # not empty
                yield self._watch(functools.partial(getattr, cell, "cell_contents"))
        if is_library(function.__globals__):
            return
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        names = set(_names_in(function.__code__))
        self.names |= names
        for name in sorted(names & function.__globals__.keys()):
            yield self._watch(functools.partial(function.__globals__.get, name))

    def _look_into_module(self, module: Any, seen: dict[Any, Any]) -> Iterator[Any]:
        if not is_library(vars(module)):
            for name in sorted(self.names & vars(module).keys()):
                if (module, name) not in seen:
                    seen[module, name] = None
                    yield self._watch(functools.partial(vars(module).get, name))


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _may_hold_settings(thing: Any) -> bool:
    """Not the machinery of logging, threads and the like, which leads everywhere."""
    package = type(thing).__module__.partition(".")[0]
    return package in ("types", "argparse") or package not in sys.stdlib_module_names


def _state_of(rng: Any) -> Any:
    """The state of one of Python's or NumPy's random generators, in a form that compares."""
    if isinstance(rng, random.Random):
        return rng.getstate()
    return pickle.dumps(
        rng.bit_generator.state if hasattr(rng, "bit_generator") else rng.get_state()
    )


def _restore(rng: Any, state: Any) -> None:
    if isinstance(rng, random.Random):
        rng.setstate(state)
    elif hasattr(rng, "bit_generator"):
        rng.bit_generator.state = pickle.loads(state)
    else:
        rng.set_state(pickle.loads(state))
