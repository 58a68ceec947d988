"""Finding what a model holds."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from enum import Enum
from types import SimpleNamespace
from typing import Any

from nodegrad.engine import Value
from nodegrad.engine.node import is_leaf
from nodegrad.support.origins import is_installed, is_library


class Holder:
    """The base of `Module`, so that the code behind its methods need not import that."""

    _columns: list[str] | None = None  # the names of the columns that `fit` was given

    def __call__(self, x: Any) -> Any:
        raise TypeError(f"{type(self).__name__} needs a method __call__(self, x) for one sample")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Our layers list their parameters directly, which would miss any that a subclass adds.
        if "parameters" not in vars(cls) and cls.parameters.__module__.startswith("nodegrad."):
            cls.parameters = Holder.parameters  # type: ignore[method-assign]

    def parameters(self) -> list[Value]:
        """Every parameter once, in the order that the attributes were set."""
        found: list[Value] = []
        for _, part in parts(self):
            if isinstance(part, Value):
                found.append(part)
            elif part is not self and type(part).parameters is not Holder.parameters:
                found += part.parameters()
        return list(dict.fromkeys(found))

    def _own_neurons(self) -> list[Any]:
        """Those whose weights make one matrix, if this is a layer or a neuron."""
        return []

    def _input_count(self) -> int | None:
        """How many numbers a sample has, if that is known."""
        return None


def parts(
    model: Holder, deep: bool = False, helpers: bool = True
) -> Iterator[tuple[tuple[Any, ...], Value | Holder]]:
    """The leaves and modules that a model holds, each with its path of names and positions.

    Unless `deep`, it does not look inside other modules that list their own parameters. Without
    `helpers`, it skips sets and helper objects, as files of format version 1 did.
    """
    seen: dict[int, Any] = {}  # holds on to each, so that no id is used again
    stack: deque[tuple[tuple[Any, ...], Any]] = deque([((), model)])
    while stack:
        path, part = stack.pop()
        if isinstance(part, Value):
            if is_leaf(part):
                yield path, part
        elif type(part) not in (float, int, str, bool) and id(part) not in seen:
            seen[id(part)] = part
            is_set = isinstance(part, (set, frozenset))
            if isinstance(part, Holder):
                yield path, part
                lists_its_own = type(part).parameters is not Holder.parameters
                if lists_its_own and not deep and part is not model:
                    continue
            elif not helpers and (is_set or is_helper(part)):
                continue
            inner = [((*path, key), item) for key, item in contents(part)]
            # A set comes last, so that what is also held under a name goes by that name.
            stack.extendleft(inner) if is_set else stack.extend(inner[::-1])


def is_helper(part: Any) -> bool:
    """Whether it is an object of a class of the user's, and no module or container."""
    kind = type(part)
    if isinstance(part, (Holder, Value, type, Mapping, list, tuple, deque, set, Enum)):
        return False
    if any(base.__module__.startswith("nodegrad.") for base in kind.__mro__):  # an optimizer
        return False
    package = kind.__module__.partition(".")[0]
    is_foreign = is_library(package) or (package != "__main__" and is_installed(package))
    return not is_foreign or hasattr(kind, "__dataclass_fields__")


def has_attributes(part: Any) -> bool:
    return isinstance(part, (Holder, SimpleNamespace)) or is_helper(part)


def contents(holder: Any) -> list[tuple[Any, Any]]:
    """What a module, a helper or a container holds, by name or position."""
    if has_attributes(holder):
        slots = (name for kind in type(holder).__mro__ for name in vars(kind).get("__slots__", ()))
        return [
            *getattr(holder, "__dict__", {}).items(),
            *((name, getattr(holder, name, None)) for name in slots if name[:2] != "__"),
        ]
    if isinstance(holder, (list, tuple, deque, set, frozenset)):
        return list(enumerate(holder))  # a set in the order that a loop over it would meet
    if isinstance(holder, Mapping):
        return list(holder.items())
    if getattr(holder, "dtype", None) == "O" and hasattr(holder, "tolist") and holder.ndim:
        return list(enumerate(holder.tolist()))
    return []
