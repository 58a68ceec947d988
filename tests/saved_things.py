"""What the files in tests/saved hold. Pickles name this module, so its names must stay.

To add the files of a new format version, call `write` at the release that makes them.
"""

import pickle
from pathlib import Path

import numpy as np

import nodegrad as ng
from nodegrad import Value, nn

FOLDER = Path(__file__).with_name("saved")
X, Y = [[0.0, 1.0], [1.0, 0.5], [-1.0, 2.0]], [1.0, -1.0, 0.5]


class Mine(Value):
    pass


class Gated(nn.Module):
    """It holds nodes, layers and each kind of nodegrad function that a model might keep."""

    def __init__(self, seed=0):
        self.inner = nn.MLP(2, [3, 2], activation="gelu", seed=seed)
        self.gains = np.array([Value(0.5 + seed), Value(-1.5)])
        self.squash, self.bound, self.pool, self.bend = ng.tanh, Value.clip, ng.mean, Value.sin
        self.tools = [ng.grad, ng.nodes, ng.no_grad, ng.sum, ng.softmax, ng.maximum, nn.mse]
        self.derivatives = [f(cube) for f in (ng.value_and_grad, ng.jacobian, ng.hessian)]

    def __call__(self, x):
        gated = self.squash(self.gains * self.inner(x))
        return self.bend(self.bound(self.pool(gated), -0.9, 0.9))


def cube(x):
    return x**3


def cube_slope(x):
    return 3 * x**2


def net():
    return nn.MLP(2, [3, 1], activation="tanh", seed=0)


def train(model, optimizer, epochs):
    return nn.fit(model, X, Y, optimizer=optimizer, epochs=epochs, jit=False)


def in_training(kind):
    model = net()
    optimizer = kind(model.parameters(), lr=0.05)
    return model, optimizer, train(model, optimizer, 5)


def graph():
    """Ops of one, two and many inputs, constants, a subclass, a neuron and a backward pass."""
    x, w = Mine(0.5, label="x"), Value(-2.0, label="w")
    x.note = "mine"
    root = ng.sum([(x * w).exp(), 3 / x, x.clip(0, 1), net()([x, w])])
    root.backward()
    return root


def graph_with_users_ops():
    """One op has been defined again since, so it travels with its code and not by its name."""
    replaced = ng.define_op("saved cube", cube, cube_slope)
    latest = ng.define_op("saved cube", cube, cube_slope)
    replaced.op.defined_at = ("saved_things.py", 1)  # the same on every machine
    return latest(replaced(Value(1.1, label="x")))


def layers():
    """What version 2 brought: arrays of nodes, layers of them, and dropout that has run."""
    model = nn.Sequential(
        nn.Embedding(3, 4, seed=0),
        nn.Conv2d(1, 2, 2, seed=0),
        ng.tanh,
        nn.MaxPool2d(1),
        nn.Flatten(),
        nn.LayerNorm(6),
        nn.Dropout(seed=0),
    )
    model([0, 2])
    return model


OPTIMIZERS = (nn.SGD, nn.AdaGrad, nn.RMSProp, nn.Adam, nn.AdamW)


def write(version):
    activation = ng.define_op("cube activation", cube, cube_slope)
    pickles = {
        "models": [net(), Gated(), nn.Neuron(2, activation=activation, seed=0)],
        "optimizers": [in_training(kind) for kind in OPTIMIZERS],
        "graph": graph(),
        "users-ops": graph_with_users_ops(),
        "layers": layers(),
    }
    for name, thing in pickles.items():
        (FOLDER / f"{version}-{name}.pickle").write_bytes(pickle.dumps(thing))
    models = {"gated": Gated(), "layer": nn.Layer(2, 2, seed=0), "neuron": nn.Neuron(2, seed=0)}
    for name, model in (models | {"layers": layers()}).items():
        nn.save(model, FOLDER / f"{version}-{name}.safetensors")
