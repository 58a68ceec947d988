"""A model's parameters as named arrays, in the shapes of `torch.nn.Linear`."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.engine import Value
from nodegrad.nn.parts import Holder, parts


def named_parameters(model: Holder, helpers: bool = True) -> dict[str, NDArray[Any]]:
    """Arrays of nodes. Lists of nodes, and lists of those, become one array."""
    named: list[tuple[str, Any]] = []
    loose: dict[tuple[Any, ...], dict[tuple[int, ...], Value]] = defaultdict(dict)
    taken: set[Value] = set()
    for path, part in parts(model, deep=True, helpers=helpers):
        if isinstance(part, Holder) and (neurons := part._own_neurons()):
            if neurons[0].b not in taken:
                named.append((_key(*path, "weight"), np.array([neuron.w for neuron in neurons])))
                named.append((_key(*path, "bias"), np.array([neuron.b for neuron in neurons])))
                taken.update(p for neuron in neurons for p in (*neuron.w, neuron.b))
        elif isinstance(part, Value) and part not in taken:
            stem = max(k for k, step in enumerate(path) if not isinstance(step, int)) + 1
            loose[path[:stem]][path[stem:]] = part
            taken.add(part)
    for stem_path, members in loose.items():
        named += _gather(stem_path, dict(sorted(members.items()))).items()
    if unnamed := [p for p in model.parameters() if p not in taken]:
        named.append(("other_parameters", np.array(unnamed)))
    for key, count in Counter(key for key, _ in named).items():
        if count > 1:
            raise ValueError(f"two of the model's parameters go by the name {key!r}: rename one")
    return dict(named)


def _gather(stem: tuple[Any, ...], members: dict[tuple[int, ...], Value]) -> dict[str, Any]:
    """One array if the positions fill a rectangle, and otherwise an entry for each node."""
    shape = tuple(max(0, k + 1) for k in list(members)[-1])
    if np.prod(shape) == len(members) and list(members) == list(np.ndindex(shape)):
        return {_key(*stem): np.array(list(members.values())).reshape(shape)}
    return {_key(*stem, *index): np.array(node) for index, node in members.items()}


def _key(*path: Any) -> str:
    return ".".join(map(str, path))


def state_dict(model: Holder) -> dict[str, NDArray[np.float64]]:
    return {
        key: np.reshape([p.data for p in nodes.flat], nodes.shape)
        for key, nodes in named_parameters(model).items()
    }


def load_state_dict(model: Holder, state: Mapping[str, Any]) -> None:
    fill(named_parameters(model), state)


def fill(named: Mapping[str, NDArray[Any]], state: Mapping[str, Any]) -> None:
    if set(named) != set(state):
        missing, extra = sorted(set(named) - set(state)), sorted(set(state) - set(named))
        raise ValueError(
            f"these weights do not fit the model: missing {missing}, unexpected {extra}"
        )
    arrays = {key: np.asarray(state[key], dtype=float) for key in named}
    for key, array in arrays.items():
        if array.shape != named[key].shape:
            raise ValueError(
                f"{key} has shape {array.shape}, but the model needs {named[key].shape}"
            )
        if np.isnan(array).any():
            raise ValueError(f"{key} holds NaN")
    for key, array in arrays.items():
        for p, number in zip(named[key].flat, array.ravel().tolist(), strict=True):
            p.data = number


def weights(model: Holder) -> list[Value]:
    """The parameters that `l2` shrinks: all but those named like b1, b_out or hidden_bias."""
    is_bias = re.compile(r"(^|[._])(b|bias|biases)\d*(_\w*)?(\.\d+)*$").search
    named = named_parameters(model)
    biases = {p for key, nodes in named.items() if is_bias(key) for p in nodes.flat}
    return [p for p in dict.fromkeys(model.parameters()) if p not in biases]
