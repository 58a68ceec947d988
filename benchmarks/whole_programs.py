"""A hand-written loop, a likelihood over rows, and a long simulation from cold."""

import subprocess
import sys

import gpt
import jax
import jax.numpy as jnp
import numpy as np
from timing import heading, row, seconds

import nodegrad as ng


def language_model():
    ours, theirs, few = gpt.own_loop(), gpt.torch_loop(), gpt.TEXTS[:20]
    np.testing.assert_allclose(ours(few), theirs(few), rtol=1e-7)
    ours(gpt.TEXTS)
    times = seconds(lambda: ours(gpt.TEXTS), lambda: theirs(gpt.TEXTS), rounds=5)
    work = "a step of a one-block GPT, own loop with `@ng.jit`"
    row(work, times[0] / 1000, "PyTorch, fused Adam", times[1] / 1000, 2)

    for peer in (gpt.jax_stepwise, gpt.jax_scanned):
        np.testing.assert_allclose(gpt.in_fit(few, 1), peer(few), rtol=1e-7)
    runs = [lambda: gpt.jax_stepwise(gpt.TEXTS), lambda: gpt.jax_scanned(gpt.TEXTS)]
    whole, start, *times = seconds(
        lambda: gpt.in_fit(gpt.TEXTS, 101), lambda: gpt.in_fit(gpt.TEXTS, 1), *runs, rounds=3
    )
    step, work = (whole - start) / 100_000, f"the same in `fit`, after a start of {start:.1f} s"
    row(work, step, "a `jax.jit` step", times[0] / 1000, 2)
    row(work, step, "`lax.scan`", times[1] / 1000, 1)


def logistic(m, w, x, y):
    z = x @ w
    return m.logaddexp(0, z) - y * z


def poisson(m, w, x, y):
    z = x @ w
    return m.exp(z) - y * z


def robust(m, w, x, y):
    return m.log1p((y - w[0] * m.exp(x[..., 0] * w[1]) - w[2] * m.sin(x[..., 1])) ** 2)


def likelihood(f, count, width, goal=None):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(count, width)), rng.normal(size=width) / width
    y = rng.integers(0, 2, count) * 1.0
    ours = ng.value_and_grad(lambda *args: f(np, *args), jit=True, rows=(X, y))
    theirs = jax.jit(jax.value_and_grad(lambda *args: f(jnp, *args).sum()))
    given = [jnp.asarray(array) for array in (w, X, y)]
    np.testing.assert_allclose(np.append(*ours(w)), np.append(*theirs(*given)), rtol=1e-9)
    times = seconds(lambda: ours(w), lambda: jax.block_until_ready(theirs(*given)))
    row(f"{f.__name__} loss by `rows=`, {count:,} × {width}", times[0], "`jax.jit`", times[1], goal)


SIMULATION = """
import sys, time
import numpy as np
import {package}

def simulate(m, p):
    def rates(x, v):
        return v, -p[0] * m.sin(x) - p[1] * v
    x, v, h = p[2], 0.0, 0.01
    for _ in range({steps}):
        a = rates(x, v)
        b = rates(x + h / 2 * a[0], v + h / 2 * a[1])
        c = rates(x + h / 2 * b[0], v + h / 2 * b[1])
        d = rates(x + h * c[0], v + h * c[1])
        x = x + h / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
        v = v + h / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
    return x * x + v * v

start = time.perf_counter()
if "{package}" == "nodegrad":
    f = nodegrad.value_and_grad(lambda p: simulate(nodegrad, p), jit=True)
else:
    p = casadi.SX.sym("p", 3)
    value = simulate(casadi, p)
    f = casadi.Function("f", [p], [value, casadi.gradient(value, p)])
for k in range(200):
    value, gradient = f(np.array([9.81, 0.04, 1.0 + k / 1000]))
print(time.perf_counter() - start, float(value), *np.ravel(np.array(gradient)))
"""


def from_cold(steps, goal=None):
    """Each in a new process, timed from after the imports of NumPy and of the package."""

    def run(package):
        code = SIMULATION.format(package=package, steps=steps)
        return list(map(float, subprocess.check_output([sys.executable, "-c", code]).split()))

    ours, theirs = np.median([[run("nodegrad"), run("casadi")] for _ in range(3)], axis=0)
    np.testing.assert_allclose(ours[1:], theirs[1:], rtol=1e-8)
    row(f"{steps:,} steps of RK4, from cold through 200 calls", ours[0], "CasADi", theirs[0], goal)


def main():
    heading("Whole programs")
    language_model()
    likelihood(logistic, 10_000, 10, 2)
    from_cold(1000, 1)
    # Work that nothing was tuned on.
    likelihood(poisson, 100_000, 4)
    likelihood(poisson, 500, 60)
    likelihood(robust, 3_000, 3)
    from_cold(150)
    from_cold(10_000)


if __name__ == "__main__":
    main()
