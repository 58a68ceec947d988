"""What predictions depend on besides weights: data to restore, and facts that must match."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from nodegrad.engine import Value
from nodegrad.engine.node import is_leaf
from nodegrad.nn.layers import Neuron
from nodegrad.nn.parts import Holder, contents, has_attributes, is_users

SEQUENCES = {"list": list, "tuple": tuple, "set": set}


def describe(model: Holder) -> dict[str, dict[str, Any]]:
    data: dict[str, Any] = {}
    facts: dict[str, Any] = {}
    first_names: dict[Value, str] = {}
    for name, owner in _owners(model):
        if isinstance(owner, Neuron):
            facts[name + "activation"] = owner.kind
        for key, part in contents(owner):
            path = f"{name}{key}"
            if key == "_columns" or (isinstance(owner, Neuron) and key in ("activation", "nonlin")):
                continue
            if isinstance(part, Value):
                if is_leaf(part) and first_names.setdefault(part, path) != path:
                    facts[path] = f"tied to {first_names[part]}"
                continue
            try:
                (data if _is_writable(owner, key) else facts)[path] = _encode(part)
            except (TypeError, RecursionError):
                if fact := _fact(path, part):
                    facts[path] = fact
    return {"data": data, "facts": facts}


def changes(model: Holder, saved: dict[str, Any]) -> list[tuple[Any, Any, Any]]:
    """The (owner, key, value)s that make the model like the saved one. Nothing is changed yet."""
    own = describe(model)["facts"]
    for path in sorted({*own, *saved["facts"]}):
        if (theirs := saved["facts"].get(path)) != own.get(path):
            raise ValueError(f"{path} is {theirs} in the file, but {own.get(path)} in the model")
    owners, found = dict(_owners(model)), []
    for path, code in saved["data"].items():
        stem = max(
            (path[: k + 1] for k in range(-1, len(path)) if path[: k + 1] in owners), key=len
        )
        owner, name = owners[stem], path[len(stem) :]
        key = next((key for key, _ in contents(owner) if str(key) == name), name)
        if ("." in name and key is name and has_attributes(owner)) or not _is_writable(owner, key):
            raise ValueError(f"the file holds {path}, which the model has no place for")
        found.append((owner, key, _decode(code)))
    return found


def apply(found: list[tuple[Any, Any, Any]]) -> None:
    for owner, key, value in found:
        if has_attributes(owner):
            object.__setattr__(owner, key, value)  # also for a frozen dataclass
        else:
            owner[key] = value


def _owners(model: Holder) -> Iterator[tuple[str, Any]]:
    """The model and all that it holds with parts of their own, apart from plain data."""
    queue, seen = [("", model)], {id(model)}
    for name, owner in queue:
        yield name, owner
        for key, part in contents(owner):
            if id(part) not in seen and (has_attributes(part) or contents(part)):
                try:
                    _encode(part)
                except (TypeError, RecursionError):
                    seen.add(id(part))
                    queue.append((f"{name}{key}.", part))


def _is_writable(owner: Any, key: Any) -> bool:
    if has_attributes(owner):
        return not key.startswith("__") and not isinstance(getattr(type(owner), key, 0), property)
    return isinstance(owner, dict) or (isinstance(owner, list) and isinstance(key, int))


def _fact(path: str, part: Any) -> str | None:
    """What can be checked about something that cannot be stored."""
    if isinstance(part, (set, frozenset)):
        labels = [p.label for p in part if isinstance(p, Value) and is_leaf(p)]
        if len(set(labels)) < len(labels) or any(map(has_attributes, part)):
            raise ValueError(f"{path} is a set with no order to save: use a list, or label each")
    if isinstance(part, partial):
        return _fact(path, part.func)
    if callable(part) and not isinstance(part, Holder):
        return f"the function {getattr(part, '__name__', type(part).__name__)}"
    foreign = not (isinstance(part, (Holder, np.ndarray)) or is_users(type(part)))
    if foreign and any(hasattr(type(part), name) for name in ("__array__", "transform", "predict")):
        raise ValueError(f"{path} is a {type(part).__name__}: keep its numbers in NumPy arrays")
    return None


def _encode(x: Any) -> Any:
    """Plain data as JSON. Anything else is a TypeError."""
    if isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind in "biufU":
        kind = "array" if isinstance(x, np.ndarray) else "scalar"
        return [kind, [x.dtype.str, list(x.shape), x.ravel().tolist()]]
    if x is None or type(x) in (bool, int, float, str):
        return x
    if type(x) is dict:
        return ["dict", [_encode(pair) for pair in x.items()]]
    if type(x) in SEQUENCES.values():
        return [type(x).__name__, [_encode(member) for member in x]]
    raise TypeError


def _decode(code: Any) -> Any:
    if not isinstance(code, list):
        return code
    kind, body = code
    if kind in ("array", "scalar"):
        array = np.array(body[2], dtype=body[0]).reshape(body[1])
        return array if kind == "array" else array[()]
    return (dict if kind == "dict" else SEQUENCES[kind])(map(_decode, body))
