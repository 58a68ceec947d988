"""Layers that take and give arrays of nodes, with PyTorch's arguments, numbers and shapes.

Each works on one sample, so there is no axis for a batch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nodegrad.arrays import NodeArray, array
from nodegrad.arrays.elements import objects
from nodegrad.engine.fast_paths import dots
from nodegrad.engine.functions import NODES, take
from nodegrad.engine.modes import compiling, group, mode
from nodegrad.engine.node import numbers_of
from nodegrad.engine.noise import Stream
from nodegrad.engine.numbers import as_array, as_float
from nodegrad.nn.layers import Seed, check_size, generator
from nodegrad.nn.module import Module


class ArrayLayer(Module):
    """`ARGUMENTS` names the attributes from which a saved layer can be built again."""

    ARGUMENTS: tuple[str, ...] = ()

    def __call__(self, x: Any, *more: Any) -> Any:
        name = type(self).__name__
        if mode.groups and mode.groups[-1].endswith(name):  # a Sequential has named it
            return self.forward(as_nodes(x), *more)
        with group(name):
            return self.forward(as_nodes(x), *more)

    def forward(self, x: Any, /) -> Any:
        raise NotImplementedError

    def arguments(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in self.ARGUMENTS}
        return found | ({"bias": found["bias"] is not None} if "bias" in found else {})

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={x!r}" for name, x in self.arguments().items())
        return f"{type(self).__name__}({given})"


def as_nodes(x: Any) -> Any:
    """An array on which NumPy's functions work, whatever its elements."""
    found = np.asarray(as_array(x))
    return found.view(NodeArray) if found.dtype == object else found


def drawn(shape: Sequence[int], label: str, draw: Callable[[], float]) -> NodeArray:
    for size in shape:
        check_size(size, "each of a layer's sizes")
    return array(np.reshape([draw() for _ in range(math.prod(shape))], shape), label)


class Flatten(ArrayLayer):
    """All the elements of a sample, in one row."""

    def forward(self, x: Any) -> Any:
        return x.ravel()


class Embedding(ArrayLayer):
    """A row of `weight` for an index, or an array of rows for an array of indices."""

    ARGUMENTS = ("num_embeddings", "embedding_dim")

    def __init__(self, num_embeddings: int, embedding_dim: int, *, seed: Seed = None) -> None:
        rng = generator(seed)
        self.weight = drawn((num_embeddings, embedding_dim), "embedding", lambda: rng.gauss(0, 1))
        self.num_embeddings, self.embedding_dim = int(num_embeddings), int(embedding_dim)

    def forward(self, x: Any) -> Any:
        table, indices = self.weight.view(np.ndarray), x.ravel().tolist()
        if not compiling() and (lowest := min(numbers_of(indices), default=0)) < 0:
            raise IndexError(f"an Embedding's indices start at 0, so {lowest:g} is out of range")
        # Native code sends an index below 0 out of range, and so comes back to the line above.
        rows = [take(table, NODES.where(k < 0, k - len(table), k)) for k in indices]
        return objects((w for row in rows for w in row), (*x.shape, table.shape[1])).view(NodeArray)


class Dropout(ArrayLayer):
    """In training, it zeroes each element with probability p, and divides the rest by 1 − p."""

    ARGUMENTS = ("p",)

    def __init__(self, p: float = 0.5, *, seed: Seed = None) -> None:
        self.p = as_float(p, "p")
        if not 0 <= self.p <= 1:
            raise ValueError(f"p is a probability, from 0 to 1, not {p}")
        self.stream = Stream(generator(seed).getrandbits(64))

    def __call__(self, x: Any, *more: Any) -> Any:
        if not self.training or not self.p:
            return x
        found = super().__call__(x)
        return found.tolist() if isinstance(x, (list, tuple)) or not found.ndim else found

    def forward(self, x: Any) -> Any:
        scale = 1 / (1 - self.p) if self.p < 1 else 0.0
        masks = (NODES.where(u < self.p, 0.0, scale) for u in self.stream.draw(x.size))
        kept = [y * mask for y, mask in zip(x.ravel().tolist(), masks, strict=True)]
        return as_nodes(kept).reshape(x.shape)


class LayerNorm(ArrayLayer):
    """Shifts and scales the last axes to mean 0 and variance 1, and then by its own weights."""

    ARGUMENTS = ("normalized_shape", "eps", "elementwise_affine", "bias")

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        shape = self.normalized_shape = np.ravel(normalized_shape).tolist()
        self.eps, self.elementwise_affine = as_float(eps, "eps"), bool(elementwise_affine)
        self.weight = drawn(shape, "gain", lambda: 1.0) if elementwise_affine else None
        self.bias = drawn(shape, "shift", lambda: 0.0) if elementwise_affine and bias else None

    def forward(self, x: Any) -> Any:
        count = len(self.normalized_shape)
        if list(x.shape[-count:]) != self.normalized_shape:
            raise ValueError(
                f"this LayerNorm takes {self.normalized_shape}, not the shape {x.shape}"
            )
        axes = tuple(range(-count, 0))
        centred = x - x.mean(axes, keepdims=True)
        x = centred / np.sqrt((centred * centred).mean(axes, keepdims=True) + self.eps)
        x = x if self.weight is None else x * self.weight
        return x if self.bias is None else x + self.bias


class RNN(ArrayLayer):
    """h = tanh(W_ih·x + b_ih + W_hh·h + b_hh) at each step of a sequence of any length.

    It gives the last layer's h at each step, and each layer's last h.
    """

    ARGUMENTS = ("input_size", "hidden_size", "num_layers", "nonlinearity")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *,
        seed: Seed = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f'nonlinearity is "tanh" or "relu", not {nonlinearity!r}')
        for size in (input_size, hidden_size, num_layers):
            check_size(size, "each of a layer's sizes")
        self.input_size, self.hidden_size = int(input_size), int(hidden_size)
        self.num_layers, self.nonlinearity = int(num_layers), nonlinearity
        rng, bound = generator(seed), hidden_size**-0.5
        for k in range(num_layers):
            widths: Any = [hidden_size if k else input_size], [hidden_size], [], []
            for name, width in zip(_rnn_names(k), widths, strict=True):
                weights = drawn([hidden_size, *width], name, lambda: rng.uniform(-bound, bound))
                setattr(self, name, weights)

    def forward(self, x: Any, first: Any = None) -> tuple[NodeArray, NodeArray]:
        x = x[:, None] if x.ndim == self.input_size == 1 else x
        if x.ndim != 2 or x.shape[1] != self.input_size or not len(x):
            raise ValueError(f"this RNN takes steps of {self.input_size}, not the shape {x.shape}")
        shape, steps = (self.num_layers, self.hidden_size), x.tolist()
        states = (np.zeros(shape) if first is None else as_nodes(first).reshape(shape)).tolist()
        for k in range(self.num_layers):
            rows = np.column_stack([np.asarray(getattr(self, n)) for n in _rnn_names(k)]).tolist()
            for t, step in enumerate(steps):
                sums = dots(rows, [[*step, *states[k], 1.0, 1.0]])
                steps[t] = states[k] = [getattr(z, self.nonlinearity)() for z in sums]
        return as_nodes(steps), as_nodes(states)


def _rnn_names(layer: int) -> list[str]:
    return [f"{name}_l{layer}" for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
