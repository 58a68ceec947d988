"""The checker's speed, and its verdicts beside PyTorch's and JAX's on the same cases."""

import math
import warnings

import jax
import jax.numpy as jnp
import micrograd.engine
import torch
from eager import handwritten_step
from jax.test_util import check_grads
from timing import duration, heading, row, seconds
from workloads import expression, handwritten_net, handwritten_weights, samples, squared_loss

import nodegrad as ng

jax.config.update("jax_enable_x64", True)

# A formula and its slope, both in terms of a math library `m`, and the points to try.
CASES = [
    (lambda m, x: x * x, lambda m, x: 2 * x, [1e-9, 0.7, 1e6, 1e12]),
    (lambda m, x: m.log(x), lambda m, x: 1 / x, [1e-12, 1e-7, 0.7, 1e9]),
    (lambda m, x: m.sqrt(x), lambda m, x: 0.5 / m.sqrt(x), [1e-9, 2.0, 1e12]),
    (lambda m, x: 1 / x, lambda m, x: -1 / (x * x), [1e-7, 0.7, 1e6]),
    (lambda m, x: m.exp(x), lambda m, x: m.exp(x), [-30.0, 0.7, 30.0]),
    (lambda m, x: m.sin(x), lambda m, x: m.cos(x), [0.7, 1e6, 1e12]),
    (lambda m, x: m.sin(1e6 * x), lambda m, x: 1e6 * m.cos(1e6 * x), [1e-6, 0.7]),
    (lambda m, x: m.tanh(x), lambda m, x: m.cosh(x) ** -2, [0.7, 8.0]),
    (lambda m, x: m.log(1 + m.exp(x)), lambda m, x: 1 / (1 + m.exp(-x)), [-15.0, 0.7, 15.0]),
    (lambda m, x: abs(x), lambda m, x: x / abs(x), [1e-7, -0.7]),
]
LOSSES = [lambda y: y * 1.0, lambda y: y * 1e-9, lambda y: y + 1e9]
BUGS = [-1.0, 2.0, 0.0, 1.0005]


def nodegrad_accepts(f, slope, loss, x):
    op = ng.define_op("op", lambda x: f(math, x), lambda x: slope(math, x))
    return bool(ng.gradcheck(lambda x: loss(op(x)), x))


def torch_accepts(f, slope, loss, x):
    class Op(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return f(torch, x)

        @staticmethod
        def backward(ctx, grad):
            return grad * slope(torch, *ctx.saved_tensors)

    point = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    return torch.autograd.gradcheck(lambda x: loss(Op.apply(x)), point, raise_exception=False)


def jax_accepts(f, slope, loss, x):
    op = jax.custom_vjp(lambda x: f(jnp, x))
    op.defvjp(lambda x: (f(jnp, x), x), lambda x, grad: (grad * slope(jnp, x),))
    try:
        check_grads(lambda x: loss(op(x)), (jnp.float64(x),), order=1, modes=["rev"])
    except AssertionError:
        return False
    return True


def score(accepts):
    alarms, misses = [], []
    for f, slope, points in CASES:
        for x in points:
            for loss in LOSSES:
                alarms.append(not accepts(f, slope, loss, x))
                for bug in BUGS:
                    misses.append(accepts(f, lambda m, x, s=slope, k=bug: k * s(m, x), loss, x))
    return [f"{sum(errors)} of {len(errors)}" for errors in (alarms, misses)]


def main():
    heading("The checker")
    small = expression(ng.Value)[0]
    large = squared_loss(handwritten_net(handwritten_weights(ng.Value)), *samples())
    small.backward()
    large.backward()
    report = ng.gradcheck(large)
    assert report and not report.footnotes  # no sampling: both measurements on every node
    step = handwritten_step(micrograd.engine.Value)
    ours, theirs = seconds(lambda: ng.gradcheck(large), step, rounds=3)
    row(f"all {len(report.rows):,} nodes of 2-16-16-1", ours, "10 micrograd steps", 10 * theirs, 1)
    (time,) = seconds(lambda: ng.gradcheck(small))
    print(f"\nA graph of 30 nodes: {duration(time)} (goal: under 10 ms).")

    print(
        "\n| Checker, at its defaults | Right rules rejected | Planted bugs passed |\n|---|---|---|"
    )
    checkers = {
        "nodegrad": nodegrad_accepts,
        "`torch.autograd.gradcheck`": torch_accepts,
        "`jax.test_util.check_grads`": jax_accepts,
    }
    with warnings.catch_warnings(action="ignore"):
        for name, accepts in checkers.items():
            print("| {} | {} | {} |".format(name, *score(accepts)))


if __name__ == "__main__":
    main()
