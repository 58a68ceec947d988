"""Neurons, layers of them, and a stack of layers."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from nodegrad.engine import Value
from nodegrad.engine.fast_paths import weighted_sums
from nodegrad.engine.numbers import as_list
from nodegrad.engine.op_function import FUNCTIONS
from nodegrad.graph.names import neuron_name, weight_name
from nodegrad.graph.neurons import Place, set_place
from nodegrad.nn.module import Module
from nodegrad.nn.parts import parts

Activation = str | Callable[[Value], Value] | None
Seed = int | random.Random | None

# Each draws one weight, given a source of randomness and the layer's inputs and outputs.
INITIALISERS: dict[str, Callable[[Any, int, int], float]] = {
    "uniform": lambda rng, nin, nout: rng.uniform(-1, 1),
    "xavier": lambda rng, nin, nout: rng.uniform(-1, 1) * math.sqrt(6 / (nin + nout)),
    "he": lambda rng, nin, nout: rng.gauss(0, math.sqrt(2 / nin)),
    "zeros": lambda rng, nin, nout: 0.0,
}

_OPS_OF_ONE = {
    name: function
    for name, function in FUNCTIONS.items()
    if len(function.op.rules) - len(function.op.defaults) == 1
}


class Neuron(Module):
    """Two nodes: the weighted sum z = w·x + b, and the activation a. z's gradient is δ.

    activation: the name of an op such as "relu" or "tanh", a function of a node, or None.
    init:       "uniform" in (-1, 1), "xavier", "he" or "zeros". The bias starts at 0.
    seed:       with None, weights are drawn from the `random` module's own generator.
    """

    def __init__(
        self,
        nin: int,
        nonlin: bool = True,
        *,
        activation: Activation = "relu",
        init: str = "uniform",
        seed: Seed = None,
        fan_out: int = 1,
    ) -> None:
        check_size(nin, "the number of inputs")
        if init not in INITIALISERS:
            raise ValueError(f"unknown init {init!r}; choose from {', '.join(INITIALISERS)}")
        rng, draw = generator(seed), INITIALISERS[init]
        self.w = [Value(draw(rng, nin, fan_out), label=f"w[{j}]") for j in range(nin)]
        self.b = Value(0.0, label="b")
        self.activation = checked_activation(activation)
        self.nonlin = bool(nonlin) and self.activation is not None

    def __call__(self, x: Any) -> Value:
        return _fire([self], x)[0]

    def parameters(self) -> list[Value]:
        return [*self.w, self.b]

    def _own_neurons(self) -> list[Neuron]:
        return [self]

    def _input_count(self) -> int:
        return len(self.w)

    def _place(self, layer: int, position: int, family: object) -> None:
        """Name the parameters after where the neuron sits, for reports and pictures."""
        place = Place(layer, position, self.nonlin, family)
        for j, weight in enumerate(self.w):
            weight.label = weight_name(place, j)
        self.b.label = neuron_name("b", place)
        set_place(self.b, place)

    @property
    def kind(self) -> str:
        """The activation's name."""
        activation = self.activation if self.nonlin else "linear"
        return str(getattr(activation, "__name__", activation))

    def __repr__(self) -> str:
        kind = "ReLU" if self.kind == "relu" else self.kind.title().replace("_", "")
        return f"{kind}Neuron({len(self.w)})"


class Layer(Module):
    """`nout` neurons that read the same `nin` inputs. It takes `Neuron`'s options."""

    def __init__(self, nin: int, nout: int, *, seed: Seed = None, **options: Any) -> None:
        check_size(nout, "the number of neurons")
        rng = generator(seed)
        self.neurons = [Neuron(nin, seed=rng, fan_out=nout, **options) for _ in range(nout)]
        self._place(1)

    def __call__(self, x: Any) -> Any:
        if all(type(neuron).__call__ is _PLAIN_CALL for neuron in self.neurons):
            outputs = _fire(self.neurons, x)
        else:
            outputs = [neuron(x) for neuron in self.neurons]
        return outputs[0] if len(outputs) == 1 else outputs

    def parameters(self) -> list[Value]:
        return [p for neuron in self.neurons for p in neuron.parameters()]

    def _own_neurons(self) -> list[Neuron]:
        return self.neurons

    def _input_count(self) -> int:
        return len(self.neurons[0].w)

    def _place(self, layer: int) -> None:
        family = object()
        for position, neuron in enumerate(self.neurons):
            neuron._place(layer, position, family)

    def __repr__(self) -> str:
        return f"Layer of [{', '.join(map(repr, self.neurons))}]"


class MLP(Module):
    """Layers of the sizes in `nouts`, each reading the one before. The last is linear by default.

    >>> model = MLP(2, [4, 1], activation="tanh", init="xavier", seed=0)
    >>> len(model.parameters())
    17
    """

    def __init__(
        self,
        nin: int,
        nouts: Sequence[int],
        activation: Activation = "relu",
        output_activation: Activation = None,
        init: str = "uniform",
        seed: Seed = None,
    ) -> None:
        if not hasattr(nouts, "__len__") or len(nouts) == 0:
            raise ValueError(f"nouts lists each layer's size, as in MLP(2, [4, 1]); got {nouts!r}")
        rng, sizes = generator(seed), [nin, *nouts]
        activations = [activation] * (len(nouts) - 1) + [output_activation]
        layers = [
            Layer(sizes[k], sizes[k + 1], activation=activations[k], init=init, seed=rng)
            for k in range(len(nouts))
        ]
        self._hold(layers)

    def _hold(self, layers: list[Layer]) -> None:
        self.layers = layers
        for number, layer in enumerate(layers[1:], 2):
            layer._place(number)

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def parameters(self) -> list[Value]:
        return [p for layer in self.layers for p in layer.parameters()]

    def _input_count(self) -> int:
        return len(layers_of(self)[0][0].w)

    def __repr__(self) -> str:
        return f"MLP of [{', '.join(map(repr, self.layers))}]"


_PLAIN_CALL = Neuron.__call__


def layers_of(model: Module) -> list[list[Neuron]]:
    """A model's layers, in the order that it holds them."""
    if isinstance(model, MLP):
        return [layer for part in model.layers for layer in layers_of(part)]
    if isinstance(model, (Layer, Neuron)):
        return [model._own_neurons()]
    return [part.neurons for _, part in parts(model, deep=True) if isinstance(part, Layer)]


def _fire(neurons: Sequence[Neuron], x: Any) -> list[Value]:
    """Each neuron's output. They share the work of reading `x`."""
    x = as_list(x)
    if x and isinstance(x[0], (list, tuple)):
        raise TypeError("a model is called on one sample; for a table, write model.predict(X)")
    outputs = []
    for neuron, z in zip(neurons, weighted_sums(neurons, x)):  # noqa: B905
        if neuron.nonlin:
            activation = neuron.activation or "relu"
            z = getattr(z, activation)() if isinstance(activation, str) else activation(z)
        outputs.append(z)
    return outputs


def generator(seed: Seed) -> Any:
    if seed is None:
        return random
    return random.Random(int(seed)) if isinstance(seed, Integral) else seed


def check_size(size: Any, what: str) -> None:
    if not isinstance(size, Integral) or int(size) < 1:
        raise ValueError(f"{what} must be a whole number from 1 up, not {size!r}")


def checked_activation(activation: Activation) -> Activation:
    """None for no activation, and the name for any op of the table, so that it can be saved."""
    if callable(activation):
        name = getattr(activation, "__name__", "")
        is_ours = name in _OPS_OF_ONE and activation in (_OPS_OF_ONE[name], getattr(Value, name))
        return name if is_ours else activation
    name = str(activation).lower()
    if name in ("none", "linear", "identity"):
        return None
    if name not in _OPS_OF_ONE:
        raise ValueError(
            f"unknown activation {activation!r}; choose relu, leaky_relu, gelu, tanh, sigmoid, "
            "softplus, another op of one input, a function, or None"
        )
    return name
