"""Finding what a model holds."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator, Mapping
from enum import Enum
from types import SimpleNamespace
from typing import Any

from nodegrad.engine import Value
from nodegrad.engine.node import is_leaf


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


def parts(model: Holder, deep: bool = False) -> Iterator[tuple[tuple[Any, ...], Value | Holder]]:
    """The leaves and modules that a model holds, each with its path of names and positions.

    Unless `deep`, it does not look inside other modules that list their own parameters.
    """
    seen: dict[int, Any] = {}  # holds on to each, so that no id is used again
    stack: list[tuple[tuple[Any, ...], Any]] = [((), model)]
    while stack:
        path, part = stack.pop()
        if isinstance(part, Value):
            if is_leaf(part):
                yield path, part
        elif id(part) not in seen:
            seen[id(part)] = part
            if isinstance(part, Holder):
                yield path, part
                if (
                    not deep
                    and part is not model
                    and type(part).parameters is not Holder.parameters
                ):
                    continue
            stack += [((*path, key), inner) for key, inner in contents(part)][::-1]


def has_attributes(part: Any) -> bool:
    """Whether this is a module or a helper of the user's, and not a library's object."""
    if isinstance(part, (Holder, SimpleNamespace)):
        return True
    return is_users(type(part)) and not isinstance(
        part, (Value, type, Mapping, list, tuple, deque, set, Enum)
    )


def is_users(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    if package in sys.stdlib_module_names or any(
        base.__module__.startswith("nodegrad.") for base in kind.__mro__
    ):
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    installed = package != "__main__" and ("site-packages" in file or "dist-packages" in file)
    return not installed or hasattr(kind, "__dataclass_fields__")


def _rank(member: Any) -> list[tuple[str, float]]:
    return [(p.label or "", p.data) for _, p in parts(member, deep=True) if isinstance(p, Value)]


def contents(holder: Any) -> list[tuple[Any, Any]]:
    """What a module or a container holds, by name or position."""
    if has_attributes(holder):
        slots = (name for kind in type(holder).__mro__ for name in vars(kind).get("__slots__", ()))
        return [
            *getattr(holder, "__dict__", {}).items(),
            *((name, getattr(holder, name, None)) for name in slots if name[:2] != "__"),
        ]
    if isinstance(holder, Mapping):
        return list(holder.items())
    if isinstance(holder, (list, tuple, deque)):
        return list(enumerate(holder))
    if isinstance(holder, (set, frozenset)):
        # A set's own order changes from run to run.
        members = [p for p in holder if isinstance(p, Value) or has_attributes(p)]
        return [(getattr(p, "label", ""), p) for p in sorted(members, key=_rank)]
    if getattr(holder, "dtype", None) == "O" and hasattr(holder, "tolist") and holder.ndim:
        return list(enumerate(holder.tolist()))
    return []
