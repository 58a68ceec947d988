"""Inside a derivative, f has the value that it has on floats, and nothing cuts the graph."""

import math
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, special

import nodegrad as ng
from nodegrad import Value, nn

both_ways = pytest.mark.parametrize("jit", [False, True])

OF_ONE = [np.log, np.sqrt, np.exp, np.log1p, np.arcsin, np.tanh, np.cosh, abs, np.negative]
OF_TWO = [np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum]
OF_TWO += [
    lambda a, b: a if a else b,
    lambda a, b: a * (a == b) + b * (a != 0),
    lambda a, b: ~(a > 0) * b,
    lambda a, b: ((a <= b) & ~(b == 0) | (a != a)) * a + b,
    lambda a, b: max(a, b),
    lambda a, b: np.where(np.array([a, b]) != 0, np.array([b, a]), np.array([a + 1, b + 1]))[0],
    lambda a, b: np.count_nonzero(np.array([a, b])) * a,
    lambda a, b: (lambda v: np.sum(v[v >= b]) + a)(np.array([a, b, a * b])),
    lambda a, b: a * np.any(np.array([a, b]) == 1) + b * [a, b].count(a),
]


def random_program(rng):
    steps = [(rng.choice(OF_ONE + OF_TWO * 2), rng.random(), rng.random()) for _ in range(6)]

    def f(x):
        pool = list(x)
        for step, *picks in steps:
            operands = [pool[int(pick**0.5 * len(pool))] for pick in picks]
            pool.append(step(*operands[: 1 if step in OF_ONE else 2]))
        return pool[-1] + pool[-2]

    return f


@settings(max_examples=1500)
@given(st.integers(0, 10**9))
def test_the_value_is_that_of_f_on_floats(seed):
    rng = random.Random(seed)
    f, x = random_program(rng), np.array(rng.choices([0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 800.0], k=3))
    with np.errstate(all="ignore"):
        expected = f(x)
        try:
            value, _ = ng.value_and_grad(f)(x)
        except ValueError as error:  # as at sqrt(x * x), all of whose numbers are finite
            assert "would be NaN" in str(error) and math.isfinite(expected)
            return
    assert value == approx(expected, rel=1e-9, nan_ok=True)


def test_comparisons_and_truth():
    x = np.array([2.0, 0.0, 0.0])
    masked = ng.value_and_grad(lambda x: np.sum(np.where(x != 0, 3 * x, 1.0)))(x)
    assert (masked[0], masked[1].tolist()) == (8, [3, 0, 0])
    for f in (
        lambda x: np.count_nonzero(x) * x[0],
        lambda x: 9 if x[2] else x[0],
        lambda x: 9 if x[2].detach() else x[0],
        lambda x: x[0] + ~(x[0] > 0),
        lambda x: x[0] * (x[1] == x[2]),
    ):
        assert ng.value_and_grad(f)(x)[0] == 2


def test_a_nan_is_not_lost_in_a_comparison():
    def f(x):
        return np.sum(np.maximum(np.asarray(np.log(x)), np.asarray(x)))

    with np.errstate(all="ignore"):
        assert np.isnan(ng.value_and_grad(lambda x: np.maximum(np.log(x), x))(-1.0)[0])
        for g in (f, lambda x: ng.tanh(f(x)), lambda x: Value(3.0) * f(x)):
            assert np.isnan(np.append(*ng.value_and_grad(g)([-1.0, 2.0]))).all()
        assert np.isnan(ng.hessian(f)([-1.0, 2.0])).all()
        assert ng.value_and_grad(lambda x: 3 * x if np.log(x) > 0 else 2 * x)(-1.0) == (-2, 2)


def test_backward_is_refused_inside():
    with pytest.raises(TypeError, match=r"nodegrad\.grad"):
        ng.value_and_grad(lambda a: (a * a).backward())(2.0)


def test_compiled_comparisons():
    def f(x):
        return x[0] * ~(x[0] > 0) + 10 * (x[0] == x[1]) + 100 * ((x[0] != 1) ^ (x[1] > 0))

    native = ng.value_and_grad(f, jit=True)
    for x in np.array([[1.0, 1.0], [-1.0, 2.0], [-3.0, -3.0]]):
        assert native(x)[0] == f(x)
    native = ng.value_and_grad(lambda x: x if x else 2 * x, jit=True)
    assert [native(1.0), native(0.0)] == [(1, 1), (0, 2)]


def test_the_users_own_nodes_keep_their_rules():
    zero = Value(0.0)

    def f(x):
        assert zero and zero != Value(0.0) and zero == 0 and x == zero
        with pytest.raises(ValueError, match="log"):
            zero.log()
        kept.append(x)
        return x

    kept = []
    ng.value_and_grad(f)(0.0)
    assert kept[0] and kept[0] != zero


def test_parameters_keep_their_rules_in_fit():
    def loss(out, y):
        assert out and out != out + 0 and type(out > 0) is bool
        return out.log()

    with pytest.raises(ValueError, match=r"log\(0.0\)"):
        nn.fit(nn.Neuron(1, init="zeros"), [1.0], [1.0], loss)


def test_work_handed_to_another_thread_is_inside_too():
    with ThreadPoolExecutor(1) as pool:
        f = ng.value_and_grad(lambda x: pool.submit(lambda: 9 * x if x else 2 * x).result())
        assert f(0.0) == (0, 2)
        inner = lambda a: pool.submit(slope(lambda x: a * x * x, jit=True), 3.0)  # noqa: E731
        assert ng.value_and_grad(lambda a: a * inner(a).result())(2.0) == (24, 24)


@both_ways
@pytest.mark.parametrize(
    ("f", "x", "value", "words"),
    [
        (np.log, 0.0, -math.inf, "divide by zero encountered in log"),
        (np.sqrt, -1.0, math.nan, "invalid value encountered in sqrt"),
        (np.exp, 1000.0, math.inf, "overflow encountered in exp"),
        (lambda x: 1 / x, 0.0, math.inf, "divide by zero"),
        (lambda x: x / 0.0, 1.0, math.inf, "divide by zero"),
        (lambda x: x * 1e308, 10.0, math.inf, "overflow encountered in .*multiply"),
        (lambda x: [x**0.5, x][1], -1.0, -1, "power"),
        (ng.define_op("mine", lambda x: ng.sqrt(x), lambda x: 1.0), -1.0, math.nan, "in mine"),
    ],
)
def test_leaving_the_domain(f, x, value, words, jit):
    one, many = ng.value_and_grad(f, jit), ng.value_and_grad(lambda x: f(x[0]), jit)
    with pytest.warns(RuntimeWarning, match=words):
        assert one(x)[0] == approx(value, nan_ok=True)
    with np.errstate(all="ignore"):
        assert many([[1.0]] * 20 + [[x]])[0][-1] == approx(value, nan_ok=True)
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        one(x)


@both_ways
def test_gradients_outside_the_domain(jit):
    with np.errstate(all="ignore"):
        assert ng.value_and_grad(lambda x: 1 / (1 + np.exp(x)), jit)(1000.0) == (0, 0)
        assert ng.value_and_grad(np.exp, jit)(1000.0) == (math.inf, math.inf)
        assert math.isnan(ng.value_and_grad(lambda x: 1 / (1 / x), jit)(0.0)[1])
        assert ng.value_and_grad(lambda x: ng.where(x > 0, np.log(x), x), jit)(-1.0) == (-1, 1)
        assert math.isnan(ng.value_and_grad(lambda x: x * math.nan, jit)(1.0)[0])
        assert math.isnan(ng.value_and_grad(lambda x: np.exp(np.exp(np.exp(x))) * 0, jit)(999.0)[1])
        assert math.isnan(ng.value_and_grad(lambda x: ng.maximum(np.log(x), 1), jit)(-1.0)[0])
        assert math.isnan(ng.hessian(np.sqrt, jit)(-1.0))
        found = ng.jacobian(lambda x: [np.sqrt(x[0]), 3 * x[1]], jit)([-1.0, 1.0])
    assert found.ravel().tolist() == approx([math.nan, 0, 0, 3], nan_ok=True)
    assert ng.hessian(np.sqrt, jit)(0.0) == -math.inf


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B"])
@pytest.mark.parametrize(("seed", "jit"), [(0, False), (1, False), (2, True)])
def test_a_solver_backs_off_from_wild_points(seed, jit, method):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 100, 60)
    y = 1.0 * (rng.random(60) < 1 / (1 + np.exp(0.1 * (50 - x))))

    def f(w):
        p = 1 / (1 + np.exp(-(w[0] * x + w[1])))
        return -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))

    def gradient(w):
        errors = special.expit(w[0] * x + w[1]) - y
        return [errors @ x, errors.sum()]

    both = ng.value_and_grad(f, jit)
    with pytest.warns(RuntimeWarning):
        found = optimize.minimize(both, [0, 0], jac=True, method=method)
        for wild in ([1.0, 0.0], [20.0, 0.0], [-20.0, 0.0]):
            assert math.isnan(both(wild)[0]) and both(wild)[1] == approx(gradient(wild))
    assert gradient(found.x) == approx([0, 0], abs=0.05)


def slope(f, jit=False):
    return ng.jacobian(f, jit)


@pytest.mark.parametrize("inner", [False, True])
@both_ways
def test_nested_derivatives(jit, inner):
    def f(a):
        return a * ng.value_and_grad(lambda x: a * x * x, inner)(3.0)[1]

    assert ng.value_and_grad(f, jit)(2.0) == (24, 24)
    # The inner variable is its own, although it starts at the outer one.
    assert slope(lambda x: x * slope(lambda y: x + y, inner)(x), jit)(1.0) == 1
    assert slope(lambda a: ng.hessian(lambda x: a**2 * x**3, inner)(a), jit)(2.0) == 72
    assert slope(lambda a: ng.grad(a**3, [a])[0], jit)(2.0) == 12


def test_nested_to_any_depth():
    f = np.sin
    for order in range(1, 7):
        f = slope(f)
        assert f(0.3) == approx(math.sin(0.3 + order * math.pi / 2))


@both_ways
def test_given_nodes_it_gives_nodes(jit):
    force = ng.jacobian(lambda x, p: p["k"] * np.sum(x * x) / 2, jit)
    k = Value(3.0)
    loss = np.sum(force([1.0, 2.0], {"k": k}) ** 2)
    loss.backward()
    assert (loss.data, k.grad) == (45, 30)
    assert force([[k, 1.0]] * 2, {"k": 2.0})[1, 0].data == 6
    with ng.no_grad():
        assert force([k], {"k": k}).tolist() == [9.0]
    assert type(slope(lambda x: k * x, jit)(1.0)) is float


def test_a_long_simulation_of_nested_derivatives_takes_linear_work():
    calls = []
    spring = ng.define_op("spring", lambda x: x * x / 2, lambda x: calls.append(0) or x)
    x = start = Value(1.0)
    for _ in range(300):
        x = x - 0.01 * slope(spring)(x)
    assert ng.grad(x, start) == approx([0.99**300]) and len(calls) < 1000


@both_ways
def test_a_model_that_takes_a_derivative_trains(jit):
    class Force(nn.Module):
        def __init__(self):
            self.k = Value(1.0)

        def __call__(self, x):
            return slope(lambda q: self.k * q * q / 2)(x[0])

    model = Force()
    nn.fit(model, [1, 2], [3, 6], optimizer=nn.SGD([model.k], lr=0.1), epochs=50, jit=jit)
    assert model.k.data == approx(3) and model.predict([2.0]) == approx([6])
    assert ng.gradcheck(lambda k: slope(lambda q: k * q * q)(2.0), 1.0)["k"].analytic == 4


def test_training_in_one_thread_changes_no_result_in_another():
    k, found = Value(1.0), []

    def loss(out, y):
        thread = threading.Thread(target=lambda: found.append(slope(lambda x: k * x)(1.0)))
        thread.start()
        thread.join()
        return out * k

    nn.fit(nn.Neuron(1), [1.0], [1.0], loss, nn.SGD([k]), epochs=1, jit=False)
    assert {type(x) for x in found} == {float}


def test_predict_and_fit_never_cut_a_graph():
    model = nn.MLP(2, [2, 1], seed=0)

    def with_weights(w):
        neuron = nn.Neuron(2, nonlin=False)
        neuron.w = list(w)
        return neuron.predict([[1.0, 2.0]] * 100, jit=True).sum()

    for f in (model.predict, with_weights, lambda x: nn.fit(model, [x], [1.0]).loss[0]):
        with pytest.raises(TypeError, match=r"call model\(x\)"):
            ng.value_and_grad(f)([1.0, 2.0])
    with pytest.raises(TypeError, match=r"call model\(x\)"):
        model.predict([Value(1.0), 2.0])
    assert ng.value_and_grad(lambda x: x * model.predict([1.0, 2.0]))(1.0)[1] == model([1, 2]).data
