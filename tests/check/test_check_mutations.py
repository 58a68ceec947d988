"""Planted bugs are found and blamed on the right op, and right gradients raise no alarm."""

# ruff: noqa: E501 (the table of ops reads best one to a line)

import math
import random

import pytest
from reference import OPS, defined, is_staircase, points, random_graph

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.engine.apply import apply
from nodegrad.engine.op import Op
from nodegrad.engine.primitives import FLOATS

BUGS = (-1.0, 2.0, 0.0, 1.0005)
LOSSES = (lambda y: y * 1.5, lambda y: y * 1e-9, lambda y: y + 1e9)
SIZES = (1e-12, 1e-6, 0.03, 0.7, 1.9, 15, 1e3, 1e6, 1e12)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


# A formula, its slope, points where the slope can be measured, and points where it is drowned.
USER_OPS = {
    "softplus": (lambda x: math.log(1 + math.exp(x)), sigmoid, [-15, -20, 0, 15], [-30, -36, -40, -700]),
    "log(1+x)": (lambda x: math.log(1 + x), lambda x: 1 / (1 + x), [0, 1e-12, 1e-6, 1e12], []),
    "exp-1": (lambda x: math.exp(x) - 1, math.exp, [1e-20, 1e-12, 1e-6, -15], [-40]),
    "1-cos": (lambda x: 1 - math.cos(x), math.sin, [1e-6, 1e-3, 1e6], [1e-12, 1e-20, 0]),
    "hyperbola": (lambda x: math.sqrt(1 + x * x) - 1, lambda x: x / math.hypot(1, x), [1e-6, 1e12], [1e-12]),
    "1-tanh": (lambda x: 1 - math.tanh(x), lambda x: -math.cosh(x) ** -2, [1e-12, 7], [15, 19, 30]),
    "shifted": (lambda x: (1e9 + x) - 1e9, lambda x: 1.0, [1e-12, 0.3, 1e3], []),
    "mixed": (lambda x: x * math.log(1 + math.exp(x)), lambda x: math.log1p(math.exp(x)) + x * sigmoid(x), [-15, 3], [-31, -45]),
    "ratio": (lambda x: (math.exp(x) - 1) / x, lambda x: 0.5 + x / 3 + x * x / 8, [1e-4], [1e-7, 1e-11]),
    "fast": (lambda x: math.sin(1e3 * x), lambda x: 1e3 * math.cos(1e3 * x), [1e-12, 0.7, 1e3], [1e6]),
    "faster": (lambda x: math.sin(1e6 * x), lambda x: 1e6 * math.cos(1e6 * x), [0, 1e-6, 0.7, 15], []),
    "binary": (lambda x: math.sin(2**16 * math.pi * x), lambda x: 2**16 * math.pi * math.cos(2**16 * math.pi * x), [0, 1, 0.3], []),
    "ripple": (lambda x: x + 1e-6 * math.sin(1e6 * x), lambda x: 1 + math.cos(1e6 * x), [0, 0.7], []),
    "chirp": (lambda x: math.sin(1 / x), lambda x: -math.cos(1 / x) / x**2, [1e-6, 1e-3, 1e6], []),
    "elu": (lambda x: x if x > 0 else math.exp(x) - 1, lambda x: min(1, math.exp(min(x, 0))), [-1e-6, -9.047154682005953e-08, 1e-12, -3], []),
    "hardtanh": (lambda x: max(-1, min(1, x)), lambda x: float(abs(x) < 1), [0.3, 1 - 1e-9], [1 + 1e-9, 5]),
    "floor": (math.floor, lambda x: 0.0, [], [0.3, 5000.5, 2]),
}  # fmt: skip


def mutant(op, factor):
    def gradient(m, *xs):
        return [factor * slope for slope in op.partials(m, xs, xs)]

    return Op(op.name, op.forward, gradient=gradient, flat=op.flat, source=())


def check(op, point, loss):
    out = apply(op, [Value(x) * 1 for x in point])
    root = loss(out)
    root.backward()
    return out, ng.gradcheck(root)


def assert_judged_rightly(op, point, measurable):
    for loss in LOSSES:
        _, report = check(op, point, loss)
        assert report, (point, report)
    for factor in BUGS if measurable else ():
        for loss in LOSSES:
            out, report = check(mutant(op, factor), point, loss)
            assert not report and report.culprits == [out], (point, factor, report)


def can_be_measured(op, point):
    """Whether nudging some operand by a thousandth moves the result by a million ulps."""
    value = op.value(point)
    for k, slope in enumerate(op.partials(FLOATS, point, point)):
        step = 1e-3 * max(abs(point[k]), 1)
        moved = [*point[:k], point[k] + step, *point[k + 1 :]]
        if not defined(op, moved):
            step = 1e-3 * abs(point[k])
        if abs(slope) * step > 1e6 * math.ulp(value):
            return True
    return False


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_bugs_planted_in_the_table(op):
    cases = points(op, SIZES, most=14)
    assert sum(can_be_measured(op, point) for point in cases) >= 4 or is_staircase(op)
    for point in cases:
        if all(map(math.isfinite, op.float_partials(point, point))):
            assert_judged_rightly(op, point, can_be_measured(op, point))


@pytest.mark.parametrize("name", USER_OPS)
def test_bugs_planted_in_users_ops(name):
    forward, slope, measurable, drowned = USER_OPS[name]
    op = ng.define_op(name, forward, slope).op
    for x in measurable + drowned:
        assert_judged_rightly(op, (x,), x in measurable)


@pytest.mark.parametrize("start", range(0, 1000, 250))
def test_no_false_alarm_on_random_graphs(start):
    for seed in range(start, start + 250):
        rng = random.Random(seed)
        root = random_graph(rng, [Value(rng.uniform(-2, 2)) for _ in range(3)], 20)
        root.backward()
        report = ng.gradcheck(root)
        assert report, (seed, report)


def test_no_false_alarm_on_relu_networks():
    kinks = 0
    for seed in range(200):
        model = nn.MLP(2, [3, 3, 1], seed=seed)
        xor = [([0, 0], -1), ([0, 1], 1), ([1, 0], 1), ([1, 1], -1)]
        loss = ng.mean([(model(x) - y) ** 2 for x, y in xor])
        loss.backward()
        report = ng.gradcheck(loss)
        assert report, (seed, report)
        kinks += any(row.verdict == "kink" for row in report.rows)
    assert kinks > 100  # zero biases put the sample (0, 0) right on them
