"""A model of our own layers as plain data, from which it can be built again."""

from __future__ import annotations

import inspect
import math
import random
from typing import Any

from nodegrad.nn.array_layers import RNN, ArrayLayer, Dropout, Embedding, Flatten, LayerNorm
from nodegrad.nn.convolution import AvgPool2d, Conv2d, MaxPool2d
from nodegrad.nn.layers import MLP, Layer, Neuron, layers_of
from nodegrad.nn.module import Module
from nodegrad.nn.sequential import Sequential
from nodegrad.nn.state import named_parameters

_KINDS = AvgPool2d, Conv2d, Dropout, Embedding, Flatten, LayerNorm, MaxPool2d, RNN
_BY_NAME: dict[str, Any] = {kind.__name__: kind for kind in _KINDS}


def architecture_of(model: Any) -> dict[str, Any]:
    """The model's kind and, if that describes it whole, its `layers`, `arguments` or `parts`."""
    description: dict[str, Any] = {"kind": type(model).__name__}
    if isinstance(model, ArrayLayer) and type(model) in _KINDS:
        description["arguments"] = model.arguments()
    elif type(model) is Sequential:
        parts = [x if x is None or isinstance(x, str) else architecture_of(x) for x in model]
        if all(not isinstance(x, dict) or can_be_built(x) for x in parts):
            description["parts"] = parts
    elif type(model) in (MLP, Layer, Neuron) and (layers := _dense_layers(model)):
        description["layers"] = layers
    return description


def can_be_built(architecture: dict[str, Any]) -> bool:
    return not architecture.keys().isdisjoint(("layers", "arguments", "parts"))


def _dense_layers(model: Module) -> list[dict[str, Any]]:
    layers = layers_of(model)
    holders = [*getattr(model, "layers", ()), *(neuron for layer in layers for neuron in layer)]
    activations = [
        {n.activation or "relu" if n.nonlin else None for n in layer} for layer in layers
    ]
    sizes = sum(array.size for array in named_parameters(model).values())
    plain = sizes == len(model.parameters()) and all(type(h) in (Layer, Neuron) for h in holders)
    if not plain or any(len(kinds) > 1 or any(map(callable, kinds)) for kinds in activations):
        return []
    return [
        {"inputs": len(layer[0].w), "outputs": len(layer), "activation": kinds.pop()}
        for layer, kinds in zip(layers, activations, strict=True)
    ]


class Rationed(random.Random):
    """Gives as many weights as a file holds, so that a damaged size cannot fill the memory."""

    def __init__(self, weights: int) -> None:
        super().__init__(0)
        self.left = weights

    def spend(self, count: int) -> None:
        self.left -= count
        if self.left < 0 or count < 0:
            raise ValueError("its sizes are not those of its weights")

    def uniform(self, *_: float) -> float:
        self.spend(1)
        return 0.0

    gauss = uniform  # type: ignore[assignment]


def build(architecture: Any, rng: Rationed) -> Any:
    if not isinstance(architecture, dict):
        return architecture or "linear"
    if "parts" in architecture:
        return Sequential(*(build(part, rng) for part in architecture["parts"]))
    if "arguments" in architecture:
        kind, arguments = _BY_NAME[architecture["kind"]], architecture["arguments"]
        if kind is LayerNorm and arguments["elementwise_affine"]:
            rng.spend(math.prod(map(int, arguments["normalized_shape"])))
        is_random = "seed" in inspect.signature(kind).parameters and kind is not Dropout
        return kind(**arguments, **({"seed": rng} if is_random else {}))
    layers = [
        Layer(spec["inputs"], spec["outputs"], activation=spec["activation"], seed=rng)
        for spec in architecture["layers"]
    ]
    stack = MLP(1, [1], init="zeros")
    stack._hold(layers)
    models: dict[str, Module] = {"MLP": stack, "Layer": layers[0], "Neuron": layers[0].neurons[0]}
    return models[architecture["kind"]]
