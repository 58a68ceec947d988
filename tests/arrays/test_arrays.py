"""Arrays of nodes: their shape as a graph, their edges, and nested parameters."""

import copy
import itertools
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
from pytest import approx
from reference import texts
from scipy.integrate import solve_ivp
from scipy.optimize import approx_fprime

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.arrays import NodeArray
from nodegrad.arrays.elements import FUNCTIONS
from nodegrad.arrays.ufuncs import on_elements

rng = np.random.default_rng(0)


def test_values_and_grad_can_be_assigned_and_no_change_is_lost():
    W = ng.array([[1, 2], [3, 4]], label="W")
    np.sum(W * W).backward()
    before = W.values
    W.values -= 0.25 * W.grad
    W[0].grad = 0
    assert W.values.tolist() == [[0.5, 1], [1.5, 2]] and W.grad.tolist() == [[0, 0], [6, 8]]
    assert before[1, 1] == 4 and type(before * 2) is np.ndarray and W[1, 0].label == "W[1,0]"
    with pytest.raises(ValueError, match="would be lost"):
        W.grad[:] = 0
    with pytest.raises(ValueError, match="NaN"):
        W.values = [[9, 9], [9, np.nan]]
    assert W[0, 0].data == 0.5


def test_an_array_is_copied_pickled_saved_and_trained(tmp_path):
    class Model(nn.Module):
        def __init__(self, start):
            self.W = ng.array(np.full((2, 2), start))

        def __call__(self, x):
            return np.sum(np.tanh(x @ self.W))

    X, y, models = rng.normal(size=(50, 2)), np.ones(50), [Model(0.1), Model(0.1)]
    assert nn.fit(models[0], X, y, epochs=400).compiled
    nn.fit(models[1], X, y, epochs=400, jit=False)
    nn.save(models[0], tmp_path / "model")
    loaded = nn.load(tmp_path / "model", Model(0.0)).W
    for W in (loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded))):
        assert type(W) is NodeArray and W.values == approx(models[1].W.values)


@pytest.mark.parametrize(
    "reduction",
    [np.sum, np.max, np.min, np.prod, np.linalg.norm, ng.logsumexp, ng.sum, NodeArray.sum],
)
def test_a_reduction_makes_one_node_for_each_result(reduction):
    result = reduction(ng.array(rng.normal(size=(3, 50))), axis=1, keepdims=True)
    assert type(result) is NodeArray and result.shape == (3, 1)
    assert len(ng.nodes(result[0, 0])) == 51


def test_a_product_makes_one_node_for_each_result():
    X, W = rng.normal(size=(5, 30)), ng.array(rng.normal(size=(30, 4)))
    for Z in (X @ W, np.dot(X, W), np.einsum("ij,jk", X, W), (W.T.dot(X.T)).T):
        assert Z.values == approx(X @ W.values) and len(ng.nodes(Z[2, 1])) == 31


SHAPES = [(), (3,), (1, 3), (3, 3), (3, 1), (2, 3, 3), (2, 1, 3, 3), (0, 3), (3, 0)]
PRODUCTS = [np.matmul, np.dot, np.inner, np.vecdot, np.tensordot, np.linalg.solve]
PRODUCTS += [
    lambda a, b, text=text: np.einsum(text, a, b)
    for text in ("...ij,...jk", "i...,i...->...", "ii,ij->j", "Ba,aA", "ij,k", "...,...")
]


@pytest.mark.parametrize("product", PRODUCTS)
def test_products_take_and_refuse_the_shapes_that_numpy_does(product):
    for a, b in itertools.product([rng.normal(size=shape) for shape in SHAPES], repeat=2):
        try:
            expected = product(a, b)
        except (ValueError, IndexError):
            with pytest.raises((ValueError, IndexError)):
                product(ng.array(a), ng.array(b))
        else:
            found = ng.array(product(ng.array(a), b)).values
            assert found.shape == expected.shape and found == approx(expected), (a.shape, b.shape)


def test_numbers_mixed_in_follow_numpy():
    mixed = np.concatenate([ng.array([4.0]), [0.0, 1]])
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in log"):
        assert np.log(mixed).values.tolist() == [np.log(4), -np.inf, 0]
    assert np.tanh(np.maximum(0, Value(-1.0))).data == 0
    assert (pd.Series([1.0, 2.0]).to_numpy() * Value(3.0)).values.tolist() == [3, 6]
    assert ng.where(np.array([True, False]), ng.array([1, 2]), 7).values.tolist() == [1, 7]


SERIES, MASKED = pd.Series([1.0, 2, 4]), np.ma.array([1.0, 2, 3], mask=[0, 1, 0])


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: ((MASKED - x[0]) * x[1]).sum(),
        lambda x: ((x * SERIES[::-1] - SERIES) ** 2).sum(),
        lambda x: np.sum(copy.deepcopy({"w": x})["w"] ** 2),
        lambda x: x[0] * np.dot(x > 0, x > 1) + x[1] * ((x > 0) @ (x > 0)),
        lambda x: np.sum(np.clip(x, 0, 1, x * 1)) + x.var(0, None, None, 1) + np.sinc(x[0]),
        lambda x: np.sum(np.logspace(x[0], x[1], 3)) + np.corrcoef(x, [1, 3, 2])[0, 1],
    ],
)
def test_a_function_has_the_value_and_the_slope_that_it_has_on_floats(f, jit):
    derivative = ng.value_and_grad(f, jit=jit)
    for x in np.array([[0.5, 0.6, 2.0], [2.0, 1.5, 1.75]]):
        assert derivative(x)[0] == approx(f(x)) and approx_fprime(x, f) == approx(
            derivative(x)[1], rel=1e-4, abs=1e-5
        )


def test_arrays_compare_by_value():
    x = ng.array([[1, 5], [7, 2]])
    assert (x == x.max(axis=1, keepdims=True)).tolist() == [[False, True], [True, False]]
    assert np.isfinite(x).all() and not np.isnan(x[0, 0]) and np.count_nonzero(x - 1) == 3


@pytest.mark.parametrize("jit", [False, True])
def test_edges_of_norms_determinants_and_sorting(jit):
    def gradient(f, x):
        return ng.value_and_grad(f, jit=jit)(x)[1].tolist()

    assert gradient(lambda x: np.linalg.norm(x) + np.hypot(*x), [0, 0]) == [0, 0]
    assert gradient(np.prod, [0, 2, 3]) == [6, 0, 0]
    assert gradient(lambda x: np.linalg.det(x.reshape(2, 2)), [0, 1, 0, 3]) == [3, 0, -1, 0]
    assert gradient(lambda x: np.sort(x) @ [1, 2, 3, 4, 5], [1, 0, 1, 0, 1]) == [3, 1, 4, 2, 5]
    for f, words in ((np.linalg.inv, "Singular"), (np.linalg.cholesky, "positive definite")):
        derivative = ng.jacobian(lambda x, f=f: f(x.reshape(2, 2)), jit=jit)
        derivative([2, 1, 1, 2])
        with pytest.raises(np.linalg.LinAlgError, match=words):
            derivative([1, 1, 1, 1])


def test_compiled_sorting_sorts_any_length():
    for count in range(1, 14):
        x = rng.normal(size=(20, count))
        found = ng.jacobian(np.sort, jit=True)(x)
        assert (np.einsum("nij,nj->ni", found, x) == np.sort(x)).all()


def test_what_would_cut_or_bend_the_graph_is_refused():
    x, total = ng.array([1.0, 2.0]), np.zeros(2)
    with pytest.raises(TypeError, match=r"a = a \+ b"):
        total += x
    with pytest.raises(TypeError, match="mask"):
        x * np.ma.array([1, 2], mask=[True, False])
    with pytest.raises(TypeError, match=r"scipy\.stats"):
        np.asarray(x, dtype=float)
    for cut in (lambda: np.add.at(total, [0, 0], x), lambda: x.sum(dtype=int)):
        with pytest.raises(TypeError, match="add cannot run"):
            cut()
    assert x.astype(float)[0]._prev == {x[0]}
    inverse = np.divide(1, x - 1, out=np.zeros_like(x), where=x != 1)
    assert inverse.values.tolist() == [0, 1]


@pytest.mark.parametrize("jit", [False, True])
def test_nested_parameters(jit):
    def f(p, scale):
        (W, b), s = p["layer"], p["s"]
        return scale * s**2 * np.sum(W @ b)

    W, b = np.arange(6.0).reshape(2, 3), np.ones(3)
    p = {"layer": (W, b), "s": 3}
    value, g = ng.value_and_grad(f, jit=jit)(p, 2.0)
    assert (value, g["s"], type(g["layer"])) == (270, 180, tuple)
    assert (g["layer"][0] == 18).all() and g["layer"][1].tolist() == [54, 90, 126]
    H = ng.hessian(f, jit=jit)(p, 2.0)
    assert H["s"]["s"] == 60 and H["layer"][0]["layer"][1].shape == (2, 3, 3)
    J = ng.jacobian(lambda p: p[0] * p[1], jit=jit)([b, 2 * b])
    assert [part.tolist() for part in J] == [(2 * np.eye(3)).tolist(), np.eye(3).tolist()]


@pytest.mark.parametrize("jit", [False, True])
def test_argnum_serves_a_stiff_solver(jit):
    def f(t, y):
        return np.stack([-1000 * (y[0] - np.cos(t)), y[0]])

    jac = ng.jacobian(f, argnum=1, jit=jit)
    assert jac(0.5, np.ones(2)).tolist() == [[-1000, 0], [1, 0]]
    assert solve_ivp(f, (0, 1), [1, 0], "Radau", jac=jac).y[1, -1] == approx(np.sin(1), rel=0.01)
    with pytest.raises(TypeError, match="argnum"):
        jac(0.5)


def course_net(p, X, y):
    """Forward and backward, as a course sets it."""
    Z1 = X.dot(p["W1"]) + p["b1"]
    A1 = np.maximum(0, Z1)
    scores = np.dot(A1, p["W2"]) + p["b2"]
    scores -= np.max(scores, axis=1, keepdims=True)
    probs = np.exp(scores) / np.sum(np.exp(scores), axis=1, keepdims=True)
    cost = np.squeeze(-np.sum(np.log(probs[range(len(y)), y])) / len(y))
    assert cost.shape == ()
    dscores = probs.copy()
    dscores[range(len(y)), y] -= 1
    dscores /= len(y)
    dZ1 = dscores.dot(p["W2"].T)
    dZ1[Z1 <= 0] = 0
    return cost, {"W1": X.T @ dZ1, "b1": dZ1.sum(0), "W2": A1.T @ dscores, "b2": dscores.sum(0)}


def test_a_courses_net_runs_unchanged_and_folds_by_array():
    shapes = {"W1": (4, 8), "b1": 8, "W2": (8, 3), "b2": 3}
    p = {name: ng.array(rng.normal(size=shape), label=name) for name, shape in shapes.items()}
    X, y = rng.normal(size=(10, 4)), rng.integers(0, 3, 10)
    cost, by_hand = course_net(p, X, y)
    cost.backward()
    on_floats = course_net({name: W.values for name, W in p.items()}, X, y)[1]
    for name in p:
        assert p[name].grad == approx(on_floats[name]) == by_hand[name].values
    shown = texts(ng.draw(cost).svg)
    assert ng.gradcheck(cost) and [shown[shown.index(name) + 1] for name in p] == [
        "32 nodes", "8 nodes", "24 nodes", "3 nodes"
    ]  # fmt: skip


def test_the_manuals_table_lists_what_there_is():
    page = (Path(__file__).parents[2] / "docs/arrays.md").read_text("utf-8")
    table = "\n".join(line for line in page.splitlines() if line.startswith("|"))
    listed = set(re.findall(r"`([\w.]+)`", table))
    ufuncs = {x for home in (np, scipy.special) for x in vars(home).values() if type(x) is np.ufunc}
    ours = {x.__name__ for x in ufuncs if on_elements(x)} | set(FUNCTIONS)
    assert ours - listed <= {"around", "copyto", "linalg.matmul"}
    idioms = (Path(__file__).parent / "idioms.py").read_text("utf-8")
    assert all(f".{name}(" in idioms for name in listed - ours - {"np", "scipy.special"})


@pytest.mark.parametrize("jit", [False, True])
def test_betaln_keeps_its_digits_when_an_argument_is_large(jit):
    import mpmath
    from scipy.special import betaln

    ours = ng.value_and_grad(lambda x: betaln(x[0], x[1]), jit=jit)
    for a, b in [(2, 3), (3, 3), (101, 2.5), (200, 200), (1e15, 2.5), (0.3, 1e12), (150, -70.5)]:
        with mpmath.workdps(50):
            total = mpmath.mpf(a) + b
            value = float(mpmath.log(abs(mpmath.beta(a, b))))
            slopes = [float(mpmath.digamma(x) - mpmath.digamma(total)) for x in (a, b)]
        np.testing.assert_allclose(np.append(*ours([a, b])), [value, *slopes], rtol=1e-11)
