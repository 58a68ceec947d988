"""What predictions depend on besides weights: data to restore, and facts that must match."""

from __future__ import annotations

import dis
import re
from collections.abc import Iterator
from enum import Enum
from functools import partial
from numbers import Number
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from nodegrad.engine import Value
from nodegrad.engine.node import is_leaf
from nodegrad.nn.layers import Neuron
from nodegrad.nn.parts import Holder, contents, has_attributes
from nodegrad.support.origins import is_library

SEQUENCES = {"list": list, "tuple": tuple, "set": set}
_MOST_TEXT = 2**28  # bytes in one array, so that a damaged width cannot fill the memory


def describe(model: Holder) -> dict[str, dict[str, Any]]:
    data: dict[str, Any] = {}
    facts: dict[str, Any] = {}
    first_names: dict[Value, str] = {}
    for name, owner in _owners(model):
        for key, part in _contents(owner):
            path = f"{name}{key}"
            if key == "training" and type(part) is bool:  # predictions do not depend on it
                continue
            if isinstance(owner, Neuron) and key in ("activation", "nonlin"):
                is_function = owner.nonlin and callable(owner.activation)
                facts[f"{name}activation"] = (
                    _function(owner.activation) if is_function else owner.kind
                )
            elif isinstance(part, Value):
                is_named = is_leaf(part) and not isinstance(owner, (set, frozenset))
                if is_named and first_names.setdefault(part, path) != path:
                    facts[path] = f"tied to {first_names[part]}"
            elif _is_data(part) and key != "_columns":
                (data if _is_writable(owner, key) else facts)[path] = _encode(part)
            elif fact := _fact(path, part):
                facts[path] = fact
    return {"data": data, "facts": facts}


def _contents(owner: Any) -> list[tuple[Any, Any]]:
    """A node in a set has no name but its label, so that goes with its number."""
    return [("label", owner.label)] if isinstance(owner, Value) else contents(owner)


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
        key = next((key for key, _ in _contents(owner) if str(key) == name), name)
        if ("." in name and key is name and has_attributes(owner)) or not _is_writable(owner, key):
            raise ValueError(f"the file holds {path}, which the model has no place for")
        found.append((owner, key, _decode(code)))
    return found


def apply(found: list[tuple[Any, Any, Any]]) -> None:
    for owner, key, value in found:
        if isinstance(owner, (dict, list)) and not has_attributes(owner):
            owner[key] = value
        else:
            object.__setattr__(owner, key, value)  # also for a frozen dataclass


def _owners(model: Holder) -> Iterator[tuple[str, Any]]:
    """The model and all that it holds with parts of their own, apart from plain data."""
    queue: list[tuple[str, Any]] = [("", model)]
    seen, in_sets = {id(model)}, []
    for name, owner in queue:
        for key, part in contents(owner):
            if isinstance(part, Value) and isinstance(owner, (set, frozenset)):
                in_sets.append((f"{name}{key}.", part))
            elif id(part) not in seen:
                seen.add(id(part))
                if not isinstance(part, Value) and (has_attributes(part) or contents(part)):
                    queue += [] if _is_data(part) else [(f"{name}{key}.", part)]
    yield from queue
    yield from ((name, node) for name, node in in_sets if id(node) not in seen)


def _is_writable(owner: Any, key: Any) -> bool:
    if has_attributes(owner) or isinstance(owner, Value):
        return not key.startswith("__") and not isinstance(getattr(type(owner), key, 0), property)
    return isinstance(owner, dict) or (isinstance(owner, list) and isinstance(key, int))


def _fact(path: str, part: Any) -> str | None:
    """What can be checked about something that cannot be stored."""
    if isinstance(part, (Enum, Number, bytes, range, slice)):
        return repr(part)
    if has_attributes(part):
        return None  # what it holds is described in turn
    if isinstance(part, (FunctionType, MethodType, partial)) or hasattr(part, "__name__"):
        return _function(part)
    computes = any(hasattr(type(part), name) for name in ("__array__", "transform", "predict"))
    is_ours = type(part).__module__.startswith("nodegrad.")
    if (computes or callable(part)) and not is_ours and not contents(part):
        raise ValueError(
            f"{path} is a {type(part).__name__}, which a file cannot hold: keep its numbers in "
            "NumPy arrays of real numbers, or pickle the model"
        )
    return None


def _function(function: Any) -> str:
    """Its name and the data that it carries. A lambda has no name, so its terms stand for one."""
    carried: list[Any]
    if isinstance(function, partial):
        words, carried = [_function(function.func)], [*function.args, *function.keywords.items()]
    else:
        words = [str(getattr(function, "__name__", type(function).__name__))]
        is_users = isinstance(function, FunctionType) and not is_library(function.__module__)
        cells = function.__closure__ if is_users else ()
        carried = [cell.cell_contents for cell in cells or () if cell != CellType()]
        carried += (function.__defaults__ or ()) if is_users else ()
    if words == ["<lambda>"]:
        steps = list(dis.get_instructions(function))
        words += [
            step.argrepr or "-" for step in steps if re.search("BINARY_OP|NEGATIVE", step.opname)
        ]
        constants = (step.argval for step in steps if re.search("_CONST|_SMALL_INT", step.opname))
        words += [repr(x) for x in constants if type(x) in (int, float)]
        words = [word for word in words if word != "[]"] + list(function.__code__.co_names)
    known: list[Any] = [x for x in carried if _is_data(x) or hasattr(x, "__name__")]
    return " ".join([*words, *(str(_encode(x) if _is_data(x) else x.__name__) for x in known)])


def _is_data(x: Any, depth: int = 30) -> bool:
    if isinstance(x, (np.ndarray, np.generic)):
        return x.dtype.kind in "biufU" and not np.ma.isMaskedArray(x)
    if type(x) is dict or type(x) in SEQUENCES.values():
        members = x.items() if type(x) is dict else x
        return depth > 0 and all(_is_data(member, depth - 1) for member in members)
    return x is None or type(x) in (bool, int, float, str)


def _encode(x: Any) -> Any:
    """Plain data as JSON."""
    if isinstance(x, (np.ndarray, np.generic)):
        kind = "array" if isinstance(x, np.ndarray) else "scalar"
        return [kind, [x.dtype.str, list(x.shape), x.ravel().tolist()]]
    if type(x) is dict or type(x) in SEQUENCES.values():
        return [type(x).__name__, list(map(_encode, x.items() if type(x) is dict else x))]
    return x


def _decode(code: Any) -> Any:
    if not isinstance(code, list):
        return code
    kind, body = code
    if kind in ("array", "scalar"):
        dtype = np.dtype(body[0])
        if dtype.kind not in "biufU" or (dtype.itemsize - 16) * np.size(body[2]) > _MOST_TEXT:
            raise TypeError("saving makes no such array")
        array = np.array(body[2], dtype).reshape(body[1])
        return array if kind == "array" else array[()]
    return (dict if kind == "dict" else SEQUENCES[kind])(map(_decode, body))
