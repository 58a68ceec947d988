"""Ordinary eager code, forward and backward, against micrograd."""

import gc
import math
import random
import subprocess
import sys
import tracemalloc

import micrograd.engine
import micrograd.nn
import numpy as np
from timing import duration, heading, row, seconds
from workloads import expression, handwritten_net, handwritten_weights, samples, squared_loss

import nodegrad as ng
from nodegrad import nn

ENGINES = (ng.Value, micrograd.engine.Value)


def expression_step(Value):
    def step():
        root, leaves = expression(Value)
        root.backward()
        return leaves

    return step


def training_step(net, parameters, count=100):
    points, labels = samples(count)

    def step():
        for p in parameters:
            p.grad = 0.0
        squared_loss(net, points, labels).backward()
        return parameters

    return step


def handwritten_step(Value):
    layers = handwritten_weights(Value)
    parameters = [p for layer in layers for ws, b in layer for p in (*ws, b)]
    return training_step(handwritten_net(layers), parameters)


def mlp_step(MLP, sizes, count):
    random.seed(0)
    model = MLP(2, sizes)
    return training_step(model, model.parameters(), count)


def compare(work, steps, goal=None):
    for ours, theirs in zip(*(step() for step in steps), strict=True):
        assert math.isclose(ours.grad, theirs.grad, rel_tol=1e-9, abs_tol=1e-12)
    ours, theirs = seconds(*steps, span=0.5)
    row(work, ours, "micrograd", theirs, goal)


def array_step(model, count):
    """The same net and loss as `mlp_step`, written in NumPy."""
    points, labels = map(np.array, samples(count))
    state = model.state_dict().values()
    arrays = [ng.array(numbers.T) for numbers in state]

    def step():
        for array in arrays:
            array.grad = 0
        h = points
        for W, b in zip(arrays[::2], arrays[1::2], strict=True):
            z = h @ W + b
            h = z if b is arrays[-1] else np.maximum(z, 0)
        np.mean((h[:, 0] - labels) ** 2).backward()
        return arrays

    return step


def compare_arrays(sizes, count):
    model = nn.MLP(2, sizes, seed=0)
    steps = array_step(model, count), training_step(model, model.parameters(), count)
    assert math.isclose(steps[0]()[0][0, 0].grad, steps[1]()[0].grad)
    ours, theirs = seconds(*steps, span=0.5)
    row(f"`X @ W` for the layers {sizes}, {count} samples", ours, "`nn.MLP`", theirs, 1)


def peak_bytes(step):
    gc.collect()
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def chain(length):
    def step():
        y = x = ng.Value(1.0)
        for _ in range(length):
            y = y * x
        y.backward()

    return step


def python(code):
    return lambda: subprocess.run([sys.executable, "-c", code], check=True)


def main():
    heading("Eager code, forward and backward")
    compare("an expression of 30 nodes", [expression_step(V) for V in ENGINES], 3.3)
    by_hand = [handwritten_step(V) for V in ENGINES]
    compare("2-16-16-1 in `+` and `*`, 100 samples", by_hand, 10)
    ours, theirs = map(peak_bytes, by_hand)
    row("its peak memory", ours, "micrograd", theirs, 3.5, lambda n: f"{n / 1e6:.1f} MB")
    for sizes, count, goal in (([16, 16, 1], 100, 60), ([4, 1], 4, None), ([64, 32, 1], 20, None)):
        steps = [mlp_step(module.MLP, sizes, count) for module in (nn, micrograd.nn)]
        compare(f"`nn.MLP(2, {sizes})`, {count} samples", steps, goal)
    compare_arrays([16, 16, 1], 100)
    compare_arrays([64, 32, 1], 20)
    ours, theirs = seconds(python("from nodegrad import Value"), python("import numpy"))
    row("start Python and import `Value`", ours, "`import numpy`", theirs, 1)
    two, v = np.float64(2), ng.Value(1.0)
    print(f"\n`np.float64(2) * v`: {duration(*seconds(lambda: two * v))}.")
    for length in (100_000, 1_000_000):
        (time,) = seconds(chain(length), rounds=3)
        size = peak_bytes(chain(length)) / length
        print(f"A chain of {length:,} nodes: {duration(time)}, {size:.0f} bytes a node.")


if __name__ == "__main__":
    main()
