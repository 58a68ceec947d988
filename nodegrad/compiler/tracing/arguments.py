"""A function's other arguments, split into numbers that may change and a form that may not."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from itertools import islice
from typing import Any

import numpy as np

from nodegrad.arrays import NodeArray
from nodegrad.arrays.elements import objects
from nodegrad.compiler import CannotCompile
from nodegrad.compiler.tracing.snapshot import Snapshot
from nodegrad.compiler.tracing.stand_ins import StandIn
from nodegrad.engine import Value
from nodegrad.support.nesting import flatten, unflatten

_LARGEST_INT = 2**31
_SEQUENCES = (list, tuple)


class Baked(IntEnum):
    """What is part of the form, at the price of a recording for each value.

    That serves a function which does with its arguments what a stand-in cannot do.
    """

    NOTHING, INTEGERS, NUMBERS = range(3)


class Arguments:
    """`form` is what a recording is good for. It reads `numbers` and `nodes` at each call."""

    def __init__(self, given: Any, baked: Baked, takes_nodes: bool = False) -> None:
        self.baked, self.takes_nodes = baked, takes_nodes
        self.pieces: list[Any] = []
        self.nodes: list[Value] = []
        self.objects: list[Any] = []  # known by identity, so they have to be watched
        leaves, self.structure = flatten(given, _is_whole)
        self.given, self.leaves = given, [x for _, x in leaves]
        self.form = self.structure, *map(self._form, self.leaves)
        if len(set(self.nodes)) < len(self.nodes):  # `a is b` must come out the same
            self.form += (tuple(map({x: k for k, x in enumerate(self.nodes)}.get, self.nodes)),)
        self.numbers = np.concatenate(self.pieces, dtype=float) if self.pieces else np.empty(0)

    def _form(self, x: Any) -> Any:
        if kind := self._kind(x):
            items = x if type(x) in _SEQUENCES else x.ravel() if isinstance(x, np.ndarray) else (x,)
            self.nodes.extend(items) if kind is Value else self.pieces.append(items)
            return type(x), kind, getattr(x, "shape", len(items))
        if isinstance(x, (float, np.generic)) or (type(x) is np.ndarray and x.dtype != object):
            array = np.asarray(x)
            return type(x), array.shape, array.dtype, array.tobytes()
        if x is None or isinstance(x, (int, str)):
            return type(x), x
        if type(x) in _SEQUENCES and _is_whole(x) and type(x[0]) is not Value:
            return type(x), repr(x)
        if isinstance(x, Iterator):
            raise CannotCompile(f"a {type(x).__name__} can be read only once: pass a list")
        self.objects.append(x)
        return id(x)

    def _kind(self, x: Any) -> type | None:
        """That of its elements, if they vary. NumPy's narrow types compute in their own way."""
        if type(x) in (np.ndarray, NodeArray):
            in_order = x.ndim < 2 or x.flags.c_contiguous or x.dtype == object
            kinds = set(map(type, x.flat)) if x.dtype == object else {x.dtype.type}
            if not in_order or len(kinds) != 1 or (x.dtype == object and kinds != {Value}):
                return None
            kind: type = kinds.pop()
        else:
            x = x if type(x) in _SEQUENCES and _is_whole(x) else [x]
            kind = type(x[0])
        if kind in (float, np.float64) and self.baked < Baked.NUMBERS:
            has_nan = (total := sum(x)) != total if type(x) in _SEQUENCES else np.isnan(x).any()
            return None if has_nan else kind
        if kind in (int, np.int64) and self.baked < Baked.INTEGERS:
            size = max(map(abs, x)) if type(x) in _SEQUENCES else abs(x).max(initial=0)
            return kind if size < _LARGEST_INT else None
        return kind if kind is Value and self.takes_nodes else None

    def call(
        self, f: Callable[[Any, Any], Any], leaves: Iterable[Value] | None, nodes: Iterable[Value]
    ) -> Any:
        """`f(args, named)` on a copy with these nodes and, given leaves, stand-in numbers."""
        numbers, others = iter(leaves or ()), iter(nodes)

        def replace(x: Any) -> Any:
            kind = self._kind(x)
            if kind is None or (leaves is None and kind is not Value):
                is_data = type(x) in (list, np.ndarray) and not any(x is y for y in self.objects)
                return copy.copy(x) if is_data else x
            return _like(x, others if kind is Value else (StandIn(y, kind) for y in numbers))

        given, before = unflatten(self.structure, map(replace, self.leaves)), Snapshot()
        _watch(before, given)
        result = f(*given)
        if not before.unchanged():
            raise CannotCompile(
                "the function changes a list, a dict or an array that it is given, which native "
                "code would not do: return the new one, or compile the function around this one"
            )
        return result


def _watch(snapshot: Snapshot, nest: Any, depth: int = 50) -> None:
    if isinstance(nest, np.ndarray):
        snapshot.array(nest)
    elif type(nest) in (list, tuple, dict) and depth:
        for item in nest if type(nest) is tuple else snapshot.items(nest):
            _watch(snapshot, item, depth - 1)


def _like(x: Any, items: Iterator[Any]) -> Any:
    if isinstance(x, np.ndarray):
        array = objects(islice(items, x.size), x.shape)
        return array.view(type(x) if x.dtype == object else NodeArray)
    return type(x)(islice(items, len(x))) if type(x) in _SEQUENCES else next(items)


def _is_whole(container: Any) -> bool:
    """Whether not to look inside: a subclass is an object of its own, and numbers go at once."""
    return type(container) not in (tuple, list, dict) or (
        type(container) is not dict and set(map(type, container)) in ({int}, {float}, {Value})
    )
