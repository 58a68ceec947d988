"""Watching what a function reads from outside itself, so that its recording is never stale.

Nodes are read afresh at each call anyway. Everything else is baked into a recording: numbers,
arrays and containers in closures, globals, defaults and attributes, and which node a name means.
"""

from __future__ import annotations

import dis
import gc
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.tracing.randomness import is_generator
from nodegrad.compiler.tracing.recording import is_library
from nodegrad.engine import Value
from nodegrad.engine.node import Node

_MOST_OBJECTS = 20_000
_INERT = (int, float, complex, str, bytes, type(None), np.generic, types.CodeType)
_CONTAINERS = (list, set, deque, dict, bytearray)
# These lead everywhere, and to nothing that a formula reads.
_MACHINERY = {"logging", "threading", "_io", "asyncio", "concurrent", "multiprocessing", "tqdm"}
_RUNNING = (types.FrameType, types.GeneratorType, types.TracebackType)
_OWN_ATTRIBUTES = {"_neuron", "_symbol", *vars(Node)}
_UNSET = object()

Reading = tuple[Callable[[], Any], Any]  # how to read something, and what that gave


class Surroundings:
    """A snapshot of all that some objects can reach.

    nodes, generators: the nodes and the random generators among it
    is_fixed:          it holds only numbers and functions, and those assign to nothing outside
    """

    def __init__(self, *roots: Any) -> None:
        self.nodes: set[Value] = set()
        self.generators: list[Any] = []
        self.is_fixed = True
        self._readings: list[Reading] = []
        self._writers: list[tuple[Reading, Callable[[Any], Any]]] = []
        self._names: set[str] = set()  # that the code mentions, and so may look up in a module
        self._modules: dict[types.ModuleType, set[str]] = {}
        seen: dict[int, Any] = {}
        patches = (x for x in vars(Value).values() if isinstance(x, types.FunctionType))
        pending: list[Any] = [*roots, *(x for x in patches if not is_library(x.__globals__))]
        while pending or (pending := list(self._look_into_modules())):
            thing = pending.pop()
            if issubclass(type(thing), Value):
                self.nodes.add(thing)
                self.is_fixed = False
                if type(thing) is not Value or not _OWN_ATTRIBUTES.issuperset(vars(thing)):
                    pending += [type(thing), vars(thing)]
            elif not issubclass(type(thing), _INERT) and id(thing) not in seen:
                seen[id(thing)] = thing
                pending += self._look_into(thing)
                if len(seen) > _MOST_OBJECTS:
                    raise CannotCompile(
                        f"the function can reach over {_MOST_OBJECTS:,} objects, too many to watch "
                        "for changes: keep its data in NumPy arrays"
                    )

    def unchanged(self) -> bool:
        return _hold(self._readings)

    def restore(self) -> None:
        """Put back the names and containers that changed: a recording can leak into no more."""
        for reading, write in self._writers:
            if not _hold([reading]):
                write(reading[1])

    def _watch(self, read: Callable[[], Any], write: Callable[[Any], Any] | None = None) -> Any:
        now = read()
        self._readings.append((read, now))
        if write and now is not _UNSET:
            self._writers.append(((read, now), write))
        return now

    def _watch_name(self, namespace: dict[str, Any], name: str) -> Any:
        return self._watch(partial(namespace.get, name), partial(namespace.__setitem__, name))

    def _watch_attribute(self, owner: Any, name: str) -> Any:
        return self._watch(partial(getattr, owner, name, _UNSET), partial(setattr, owner, name))

    def _watch_contents(self, container: Any) -> Any:
        """Comparing with a copy is quick: elements that are the same object count as equal."""
        copy = next(kind for kind in _CONTAINERS if isinstance(container, kind))(container)
        self._readings.append((lambda: container, copy))
        self._writers.append((self._readings[-1], partial(_refill, container)))
        return list(copy.values() if isinstance(copy, dict) else copy)

    def _look_into(self, thing: Any) -> Iterator[Any]:
        """Watch one object, and give the objects that it leads to."""
        if isinstance(thing, types.ModuleType):
            self._modules.setdefault(thing, set())
        elif isinstance(thing, types.FunctionType):
            yield from self._look_into_function(thing)
        elif isinstance(thing, types.BuiltinFunctionType):
            yield thing.__self__
        elif type(thing) is tuple:
            yield from thing
        elif isinstance(thing, type):
            if not is_library({"__name__": thing.__module__}):
                self.is_fixed = False
                yield from self._watch(lambda: tuple(vars(thing).values()))
                yield from thing.__bases__
        else:
            self.is_fixed = False
            yield from self._look_into_object(thing)

    def _look_into_object(self, thing: Any) -> Iterator[Any]:
        kind = type(thing)
        if is_generator(thing):
            self.generators.append(thing)
        elif hasattr(kind, "__array__") or kind.__module__ == "array":
            self._watch(partial(_contents_of_array, thing))
            if np.asarray(thing).dtype == object:
                yield tuple(np.asarray(thing).flat)
        elif kind in _CONTAINERS:
            yield from self._watch_contents(thing)
        elif kind.__module__.partition(".")[0] not in _MACHINERY and kind not in _RUNNING:
            if isinstance(thing, _CONTAINERS):
                yield from self._watch_contents(thing)
            slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
            yield from [self._watch_attribute(thing, name) for name in slots if name[:2] != "__"]
            # What a type written in C holds, such as the function in a cache, only gc can tell.
            yield from (kind, getattr(thing, "__dict__", None), *gc.get_referents(thing))

    def _look_into_function(self, function: types.FunctionType) -> Iterator[Any]:
        for cell in function.__closure__ or ():
            if cell != types.CellType():  # not empty
                yield self._watch_attribute(cell, "cell_contents")
        if is_library(function.__globals__):
            return
        yield self._watch(partial(attrgetter("__code__", "__defaults__"), function))
        yield from (function.__kwdefaults__, vars(function) or None)
        names = set(self._names_in(function.__code__))
        self._names |= names
        yield from (sys.modules[name] for name in names & sys.modules.keys())  # imported inside it
        for name in sorted(names & function.__globals__.keys()):
            yield self._watch_name(function.__globals__, name)

    def _names_in(self, code: types.CodeType) -> Iterator[str]:
        if any(dis.opname[op] in ("STORE_GLOBAL", "STORE_DEREF") for op in code.co_code[::2]):
            self.is_fixed = False
        yield from code.co_names
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from self._names_in(constant)
            elif isinstance(constant, str):  # as in getattr(settings, "rate")
                yield constant

    def _look_into_modules(self) -> Iterator[Any]:
        for module, watched in self._modules.items():
            if not is_library(vars(module)):
                self.is_fixed = False
                for name in sorted((self._names & vars(module).keys()) - watched):
                    watched.add(name)
                    yield self._watch_name(vars(module), name)


def _hold(readings: list[Reading]) -> bool:
    try:
        for read, before in readings:
            now = read()
            if now is not before and now != before:
                return False
    except ValueError:  # one array has replaced another, or a closure's variable is gone
        return False
    return True


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (getattr(container, "update", None) or container.extend)(contents)


def _contents_of_array(array: Any) -> Any:
    numbers = np.asarray(array)
    mask = np.asarray(array.mask).tobytes() if hasattr(type(array), "filled") else None
    return numbers.shape, numbers.tobytes(), mask, list(getattr(array, "columns", ()))
