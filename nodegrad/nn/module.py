"""`Module`: anything that holds parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from nodegrad.engine import Value


class Module:
    """The base of every model. Subclass it, keep `Value`s in attributes, and define `__call__`.

    Parameters are found in the attributes: leaves and other modules, also inside lists, tuples,
    dicts and arrays.
    """

    if TYPE_CHECKING:

        def __call__(self, x: Any) -> Any: ...

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Our layers list their parameters directly, which would miss any that a subclass adds.
        if "parameters" not in vars(cls) and cls.parameters.__module__.startswith("nodegrad."):
            cls.parameters = Module.parameters  # type: ignore[method-assign]

    def parameters(self) -> list[Value]:
        """Every parameter once, in the order that the attributes were set."""
        found: list[Value] = []
        for _, part in parts(self):
            if isinstance(part, Value):
                found.append(part)
            elif part is not self and type(part).parameters is not Module.parameters:
                found += part.parameters()
        return list(dict.fromkeys(found))

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = 0.0


def parts(model: Module) -> Iterator[tuple[tuple[Any, ...], Value | Module]]:
    """The leaves and modules that a model holds, each with its path of names and positions.

    It does not look inside other modules that list their own parameters.
    """
    seen: dict[int, Any] = {}  # holds on to each, so that no id is used again
    stack: list[tuple[tuple[Any, ...], Any]] = [((), model)]
    while stack:
        path, part = stack.pop()
        if isinstance(part, Value):
            if part._rule is None:
                yield path, part
        elif id(part) not in seen:
            seen[id(part)] = part
            if isinstance(part, Module):
                yield path, part
                if part is not model and type(part).parameters is not Module.parameters:
                    continue
            stack += [((*path, key), inner) for key, inner in contents(part)][::-1]


def contents(holder: Any) -> list[tuple[Any, Any]]:
    """What a module or a container holds, by name or position."""
    if isinstance(holder, Module):
        return list(vars(holder).items())
    if isinstance(holder, Mapping):
        return list(holder.items())
    if isinstance(holder, (list, tuple)):
        return list(enumerate(holder))
    if getattr(holder, "dtype", None) == "O" and holder.ndim:
        return list(enumerate(holder.tolist()))
    return []
