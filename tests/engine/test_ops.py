"""Tests generated from the op table."""

import itertools
import math
import random

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import EXACT, OPS, arity, defined, exact, exact_derivative, points, random_graph

import nodegrad as ng
from nodegrad import Value
from nodegrad.engine.apply import apply
from nodegrad.engine.op import TABLE
from nodegrad.engine.primitives import ARRAYS
from nodegrad.graph.tape import Tape

SIZES = [1e-100, 1e-12, 1e-5, 0.3, 0.6, 1 - 1e-12, 1 + 1e-9, 1.5707963, 2.5, 7, 19, 25, 36, 300]
SIZES += [700, 1e6 + 0.1, 1e12]
every_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)


def assert_close(found, expected, rel, note):
    assert abs(found - expected) <= rel * abs(expected) + 1e-300, note


@every_op
def test_value_and_slopes_match_mpmath(op):
    cases = points(op, SIZES)
    assert len(cases) > 5
    for point in cases:
        inputs = [Value(x) for x in point]
        out = apply(op, inputs)
        out.backward()
        with mpmath.workdps(420):
            value = exact(op, *map(mpmath.mpf, point))
        # A sum is as exact as its largest term allows.
        if op.name not in ("sum", "dot", "logsumexp") or abs(value) > 0.01 * max(map(abs, point)):
            assert_close(out.data, value, 1e-13, point)
        for k, x in enumerate(inputs):
            expected = exact_derivative(op, point, [int(j == k) for j in range(len(point))])
            if abs(expected * x.data) > 1e-300 * abs(value):
                assert_close(x.grad, expected, 1e-13, (point, k))
            else:
                assert abs(x.grad * x.data) <= 1e-299 * abs(value), (point, k)


@pytest.mark.parametrize("name", ["floor", "ceil", "round", "sign", "remainder", "floor_divide"])
def test_staircases_are_numpys_at_their_jumps_too(name):
    sizes = [0.0, 0.1, 0.5 - 2**-54, 0.5, 1, 1.5, 2.5, 3, 2**52 + 1.0, 1e300, math.inf]
    op, numbers = TABLE[name], [sign * float(x) for x in sizes for sign in (1, -1)]
    for point in itertools.product(numbers, repeat=arity(op)):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*point)
        assert op.value(point) == expected if math.isfinite(expected) else not defined(op, point)


@every_op
def test_arrays_give_what_floats_give(op):
    cases = points(op, [0.3, 0.6, 2.5, 7])
    found = op.forward(ARRAYS, *np.array(cases).T)
    assert found == pytest.approx([op.value(case) for case in cases], rel=1e-14)


@every_op
def test_function_method_and_numbers_agree(op):
    point = points(op, [0.3, 0.6, 2.5])[0]
    if not op.rules:
        assert apply(op, point) == apply(op, [Value(x) for x in point]).data
        return
    function = getattr(ng, op.name)
    assert type(function(*point)) is float
    assert function(*map(Value, point)).data == function(*point)
    if op.name != "where":
        assert getattr(Value(point[0]), op.name)(*point[1:]).data == function(*point)


@every_op
def test_total_ops_never_raise(op):
    extremes = [0.0, 1e308, -1e308, math.inf, -math.inf]
    failed = False
    for seed in range(60):
        try:
            op.value(random.Random(seed).choices(extremes, k=arity(op)))
        except (ArithmeticError, ValueError):
            failed = True
    assert not (failed and op.never_raises)


@given(st.integers(0, 10**6))
def test_random_graphs_with_shared_nodes_match_mpmath(seed):
    rng = random.Random(seed)
    leaves = [Value(rng.uniform(-2, 2)) for _ in range(3)]
    root = random_graph(rng, leaves, 12)
    root.backward()
    tape = Tape(root)

    def replay(nudged, step):
        values = []
        for i, (op, inputs) in enumerate(zip(tape.ops, tape.inputs, strict=True)):
            operands = zip(inputs, tape.operands[i], strict=True)
            xs = [mpmath.mpf(x) if j is None else values[j] for j, x in operands]
            value = op.forward(EXACT, *xs) if op else mpmath.mpf(tape.nodes[i].data)
            values.append(value + step * (i == nudged))
        return values[-1]

    with mpmath.workdps(60):
        step, centre = mpmath.mpf(10) ** -25, replay(0, 0)
        for i, node in enumerate(tape.nodes):
            left, right = (centre - replay(i, -step)) / step, (replay(i, step) - centre) / step
            if abs(left - right) < 1e-15 and not on_a_kink(tape):
                assert abs(node.grad - right) < 1e-9 * (1 + abs(right))
    assert ng.grad(root, leaves) == pytest.approx([x.grad for x in leaves], rel=1e-9, abs=1e-11)


def on_a_kink(tape):
    """Kinks lie at 0 and at ties. There the rules are conventions, which have their own tests."""
    return any(
        op and op.kinks and (0 in xs or len({round(x, 12) for x in xs}) < len(xs))
        for op, xs in zip(tape.ops, tape.operands, strict=True)
    )
