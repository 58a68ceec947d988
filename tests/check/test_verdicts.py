"""A pass means that it was measured, and a named cause has evidence."""

import math

import numpy as np
import pytest

import nodegrad as ng
from nodegrad import Value as V
from nodegrad import nn

three = pytest.mark.parametrize("k", [1, 2, 3])
X = np.array([0.7, -1.3, 2.1])


@three
def test_kinks(k):
    def lasso(w):
        return ((w - k * X) ** 2).sum() + 0.1 * abs(w).sum()

    assert ng.check_gradient(lasso, lambda w: 2 * (w - k * X) + 0.1 * np.sign(w), 0 * X)
    assert not ng.check_gradient(lasso, lambda w: 2 * (k * X - w), 0 * X)
    assert not ng.check_gradient(lasso, 2 * k * X, 0 * X)
    op = ng.define_op("v", lambda x: max(3 * x, k * x / 2), lambda x: 3 * (x > 0) + k / 2 * (x < 0))
    assert ng.check_op(op, 0.0)


@three
def test_cut_paths(k):
    assert ng.gradcheck(lambda x, y: x.data**k + x * y, 3.0, 2.0)["x"].verdict == "wrong"
    assert not ng.gradcheck(lambda x: V((x**k).data), 3.0)
    assert ng.gradcheck(lambda x, y: (x - x.data).exp() / (y - x.data).exp(), k, 2.0)


@pytest.mark.parametrize(("low", "high"), [(0, 6), (3, 6), (-0.3, -0.2)])
def test_pieces(low, high):
    def clip(slope):
        return ng.define_op(
            "c", lambda x: min(max(x, low), high), lambda x: slope * (low < x < high)
        )

    assert ng.check_op(clip(1)) and not ng.check_op(clip(0))


@three
def test_narrow_floats(k):
    scale = np.array([10.0 ** (5 + k), 1, 1])
    for signs, right in (([1, 1, 1], True), ([1, -1, -1], False)):
        given = (scale * np.cos(X) * signs).astype(np.float32)
        assert bool(ng.check_gradient(lambda x: scale @ np.sin(x), given, X)) == right

    def cost(x):
        return (x.astype(np.float16) ** 2).sum()

    assert not ng.check_gradient(cost, 0 * X, k * X)
    assert not ng.check_gradient(cost, lambda x: 2 * x, k * X).culprits


@pytest.mark.parametrize(("digits", "x"), [(4, 0.31), (6, 1.7), (0, 2e6 + 0.2)])
def test_deliberate_steps(digits, x):
    for slope in (0, 1):
        op = ng.define_op("round", lambda x: round(x, digits), lambda x, s=slope: s)
        assert bool(ng.check_op(op, x)) == (slope == 0)


@pytest.mark.parametrize("case", [(sum, X * 1j, X), (sum, X, X * 1j), (lambda x: 1j, X, X)])
def test_complex_numbers(case):
    with pytest.raises(TypeError, match="complex"):
        ng.check_gradient(*case)


@three
def test_live_arrays(k):
    W = X.copy()
    assert ng.check_gradient(lambda _: (W**k).sum(), lambda _: k * W ** (k - 1), W)
    assert (W == X).all() and ng.check_gradient(lambda w: w @ W, X, W)


@pytest.mark.parametrize("rounded", [lambda g: round(g, 4), "{:.2e}".format, np.float32])
def test_rounded_claims(rounded):
    for seed in range(10):
        model = nn.MLP(2, [3, 1], activation="tanh", seed=seed)
        loss = (model([0.3, -1.2]) - 2) ** 2
        loss.backward()
        claimed = {p: rounded(p.grad) for p in model.parameters()}
        report = ng.gradcheck(loss, claimed=claimed)
        assert report and (report.distance < 1e-7 or "Distance" not in str(report))
    assert not ng.gradcheck(ng.sin, 1.0, claimed={"x": None})
    assert ng.gradcheck(ng.sin, 1.0, claimed={"x": 0.54}, decimals=2)


@three
def test_causes_need_evidence(k):
    op = ng.define_op("power", lambda x: x ** (k + 1), lambda x: (k + 1) * x ** (k + 1))
    assert "factor" not in str(ng.check_op(op))
    x, y = V(k + 0.5), V(5.0)
    root = x * y
    root.grad, x.grad, y.grad = 1.0, x.data, y.data
    assert "zero_grad" not in str(ng.gradcheck(root))
    text = str(ng.check_op(ng.define_op("sin", math.sin, lambda x: k)))
    assert text.count("CULPRIT") == 1


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("factor", [1, -1, 2])
def test_a_relu_net_with_zero_biases(seed, factor):
    rng = np.random.default_rng(seed)
    data, target = rng.normal(size=(6, 3)), rng.normal(size=6)
    data[0] = 0  # so that every hidden neuron is at its kink

    def cost(p):
        return np.mean((np.maximum(data @ p["W1"] + p["b1"], 0) @ p["w2"] - target) ** 2)

    def gradient(p):
        hidden = np.maximum(data @ p["W1"] + p["b1"], 0)
        error = (hidden @ p["w2"] - target) / 3
        delta = np.outer(error, p["w2"]) * (hidden > 0)
        return {"W1": data.T @ delta, "b1": factor * delta.sum(0), "w2": hidden.T @ error}

    p = {"W1": rng.normal(size=(3, 4)), "b1": np.zeros(4), "w2": rng.normal(size=4)}
    assert bool(ng.check_gradient(cost, gradient, p)) == (factor == 1)


@three
def test_a_pass_in_the_wrong_order_is_not_put_down_to_zero_grad(k):
    x, y = V(k + 0.5), V(2.0)
    h = x * y
    g = h * h
    root = h + g
    root.grad = 1.0
    for node in (root, h, g):
        node._backward()
    report = ng.gradcheck(root)
    assert not report and "zero_grad" not in str(report)


@three
def test_a_wrong_rule_that_no_gradient_shows(k):
    wrong = ng.define_op("sin", math.sin, math.sin)
    report = ng.gradcheck(lambda x: (wrong(x) - 2 * k).relu(), 0.3)
    assert report.headline == "Gradient check FAILED: 1 culprit, though no gradient here shows it."
