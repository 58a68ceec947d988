"""What some names, containers and arrays held, so that a recording of them is never stale."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from operator import is_
from typing import Any

import numpy as np

from nodegrad.engine import Value
from nodegrad.engine.modes import Watcher, with_grad

_FEW = 8


class _ByIdentity(Watcher):
    """A node that has been replaced by its number has changed, although the two are equal."""

    def compare(self, test: Callable[..., Any], a: Any, b: Any, in_array: bool = False) -> bool:
        return a is b


class Snapshot:
    def __init__(self) -> None:
        self.readings: list[tuple[Callable[[], Any], Any]] = []  # how to read, and what that gave
        self.undoings: list[tuple[tuple[Callable[[], Any], Any], Callable[[], object]]] = []
        self.seconds = 0.0  # roughly what `unchanged` takes
        # A model has many lists of nodes, which `==` goes through far quicker than we could.
        self.node_lists: list[list[Value]] = []
        self.copies: list[list[Value]] = []

    def unchanged(self) -> bool:
        if self.node_lists and not with_grad(self._has_same_nodes, _ByIdentity()):
            return False
        try:
            for read, before in self.readings:
                now = read()
                if now is not before and not _same(now, before):
                    return False
        except (AttributeError, ValueError):  # a slot or a closure's variable is gone
            return False
        return True

    def _has_same_nodes(self) -> bool:
        try:
            return self.copies == self.node_lists
        except ValueError:  # an array has taken a node's place
            return False

    def restore(self) -> None:
        """Put back what has changed, so that no stand-in is left in the user's hands."""
        for (read, before), undo in self.undoings:
            if not _same(read(), before):
                undo()

    def watch(self, read: Callable[[], Any], write: Callable[[Any], object] | None = None) -> Any:
        now = read()
        self.readings.append((read, now))
        self.seconds += 5e-8 + (2e-8 * len(now) if type(now) is tuple else 0)
        if write:
            self.undoings.append(((read, now), partial(write, now)))
        return now

    def name(self, namespace: Any, name: str) -> Any:
        write = partial(namespace.__setitem__, name) if type(namespace) is dict else None
        return self.watch(partial(namespace.get, name), write)

    def attribute(self, owner: Any, name: str) -> Any:
        return self.watch(partial(getattr, owner, name), partial(setattr, owner, name))

    def items(self, container: Any) -> tuple[Any, ...]:
        """The elements of a list, a set or a deque, or a dict's keys and values."""
        is_mapping = isinstance(container, Mapping)
        copy = dict(container) if is_mapping else list(container)

        def refill(_: object) -> None:
            container.clear()
            (getattr(container, "update", None) or container.extend)(copy)

        read = (lambda: (*container, *container.values())) if is_mapping else lambda: (*container,)
        found = self.watch(read, refill)
        if type(container) is list and len(found) > _FEW and set(map(type, found)) == {Value}:
            self.readings.pop()
            self.node_lists.append(container)
            self.copies.append(list(found))
        return tuple(found)

    def array(self, array: Any) -> tuple[Any, ...]:
        """The objects in an array or a table, if it holds any."""
        numbers = np.asarray(array)
        self.seconds += 2e-10 * numbers.nbytes
        self.watch(partial(_contents, array))
        if numbers.dtype != object:
            return ()
        return tuple(self.watch(lambda: (*numbers.flat,), partial(numbers.flat.__setitem__, ...)))


def _same(now: Any, before: Any) -> bool:
    """An equal object is not the same: it may change by itself, and a node equals its number."""
    if now is before or type(now) is not type(before):
        return now is before
    if type(now) is tuple:
        pairs = now, before
        return len(now) == len(before) and (all(map(is_, *pairs)) or all(map(_same, *pairs)))
    if isinstance(now, (float, np.number)):
        return repr(now) == repr(before)
    return type(now) in (int, str, bytes) and now == before


def _contents(array: Any) -> tuple[Any, ...]:
    numbers = np.asarray(array)
    found = numbers.shape, numbers.dtype.num, numbers.tobytes()
    if type(array) is np.ndarray:
        return found
    mask = np.asarray(array.mask).tobytes() if hasattr(type(array), "filled") else None
    return *found, mask, *getattr(array, "axes", ())
