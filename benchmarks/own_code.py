"""What it costs to check a backward pass that was written by hand."""

import numpy as np
import torch
from timing import heading, row, seconds

import nodegrad as ng


class Net:
    """Two layers and a softmax, on 32 samples. `slip` spoils the first layer's gradient."""

    ARRAYS = 8  # that the forward run holds: four weights, z, h, scores and shares

    def __init__(self, inputs, hidden, slip=lambda dW1: dW1):
        rng = np.random.default_rng(0)
        self.x, self.y = rng.normal(size=(32, inputs)), rng.integers(0, 10, 32)
        shapes = {"W1": (inputs, hidden), "b1": (hidden,), "W2": (hidden, 10), "b2": (10,)}
        self.weights = {key: rng.normal(size=s) / s[0] ** 0.5 for key, s in shapes.items()}
        self.size = sum(array.size for array in self.weights.values())
        self.slip, self.calls = slip, 0

    def forward(self, p):
        z = self.x @ p["W1"] + p["b1"]
        h = np.maximum(z, 0)
        scores = np.exp(h @ p["W2"] + p["b2"])
        return h, scores / scores.sum(axis=1, keepdims=True)

    def cost(self, p):
        self.calls += 1
        return -np.log(self.forward(p)[1][np.arange(32), self.y]).mean()

    def gradient(self, p):
        h, shares = self.forward(p)
        dscores = (shares - np.eye(10)[self.y]) / 32
        dz = dscores @ p["W2"].T * (h > 0)
        dW1 = self.slip(self.x.T @ dz)
        return {"W1": dW1, "b1": dz.sum(axis=0), "W2": h.T @ dscores, "b2": dscores.sum(axis=0)}

    def check(self, **options):
        return ng.check_gradient(self.cost, self.gradient, self.weights, **options)


def one_wrong(dW1):
    return dW1 + 1e-4 * (np.arange(dW1.size) == 12_345).reshape(dW1.shape)


def torch_check(net):
    x, y = torch.tensor(net.x), torch.tensor(net.y)
    weights = [torch.tensor(array, requires_grad=True) for array in net.weights.values()]

    def cost(W1, b1, W2, b2):
        return torch.nn.functional.cross_entropy(
            torch.addmm(b2, torch.addmm(b1, x, W1).relu(), W2), y
        )

    return lambda: torch.autograd.gradcheck(cost, weights)


def main():
    heading("Checking a hand-written backward pass")
    net = Net(240, 32)
    theirs = torch_check(net)
    assert net.check(sample=False) and theirs()
    ours, theirs = seconds(lambda: net.check(sample=False), theirs, rounds=3)
    row(f"every element of {net.size:,} weights", ours, "`torch.autograd.gradcheck`", theirs, 1)

    print("\n| Work | Calls of f | At most |\n|---|---|---|")
    right, wrong = Net(784, 194), Net(784, 194, one_wrong)
    assert right.check() and len(wrong.check().culprits) == 1
    print(f"| {right.size:,} weights, right | {right.calls:,} | 2,000 |")
    print(f"| the same, with one wrong element found | {wrong.calls:,} | 2,000 |")
    for shape in ((3, 4), (30, 20), (784, 194)):
        right, wrong = Net(*shape), Net(*shape, np.negative)
        assert right.check() and wrong.check().locations
        most = 4 * right.calls + 100 * Net.ARRAYS
        work = f"{wrong.size:,} weights, failing, with the line ({right.calls:,} when right)"
        print(f"| {work} | {wrong.calls:,} | {most:,} |")


if __name__ == "__main__":
    main()
