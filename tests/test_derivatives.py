import itertools
import math
import pickle

import numpy as np
import pytest
from pytest import approx
from reference import OPS, exact_derivative, points
from scipy import optimize

import nodegrad as ng
from nodegrad import Value
from nodegrad.engine.apply import apply

both_ways = pytest.mark.parametrize("jit", [False, True])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@both_ways
@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_second_derivatives_match_mpmath(op, jit):
    hessian = ng.hessian(lambda x: apply(op, list(x)), jit=jit)
    for point in points(op, [1e-3, 0.3, 0.9, 2.5, 12], most=8):
        found = hessian(point)
        for i, j in itertools.product(range(len(point)), repeat=2):
            orders = [(k == i) + (k == j) for k in range(len(point))]
            expected = float(exact_derivative(op, point, orders))
            floor = 1e-15 * (len(point) > 1) + 1e-200  # mixed terms may cancel
            assert found[i, j] == approx(expected, rel=1e-11, abs=floor), (point, i, j)


def test_grad_to_any_order_leaves_grad_alone():
    x, unused = Value(3.0), Value(1.0)
    x.grad = unused.grad = 9.0
    y, found = x**3, []
    assert ng.grad(y, [x, unused, y]) == [27, 0, 1]
    for _ in range(5):
        (y,) = ng.grad(y, [x], create_graph=True)
        found.append(y.data)
    assert found == [27, 18, 6, 0, 0] and x.grad == unused.grad == 9


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "softplus", "gelu"])
def test_fourth_derivatives_at_zero(name):
    y = getattr(ng, name)(x := Value(0.0))
    for order in range(1, 5):
        (y,) = ng.grad(y, x, create_graph=True)
        assert y.data == approx(float(exact_derivative(getattr(ng, name).op, [0], [order])))


def test_higher_derivatives_follow_the_forward_pass_as_it_ran():
    x = Value(2.0)
    y = x**3
    x.data = 100.0
    assert ng.grad(ng.grad(y, x, create_graph=True)[0], x) == [12]


def test_the_mixed_derivative_of_a_power_at_an_exponent_of_zero():
    assert ng.hessian(lambda v: v[0] ** v[1])([4.0, 0.0])[[0, 1], [1, 0]].tolist() == [0.25, 0.25]


def test_users_ops():
    softsign = ng.define_op("softsign", lambda x: x / (1 + abs(x)), lambda x: 1 / (1 + abs(x)) ** 2)
    assert ng.hessian(softsign)(1.0) == ng.hessian(softsign, jit=True)(1.0) == -0.25
    with pytest.raises(TypeError, match="in place of math"):
        ng.hessian(ng.define_op("sine", math.sin, math.cos))(1.0)


def test_only_the_gradients_asked_for_need_exist():
    x, y = Value(-2.0), Value(2.0)
    assert ng.grad(x**y, [x]) == [-4]
    with pytest.raises(ValueError, match=r"power\(-2.0, 2.0\)"):
        ng.grad(x**y, [y])


@both_ways
def test_shapes(jit):
    value, gradient = ng.value_and_grad(lambda x: x * x, jit)(3)
    assert (value, gradient) == (9, 6) and type(value) is type(gradient) is float
    assert ng.jacobian(lambda x: [x, 2, x * x], jit)(3).tolist() == [1, 0, 6]
    assert ng.jacobian(lambda x: [x[0], x[0]], jit)([1, 2, 3]).tolist() == [[1, 0, 0]] * 2
    assert ng.value_and_grad(lambda x: 5, jit)([1, 2])[1].tolist() == [0, 0]
    X = np.random.default_rng(0).normal(size=(5, 4))
    values, gradients = ng.value_and_grad(rosenbrock, jit)(X)
    assert values == approx(optimize.rosen(X.T)) and approx(optimize.rosen_der(X.T)) == gradients.T
    assert ng.hessian(rosenbrock, jit)(X) == approx(np.array([optimize.rosen_hess(x) for x in X]))
    assert ng.jacobian(lambda x: x[:3] * x[3], jit)(X).shape == (5, 3, 4)


@both_ways
def test_bad_input(jit):
    f = ng.value_and_grad(lambda x: x[0], jit)
    f([1.0, 2.0])
    for x, error in [
        ([1, np.nan], ValueError),
        (["1"], TypeError),
        ([1j], TypeError),
        ([], ValueError),
    ]:
        with pytest.raises(error):
            f(x)
    with pytest.raises(ValueError, match="use jacobian"):
        ng.value_and_grad(lambda x: x, jit)([1, 2])


@both_ways
def test_infinite_slopes(jit):
    jacobian = ng.jacobian(lambda x: [x[0].sqrt(), x[1].relu().sqrt(), x[1]], jit)
    assert jacobian([4, 4]).tolist() == [[0.25, 0], [0, 0.25], [0, 1]]
    assert jacobian([0, -1]).tolist() == [[math.inf, 0], [0, 0], [0, 1]]


@both_ways
def test_scipy_takes_them_as_they_are(jit):
    f, hess = ng.value_and_grad(rosenbrock, jit), ng.hessian(rosenbrock, jit)
    best = optimize.minimize(f, np.zeros(5), jac=True, hess=hess, method="trust-exact")
    assert best.x == approx(np.ones(5), rel=1e-5)

    def residuals(b, t, y, scale=1.0):
        return scale * (b[0] * (1 - np.exp(-b[1] * t)) - y)

    t = np.linspace(50, 800, 14)
    data, options = (
        (t, residuals([240, 5.5e-4], t, 0)),
        {"kwargs": {"scale": 2.0}, "x_scale": "jac"},
    )
    found = optimize.least_squares(
        residuals, [500, 1e-4], ng.jacobian(residuals, jit), args=data, **options
    )
    assert found.x == approx([240, 5.5e-4], rel=1e-7)
    assert pickle.loads(pickle.dumps(f))([1, 1])[0] == 0
