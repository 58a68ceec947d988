"""The checker's known cases, its ways in, and its wording."""

import math
import random

import numpy as np
import pytest
from pytest import approx
from reference import TEXTBOOK_DELTAS, textbook_net

import nodegrad as ng
from nodegrad import Value as V
from nodegrad import nn
from nodegrad.check import Report, Row, end_to_end


def softplus_with(rule):
    return ng.define_op("softplus", lambda x: math.log(1 + math.exp(x)), rule)


def test_the_textbook_example():
    report = ng.gradcheck(lambda w1, w2, x1, x2: w1**2 * x1 + w2 * x2, 1, 2, 3, 4)
    row = report["w1"]
    assert report and len(report.rows) == 8 and report.distance < 1e-11
    assert (row.analytic, row.verdict) == (6, "ok")
    assert abs(row.numeric - 6) <= row.error_bound < 1e-9


def test_distance_is_the_textbook_figure():
    central = ((1 + 1e-4) ** 2 * 3 + 8 - ((1 - 1e-4) ** 2 * 3 + 8)) / 2e-4
    assert central == 5.999999999994898
    report = Report([Row(None, "w1", 6.0, central, 0.0, "ok", central, central)])
    assert report.distance == approx(4.2514e-13, rel=1e-4, abs=0)


def test_a_kink_is_shown_and_is_no_failure():
    report = ng.gradcheck(ng.relu, 0.0)
    row = report["x"]
    assert report and row.verdict == "kink" and (row.left, row.right) == approx((0, 1))
    assert "left 0, right 1" in str(report)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (ng.relu, 1e-7),
        (ng.log, 1e-7),
        (ng.log, 1e-300),
        (lambda x: x**2, 1e12),
        (lambda x: 1e12 + x.sin(), 1),
        (ng.sin, 1e6),
        (ng.sin, 1e12),
        (ng.exp, 700),
        (ng.arcsin, 1 - 1e-11),
        (ng.sqrt, 0),
        (lambda x: x.relu().sqrt(), -1),
        (lambda x: ng.maximum(x, x), 1),
        (lambda x: x * x.detach(), 2),
        (lambda x: x + 1e-9 * (1e9 * x).sin() + 1e9, 0.3),
    ],
)
def test_awkward_points_are_ok_and_tight(f, x):
    report = ng.gradcheck(f, x)
    assert {row.verdict for row in report.rows} == {"ok"}
    assert not report["x"].loose


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (ng.tanh, 20),
        (ng.exp, -744),
        (lambda x: x**1.5, 0),
        (lambda x: x**5, 0),
        (lambda x: x.relu() ** 2, 0),
        (lambda x: ng.logsumexp([x, 1 - x, x - math.inf]), 0.3),
        (lambda x: ng.logsumexp([x * k for k in range(40)]), 0.3),
        (lambda x: ng.maximum([x * k for k in range(40)]), 0.3),
    ],
)
def test_slopes_at_the_limits_of_float64_are_ok(f, x):
    assert ng.gradcheck(f, x)["x"].verdict == "ok"


def test_what_cannot_be_measured_says_so():
    report = ng.gradcheck(ng.sin, 1e18)
    assert not report and report["x"].verdict == "unresolved" and "another point" in str(report)


def test_a_flipped_sign_in_a_far_tail_names_the_rule():
    op = softplus_with(lambda x: -ng.sigmoid(x))
    report = ng.check_op(op, -15)
    assert report["x"].verdict == "wrong" and report.culprits == [report.root]
    for words in ("softplus(-15)", "sign flipped", "test_check.py:", "-3.0590223e-07"):
        assert words in report.remarks[0]


def test_a_rule_that_is_right_at_one_point_only():
    op = softplus_with(lambda x: ng.sigmoid(-x))
    assert ng.check_op(op, 0.0) and not ng.check_op(op)
    assert ng.check_op(softplus_with(ng.sigmoid)) and ng.check_op(ng.power) and ng.check_op(V.log)


def test_kink_rules_that_compose_to_a_wrong_slope():
    report = ng.gradcheck(lambda x: x.relu() - (-x).relu(), 0.0)
    row = report["x"]
    assert (row.verdict, row.analytic, row.numeric) == ("wrong", 0, approx(1))
    assert report.culprits == [row.node] and "kink rules composed" in str(report)


def test_a_wrong_op_behind_a_dead_relu():
    bad = ng.define_op("square", lambda x: x * x, lambda x: x)(V(3.0))
    root = (bad - 100).relu()
    root.backward()
    report = ng.gradcheck(root)
    assert not report and report.culprits == [bad] and "factor 0.5" in str(report)
    assert {row.verdict for row in report.rows} == {"ok"}


def closure_product(fault=None):
    def product(a, b):
        out = V(a.data * math.sin(b.data), (a,) if fault == "child" else (a, b), "product")

        def _backward():
            grad = 1.0 if fault == "unscaled" else out.grad
            a.grad = (0 if fault == "assigned" else a.grad) + math.sin(b.data) * grad
            if fault != "missing":
                b.grad += a.data * math.cos(b.data) * grad

        out._backward = _backward
        return out

    return product


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("assigned", "overwritten instead of added"),
        ("unscaled", "out.grad"),
        ("missing", "gradient missing"),
        ("child", "missing from _children"),
    ],
)
def test_faulty_closures(fault, words):
    for point in ((), (2.0, 0.5)):
        report = ng.check_op(closure_product(fault), *point)
        assert not report and words in str(report)


def test_closures_are_judged_inside_a_function_and_unresolved_without_it():
    good, bad, w = closure_product(), closure_product("missing"), V(0.3)
    w.grad = 5.0

    def f(x, inner=good):
        return good(inner(x, x.exp()), w * 2) + good(x, V(2.0)) + good(x, x) + x.detach()

    assert ng.check_op(good) and ng.gradcheck(f, 0.4)
    report = ng.gradcheck(lambda x: f(x, bad), 0.4)
    assert [node.data for node in report.culprits] == [0.4 * math.sin(math.exp(0.4))]
    assert (w.data, w.grad) == (0.3, 5.0)
    root = f(V(0.4, label="x"))
    root.backward()
    report = ng.gradcheck(root)
    assert report["x"].verdict == "unresolved" and "gradcheck(f, x)" in report["x"].note


def test_dropout():
    rng = random.Random(0)

    def f(xs, square):
        return ng.sum([square(x, x) * rng.choice([0, 2]) for x in xs])

    assert ng.gradcheck(lambda xs: f(xs, ng.multiply), [0.5] * 12)
    report = ng.gradcheck(lambda xs: f(xs, closure_product()), [0.5] * 12)
    assert not report and "not deterministic" in str(report)


def test_claimed_deltas_blame_the_layer_where_the_error_enters():
    cost = -textbook_net()([1, 0.5]).log()
    assert ng.gradcheck(cost, claimed=TEXTBOOK_DELTAS)
    claimed = {z: d if z == "z3[0]" else d / 4 for z, d in TEXTBOOK_DELTAS.items()}
    report = ng.gradcheck(cost, claimed=claimed)
    assert set(report.culprits) == {report["z2[0]"].node, report["z2[1]"].node}
    assert "factor 0.25" in report.remarks[0] and "layer 2" in report.remarks[0]
    assert (report["z1[0]"].verdict, report["z1[0]"].note) == ("wrong", "inherited")
    assert len(report.rows) == 5 and cost.grad == 0


def test_claims_are_held_to_the_digits_typed():
    x = V(1.0, label="x")
    y = x.sin()
    assert ng.gradcheck(y, claimed={x: 0.540302}) and ng.gradcheck(y, claimed={"x": 0.5403})
    assert not ng.gradcheck(y, claimed={x: 0.5404}) and not ng.gradcheck(y, claimed={x: 0.5})
    assert "overwritten instead of added" in str(ng.gradcheck(x * 3 + x * 4, claimed={x: 4}))


def test_leftover_gradients_hint_at_zero_grad():
    model = nn.MLP(2, [3, 1], activation="tanh", seed=0)
    for x in ([1, 2], [0.5, -1]):
        loss = model(x) ** 2
        loss.backward()
    report = ng.gradcheck(loss)
    assert {row.node for row in report.rows if row.verdict == "wrong"} == set(model.parameters())
    assert "zero_grad" in report.remarks[0] and len(report.remarks) == 1


def test_a_tampered_interior_gradient_is_the_only_culprit():
    h = V(2.0).exp()
    root = h.log() * 3
    root.backward()
    h.grad *= 1.001
    before = [(n.data, n.grad) for n in ng.nodes(root)]
    assert ng.gradcheck(root).culprits == [h]
    assert [(n.data, n.grad) for n in ng.nodes(root)] == before


def test_graphs_that_cannot_be_checked():
    x = V(2.0, label="x")
    y = x * x + V(1.0, label="k") * V(2.0, label="k")
    with pytest.raises(ValueError, match="no backward pass"):
        ng.gradcheck(y)
    with pytest.raises(KeyError, match=r"'xx'.*'x', 'k'"):
        ng.gradcheck(y, claimed={"xx": 1})
    with pytest.raises(KeyError, match=r"2 nodes.*data=1.0.*data=2.0"):
        ng.gradcheck(y, claimed={"k": 1})
    y.backward()
    x.data = 3.0
    with pytest.raises(ValueError, match="x has changed since the forward pass"):
        ng.gradcheck(y)


def test_function_arguments_keep_their_shapes():
    report = ng.gradcheck(lambda a, W, v: a * np.sum(W @ v), 2.0, np.eye(2), [1.0, 3.0])
    assert report and report["W[0][1]"].analytic == 6 and report["v[1]"].analytic == 2


def test_past_the_budget_a_sample_is_nudged_and_faults_are_still_found(monkeypatch):
    monkeypatch.setattr(end_to_end, "BUDGET", 1e7)
    y = x = V(1.0001)
    for k in range(4000):
        y = y * x
        if k == 1234:
            y = bad = ng.define_op("same", lambda a: a, lambda a: 1.0005)(y)
    y.backward()
    report = ng.gradcheck(y)
    assert report.culprits == [bad] and "the leaves and a seeded sample" in str(report)
    assert len(str(report).splitlines()) < 25


def test_nudges_convict_on_their_own(monkeypatch):
    """With the local measurement fooled into repeating the rule, end to end still objects."""
    from nodegrad.check import local_derivatives as local

    def trusting(problems, rules):
        return local.Slopes(rules, 1e-12 * abs(rules), rules, rules, rules * 0 + 0.01, rules * 0)

    monkeypatch.setattr(local, "_measure_all", trusting)
    assert ng.gradcheck(ng.define_op("sin", math.sin, math.sin), 0.3)["x"].verdict == "wrong"


def test_html_keeps_labels_as_text():
    report = ng.gradcheck(V(1.0, label="<script>") * 2, claimed={"<script>": 3})
    assert "&lt;script&gt;" in report._repr_html_() and "<script>" not in report._repr_html_()


def test_check_gradient():
    x = np.arange(1.0, 7.0).reshape(2, 3)

    def f(x):
        x *= 2  # it may spoil its argument
        return np.sum(np.log(x))

    assert ng.check_gradient(f, lambda x: 1 / x, x) and x[0, 0] == 1
    assert ng.check_gradient(math.sin, math.cos, 1e6)
    report = ng.check_gradient(f, lambda x: np.where(x == 6, -1 / x, 1 / x), x)
    assert report.culprits == [(1, 2)] and report["x[1,2]"] is report[1, 2]
    assert "sign flipped" in str(report)
    assert not ng.check_gradient(f, lambda x: x * np.nan, x)
    with pytest.raises(ValueError, match=r"\(3, 2\).*\(2, 3\)"):
        ng.check_gradient(f, lambda x: 1 / x.T, x)
    noisy = ng.check_gradient(lambda x: x + random.random(), lambda x: 1, 0.0)
    assert not noisy and "not deterministic" in str(noisy)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_check_gradient_on_a_relu_network(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)).astype(dtype)
    weights = {"W": rng.normal(size=(3, 6)), "v": rng.normal(size=6)}

    def loss(p):
        return np.mean((np.maximum(X @ p["W"].astype(dtype), 0) @ p["v"].astype(dtype)) ** 2)

    def gradient(p, factor=1.0):
        hidden = np.maximum(X @ p["W"], 0)
        delta = 2 * (hidden @ p["v"]) / len(X)
        return {"W": factor * X.T @ (np.outer(delta, p["v"]) * (hidden > 0)), "v": delta @ hidden}

    assert ng.check_gradient(loss, gradient, weights)
    factor = 1.0005 if dtype is np.float64 else 1.2
    report = ng.check_gradient(loss, lambda p: gradient(p, factor), weights)
    assert report.remarks[0] == "Wrong in W; right in v."
    assert len(report.culprits) == 18 or dtype is np.float32


def test_a_kink_does_not_excuse_any_number():
    def f(x):
        return np.maximum(x, 0).sum()

    for claim, passes in ((0, True), (1, True), (77, False)):
        assert bool(ng.check_gradient(f, [claim], np.zeros(1))) == passes
        assert bool(ng.gradcheck(ng.relu, 0.0, claimed={"x": claim})) == passes
    assert not ng.check_gradient(f, [np.nan], np.zeros(1))


def test_near_misses_are_explained():
    x = np.array([0.5, 1, 2])
    assert "an epsilon" in str(ng.check_gradient(lambda p: np.log(p + 1e-6).sum(), 1 / x, x))
    assert ng.check_gradient(lambda p: np.sin(p).sum(), np.cos(x.astype(np.float32)), x)
    assert "3 significant digits" in str(ng.gradcheck(ng.sin, 1.0, claimed={"x": 0.54}))
    assert "factor 20" in str(ng.check_gradient(math.sin, 20 * math.cos(1), 1.0))


def test_a_list_of_arrays():
    arrays = [np.ones((2, 2)), np.ones(3)]
    report = ng.check_gradient(lambda p: p[0].sum() * p[1][0], lambda p: p, arrays)
    assert report.remarks[0] == "Wrong in x[1]; right in x[0]."


def test_a_rule_with_no_source_is_placed_at_its_definition():
    assert "test_check.py:" in ng.check_op(ng.define_op("sin", math.sin, math.sin)).remarks[0]
