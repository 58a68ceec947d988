"""micrograd's published two-moons experiment, to the same losses."""

import random

import numpy as np
from common import OUT, save
from sklearn.datasets import make_moons

import nodegrad as ng
from nodegrad import nn
from nodegrad.viz import plot_boundary


def main(out=OUT, steps=100):
    np.random.seed(1337)
    random.seed(1337)
    X, classes = make_moons(100, noise=0.1)
    labels = 2 * classes - 1
    model = nn.MLP(2, [16, 16, 1])
    parameters = model.parameters()

    losses = []
    for step in range(steps):
        scores = [model(x) for x in X]
        margins = [score * label for score, label in zip(scores, labels, strict=True)]
        loss = ng.mean(ng.relu(1 - m) for m in margins) + 1e-4 * ng.dot(parameters, parameters)
        model.zero_grad()
        loss.backward()
        for p in parameters:
            p.data -= (1 - 0.9 * step / 100) * p.grad
        losses.append(loss.data)

    print(f"loss at step 0: {losses[0]}, at step {steps - 1}: {losses[-1]}")
    print(f"accuracy: {np.mean([m > 0 for m in margins]):.0%}")
    save(plot_boundary(model, X, labels), out / "moons.png")
    return losses


if __name__ == "__main__":
    main()
