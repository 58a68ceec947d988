"""Programs that several benchmarks run, written so that they run on micrograd too."""

import itertools
import random


def samples(count=100):
    rng = random.Random(0)
    points = [[rng.uniform(-2, 2), rng.uniform(-2, 2)] for _ in range(count)]
    return points, [1.0 if a * b > 0 else -1.0 for a, b in points]


def expression(Value):
    """30 nodes, with every operator that micrograd has."""
    a, b, c = Value(1.5), Value(-0.75), Value(2.25)
    p = a * b + c**2 - a / c
    q = (p * 0.5 + b).relu() + (a - b) * (c + 1)
    r = q * q - 3 * p + (b * c).relu()
    s = (r + a * p) / (2 + q) - b**3 + p * c
    return s, [a, b, c]


def handwritten_weights(Value, sizes=(2, 16, 16, 1)):
    rng = random.Random(1)
    return [
        [([Value(rng.uniform(-1, 1)) for _ in range(nin)], Value(0.1)) for _ in range(nout)]
        for nin, nout in itertools.pairwise(sizes)
    ]


def handwritten_net(layers):
    def net(x):
        for layer in layers:
            sums = [sum((w * v for w, v in zip(ws, x, strict=False)), b) for ws, b in layer]
            x = sums if layer is layers[-1] else [z.relu() for z in sums]
        return x[0]

    return net


def squared_loss(net, points, labels):
    return sum((net(x) - y) ** 2 for x, y in zip(points, labels, strict=True)) * (1 / len(points))
