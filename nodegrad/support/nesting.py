"""Taking nested lists, tuples and dicts apart, and putting them together again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

Path = tuple[Any, ...]  # the keys and positions that lead to a leaf
Structure = Any  # hashable: None for a leaf, and else (type, keys, the structure under each key)

_DEEPEST = 50


def flatten(
    nest: Any, is_leaf: Callable[[Any], bool] | None = None
) -> tuple[list[tuple[Path, Any]], Structure]:
    """Each leaf with its path. What holds itself, or lies too deep, counts as a leaf."""
    leaves: list[tuple[Path, Any]] = []

    def walk(x: Any, path: Path, above: tuple[int, ...]) -> Structure:
        is_nest = type(x) is not float and isinstance(x, (list, tuple, Mapping))
        if not is_nest or id(x) in above or len(path) > _DEEPEST or (is_leaf and is_leaf(x)):
            return leaves.append((path, x))
        keys, above = range(len(x)) if isinstance(x, (list, tuple)) else tuple(x), (*above, id(x))
        return type(x), keys, tuple([walk(x[key], (*path, key), above) for key in keys])

    return leaves, walk(nest, (), ())


def is_plain(x: Any) -> bool:
    """Whether a list or tuple holds numbers and text alone, so that a search can skip it."""
    return type(x) in (list, tuple) and set(map(type, x)) <= {float, int, bool, str}


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, inner = structure
    items = [unflatten(part, leaves) for part in inner]
    if issubclass(kind, Mapping):
        return dict(zip(keys, items, strict=True))
    return items if issubclass(kind, list) else getattr(kind, "_make", tuple)(items)
