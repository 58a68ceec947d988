import copy
import gc
import math
import pickle
import subprocess
import sys
import tracemalloc
import weakref
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import nodegrad as ng
from nodegrad import Value as V
from nodegrad import nn


def run(f, *numbers):
    xs = [V(x) for x in numbers]
    y = f(*xs)
    y.backward()
    return [y.data, *(x.grad for x in xs)]


@pytest.mark.parametrize(
    ("f", "point", "expected"),
    [
        (lambda x: sum([x] * 2000), [1], [2000, 2000]),
        (lambda a, b: a**b, [3, 2], [9, 6, 9.887510598]),
        (lambda x: 2**x, [3], [8, 5.545177444]),
        (lambda a, b: a / b, [6, -2], [-3, -0.5, -1.5]),
        (lambda x: x / np.int64(2), [6], [3, 0.5]),
        (lambda x: x**3, [-2], [-8, 12]),
        (lambda x: x**0, [0], [1, 0]),
        (lambda y: 0**y, [2], [0, 0]),
        (V.tanh, [400], [1, 0]),
        (V.sigmoid, [-800], [0, 0]),
        (V.tanh, [20], [1, 1.6993417e-17]),
        (V.sigmoid, [40], [1, 4.2483543e-18]),
        (V.softplus, [1e4], [1e4, 1]),
        (lambda *z: ng.logsumexp(z) - z[0], [1000, 1001], [1.313261688, -0.731058579, 0.731058579]),
        (lambda x: ng.logsumexp([x, -math.inf]), [3], [3, 1]),
        (lambda *z: ng.softmax(z)[0], [1000, 1000], [0.5, 0.25, -0.25]),
        (lambda *xs: ng.mean(xs), [1, 3], [2, 0.5, 0.5]),
        (lambda a, b: ng.dot([a, b], [b, 5]), [2, 3], [21, 3, 7]),
        # Kinks.
        (V.relu, [0], [0, 0]),
        (abs, [0], [0, 0]),
        (lambda x: x.clip(0, 1), [1], [1, 0]),
        (lambda x: x.clip(max=1), [-4], [-4, 1]),
        (lambda x: x.leaky_relu(), [0], [0, 0.01]),
        (lambda x: x.leaky_relu(negative_slope=0.2), [-1], [-0.2, 0.2]),
        (ng.maximum, [2, 2, 1, 2], [2, 1 / 3, 1 / 3, 0, 1 / 3]),
        (lambda x: ng.minimum(x, 0), [0], [0, 0.5]),
        # Poles, and flat sides that block them.
        (V.sqrt, [0], [0, math.inf]),
        (lambda x: x**0.5, [0], [0, math.inf]),
        (V.arccos, [1], [0, -math.inf]),
        (lambda x: x.relu().sqrt(), [-1], [0, 0]),
        (lambda x: x.clip(0, 1).sqrt(), [-1], [0, 0]),
        (lambda x: ng.maximum(x, 0).sqrt(), [-1], [0, 0]),
        (lambda x: (x.sqrt() - 1).relu(), [0], [0, 0]),
        (lambda x: ng.where(x > 0, x.sqrt(), 2 * x), [0], [0, 2]),
    ],
)
def test_known_answers(f, point, expected):
    assert run(f, *point) == approx(expected, rel=1e-7, abs=0)


def test_division_is_exact():
    assert (V(49) / 49).data == 1


def test_leaves_add_up_and_interior_nodes_start_afresh():
    x = V(2)
    h = x * 3
    y = h * 5
    y.backward()
    y.backward()
    assert (x.grad, h.grad, y.grad) == (30, 5, 1)
    x.grad = 0
    y.backward()
    assert x.grad == 15
    (h * 2).backward()
    assert (x.grad, h.grad) == (21, 2)


def test_a_shared_node():
    x = V(2)
    h = 2 * x
    (h * h + 3 * h).backward()
    assert (x.grad, h.grad) == (22, 11)


def test_the_gradient_is_that_of_the_forward_pass_as_it_ran():
    a, b = V(2), V(3)
    y = a * b + ng.dot([a], [b])
    b.data = 10
    y.backward()
    assert a.grad == 6


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda: V(-4) ** 0.5, ValueError, r"power\(-4.0, 0.5\)"),
        (lambda: V(0).log(), ValueError, r"log\(0.0\)"),
        (lambda: ng.sqrt(-1), ValueError, r"sqrt\(-1.0\)"),
        (lambda: 1 / V(0), ZeroDivisionError, r"divide\(1.0, 0.0\)"),
        (lambda: V(1000).exp(), OverflowError, r"exp\(1000.0\)"),
        (lambda: V("1"), TypeError, r"float\(text\)"),
        (lambda: V(None), TypeError, r"Value\(0.0\)"),
        (lambda: V(1j), TypeError, "real number"),
        (lambda: V(math.nan), ValueError, "NaN"),
        (lambda: V(1) * math.nan, ValueError, "NaN"),
        (lambda: V(np.ones(2)), TypeError, "for x in xs"),
        (lambda: V(V(1)), TypeError, "detach"),
        (lambda: V(1.0, "x"), TypeError, "label="),
        (lambda: setattr(V(1), "data", V(2)), TypeError, r"v\.data"),
        (lambda: float(V(1)), TypeError, r"v\.exp\(\).*v\.data"),
        (lambda: math.exp(V(1)), TypeError, r"v\.exp\(\)"),
        (lambda: np.zeros(4).__setitem__(slice(1, 3), [V(1), V(2)]), TypeError, "dtype=object"),
        (lambda: ng.sum({1: V(1)}), TypeError, r"\.values\(\)"),
        (lambda: V(1) + "1", TypeError, "unsupported operand"),
        (lambda: ng.dot([1, 2], [1]), ValueError, "2 and 1"),
        (lambda: ng.mean([]), ValueError, "mean of nothing"),
        (lambda: ng.exp(1, 2), TypeError, "1 input"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(f, error, words):
    with pytest.raises(error, match=words):
        f()


def test_a_nan_is_refused_and_harms_nothing():
    x, w = V(0), V(2)
    w.grad = 7.0
    root = x.sqrt()
    root.label = "root"
    with pytest.raises(ValueError, match=r"NaN at the node root = sqrt\(0.0\)"):
        (root * root + w).backward()
    assert (x.grad, w.grad) == (0, 7)
    failed = root * root
    with pytest.raises(ValueError, match="NaN"):
        failed.backward()
    assert failed.grad == 0  # so that nothing takes it for the root of a finished pass
    (x * w).backward()
    assert x.grad == 2
    with pytest.raises(ValueError, match="inf and -inf"):
        (x.sqrt() - x.sqrt()).backward()
    with pytest.raises(ValueError, match=r"power\(-2.5, 2.0\).*the exponent.*write a plain 2$"):
        (V(-2.5) ** V(2.0)).backward()
    with pytest.raises(ValueError, match=r"node sqrt\(0.0\)"):  # no leaf shows this one
        (V(-1).relu().sqrt() ** 2).backward()
    with pytest.raises(ValueError, match=r"node sqrt\(0.0\)"):  # far above where it ends up
        ((x.sin() * 2).sqrt() ** 2).backward()
    with pytest.raises(ValueError, match=r"mine\(-1.0\).*(math domain error|nonnegative)"):
        ng.define_op("mine", abs, math.sqrt)(V(-1)).backward()


def test_a_nan_by_hand_harms_nothing():
    x = V(0)
    x.grad, y = 7.0, x * x
    y.grad = math.inf
    with pytest.raises(ValueError, match="NaN"):
        y._backward()
    assert x.grad == 7


def test_an_interrupted_pass_leaves_the_leaves_as_they_were():
    def interrupt(x):
        raise KeyboardInterrupt

    x, w = V(1), V(2)
    with pytest.raises(KeyboardInterrupt):
        (ng.define_op("stop", abs, interrupt)(x) * w).backward()
    assert (x.grad, w.grad) == (0, 0)


@pytest.mark.parametrize("x", [1, True, np.float32(1), np.int8(1), np.True_, Fraction(1)])
def test_numbers_of_any_type_become_floats(x):
    for node in (V(x), x * V(1), V(1) * x):
        assert type(node.data) is float and node.data == 1


def test_order_is_by_value_and_two_nodes_are_equal_by_identity():
    a, b = V(1), V(2)
    assert a < b and a <= 1 and 3 > b >= a and max(a, b) is b and sorted([b, a]) == [a, b]
    assert a != V(1) and len({a, V(1)}) == 2
    assert a == 1 and a == 1.0 and a != 2 and a == np.float32(1) and a not in ("1", None) and V(0)
    assert ng.where(V(0.0) == 0, 1.0, 7.0) == 1
    assert (np.array([a, b]) == 2).tolist() == (b == np.array([1, 2])).tolist() == [False, True]
    assert f"{b:.3f}" == "2.000"


def test_numpy_functions_and_object_arrays():
    W = np.array([[V(1), V(2)], [V(3), V(4)]])
    y = (
        np.mean(np.exp(W @ np.array([0.5, -0.25])))
        + np.sum(W[0, 0] * np.arange(3))
        + np.sin(W[1, 1])
    )
    y.backward()
    assert W[0, 0].grad == approx(0.25 + 3)
    assert W[1, 1].grad == approx(-0.125 * math.exp(0.5) + math.cos(4))
    assert ng.relu(np.array([-1.0, 2.0])).tolist() == [0, 2]
    assert ng.relu(W)[1, 0].data == 3
    assert np.clip(V(5), 0, 1).data == 1


def test_pandas_objects_give_their_numbers_and_not_their_labels():
    table, model = pd.DataFrame([[1.5, 2.5], [4.0, 8.0]]), nn.MLP(2, [2, 1], "tanh", seed=0)
    assert (ng.sum(table), ng.mean(table[1]), ng.maximum(table)) == (16, 5.25, 8)
    assert model(table.iloc[[1]]).data == model(table.iloc[1]).data == model([4, 8]).data
    assert nn.mse([V(0), V(0)], table[[0]]).data == (1.5**2 + 16) / 2
    assert nn.mse(V(1), table.iloc[[1], [1]]).data == 49
    assert ng.exp(table[0]).tolist() == [math.exp(1.5), math.exp(4)]
    assert ng.multiply(table, V(2))[1, 1].data == 16
    with pytest.raises(TypeError, match="one sample"):
        model(table[[0]])


def test_constants_get_no_node_and_a_sum_is_one():
    x = V(1)
    total = ng.sum([x, 2.0] * 500)
    y = 3 * total
    assert ng.nodes(y) == [x, total, y]


def test_define_op():
    scaled = ng.define_op("scaled", lambda a, x: a * math.sin(x), *PARTIALS)
    assert run(scaled, 2, 1) == approx([2 * math.sin(1), math.sin(1), 2 * math.cos(1)])
    assert scaled(2, 1) == 2 * math.sin(1)
    root = ng.define_op("root", lambda x: x**0.5, lambda x: 0.5 / x**0.5)
    assert run(root, 0) == [0, math.inf]
    with pytest.raises(ValueError, match=r"root\(-1.0\)"):
        root(V(-1))
    with pytest.raises(TypeError, match="1 partial"):
        ng.define_op("short", lambda a, b: a * b, lambda a, b: b)


PARTIALS = (lambda a, x: math.sin(x), lambda a, x: a * math.cos(x))


def chain(length):
    y = x = V(1.0)
    for _ in range(length):
        y = y * x
    return x, y


def test_a_chain_of_a_million_nodes_runs_and_is_freed_without_the_collector():
    gc.disable()
    try:
        x, y = chain(1_000_000)
        y.backward()
        assert x.grad == 1_000_001 and "1.0" in repr(y)
        bottom = weakref.ref(x)
        del x, y
        assert bottom() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_deep_graphs_can_be_copied_and_keep_their_sharing(clone):
    x, y = chain(20_000)
    x.label, x.m = "x", 0.5
    y2, other, x2 = clone((y, ng.sum([y.tanh(), x]), x))
    y2.backward()
    assert (x2.grad, x2.label, x2.m, x.grad) == (20_001, "x", 0.5, 0)
    assert y2 in ng.nodes(other)


def test_a_graph_with_a_users_op_pickles():
    cube = ng.define_op("cube", lambda x: x**3, lambda x: 3 * x**2)
    x, y = pickle.loads(pickle.dumps(ng.nodes(cube(V(2)))))
    y.backward()
    assert x.grad == 12


@pytest.mark.parametrize(("forward", "partial"), [(5, 5), (2, 5), (5, 2)])
def test_a_pickle_refuses_another_op_of_the_same_name(forward, partial):
    saved = pickle.dumps(ng.define_op("scale", lambda x: 2 * x, lambda x: 2)(V(1)))
    ng.define_op("scale", lambda x: forward * x, lambda x: partial)
    with pytest.raises(ValueError, match="another op named 'scale'"):
        pickle.loads(saved)
    ng.define_op("scale", lambda x: x + x, lambda x: 2.0)
    y = pickle.loads(saved)
    assert ng.grad(y, ng.nodes(y)[0]) == [2]


def test_a_graph_with_a_random_op_can_be_copied():
    draws = iter(range(99))
    y = ng.define_op("noisy", lambda x: x + next(draws), lambda x: 1.0)(V(1))
    assert copy.deepcopy(y).data == pickle.loads(pickle.dumps(y)).data == 1


def test_pickles_stay_linear_and_apart():
    _, y = chain(5_000)
    assert len(pickle.dumps(ng.nodes(y))) < 2 * len(pickle.dumps(y))
    memo = {}
    copy.deepcopy(y, memo)  # a copier that is still alive must not disturb the next
    assert len(ng.nodes(pickle.loads(pickle.dumps(y)))) == 5_001


def test_a_training_loop_keeps_flat_memory():
    w = V(0.0)

    def train(steps):
        for _ in range(steps):
            w.grad = 0.0
            ng.sum([(w * k - 1) ** 2 for k in range(25)]).backward()
            w.data -= 1e-5 * w.grad
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = train(20), train(300)
    finally:
        tracemalloc.stop()
    assert late - early < 10_000


def test_values_and_still_pictures_load_no_heavy_library():
    code = (
        "import sys; from nodegrad import Value, draw, nn\n"
        "draw(Value(1) * 2).svg\n"
        "print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
