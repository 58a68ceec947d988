"""All that a function can reach: watched for changes, and held to the list of what is safe.

Nodes are read afresh at each call. Everything else is baked into a recording: numbers, arrays and
containers in closures, globals, defaults and attributes, and which node a name means. Of an
attribute or a module, the function can reach only the names that its code mentions, unless it can
look names up as it runs, as `getattr` does.
"""

from __future__ import annotations

import array
import builtins
import gc
import random
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from operator import attrgetter
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)  # fmt: skip
from typing import Any

import numpy as np

from nodegrad.arrays import NodeArray
from nodegrad.compiler import CannotCompile
from nodegrad.compiler.tracing.safe_code import is_safe_to_call, mentions
from nodegrad.compiler.tracing.snapshot import Snapshot
from nodegrad.engine import Value
from nodegrad.engine.node import Node, has_closure
from nodegrad.engine.noise import Stream
from nodegrad.engine.op import Op
from nodegrad.support.origins import is_installed, is_library

_DECORATOR = "nodegrad.decorator"
_MOST_OBJECTS = 20_000
_MOST_OF_A_PACKAGE = 60  # past this, an installed package is machinery and not data
_INERT = (int, float, complex, str, bytes, type(None), np.generic, range, slice, type(...), Enum)
_CONTAINERS = (list, dict, set, deque, bytearray)
_KNOWN_KINDS = (np.ndarray, NodeArray, set, Value)
_FUNCTIONS = (FunctionType, BuiltinFunctionType, type, np.ufunc, type(np.sum))
_WRAPPERS = (MethodType, partial, property, staticmethod, classmethod, tuple, frozenset)
_PLAIN_BASES = {"object", "ABC", "Generic", "Protocol", "SimpleNamespace", "tuple", "list", "dict"}
_PLAIN_BASES |= {"OrderedDict", "Enum"}
# These lead everywhere, and to nothing that a formula reads.
_MACHINERY = {"logging", "threading", "_io", "asyncio", "concurrent", "multiprocessing", "tqdm"}
_ANY_GLOBAL = {"globals", "eval", "exec", "__globals__", "f_globals"}
_ANY_NAME = {"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", *_ANY_GLOBAL}
_ANY_NAME |= {"__getattribute__", "getattr_static", "getmembers"}
_NOT_IN_A_CALL = {"init", "post_init", "new", "repr", "str", "eq", "hash", "setattr", "delattr"}
_NOT_IN_A_CALL |= {"getstate", "setstate", "getnewargs", "replace", "init_subclass"}
_NOT_IN_A_CALL |= {"annotate", "annotate_func"}
_NODES_OWN = {"_neuron", "_symbol", *vars(Node)}


def _is_inert(kind: type) -> bool:
    """It never changes, and leads nowhere. A record of a NumPy array is a view, and does change."""
    is_accessor = kind.__name__ in ("member_descriptor", "_tuplegetter")
    return is_accessor or (issubclass(kind, _INERT) and kind is not np.void)


def _package(thing: Any) -> str:
    owner = thing if isinstance(thing, (type, FunctionType)) else type(thing)
    return str(owner.__module__).partition(".")[0]


def _is_installed(package: str, thing: Any) -> bool:
    """Arrays are data, whoever made them."""
    is_numeric = package == "numpy" or hasattr(type(thing), "__array__")
    return not is_numeric and is_installed(package)


class Surroundings(Snapshot):
    """With `asked`, it watches all that it can. Without, it stops at the first doubt.

    doubt:       the first thing found that is not known to be safe
    holds_state: it reaches more than numbers and functions
    """

    def __init__(self, *roots: Any, asked: bool) -> None:
        self.roots, self.asked = roots, asked
        self._opaque = set(_MACHINERY)
        while not self._explore():
            pass

    def _explore(self) -> bool:
        """False if it has wandered into a large package, and so must start again without that."""
        super().__init__()
        self.doubt, self.holds_state, self.assigns_items = "", False, False
        self.nodes: set[Value] = set()
        self.generators: list[Any] = []
        self.streams: list[Stream] = []
        self._names: set[str] = set()
        self._module_names: set[str] = set()
        self._may_call: set[str] = set()
        self._namespaces: list[tuple[Any, set[str]]] = []  # each with the names not yet mentioned
        self._classes: set[tuple[type, int]] = set()
        seen: dict[int, Any] = {}
        packages: Counter[str] = Counter()
        own = {"nodegrad", *(str(getattr(x, "__module__", "")).split(".")[0] for x in self.roots)}
        pending = [*self.roots, *self._patches(Value)]
        while (pending or (pending := list(self._mentioned()))) and (self.asked or not self.doubt):
            thing = pending.pop()
            if _is_inert(type(thing)) or id(thing) in seen:
                continue
            seen[id(thing)] = thing
            if len(seen) > _MOST_OBJECTS:
                return self._give_up()
            package = _package(thing)
            packages[package] += package not in own and _is_installed(package, thing)
            if packages[package] > _MOST_OF_A_PACKAGE and package not in self._opaque:
                self._opaque.add(package)
                return False
            if package in self._opaque:
                self._suspect(thing)
            else:
                pending += self._without_nodes(list(self._look_into(thing)))
        return True

    def _give_up(self) -> bool:
        self.doubt = f"it can reach over {_MOST_OBJECTS:,} objects: keep its data in NumPy arrays"
        if self.asked:
            raise CannotCompile(self.doubt)
        return True

    def _suspect(self, thing: Any) -> None:
        name = getattr(thing, "__qualname__", None) or f"a {type(thing).__name__}"
        self.doubt = self.doubt or f"it uses {name}, which is not known to be safe to record"

    def _without_nodes(self, things: list[Any]) -> Iterable[Any]:
        """Plain nodes are dealt with many at once, since a model has so many."""
        nodes = [x for x in things if type(x) is Value]
        if (
            not nodes
            or has_closure(nodes)
            or not _NODES_OWN.issuperset(set().union(*map(vars, nodes)))
        ):
            return things
        self.nodes.update(nodes)
        self.holds_state = True
        return [x for x in things if type(x) is not Value] if len(nodes) < len(things) else ()

    def _look_into(self, thing: Any) -> Iterator[Any]:
        """Watch one object, and give the objects that it leads to."""
        if isinstance(thing, ModuleType):
            self._namespaces.append((thing, set(dir(thing))))
            if _is_the_users(thing):
                self.watch(partial(len, vars(thing)))  # it may gain a name that the code tries
        elif isinstance(thing, FunctionType) and not is_library(thing.__globals__.get("__name__")):
            yield from self._look_into_function(thing)
        elif isinstance(thing, type) and not is_library(thing.__module__):
            yield from self._look_into_class(thing, skipped=_NOT_IN_A_CALL - {"init", "post_init"})
        elif type(thing) in _WRAPPERS:
            yield from (x for x in gc.get_referents(thing) if not isinstance(x, type))
        elif isinstance(thing, Stream):  # native code draws from it as eager code does
            self.streams.append(thing)
        elif isinstance(thing, FunctionType) and thing.__globals__["__name__"] == _DECORATOR:
            yield vars(thing).get("__wrapped__")  # while recording, that is all that it calls
        elif isinstance(thing, Op):
            yield from thing.source
        elif isinstance(thing, _FUNCTIONS) or type(thing).__module__.startswith("_cython"):
            if not is_safe_to_call(thing):
                self._suspect(thing)
            yield from (x for _, x in self._cells(thing))
            owner = None if isinstance(thing, type) else getattr(thing, "__self__", None)
            yield None if isinstance(owner, ModuleType) else owner
            if isinstance(thing, np.ufunc) and not is_safe_to_call(thing):
                yield from gc.get_referents(thing)  # the function that `np.frompyfunc` was given
        else:
            self.holds_state = True
            yield from self._look_into_object(thing)

    def _look_into_object(self, thing: Any) -> Iterator[Any]:
        kind = type(thing)
        is_foreign = not all(map(_is_plain, kind.__mro__)) and kind not in _KNOWN_KINDS
        is_generator = isinstance(thing, random.Random) or "numpy.random" in kind.__module__
        if is_generator:
            self.doubt = self.doubt or "it can draw random numbers"
        elif is_foreign:
            self._suspect(thing)
        if isinstance(thing, Value):
            self.nodes.add(thing)
            yield from (*self._look_into_class(kind), vars(thing))
        elif is_generator:
            self.generators.append(thing)
        elif is_library(kind.__module__) and (hasattr(kind, "__array__") or kind is array.array):
            yield from self.array(thing)
        elif kind.__name__ not in ("frame", "generator", "traceback"):
            if isinstance(thing, attrgetter):
                self._names.add("attrgetter")
            elif hasattr(kind, "__array__"):
                yield from self.array(thing)
            elif isinstance(thing, _CONTAINERS):
                yield from self.items(thing)
            yield from (*self._look_into_class(kind), *(thing if isinstance(thing, tuple) else ()))
            for base in kind.__mro__:
                slots = (k for k, x in vars(base).items() if type(x) is MemberDescriptorType)
                for name in slots if "__slots__" in vars(base) else ():
                    yield self.attribute(thing, name) if hasattr(thing, name) else None
            attributes = getattr(thing, "__dict__", None)
            if is_foreign:  # what a type written in C holds, only gc can tell
                yield from (attributes, *gc.get_referents(thing))
            elif any(map(_reads_every_attribute, kind.__mro__)):
                yield attributes
            elif attributes is not None:
                self.watch(partial(len, attributes))  # a new one might hide the class's
                self._namespaces.append((attributes, set(attributes)))

    def _look_into_class(self, kind: type, skipped: set[str] = _NOT_IN_A_CALL) -> Iterator[Any]:
        for base in kind.__mro__:
            members = vars(base)
            if (base, len(skipped)) in self._classes:
                continue
            self._classes.add((base, len(skipped)))
            if _is_ours(base):
                self.watch(partial(tuple, members.values()))
                yield from self._patches(base)
            elif not is_library(base.__module__):
                self.holds_state = True
                self.watch(partial(len, members))
                special = {name for name in members if name.startswith("__")}
                self._namespaces.append((members, set(members) - special))
                for name in sorted(special):
                    if isinstance(members[name], FunctionType) and name[2:-2] not in skipped:
                        yield self.name(members, name)

    def _patches(self, ours: type) -> Iterator[Any]:
        return (x for x in vars(ours).values() if _is_patch(x))

    def _cells(self, function: Any) -> Iterator[Any]:
        cells = getattr(function, "__closure__", None) or ()
        for name, cell in zip(function.__code__.co_freevars if cells else (), cells, strict=True):
            if name != "__class__" and cell != CellType():  # not for super(), and not empty
                yield name, self.attribute(cell, "cell_contents")

    def _look_into_function(self, function: FunctionType) -> Iterator[Any]:
        found, namespace = mentions(function.__code__), function.__globals__
        telling = (x for owner, x in found.telling if type(namespace.get(owner)) is not ModuleType)
        if doubt := found.doubt or next((f"reads .{name}" for name in telling), ""):
            self.doubt = self.doubt or f"{function.__qualname__} {doubt}"
        self.assigns_items |= found.assigns_items
        self._names |= found.of_self | found.of_others | (found.globals & _ANY_NAME)
        self._module_names |= found.of_others
        self._may_call |= found.may_call
        self.attribute(function, "__code__")
        yield function.__defaults__ and self.attribute(function, "__defaults__")
        yield from (
            function.__kwdefaults__,
            vars(function) if vars(function) or found.globals & _ANY_NAME else None,
        )
        if found.doubt:  # it may import them
            yield from (sys.modules[name] for name in found.of_others & sys.modules.keys())
        if (found.globals | found.of_others) & _ANY_GLOBAL:
            self._open_whole(namespace)
        outer = dict(self._cells(function))
        for name in sorted(found.globals):
            is_builtin = name not in namespace
            outer[name] = vars(builtins).get(name) if is_builtin else self.name(namespace, name)
        for name, thing in outer.items():
            yield from self._as_used(name, thing)

    def _open_whole(self, namespace: dict[str, Any]) -> None:
        """Watch every global of a module, since the code may ask for any, or for a new one."""
        if not any(holder is namespace for holder, _ in self._namespaces):
            self.holds_state = True
            self.watch(partial(len, namespace))
            self._namespaces.append((namespace, {k for k in namespace if not k.startswith("__")}))

    def _as_used(self, name: str, thing: Any) -> Iterable[Any]:
        """Of a class that is never called, no `__init__` runs."""
        if isinstance(thing, type) and name not in self._may_call:
            is_known = _is_ours(thing) or not is_library(thing.__module__)
            return self._look_into_class(thing) if is_known else [thing]
        return [thing]

    def _mentioned(self) -> Iterator[Any]:
        """What the objects, classes and modules found so far hold under the names found so far."""
        for holder, unseen in self._namespaces:
            is_module = isinstance(holder, ModuleType)
            if is_module and self._names & _ANY_NAME and _is_the_users(holder):
                self._open_whole(vars(holder))
            names = unseen & (self._module_names if is_module else self._names)
            names = unseen.copy() if not is_module and self._names & _ANY_NAME else names
            unseen -= names
            for name in sorted(names, key=str):
                if not is_module:
                    yield self.name(holder, name)
                elif is_library(holder.__name__) or holder.__name__.split(".")[0] in self._opaque:
                    yield from self._as_used(name, getattr(holder, name, None))
                else:
                    self.holds_state = True
                    yield self.name(vars(holder), name)

    def draws(self) -> list[Any]:
        """The state of each random generator that is within reach."""
        return [repr(_state(rng)) for rng in self.generators]


def _is_patch(x: Any) -> bool:
    """Whether a member of one of our classes is a function of the user's."""
    return isinstance(x, FunctionType) and not is_library(x.__globals__.get("__name__"))


def _is_the_users(module: ModuleType) -> bool:
    return not is_library(module.__name__) and not is_installed(module.__name__)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("nodegrad.")


def _reads_every_attribute(base: type) -> bool:
    """Code that we do not read may: that of our own layers, and a dataclass's `==`."""
    return (_is_ours(base) or is_dataclass(base)) and "__init__" in vars(base)


def _is_plain(base: type) -> bool:
    """Of our classes, the callable ones: models and ops, but no optimizer."""
    if _is_ours(base):
        return any("__call__" in vars(kind) for kind in base.__mro__)
    return not is_library(base.__module__) or base.__name__ in _PLAIN_BASES


def _state(rng: Any) -> Any:
    if isinstance(rng, random.Random):
        return object() if isinstance(rng, random.SystemRandom) else rng.getstate()
    state = rng.get_state(legacy=False) if hasattr(rng, "get_state") else None
    return state or getattr(getattr(rng, "bit_generator", rng), "state", None)
