"""A model that is no network: fit a damped pendulum's parameters through its simulation."""

import numpy as np
from common import OUT, save
from matplotlib import pyplot
from scipy.optimize import least_squares

import nodegrad as ng

DT = 0.01


def swing(parameters, steps):
    """The angle at each step. The same code runs on floats and on nodes."""
    stiffness, damping, angle = parameters
    speed, angles = 0.0, []
    for _ in range(steps):
        speed = speed - DT * (stiffness * ng.sin(angle) + damping * speed)
        angle = angle + DT * speed
        angles.append(angle)
    return np.array(angles)


def misfit(parameters, seen):
    return swing(parameters, len(seen)) - seen


def main(out=OUT, steps=500):
    truth, guess = np.array([9.81, 0.4, 1.2]), np.array([8.0, 1.0, 1.0])
    seen = swing(truth, steps) + np.random.default_rng(0).normal(0, 0.05, steps)
    found = least_squares(misfit, guess, ng.jacobian(misfit, jit=True), args=(seen,)).x
    for name, a, b in zip(("g / length", "damping", "first angle"), truth, found, strict=True):
        print(f"{name:12} true {a:.3f}, fitted {b:.3f}")

    _, ax = pyplot.subplots(layout="constrained")
    times = DT * np.arange(1, steps + 1)
    ax.plot(times, seen, ".", color="#9CA3AF", markersize=3, label="measured")
    ax.plot(times, swing(guess, steps), "--", color="#D55E00", label="first guess")
    ax.plot(times, swing(found, steps), color="#0072B2", label="fitted")
    ax.set(xlabel="time (s)", ylabel="angle (rad)")
    ax.legend(frameon=False)
    save(ax, out / "pendulum.png")
    return truth, found


if __name__ == "__main__":
    main()
