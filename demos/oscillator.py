"""A network whose loss holds its own derivatives: it learns to solve u″ + u = 0 from u(0) = 0."""

import numpy as np
from common import OUT, save
from matplotlib import pyplot

import nodegrad as ng
from nodegrad import Value, nn


def main(out=OUT, steps=3000):
    net = nn.MLP(1, [10, 1], "tanh", seed=0)
    optimizer, rng = nn.Adam(net.parameters(), lr=0.02), np.random.default_rng(0)

    def solution(t):
        """The net's value at t, and its first and second derivatives."""
        t = Value(t)
        u = net([t])
        (slope,) = ng.grad(u, t, create_graph=True)
        return u, slope, ng.grad(slope, t, create_graph=True)[0]

    @ng.jit
    def loss_at(times):
        u, slope, _ = solution(0.0)
        residuals = [(curvature + u) ** 2 for u, _, curvature in map(solution, times)]
        return ng.mean(residuals) + u**2 + (slope - 1) ** 2

    for step in range(steps):
        loss = loss_at(rng.uniform(0, np.pi, 8))
        optimizer.zero_grad()
        loss.backward()
        optimizer.lr = 0.02 * (1 - step / steps)
        optimizer.step()

    times = np.linspace(0, np.pi, 40)
    error = abs(net.predict(times) - np.sin(times)).max()
    print(f"The net is within {error:.4f} of sin t.")
    _, ax = pyplot.subplots(layout="constrained")
    ax.plot(times, np.sin(times), color="#0072B2", label="sin t")
    ax.plot(times, net.predict(times), ".", color="#D55E00", label="the net")
    ax.set(xlabel="t", ylabel="u")
    ax.legend(frameon=False)
    save(ax, out / "oscillator.png")
    return error


if __name__ == "__main__":
    main()
