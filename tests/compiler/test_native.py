"""Compiled code gives the eager answer or refuses."""

import collections
import copy
import functools
import gc
import math
import random
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from reference import OPS, arity, exact, points, random_function, size_of_terms

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.compiler import driver
from nodegrad.compiler.cost import Budget
from nodegrad.compiler.kernels import function
from nodegrad.compiler.llvm import machine, vector_math
from nodegrad.compiler.rows import native_rows
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine.apply import apply


def compiled(f):
    return ng.value_and_grad(f, jit=True)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([0, 1, 3, 9, 131]))
def test_random_graphs(seed, rows):
    f, point = random_function(seed)
    x = point * (1 + 1e-7 * np.arange(rows)[:, None]) if rows else point
    tolerance = 1e-12 * size_of_terms(f, point)
    for eager, native in zip(ng.value_and_grad(f)(x), compiled(f)(x), strict=True):
        assert native == approx(eager, rel=0, abs=tolerance)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_every_op_in_a_loop_and_on_its_kinks(op):
    cases = np.array(
        points(op, [1e-9, 0.3, 0.9, 2.5, 30, 600])
        + list(op.kinks or [])[: arity(op) < 3 or bool(op.rules)]
    )
    repeats = 7  # enough to become a loop

    def f(x):
        return ng.sum(apply(op, list(xs)) for xs in x.reshape(repeats, -1))

    X = np.tile(cases, repeats)
    for eager, native in zip(ng.value_and_grad(f)(X), compiled(f)(X), strict=True):
        assert native == approx(eager, rel=1e-12, abs=1e-11 if op.name in ("sum", "dot") else 0)


@pytest.mark.parametrize("name", vector_math.FUNCTIONS)
def test_vector_functions_are_good_to_a_few_ulp(name):
    op = getattr(ng, {"asin": "arcsin", "acos": "arccos", "atan": "arctan"}.get(name, name))
    rng = np.random.default_rng(0)
    sizes = [
        10 ** rng.uniform(-300, 100, 100),
        10 ** rng.uniform(-9, 11, 400),
        rng.uniform(0, 709, 200),
    ]
    sizes += [
        rng.uniform(0, 2, 600),
        1 - 10 ** rng.uniform(-15, 0, 100),
        np.arange(1, 99) * np.pi / 2,
    ]
    X = np.array(points(op.op, np.concatenate(sizes).tolist()))
    handed_back = []
    found = native_rows(lambda x: op(x[0]), [X], Surroundings(asked=True), Budget(0))(
        lambda k: handed_back.append(k) or [op(X[k, 0])]
    )
    assert all(abs(X[k, 0]) >= 1e12 for k in handed_back)
    with mpmath.workdps(40):
        for (x,), (y,) in zip(X, found, strict=True):
            assert abs(y - exact(op.op, mpmath.mpf(x))) <= 4 * math.ulp(y), x


@pytest.mark.parametrize(
    ("width", "registers", "fused"), [(2, 16, False), (2, 32, True), (4, 16, True)]
)
def test_other_vector_widths(monkeypatch, width, registers, fused):
    other = machine.host()._replace(width=width, registers=registers, fused=fused)
    monkeypatch.setattr(machine, "host", lambda: other)
    X = np.random.default_rng(0).normal(size=(19, 9))
    runs = [
        nn.fit(nn.MLP(9, [7, 3], "tanh", seed=0), X, X[:, :3], epochs=3, jit=jit)
        for jit in (False, True)
    ]
    assert runs[1].loss == approx(runs[0].loss, rel=1e-12)


def test_input_of_any_layout_and_type():
    f = compiled(lambda x: x[0] * x[1] ** 2)
    whole = np.arange(40).reshape(10, 4)
    for X in (whole[::-3, ::2], whole.T[:, :2].astype(np.float32), np.ones((3, 2), bool)):
        a, b = X.T.astype(float)
        assert f(X)[1].tolist() == np.column_stack([b * b, 2 * a * b]).tolist()
        assert f(X[1])[0] == a[1] * b[1] ** 2


def test_a_long_simulation_in_a_batch():
    def f(x):
        y = x[0]
        for _ in range(150):
            y = y + 0.01 * (x[1] * y).sin()
        return y

    X = np.random.default_rng(0).normal(size=(5, 2))
    assert compiled(f)(X)[1] == approx(ng.value_and_grad(f)(X)[1], rel=1e-12)


W, NEURON = Value(2.0), nn.Neuron(1)


def closure_op(x):
    out = Value(1.0, (x,))
    out._backward = lambda: None
    return out


def swallowing(x):
    try:
        return x * len(str(x))
    except Exception:
        return x


def catching(x):
    try:
        return (-W).log()
    except ValueError:
        return x


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: x * math.exp(x.data), r"test_native.py:\d+ needs.*math.exp.*NumPy"),
        (ng.define_op("ramp", lambda x: max(x, 0), lambda x: 1), "ramp.*branches"),
        (lambda x: x * copy.copy(W), "copies a node"),
        (lambda x: x * NEURON.predict([1.0])[0], "calls predict"),
        (lambda x: (x > 0) + (x > 1), "adds two comparisons"),
        (closure_op, "closure"),
        (swallowing, "text"),
        (catching, "catches a domain error"),
        (ng.define_op("sine", math.sin, math.cos), "sine.*not with math"),
        (lambda x: x * random.choice([1, 1]), "random numbers"),
        (lambda x, rng=np.random.default_rng(0): x * (rng.random() < 2), "random numbers"),  # noqa: B008
        (lambda x, counter=iter(range(9)): x * next(counter), "not deterministic"),  # noqa: B008
    ],
)
def test_refusals(f, words):
    with pytest.raises(ng.CannotCompile, match=words):
        compiled(f)(1.0)


def test_where_detach_and_no_grad_are_followed():
    def f(x):
        with ng.no_grad():
            square = x * x
        return ng.where(((x > 0) & (x < 5)) | (x > 99), x * x.detach(), square * x) + (x > 9) * x

    native = compiled(f)
    assert [native(x) for x in (2, -3, 10)] == [(4, 2), (-27, 9), (1010, 101)]


SCALE = 1.0


@pytest.fixture
def always_native(monkeypatch):
    monkeypatch.setattr(driver, "_FREE_RECORDINGS", 99)


def test_whatever_the_function_can_see_may_change(monkeypatch, always_native):
    node, number, array, items = Value(1.0), 1.0, np.ones(2), {"k": [1.0]}
    holder = types.SimpleNamespace(k=1.0)

    class Settings:
        k = 1.0

    def helper():
        return SCALE * Settings.k

    f = compiled(lambda x: x * node * number * array[1] * items["k"][0] * holder.k * helper())
    slopes = [f(1.0)[1]]

    def note():
        slopes.append(f(1.0)[1])

    node.data = 2.0
    note()
    node = Value(4.0)
    note()
    number = 2.0
    note()
    array[1] = 2.0
    note()
    items["k"][0] = 2.0
    note()
    holder.k = 2.0
    note()
    Settings.k = 2.0
    note()
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    note()
    assert slopes == [2.0**k for k in range(9)]


def test_arguments_are_read_afresh_without_recording_again():
    calls = []

    def f(x, a, data, power):
        calls.append(None)
        return (x * a * node * np.sum(np.exp(data))) ** power

    native, data, node = compiled(f), np.zeros(2), Value(3.0)
    assert native(1.0, 2.0, data, 1)[1] == 12
    before = len(calls)
    data[0], node.data = math.log(3), 1.0
    assert native(1.0, 5.0, data, 1)[1] == approx(20) and len(calls) == before
    assert native(1.0, 1.0, np.zeros(3), 2)[1] == 18


def test_a_function_may_branch_on_its_arguments():
    f = compiled(lambda x, a, index: x[index[0]] * (math.floor(a) if a > 0 else -1))
    assert f([1, 2], 2.5, np.array([0]))[0] == 2 and f([1, 2], -1.0, np.array([1]))[0] == -2


def test_code_is_reused_by_structure():
    compiled(lambda x: (x * 3.5).erf() / 7.5)(1.0)
    misses = machine.compile_module.cache_info().misses
    assert compiled(lambda x: (x * 4.5).erf() / 8.5)(1.0)[0] == math.erf(4.5) / 8.5
    assert machine.compile_module.cache_info().misses == misses


def test_threads_share_a_function_and_change_no_result(monkeypatch):
    f = compiled(lambda x, k: (x[0] * k).tanh() * x[1])
    X = np.random.default_rng(0).normal(size=(3001, 2))
    monkeypatch.setattr(function, "_WORTH_A_THREAD", 1)
    results = []
    for cores in (1, 3):
        monkeypatch.setattr(function, "cores", lambda cores=cores: cores)
        results.append(f(X, 1.0)[1].tobytes())
    assert results[0] == results[1]

    def hammer(k):
        return all(f([1.0, j], k)[0] == math.tanh(k) * j for j in range(500))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(hammer, [0.1, 0.2, 0.3, 0.4]))


def test_wide_layers_give_the_same_bits_on_one_core_and_on_two(monkeypatch):
    X, results = np.random.default_rng(0).normal(size=(64, 90)), []
    for cores, jit in ((1, True), (2, True), (1, False)):
        monkeypatch.setattr(machine, "cores", lambda cores=cores: cores)
        model = nn.MLP(90, [70, 1], "tanh", init="xavier", seed=0)
        results.append(nn.fit(model, X, X[:, 0], epochs=500 if jit else 3, l2=0.1, jit=jit).loss)
    assert results[0] == results[1] and results[0][:3] == approx(results[2], rel=1e-10)


def test_code_that_leaves_the_cache_is_freed_safely():
    f = compiled(lambda x: x.sinh())
    f(1.0)
    machine.compile_module.cache_clear()
    gc.collect()
    assert f(1.0)[0] == math.sinh(1)
    f.cycle, code = f, weakref.ref(next(iter(f.compiled.versions.values())).all[0].kernel.main)
    del f
    gc.collect()
    assert code() is None


def test_state_behind_wrappers_may_change_too(always_native):
    class Settings(dict):
        k = 1.0

    node, inner, settings = Value(1.0), {"k": 1.0}, Settings()
    node.k, settings.k = 1.0, 1.0
    chained, view = collections.ChainMap({"k": 1.0}), types.MappingProxyType(inner)
    frame = pd.DataFrame({"a": [1.0], "b": [2.0]})
    partly = functools.partial(lambda holder: holder["k"], holder := {"k": 1.0})
    f = compiled(
        lambda x: x * node.k * settings.k * chained["k"] * view["k"] * frame.a[0] * partly()
    )
    changes = [
        lambda: None,
        lambda: setattr(node, "k", 2.0),
        lambda: setattr(settings, "k", 2.0),
        lambda: chained.update(k=2.0),
        lambda: inner.update(k=2.0),
        lambda: setattr(frame, "columns", ["b", "a"]),
        lambda: holder.update(k=2.0),
    ]
    assert [change() or f(1.0)[1] for change in changes] == [2.0**k for k in range(7)]


def test_a_function_that_keeps_a_node_is_refused_and_left_clean():
    kept = {}

    def f(x, a):
        previous, kept["x"], kept["a"] = kept.get("x", 0.0), x.detach(), a
        return (x - previous) ** 2

    with pytest.raises(ng.CannotCompile, match="its own state"):
        compiled(f)(0.0, 1.0)
    assert type(kept["a"]) is float


def test_arguments_keep_their_type_and_identity():
    f = compiled(lambda x, a: x * (a if isinstance(a, float) and np.isscalar(a) else 1.0))
    assert [f(1.0, a)[0] for a in (1.0, 2.0)] == [1, 2]
    same = compiled(lambda x, u, v: x * (u is v))
    assert [same(1.0, NEURON, other)[0] for other in (nn.Neuron(1), NEURON)] == [0, 1]
    gap = compiled(lambda x, t: x * (t[1] - t[0]))
    assert [gap(1.0, np.array([k, k + 1]))[0] for k in (0, 2**60)] == [1, 1]


def test_numpy_statistics():
    assert compiled(np.std)([1.0, 3.0])[1] == approx([-0.5, 0.5])
