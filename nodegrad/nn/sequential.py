"""`Sequential`: layers and functions, each applied to what the one before gave."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nodegrad.engine.modes import group
from nodegrad.engine.op_function import FUNCTIONS
from nodegrad.nn.array_layers import as_nodes
from nodegrad.nn.layers import MLP, Layer, Neuron, checked_activation
from nodegrad.nn.module import Module


class Sequential(Module):
    """A part is a module, the name of an op to apply to each element, or a function of the whole.

    >>> model = Sequential(Layer(2, 3, activation=None), "tanh", Layer(3, 1, activation=None))
    >>> list(model.state_dict())
    ['0.weight', '0.bias', '2.weight', '2.bias']
    """

    def __init__(self, *parts: Any) -> None:
        for k, part in enumerate(parts):
            if not callable(part) and not isinstance(part, str):
                raise TypeError(
                    f"write Sequential(a, b, c) with layers, not a {type(part).__name__}"
                )
            setattr(self, str(k), part if isinstance(part, Module) else checked_activation(part))
        for number, layer in enumerate((x for x in parts if isinstance(x, Layer)), 1):
            layer._place(number)

    def __iter__(self) -> Iterator[Any]:
        return (part for key, part in vars(self).items() if key.isdigit())

    def __getitem__(self, index: int) -> Any:
        return list(iter(self))[index]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __call__(self, x: Any) -> Any:
        for k, part in enumerate(self):
            name = part if isinstance(part, str) else getattr(part, "__name__", type(part).__name__)
            with group(f"{k}: {name}"):
                x = _applied(part, x)
        return x

    def _input_count(self) -> int | None:
        return self[0]._input_count() if len(self) and isinstance(self[0], Module) else None

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(repr, self))})"


def _applied(part: Any, x: Any) -> Any:
    if part is None or isinstance(part, str):
        return FUNCTIONS[part](as_nodes(x) if isinstance(x, list) else x) if part else x
    if isinstance(part, (Neuron, Layer, MLP)) and getattr(x, "ndim", 1) > 1:  # along the last axis
        rows = [part(row) for row in x.reshape(-1, x.shape[-1]).tolist()]
        return as_nodes(rows).reshape(*x.shape[:-1], -1)
    return part(x)
