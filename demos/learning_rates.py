"""Learning rates too small, right and too large, on the cost surface of a straight-line fit."""

import numpy as np
from common import OUT, save

import nodegrad as ng
from nodegrad import nn
from nodegrad.viz import plot_cost

RATES = {"too small": 0.01, "right": 0.2, "too large": 0.36}


def main(out=OUT, steps=20):
    X = np.linspace(0, 2.4, 12)
    y = 2 * X - 1
    line = nn.Neuron(1, nonlin=False)
    w, b = line.parameters()

    def cost():
        return ng.mean(map(nn.mse, map(line, X), y))

    paths, costs = {}, {}
    for name, rate in RATES.items():
        w.data, b.data = -1.0, 1.5
        optimizer = nn.SGD([w, b], lr=rate)
        path = paths[f"{name}, {rate}"] = [(w.data, b.data)]
        for _ in range(steps):
            optimizer.zero_grad()
            cost().backward()
            optimizer.step()
            path.append((w.data, b.data))
        costs[name] = cost().data
        print(f"rate {rate:<4} ({name}): cost {costs[name]:.3g} after {steps} steps")
    save(plot_cost(cost, w, b, paths), out / "learning_rates.png")
    return costs


if __name__ == "__main__":
    main()
