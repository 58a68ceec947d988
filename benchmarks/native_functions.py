"""Compiled derivatives against CasADi, JAX and Dr.Jit. All run in float64."""

import casadi
import drjit
import jax
import jax.numpy as jnp
import numpy as np
from timing import heading, row, seconds

import nodegrad as ng

jax.config.update("jax_enable_x64", True)


def pendulum_step(m, p, angle, speed):
    speed = speed - 0.01 * (p[0] * m.sin(angle) + p[1] * speed)
    return angle + 0.01 * speed, speed


def pendulum(m, p, steps=500):
    angle, speed, total = p[2], 0.0, 0.0
    for _ in range(steps):
        angle, speed = pendulum_step(m, p, angle, speed)
        total = total + angle * angle
    return total


def pendulum_scanned(p):
    def step(state, _):
        state = pendulum_step(jnp, p, *state)
        return state, state[0]

    return jnp.sum(jax.lax.scan(step, (p[2], 0.0), length=500)[1] ** 2)


def rosenbrock(m, x, size=100):
    return sum(100 * (x[k + 1] - x[k] ** 2) ** 2 + (1 - x[k]) ** 2 for k in range(size - 1))


def rosenbrock_sliced(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def predators(m, p, steps=200):
    """Lotka and Volterra's equations by the midpoint rule."""
    x, y = p[4], p[5]
    for _ in range(steps):
        u, v = x + 0.01 * x * (p[0] - p[1] * y), y + 0.01 * y * (p[2] * x - p[3])
        x, y = x + 0.02 * u * (p[0] - p[1] * v), y + 0.02 * v * (p[2] * u - p[3])
    return m.log(x) + m.log(y)


def formula(m, x):
    """30 nodes."""
    a, b, c = x[0], x[1], x[2]
    p = m.tanh(a * b + c) * m.exp(-0.5 * (a * a + b * b))
    q = m.log(1 + c * c) + m.sin(a - b) * c
    return (p + q) / (1 + p * p) + m.sqrt(2 + q * q) - 0.1 * a


def rational(m, x):
    return (x[0] + x[1] * x[2] + x[2] * x[2] * x[0]) / (1 + x[1] * x[1]) + m.cos(x[0]) * m.atan(
        x[2]
    )


def agree(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.array(a).ravel(), np.array(b).ravel(), rtol=1e-9, atol=1e-12)


def one_point(work, f, point, for_jax=None, goals=(None, None, None)):
    ours = ng.value_and_grad(lambda x: f(ng, x), jit=True)
    symbols = casadi.SX.sym("x", len(point))
    value = f(casadi, symbols)
    theirs = casadi.Function(
        "f", [symbols], [value, casadi.gradient(value, symbols)], {"cse": True}
    )
    buffer, evaluate = theirs.buffer()
    results = [np.zeros(1), np.zeros(len(point))]
    buffer.set_arg(0, memoryview(point))
    for k, result in enumerate(results):
        buffer.set_res(k, memoryview(result))

    def buffered():
        evaluate()
        return results

    peers = {"CasADi": lambda: theirs(point), "CasADi `buffer()`": buffered}
    if for_jax:
        jitted, on_device = jax.jit(jax.value_and_grad(for_jax)), jnp.asarray(point)
        peers["`jax.jit`"] = lambda: jax.block_until_ready(jitted(on_device))
    for _ in range(400):  # a long function is interpreted at first
        ours(point)
    for peer in peers.values():
        agree(ours(point), peer())
    our_time, *times = seconds(lambda: ours(point), *peers.values())
    for peer, time, goal in zip(peers, times, goals, strict=False):
        row(work, our_time, peer, time, goal)


def many_points(work, f, count, goal=None):
    from drjit.llvm.ad import Float64

    class Ours:
        atan = staticmethod(ng.arctan)

        def __getattr__(self, name):
            return getattr(ng, name)

    X = np.random.default_rng(0).normal(size=(count, 3))
    ours = ng.value_and_grad(lambda x: f(Ours(), x), jit=True)
    jitted, on_device = jax.jit(jax.vmap(jax.value_and_grad(lambda x: f(jnp, x)))), jnp.asarray(X)
    columns = [Float64(np.ascontiguousarray(column)) for column in X.T]

    def with_drjit(columns=columns):
        x = [Float64(column) for column in columns]
        drjit.enable_grad(x)
        value = f(drjit, x)
        drjit.backward(value)
        results = drjit.detach(value), drjit.grad(x)
        drjit.eval(results)
        drjit.sync_thread()
        return results

    def with_drjit_and_numpy():
        value, grads = with_drjit(np.ascontiguousarray(X.T))
        return value.numpy(), np.stack([g.numpy() for g in grads]).T

    agree(ours(X), with_drjit_and_numpy())
    agree(ours(X), jitted(on_device))
    peers = {
        "`jax.jit(vmap)`": (lambda: jax.block_until_ready(jitted(on_device)), goal),
        "Dr.Jit, NumPy in and out": (with_drjit_and_numpy, goal),
        "Dr.Jit, its own arrays": (with_drjit, goal and 1),
    }
    our_time, *times = seconds(lambda: ours(X), *(peer for peer, _ in peers.values()))
    for (peer, (_, wanted)), time in zip(peers.items(), times, strict=True):
        row(f"{work}, {count:,} points", our_time, peer, time, wanted)


def main():
    heading("Compiled value and gradient")
    one_point(
        "a pendulum, 500 steps", pendulum, np.array([9.81, 0.4, 1.2]), pendulum_scanned, (2, 2, 2)
    )
    one_point(
        "Rosenbrock, 100 variables",
        rosenbrock,
        np.linspace(-1, 2, 100),
        rosenbrock_sliced,
        (2, None, 2),
    )
    many_points("a 30-node formula", formula, 100_000, 2)
    # Work that nothing was tuned on.
    one_point("predators and prey, 200 steps", predators, np.array([1.1, 0.4, 0.1, 0.4, 10, 5]))
    many_points("a rational formula", rational, 3_000)
    many_points("a rational formula", rational, 1_000_000)


if __name__ == "__main__":
    main()
