"""Compiled training through `nn.fit`, against JAX and PyTorch. All run in float64."""

import copy
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import torch
from timing import heading, row, seconds

from nodegrad import nn

jax.config.update("jax_enable_x64", True)

RATE = 0.01

# Sizes, activation, rows, steps in one call, and the goals against: a jax.jit step, JAX's whole
# loop, PyTorch. Our time includes all of `fit`: checking the data, recording and planning.
JOBS = [
    ([2, 4, 1], "relu", 4, 50_000, (2, 2, 10)),
    ([2, 16, 16, 1], "relu", 100, 20_000, (2, 2, 10)),
    ([2, 16, 16, 1], "tanh", 100, 20_000, (2, 2, 10)),
    ([64, 32, 10], "relu", 32, 20_000, (2, 2, 10)),
    ([400, 25, 10], "sigmoid", 500, 2_000, (1, 1, 1)),
    ([40, 24, 5], "tanh", 1, 200_000, (None, 2, None)),
    ([784, 128, 10], "relu", 64, 2_000, (None, 1, None)),
    # Shapes that nothing was tuned on.
    ([13, 7, 7, 7, 3], "gelu", 61, 10_000, (None,) * 3),
    ([30, 100, 1], "softplus", 250, 2_000, (None,) * 3),
    ([8, 50, 3], "tanh", 1, 200_000, (None,) * 3),
    ([20, 30, 4], "relu", 3, 100_000, (None,) * 3),
]


def jax_step(activation, X, y):
    act = {"tanh": jnp.tanh, "gelu": lambda z: jax.nn.gelu(z, False)}.get(activation)
    act = act or getattr(jax.nn, activation)

    def cost(layers, X, y):
        for W, b in layers[:-1]:
            X = act(X @ W + b)
        out = X @ layers[-1][0] + layers[-1][1]
        if out.shape[1] == 1:
            return jnp.mean((out[:, 0] - y) ** 2)
        return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(out), y[:, None], axis=1))

    def step(layers, X, y):
        return jax.tree.map(lambda p, g: p - RATE * g, layers, jax.grad(cost)(layers, X, y))

    one = jax.jit(step, donate_argnums=0)
    many = jax.jit(lambda p, X, y, n: jax.lax.fori_loop(0, n, lambda _, p: step(p, X, y), p))
    X, y = jnp.asarray(X), jnp.asarray(y)

    def stepwise(layers, steps):
        for _ in range(steps):
            layers = one(layers, X, y)
        return jax.block_until_ready(layers)[0][0].T

    return stepwise, lambda layers, steps: jax.block_until_ready(many(layers, X, y, steps))[0][0].T


def torch_step(activation, X, y):
    functional = torch.nn.functional
    act, X, y = getattr(functional, activation), torch.tensor(X), torch.tensor(y)

    def train(layers, steps):
        parameters = [p for layer in layers for p in layer]
        for _ in range(steps):
            out = X
            for W, b in layers[:-1]:
                out = act(functional.linear(out, W, b))
            out = functional.linear(out, *layers[-1])
            one_output = out.shape[1] == 1
            cost = (
                functional.mse_loss(out[:, 0], y)
                if one_output
                else functional.cross_entropy(out, y)
            )
            grads = torch.autograd.grad(cost, parameters)
            with torch.no_grad():
                torch._foreach_add_(parameters, grads, alpha=-RATE)
        return layers[0][0].detach()

    return train


def compare(sizes, activation, rows, steps, goals):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, sizes[0]))
    y = rng.integers(sizes[-1], size=rows) if sizes[-1] > 1 else np.sin(X[:, 0])
    start = nn.MLP(sizes[0], sizes[1:], activation, init="xavier", seed=0)
    arrays = [tuple(layer.state_dict().values()) for layer in start.layers]
    model, state = copy.deepcopy(start), start.state_dict()

    def ours(steps):
        loss = "cross_entropy" if sizes[-1] > 1 else "mse"
        nn.fit(model, X, y, loss, nn.SGD(model.parameters(), RATE), steps, jit=True)

    def for_jax():
        return [(jnp.array(W.T), jnp.array(b)) for W, b in arrays]

    def for_torch():
        return [[torch.tensor(p, requires_grad=True) for p in layer] for layer in arrays]

    stepwise, looped = jax_step(activation, X, y)
    eager = torch_step(activation, X, y)
    peers = {
        "a `jax.jit` step": (lambda n: stepwise(for_jax(), n), steps // 5),
        "JAX `fori_loop`": (lambda n: looped(for_jax(), n), steps // 2),
        "PyTorch": (lambda n: eager(for_torch(), n), steps // 20),
    }
    ours(20)
    for train, _ in peers.values():
        np.testing.assert_allclose(model.layers[0].state_dict()["weight"], train(20), 1e-9, 1e-13)
    model.load_state_dict(state)

    runs = [lambda train=train, n=n: train(n) for train, n in peers.values()]
    our_time, *times = seconds(lambda: ours(steps), *runs, rounds=3)
    work = f"{'-'.join(map(str, sizes))} {activation}, {rows} row{'s' * (rows > 1)}"
    for (peer, (_, n)), time, goal in zip(peers.items(), times, goals, strict=True):
        row(work, our_time / steps, peer, time / n, goal)


DATA = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.normal(size=(100, 2)); y = np.sin(X[:, 0])
start = [(rng.normal(size=(o, i)) / 4, np.zeros(o)) for i, o in ((2, 16), (16, 16), (16, 1))]
"""
PROCESSES = {
    "nodegrad": """
from nodegrad import nn
model = nn.MLP(2, [16, 16, 1])
for layer, (W, b) in zip(model.layers, start):
    layer.load_state_dict({"weight": W, "bias": b})
print(nn.fit(model, X, y, "mse", nn.SGD(model.parameters(), 0.01), 1000).loss[-1])
""",
    "JAX": """
import jax
jax.config.update("jax_enable_x64", True)
def cost(layers):
    a = X
    for W, b in layers[:-1]:
        a = jax.nn.relu(a @ W.T + b)
    return (((a @ layers[-1][0].T + layers[-1][1])[:, 0] - y) ** 2).mean()
@jax.jit
def step(layers):
    value, grads = jax.value_and_grad(cost)(layers)
    return value, jax.tree.map(lambda p, g: p - 0.01 * g, layers, grads)
for _ in range(1000):
    value, start = step(start)
print(value)
""",
    "PyTorch": """
import torch
from torch.nn.functional import linear, mse_loss
X, y = torch.tensor(X), torch.tensor(y)
p = [torch.tensor(x, requires_grad=True) for layer in start for x in layer]
for _ in range(1000):
    value = mse_loss(linear(linear(linear(X, *p[:2]).relu(), *p[2:4]).relu(), *p[4:])[:, 0], y)
    grads = torch.autograd.grad(value, p)
    with torch.no_grad():
        torch._foreach_add_(p, grads, alpha=-0.01)
print(value.item())
""",
}


def whole_processes():
    def process(code):
        return lambda: float(subprocess.check_output([sys.executable, "-c", DATA + code]))

    runs = [process(code) for code in PROCESSES.values()]
    np.testing.assert_allclose([run() for run in runs[1:]], runs[0](), rtol=1e-9)
    ours, *times = seconds(*runs, rounds=3)
    for peer, time in zip(list(PROCESSES)[1:], times, strict=True):
        row("whole process, 1,000 steps of 2-16-16-1", ours, peer, time, 2)


def optimizers_follow_pytorch():
    """25 steps of each rule, eagerly and compiled, from weights that went through a saved file."""
    from safetensors.torch import load_file

    X = np.random.default_rng(0).normal(size=(20, 3))
    settings = [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
        ("AdaGrad", {}),
        ("AdaGrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.3, "weight_decay": 0.1}),
        ("RMSProp", {}),
        ("RMSProp", {"momentum": 0.5, "centered": True, "weight_decay": 0.1, "maximize": True}),
        ("Adam", {}),
        ("Adam", {"lr": 0.1, "amsgrad": True, "weight_decay": 0.1, "maximize": True}),
        ("AdamW", {}),
        ("AdamW", {"lr": 0.1, "amsgrad": True, "betas": (0.8, 0.9), "maximize": True}),
    ]
    start, worst = nn.MLP(3, [4, 1], "tanh", seed=0), 0.0
    with tempfile.TemporaryDirectory() as folder:
        nn.save(start, Path(folder, "model"))
        saved = {key: tensor.clone() for key, tensor in load_file(Path(folder, "model")).items()}
    for name, options in settings:
        twin = torch.nn.Module()
        twin.layers = torch.nn.ModuleList([torch.nn.Linear(3, 4), torch.nn.Linear(4, 1)]).double()
        twin.load_state_dict(saved)
        kind = getattr(torch.optim, {"AdaGrad": "Adagrad", "RMSProp": "RMSprop"}.get(name, name))
        optimizer = kind(twin.parameters(), **options)
        for _ in range(25):
            optimizer.zero_grad()
            out = twin.layers[1](twin.layers[0](torch.tensor(X)).tanh())
            ((out[:, 0] - torch.tensor(X[:, 0])) ** 2).mean().backward()
            optimizer.step()
        for jit in (False, True):
            model = copy.deepcopy(start)
            nn.fit(
                model,
                X,
                X[:, 0],
                "mse",
                getattr(nn, name)(model.parameters(), **options),
                25,
                jit=jit,
            )
            for key, found in model.state_dict().items():
                worst = max(worst, abs(found / twin.state_dict()[key].numpy() - 1).max())
    assert worst < 1e-9
    print(f"\nAfter 25 steps, every optimizer's weights are PyTorch's within {worst:.0e} relative.")


def main():
    heading("Training, a step of full-batch descent")
    for job in JOBS:
        compare(*job)
    whole_processes()
    optimizers_follow_pytorch()


if __name__ == "__main__":
    main()
