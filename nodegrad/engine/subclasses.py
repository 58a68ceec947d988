"""What a subclass of `Value` that was written for micrograd counts on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

# In micrograd these operators are written in terms of others, so overriding one changes them too.
_DERIVED: dict[str, tuple[set[str], Callable[..., Any]]] = {
    "__radd__": ({"__add__"}, lambda node, other: node.__add__(other)),
    "__rmul__": ({"__mul__"}, lambda node, other: node.__mul__(other)),
    "__neg__": ({"__mul__"}, lambda node: node * -1),
    "__sub__": ({"__add__"}, lambda node, other: node + -other),
    "__rsub__": ({"__add__"}, lambda node, other: -node + other),
    "__truediv__": ({"__mul__", "__pow__"}, lambda node, other: node * other**-1.0),
    "__rtruediv__": ({"__mul__", "__pow__"}, lambda node, other: node**-1 * other),
}


def adopt(subclass: type, base: type) -> None:
    for name, (sources, method) in _DERIVED.items():
        if sources & vars(subclass).keys() and getattr(subclass, name) is getattr(base, name):
            setattr(subclass, name, method)
    if "__init__" in vars(subclass) and not hasattr(subclass, "__getattr__"):
        subclass.__getattr__ = _never_set  # type: ignore[attr-defined]


def _never_set(node: Any, name: str) -> NoReturn:
    raise AttributeError(
        f"this {type(node).__name__} has no attribute {name!r}; results of arithmetic skip "
        "__init__, so give the class a default for each attribute that __init__ sets"
    )
