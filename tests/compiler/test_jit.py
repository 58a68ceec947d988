"""`@jit`, lookups, guards, `rows=` and the interpreter give what eager code gives."""

import copy
import itertools
import math
import pickle
import random
import types
import warnings

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from reference import random_function, size_of_terms, texts

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.compiler import driver, paths
from nodegrad.compiler.kernels.interpreted import Interpreted
from nodegrad.compiler.llvm import machine
from nodegrad.compiler.tracing import recording, trace
from nodegrad.engine.op import TABLE
from nodegrad.nn import native_policy

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)


@pytest.fixture
def recordings(monkeypatch):
    """Each is granted at once, and noted here."""
    made, start = [], paths.Path.__init__
    monkeypatch.setattr(paths.Path, "__init__", lambda *args: made.append(0) or start(*args))
    monkeypatch.setattr(driver, "_FREE_RECORDINGS", 999)
    return made


@pytest.fixture(params=["compiled", "interpreted"])
def tier(request, monkeypatch):
    if request.param == "interpreted":
        monkeypatch.setattr(trace, "_WAITS", {0: 9999})


def gradients(loss, parameters):
    for p in parameters:
        p.grad = 0.0
    loss.backward()
    return [loss.data, *(p.grad for p in parameters)]


def assert_as_eager(f, parameters, calls):
    native = ng.jit(f)
    for args in calls:
        found = native(*args)
        assert found._op == "compiled" or found in parameters
        assert gradients(found, parameters) == approx(gradients(f(*args), parameters), abs=1e-12)
        for p in parameters:
            p.data -= 0.01 * math.tanh(p.grad)


def matrix(rows, columns):
    return ng.array(rng.normal(size=(rows, columns))).tolist()


def test_a_hand_written_model_with_lookups_is_recorded_once_for_each_length(tier, recordings):
    embedding, weights = matrix(5, 11), matrix(5, 11)

    def loss_of(tokens):
        losses = []
        for token, target in itertools.pairwise(tokens):
            x = [v.tanh() for v in ng.take(embedding, token)]
            logits = [sum(w * v for w, v in zip(row, x, strict=True)) for row in weights]
            losses.append(-ng.take(ng.softmax(logits), target).log())
        return sum(losses) / len(losses)

    calls = [[rng.integers(-5, 5, size=2 + k % 3).tolist()] for k in range(30)]
    assert_as_eager(loss_of, [p for row in embedding + weights for p in row], calls)
    assert len(recordings) == 3


INDEXINGS = [
    lambda T, i, ks: T[i],
    lambda T, i, ks: T[:, i],
    lambda T, i, ks: T[..., ks],
    lambda T, i, ks: T[i, 1:, ks[0]],
    lambda T, i, ks: T[np.arange(2), ks],
    lambda T, i, ks: T[None, ks, :, ks[::-1]],
    lambda T, i, ks: T[(i + 1) % 3][[ks[0], 1]],
    lambda T, i, ks: ng.take(T, i) * ng.take(np.eye(3), ks[1]),
]


@pytest.mark.parametrize("indexing", INDEXINGS)
def test_indexing_an_array_by_data(recordings, indexing):
    T = ng.array(rng.normal(size=(3, 3, 3)))

    def f(i, ks):
        chosen = indexing(T, i, ks)
        return np.sum(np.sin(chosen.ravel() * np.arange(1, chosen.size + 1)))

    calls = [(int(rng.integers(-3, 3)), rng.integers(-3, 3, 2)) for _ in range(12)]
    assert_as_eager(f, T.ravel().tolist(), calls)
    assert len(recordings) == 1


@pytest.mark.parametrize("index", [3, -4, 10**9, 0.5])
def test_an_index_out_of_range_is_the_eager_error(tier, index):
    table = matrix(3, 1)
    f = ng.jit(lambda k: ng.take(table, k)[0])
    f(type(index)(0))
    with pytest.raises(IndexError):
        f(index)
    with pytest.raises(IndexError):
        nn.fit(nn.Embedding(3, 1), [0, 1, index], [0, 0, 0], jit=True)
    with pytest.raises(IndexError):
        ng.value_and_grad(lambda w, k: ng.take(w, k), jit=True, rows=([0, index],))([1, 2, 3])


def halving(w, x):
    y = w * x
    while abs(y) > 1:
        y = y / 2
    return y


BRANCHING = [
    lambda w, x: w * x if w * x > 0 else (w * x).exp(),
    lambda w, x: max(w, x * w, -w) * sorted([w * x, w, w * 0.3])[1],
    lambda w, x: (w * x).log() if x > 0 and w > 0 else w,
    lambda w, x: [w, w * w, w.sin()][int(abs(x)) % 3] * {True: 2, False: 3}[bool(x > 1)],
    lambda w, x: (w * x - (w * x).data).exp() * w.data,
    lambda w, x: w ** (abs(x) // 1),
    halving,
]


@pytest.mark.parametrize("f", BRANCHING)
def test_branches_are_followed_by_every_route(tier, recordings, f):
    w, xs = Value(1.3), rng.uniform(-3, 3, 40)
    assert_as_eager(f, [w], [(w, x) for x in xs.tolist()])
    routes = [
        lambda jit: [
            ng.value_and_grad(f, jit)(1.3, 0.2),
            *ng.value_and_grad(lambda p: f(*p), jit)(np.c_[xs[::-1], xs]),
        ],
        lambda jit: ng.value_and_grad(f, jit, rows=(xs,))(1.3),
        lambda jit: [ng.jacobian(f, jit, rows=(xs,))(1.3), ng.hessian(f, jit, rows=(xs,))(1.3)],
    ]
    for route in routes if f is not BRANCHING[3] else routes[1:]:
        for native, eager in zip(route(True), route(False), strict=True):
            assert native == approx(eager)


def test_too_many_branches_run_eagerly_with_one_warning(monkeypatch):
    made, compile_module = [], machine.compile_module
    monkeypatch.setattr(machine, "compile_module", lambda *a: made.append(0) or compile_module(*a))
    w = Value(2.0)
    f = ng.jit(lambda xs: sum(w * x for x in xs if x > 0) + w)
    with pytest.warns(UserWarning, match="too many ways") as said:
        for xs in rng.normal(size=(1000, 12)):
            assert f(xs).data == approx(2 + 2 * xs[xs > 0].sum())
    assert len(said) == 1 and len(made) < 10


def test_integers_stay_exact_and_may_count_or_slice(recordings):
    w = Value(1.0)
    f = ng.jit(lambda n, k: w * (n * 1103515245 * n % 7) + sum([w] * k) + w**k * len(range(k)))
    for n, k in [(3, 1), (5, 2), (2**30 + 1, 2), (4, 1)]:
        assert f(n, k).data == n * 1103515245 * n % 7 + 2 * k
    floors = ng.jit(lambda x: w * math.floor(x) + round(x))
    assert [floors(x).data for x in (0.6, -2.5)] == [1, -5]
    bits = ng.jit(lambda n: w * (n >> 1))
    assert [bits(n).data for n in (4, 7)] == [2, 3]


def test_several_results_and_a_graph_on_both_sides(tier):
    W, scale = ng.array(rng.normal(size=(3, 2))), Value(0.7)

    def f(x, bias):
        z = np.tanh(W @ x + bias)
        return {"z": z, "more": (z[0] * z[1], scale, z[2].data, z[0] > 0, "text")}

    def outcome(f):
        x = ng.array([0.3, -0.2]) * scale
        found = f(x, x[0])
        product, same, number, is_positive, text = found["more"]
        loss = found["z"] @ [1, 2, 3] * product + same * number
        assert type(number) is float and is_positive in (True, False) and text == "text"
        numbers = gradients(loss, [*W.flat, scale])
        assert ng.gradcheck(loss)
        return numbers

    assert outcome(ng.jit(f)) == approx(outcome(f))


def test_tools_see_inside():
    model = nn.MLP(2, [3, 1], "tanh", seed=0)

    def loss_of(x):
        with ng.group("net"):
            error = model(x) - 1
        error.label = "error"
        return error**2

    native = ng.jit(loss_of)
    loss = native([0.5, 2.0])
    assert loss._prev == set(model.parameters())
    loss.backward()
    report = ng.gradcheck(loss)
    assert report and report["error"].analytic == approx(2 * (model([0.5, 2.0]).data - 1))
    assert len(report.rows) == len(ng.nodes(loss_of([0.5, 2.0])))
    assert {"net", "tanh"} <= set(texts(ng.draw(native([1.0, 1.0])).svg))
    assert ng.gradcheck(lambda: native([1.0, 3.0]))
    b = model.parameters()[-1]
    assert ng.grad(ng.grad(native([1.0, 3.0]), b, create_graph=True)[0], b) == [2]
    for twin in (copy.deepcopy(native([1.0, 0.0])), pickle.loads(pickle.dumps(native([1.0, 0.0])))):
        assert twin.data == approx(loss_of([1.0, 0.0]).data)


def doubling(x):
    x *= 2
    return Value(1.0) * x[0]


@pytest.mark.parametrize(
    ("f", "given"),
    [
        (lambda cache: cache.append(Value(1.0)) or sum(cache), []),
        (lambda caches: caches[0].append(2.0) or Value(1.0), [[1.0]]),
        (lambda state: state.update(h=state["h"] * 2) or state["h"], {"h": Value(1.0)}),
        (doubling, np.ones(2)),
        (doubling, np.ones(2, np.float32)),
    ],
)
def test_changing_an_argument_is_refused_and_does_not_happen(f, given):
    before = repr(given)
    with pytest.raises(ng.CannotCompile, match="that it is given"):
        ng.jit(f)(given)
    assert repr(given) == before


def halved(x):
    y, z = np.zeros_like(x), x.copy()
    y[:], z[0] = x / 2, x[0] / 2
    return Value(1.0) * (y.sum() + z.sum())


def test_arguments_keep_their_identity_their_history_and_their_type(recordings):
    ps = [Value(2.0), Value(3.0), Value(4.0)]
    cases = [
        (lambda p: sum((p - q + 1) ** 2 for q in ps if q is not p), [[Value(5.0)], *zip(ps)]),
        (lambda x, y: x * 2 if x is y else x * y, [ps[:2], ps[:1] * 2, ps[1:]]),
        (lambda x, y: ng.grad(y * x, x, True)[0], [ps[:2], [ps[0], ps[0] ** 2]]),
        (halved, [[np.array([k, 2])] for k in (2, 3, 5, -7)]),
    ]
    for f, calls in cases:
        native = ng.jit(f)
        for args in calls * 3:
            assert gradients(native(*args), ps) == approx(gradients(f(*args), ps))
    with pytest.raises(ng.CannotCompile, match="pass a list"):
        ng.jit(sum)(iter(ps))


def test_results_that_feed_each_other(tier):
    w = Value(2.0)

    def f(x):
        x = Value(x)
        h = (w * x).tanh()
        return x, h, h * h * w, w, h

    def outcome(f):
        x, h, loss, same, again = f(0.3)
        assert same is w and again is h
        numbers = [*gradients(loss + h, [w]), x.grad, h.grad]
        x, h, loss, *_ = f(0.4)
        return [*numbers, *ng.grad(loss, [x, h]), h.grad, copy.deepcopy(f(0.5)[2]).data]

    assert outcome(ng.jit(f)) == approx(outcome(f))


def test_the_checker_allows_for_native_rounding():
    for table in map(ng.array, np.random.default_rng(0).normal(size=(20, 4, 3))):
        total = sum(ng.jit(lambda i, x, table=table: ng.softmax(table[i] * x))(2, 1.2))
        total.backward()
        assert ng.gradcheck(total)


def test_one_lookup_in_a_large_table_runs_eagerly():
    table = ng.array(np.ones((1000, 16)))
    with pytest.warns(UserWarning, match="longer than running it"):
        assert ng.jit(lambda i: table[i].sum())(3).data == 16


def test_rows_of_bools_and_of_pythons_integers():
    def f(w, flag, k):
        return w * ~flag + w * (flag & (k > 1)) + w * 2**-k

    rows = np.array([True, False, True]), [1, 2, 3]
    assert ng.value_and_grad(f, True, rows=rows)(1.0) == (2.875, 2.875)


def test_a_weight_that_is_frozen_in_place_is_noticed(recordings):
    (weights,) = matrix(1, 20)
    first, f = weights[0], ng.jit(lambda: ng.dot(weights, weights))
    f()
    weights[0] = first.data
    assert gradients(f(), [first])[1] == 0


def test_the_checker_finds_a_faulty_rule_inside():
    w, cube = Value(2.0), ng.define_op("cube", lambda x: x**3, lambda x: 2 * x**2)
    loss = ng.jit(lambda x: cube(w * x) + 1)(0.5)
    loss.backward()
    assert [node._op for node in ng.gradcheck(loss).culprits] == ["cube"]


def test_a_method_no_grad_and_a_hook():
    class Model(nn.Module):
        def __init__(self):
            self.w = Value(3.0)

        @ng.jit
        def __call__(self, x):
            return self.w * x[0]

    model = Model()
    with ng.no_grad():
        out = model([2.0])
    with pytest.raises(ValueError, match="no_grad"):
        out.backward()
    out = model([2.0])
    model.w._backward = lambda: setattr(model.w, "grad", model.w.grad / 4)
    assert gradients(out, [model.w]) == [6, 0.5]
    assert nn.fit(Model(), np.arange(100.0), np.arange(100.0), epochs=1000).compiled


@pytest.mark.parametrize("derivative", [ng.value_and_grad, ng.jacobian, ng.hessian])
@pytest.mark.parametrize("jit", [False, True])
def test_rows(derivative, jit):
    def one(p, x, label, scale):
        return scale * nn.cross_entropy(p["W"] @ x + p["b"], label)

    def whole(p):
        each = [one(p, *row, 2.0) for row in zip(X, y, strict=True)]
        return each if derivative is ng.jacobian else sum(each)

    X, y, p = rng.normal(size=(150, 2)), rng.integers(0, 3, 150), {"W": np.eye(3, 2), "b": 0.5}
    found = derivative(one, jit, rows=(pd.DataFrame(X), y))(p, 2.0)
    pairs = zip(
        *(ng.support.nesting.flatten(x)[0] for x in (found, derivative(whole)(p))), strict=True
    )
    for (path, a), (other, b) in pairs:
        assert path == other and np.shape(a) == np.shape(b) and a == approx(b)


@pytest.mark.parametrize("jit", [False, True])
def test_a_data_frame_gives_each_column_in_its_own_type(jit):
    table = pd.DataFrame({"x": [1.0, 2.0, 4.0], "k": [0, 1, 1]})
    assert ng.jacobian(lambda p, x, k: p[k] * x, jit, rows=table)([1, 1]).sum(0).tolist() == [1, 6]
    with pytest.raises(ValueError, match=r"\('k'\) holds 'a'.*cat.codes"):
        ng.jacobian(np.add, rows=table.assign(k=pd.Categorical(["a"] * 3)))


def test_rows_of_different_lengths_and_rows_outside_the_domain(recordings):
    sequences = [[1.0] * (k % 4) + [2.0] for k in range(100)]
    f = ng.value_and_grad(lambda w, xs: w * len(xs) * xs[-1], jit=True, rows=(sequences,))
    assert f(1.0) == (500, 500) and f(2.0) == (1000, 500) and len(recordings) == 4
    logs = ng.value_and_grad(lambda w, x: np.log(w * x), jit=True, rows=(np.arange(99, -1, -1),))
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert logs(1.0)[0] == -math.inf
    with pytest.raises(ValueError, match="equally long"):
        ng.value_and_grad(np.add, rows=([1, 2], [1]))


def test_a_graph_that_is_too_large_points_to_rows(monkeypatch):
    monkeypatch.setattr(recording, "MOST_NODES", 100)
    with pytest.raises(ng.CannotCompile, match="rows="):
        ng.value_and_grad(lambda x: sum([x] * 101), jit=True)(1.0)


@pytest.mark.parametrize("seed", range(40))
def test_the_interpreter_on_random_graphs(monkeypatch, seed):
    monkeypatch.setattr(trace, "_WAITS", {0: 9999})
    f, point = random_function(seed)
    tolerance = 1e-12 * size_of_terms(f, point)

    def several(x):
        return [f(x), x[0], x[1] * x[2], x[2]]

    for derivative, g in ((ng.jacobian, f), (ng.jacobian, several)):
        assert derivative(g, jit=True)(point) == approx(derivative(g)(point), rel=0, abs=tolerance)


@pytest.mark.parametrize("name", ["sum", "dot", "prod", "norm", "logsumexp", "maximum"])
def test_the_interpreter_on_wide_nodes_and_compiling_once_it_pays(monkeypatch, name):
    monkeypatch.setattr(trace, "_WAITS", {0: 4})

    def f(x):
        return ng.engine.apply.apply(TABLE[name], [*x, 0.5, 1.5])

    native, kinds = ng.jacobian(f, jit=True), []
    for x in np.random.default_rng(0).uniform(0.5, 1.6, (5, 301)):
        assert native(x) == approx(ng.jacobian(f)(x), rel=1e-12)
        kinds += [type(version.all[0].kernel) for version in native.compiled.versions.values()]
    assert kinds[0] is Interpreted is not kinds[-1]


class Reader(nn.Module):
    """Lookups, any length, dropout, and a branch on the weights."""

    def __init__(self, branches):
        self.embedding, self.rnn = nn.Embedding(5, 3, seed=0), nn.RNN(3, 4, seed=1)
        self.dropout, self.head = nn.Dropout(0.3, seed=2), nn.Layer(4, 2, activation=None, seed=3)
        self.branches = branches

    def __call__(self, tokens):
        h = self.dropout(self.rnn(self.embedding(tokens))[0][-1])
        return self.head(-h if self.branches and h[0] > 0 else h)


@pytest.mark.parametrize("seed", range(12))
def test_fit_with_lookups_lengths_guards_and_dropout_is_as_eager(monkeypatch, seed):
    monkeypatch.setattr(native_policy, "STARTING_LLVM", -1.0)
    choices = random.Random(seed)
    X = [choices.choices(range(5), k=choices.choice([3, 2, 4][: 1 + seed % 3])) for _ in range(70)]
    y, batch_size = [sum(row) % 2 for row in X], choices.choice([None, 1, 16])

    def outcome(jit):
        model = Reader(branches=seed % 2)
        model.train(seed % 4 < 3)
        options = {"batch_size": batch_size, "seed": 0, "validation": (X[:9], y[:9]), "jit": jit}
        history = nn.fit(model, X, y, "cross_entropy", epochs=6, **options)
        assert history.compiled == (jit is not False)
        return [*history.loss, *history.val_loss, *model.predict(X, jit).flat, model(X[0])[0].data]

    expected = outcome(False)
    assert outcome(None) == approx(expected, rel=1e-8) == outcome(True)


def test_state_that_changes_on_a_rare_branch_is_never_skipped(monkeypatch):
    monkeypatch.setattr(native_policy, "STARTING_LLVM", -1.0)

    class Counting(nn.Neuron):
        def __call__(self, x):
            if x[0] > 0.9:
                self.seen[0] += 0.01
            return super().__call__(x) + self.seen[0]

    def losses(jit):
        model, X = Counting(1, seed=0), np.linspace(0, 1, 80)
        model.seen = [0.0]
        with warnings.catch_warnings(action="ignore"):
            return nn.fit(model, X, X, epochs=5, batch_size=8, shuffle=False, jit=jit).loss

    assert losses(None) == approx(losses(False))


def test_dropout_in_ones_own_loop_has_the_eager_masks_and_the_checker_holds_them():
    def outcome(wrap):
        model = nn.Sequential(nn.Layer(2, 9, seed=0), nn.Dropout(seed=1), nn.Neuron(9, seed=2))
        f = wrap(lambda x: model(x) ** 2 + model(x))
        found = [gradients(f([1.0, k / 9]), model.parameters()) for k in range(20)]
        assert ng.gradcheck(f, [1.0, 2.0]) and len({x[0] for x in found}) > 5
        model.eval()
        return np.array([*found, gradients(f([1.0, 1.0]), model.parameters())])

    assert outcome(ng.jit) == approx(outcome(lambda f: f))


@pytest.mark.parametrize(
    "reading",
    [
        "getattr(config, 'k' + 'ey', 1.0)",
        "vars(config).get('key', 1.0)",
        "config.__dict__.get('key', 1.0)",
        "config.key if hasattr(config, 'key') else 1.0",
        "globals().get('key', 1.0)",
        "other.__globals__.get('key', 1.0)",
        "eval('config.key') if 'key' in dir(config) else 1.0",
    ],
)
def test_a_name_that_is_looked_up_as_the_function_runs_is_watched(reading):
    config, w = types.ModuleType("config"), Value(2.0)
    script = {"__name__": "script", "config": config, "w": w}
    exec(f"def other(): pass\ndef f(x): return w * x * ({reading})", script)
    fast = ng.jit(script["f"])
    assert fast(3.0).data == 6
    for key in (5.0, 7.0):  # first a new name, then a new value
        script["key"] = config.key = key
        assert fast(3.0).data == 6 * key


@pytest.mark.parametrize("wrap", [lambda f: f, ng.jit])
def test_an_embedding_names_the_negative_index_that_it_was_given(wrap):
    table = nn.Embedding(3, 2)
    total = wrap(lambda k: table(k).sum())
    total(1)
    with pytest.raises(IndexError, match="so -1 is out of range"):
        total(-1)
