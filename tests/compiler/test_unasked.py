"""Compiling unasked never changes a result, and never costs much more than it saves."""

import dataclasses
import enum
import functools
import itertools
import math
import os
import random
import threading
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.compiler import Unavailable, driver
from nodegrad.compiler.llvm import machine
from nodegrad.compiler.training import NativeDescent
from nodegrad.nn import inference, native_policy

GAIN = 1.5
softsign = ng.define_op("softsign", lambda x: x / (1 + abs(x)), lambda x: 1 / (1 + abs(x)) ** 2)


@pytest.fixture
def keen(monkeypatch):
    """Compiling is taken to be free, so that small jobs compile if they may."""
    for module in (inference, native_policy):
        monkeypatch.setattr(module, "STARTING_LLVM", -1.0)


@dataclasses.dataclass
class Settings:
    scale: float = 0.5

    @property
    def twice(self):
        return 2 * self.scale


class Mode(enum.Enum):
    SOFT = 0.5


class Bounds(NamedTuple):
    low: float
    high: float


class Doubled(nn.Layer):
    FACTOR = 2

    def __call__(self, x):
        return [Doubled.FACTOR * v for v in super().__call__(x)]


BOUNDS = Bounds(-0.5, 0.5)
jittered = np.frompyfunc(lambda v: v + random.random(), 1, 1)


def helper(h, k=2):
    return [v / k for v in h]


def appending(self, x, h):
    out = []
    for k, v in enumerate(h):
        out.append(v * GAIN)
        out[k].label = f"h{k}"
    return out


def frozen(self, x, h):
    with ng.no_grad():
        shift = h[0] * h[1]
    return [v + shift for v in h]


# Each takes the model, its row and its hidden values, and gives new hidden values.
ORDINARY = {
    "NumPy constants": lambda self, x, h: np.array(h) * self.std + (x - self.mean)[:2],
    "a helper": lambda self, x, h: helper(h),
    "a partial": lambda self, x, h: functools.partial(helper, k=3)(h),
    "a method": lambda self, x, h: self.squash(h),
    "settings": lambda self, x, h: [v * self.settings.twice * math.pi for v in h],
    "a nested module": lambda self, x, h: self.blocks["inner"](h),
    "a matrix": lambda self, x, h: np.tanh(self.W @ np.asarray(h)) + np.sum(x) / len(x),
    "features": lambda self, x, h: [h[0] + x[0] / 9 * x[1], ng.where(x[2] > 0, h[1], -h[1])],
    "an op of its own": lambda self, x, h: [softsign(v) for v in h],
    "a subclass": lambda self, x, h: self.doubled(h) if isinstance(self.doubled, nn.Layer) else h,
    "constants": lambda self, x, h: [v.clip(BOUNDS.low, BOUNDS.high) * Mode.SOFT.value for v in h],
    "parameters": lambda self, x, h: [v + ng.mean(self.first.parameters()) for v in h],
    "appending": appending,
    "no_grad": frozen,
}


def running_mean(self, x, h):
    self.total = 0.9 * self.total + 0.1 * float(x[0])
    return [v + self.total for v in h]


def remembering(self, x, h):
    previous, self.memory[0] = self.memory[0], x[0] * 1.0
    return [v + previous for v in h]


def summing(self, x, h):
    np.add(self.mean, x / 100, out=self.mean)
    return [v + self.mean[0] for v in h]


def halving(self, x, h):
    x = x.copy()
    x[0] = x[0] / 2
    return [v + x[0] for v in h]


def guessing(self, x, h):
    try:
        return [v + x[0].real for v in h]
    except AttributeError:
        return h


def counting(self, x, h):
    global CALLS
    CALLS += 1
    return [v * (CALLS % 1000 > 100) for v in h]


AWKWARD = {
    "dropout": lambda self, x, h: h * (self.rng.random(2) > 0.3),
    "rare dropout": lambda self, x, h: [v * (random.random() > 0.01) for v in h],
    "NumPy's global generator": lambda self, x, h: h + 0.1 * np.random.randn(2),
    "a counter": lambda self, x, h: [v * (next(self.count) > 90) for v in h],
    "a log": lambda self, x, h: self.memory.append(0) or [v + len(self.memory) // 99 for v in h],
    "dtype": lambda self, x, h: h if x.dtype == object else helper(h),
    "type": lambda self, x, h: h if type(x[0]).__module__ == "numpy" else helper(h),
    "text": lambda self, x, h: [v + len(str(x)) / 50 for v in h],
    "repr of a node": lambda self, x, h: [v + len(str(h)) / 50 for v in h],
    "bytes": lambda self, x, h: [v + x.tobytes()[0] / 255 for v in h],
    "hasattr": lambda self, x, h: helper(h) if hasattr(x[0], "dtype") else h,
    "is": lambda self, x, h: helper(h) if (h[0] > 0) is True else h,
    "the environment": lambda self, x, h: [v * float(os.environ.get("SCALE", 2)) for v in h],
    "grad": lambda self, x, h: [v + self.W[0, 0].grad for v in h],
    "a branch": lambda self, x, h: [v if v > 0 else 0.1 * v for v in h],
    "wrapping round": lambda self, x, h: [v + (x[0] * 100 - x[1] ** 9) / 1e7 for v in h],
    "added masks": lambda self, x, h: [h[0] + ((x[0] > 1) * (x[1] > 1) + abs(x[2] > 1)), h[1]],
    "a ufunc of its own": lambda self, x, h: jittered(h),
    "a running mean": running_mean,
    "the previous row": remembering,
    "a running sum": summing,
    "assigning into the row": halving,
    "an exception": guessing,
    "a global counter": counting,
}
HABITS = ORDINARY | AWKWARD


class Habitual(nn.Module):
    def __init__(self, names):
        self.habits = [HABITS[name] for name in names]
        self.first, self.last = nn.Layer(3, 2, activation="tanh", seed=0), nn.MLP(2, [1], seed=1)
        self.blocks = {"inner": nn.MLP(2, [2, 2], "gelu", seed=2)}
        self.W = np.array([[Value(0.5), Value(-0.3)], [Value(0.2), Value(0.9)]])
        self.mean, self.std, self.settings = np.zeros(3), np.array([0.5, 2.0]), Settings()
        self.rng, self.count = np.random.default_rng(0), itertools.count()
        self.total, self.memory, self.doubled = 0.0, [0.0], Doubled(2, 2, seed=3)

    def squash(self, h):
        return [v.sin() for v in h]

    def __call__(self, x):
        h = self.first(x)
        for habit in self.habits:
            h = habit(self, x, h)
        return self.last(h)


def outcome(names, dtype, jit, **options):
    global CALLS
    CALLS = 0
    random.seed(0)
    np.random.seed(0)
    X = np.random.default_rng(0).uniform(0, 4, size=(60, 3)).astype(dtype)
    X[0] = 0  # a first row that changes no running sum
    model = Habitual(names)
    with warnings.catch_warnings(record=True) as said, np.errstate(over="ignore"):
        warnings.simplefilter("always")
        history = nn.fit(model, X, np.sin(X[:, 0] * 1.0), epochs=4, seed=0, jit=jit, **options)
        numbers = [*history.loss, *model.predict(X, jit), random.random(), model.rng.random()]
    return numbers + [p.data for p in model.parameters()], history.compiled, said


def assert_no_change(names, dtype, **options):
    numbers, compiled, said = outcome(names, dtype, None, **options)
    assert numbers == approx(outcome(names, dtype, False, **options)[0], rel=1e-9, abs=1e-11)
    if set(names) <= ORDINARY.keys():
        assert compiled and not said
    elif not compiled:
        assert len(said) == 2 and {w.filename for w in said} == {__file__}


@pytest.mark.parametrize("dtype", [float, np.uint8])
@pytest.mark.parametrize("name", HABITS)
def test_each_habit(keen, name, dtype):
    assert_no_change([name], dtype, batch_size=20, shuffle=False)


@pytest.mark.parametrize("seed", range(24))
def test_mixed_habits(keen, seed):
    rng = random.Random(seed)
    names = rng.sample(list(ORDINARY), 3) + rng.sample(list(AWKWARD), seed % 3)
    dtype, batch_size = rng.choice([float, np.float32, int]), rng.choice([None, 7, 1])
    assert_no_change(rng.sample(names, len(names)), dtype, batch_size=batch_size)


XOR = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), [-1, 1, 1, -1]


class Dropping(nn.Module):
    def __init__(self):
        self.hidden, self.out = nn.Layer(2, 8, activation="tanh", seed=0), nn.MLP(8, [1], seed=0)

    def __call__(self, x):
        return self.out(self.hidden(x) * (np.random.default_rng().random(8) > 0.5))


def test_dropout_from_a_fresh_generator():
    with pytest.warns(UserWarning, match="random numbers.*jit=True insists"):
        history = nn.fit(Dropping(), *XOR, epochs=1500)
    assert not history.compiled and np.mean(history.loss[-100:]) > 0.05
    with pytest.raises(ng.CannotCompile, match="not deterministic"):
        nn.fit(Dropping(), *XOR, jit=True)


@pytest.mark.filterwarnings("ignore:running eagerly")
@pytest.mark.parametrize("change", ["closure", "step", "instance", "backward", "later"])
def test_hooks_and_patches_are_never_skipped(keen, monkeypatch, change):
    model = nn.MLP(2, [2, 1], "tanh", seed=0)
    w, optimizer, calls = model.parameters()[0], nn.Adam(model.parameters()), []

    def counted(function):
        return functools.wraps(function)(lambda *args: calls.append(0) or function(*args))

    def callback(epoch, history):
        if change == "later" and epoch == 9:
            w._backward = counted(lambda: None)

    if change == "closure":
        w._backward = counted(lambda: None)
    elif change != "later":
        owner = {"step": nn.Adam, "instance": optimizer, "backward": Value}[change]
        name = "backward" if owner is Value else "step"
        monkeypatch.setattr(owner, name, counted(getattr(owner, name)))
    nn.fit(model, *XOR, optimizer=optimizer, epochs=30, callback=callback)
    assert len(calls) == (20 if change == "later" else 30)


@pytest.mark.filterwarnings("ignore:running eagerly")
@pytest.mark.parametrize("holder", [[0], {0: 0}, np.zeros(1)])
def test_a_model_with_state_is_called_once_a_row(keen, holder):
    class Running(nn.Module):
        def __init__(self):
            self.w, self.total = Value(1.0), holder

        def __call__(self, x):
            self.total[0] += x[0]
            return self.w * self.total[0]

    assert Running().predict(np.ones(51)).tolist() == list(range(1, 52))
    nn.fit(Running(), np.ones(30), np.ones(30), epochs=2, validation=([1.0], [1.0]))
    assert holder[0] == 51 + 62


def test_another_threads_random_numbers_are_left_alone():
    drawn, stop = [], threading.Event()

    def draw():
        while not stop.wait(1e-4):
            drawn.append(random.random())

    random.seed(1)
    thread = threading.Thread(target=draw)
    thread.start()
    try:
        assert nn.fit(Habitual(["a helper"]), np.eye(3), [1, 2, 3], epochs=20_000).compiled
    finally:
        stop.set()
        thread.join()
    twin = random.Random(1)
    assert drawn == [twin.random() for _ in drawn] != []


@pytest.fixture
def recordings(monkeypatch):
    made, compile_module = [], machine.compile_module
    monkeypatch.setattr(machine, "compile_module", lambda *a: made.append(0) or compile_module(*a))
    return made


@pytest.mark.parametrize("jit", [None, True])
@pytest.mark.parametrize(("name", "most"), [("notes", 1), ("memory", 25)])
def test_a_callback_that_keeps_changing_the_model(recordings, name, most, jit):
    model = Habitual([])
    model.notes, model.habits = [], [lambda self, x, h: [v + self.memory[0] for v in h]]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        log = getattr(model, name)
        nn.fit(
            model,
            np.ones((30, 3)),
            np.ones(30),
            epochs=2000,
            callback=lambda *_: log.append(0),
            jit=jit,
        )
    assert 1 <= len(recordings) <= most and len(said) == (name == "memory")


def test_validation_rows_count():
    X = np.random.default_rng(0).normal(size=(10_000, 2))
    options = {"epochs": 10, "validation": (X, X[:, 0])}
    native, eager = (
        nn.fit(nn.MLP(2, [4, 1], seed=0), X[:10], X[:10, 0], jit=jit, **options)
        for jit in (None, False)
    )
    assert native.compiled and native.val_loss == approx(eager.val_loss, rel=1e-12)


@pytest.mark.parametrize(
    "make", [lambda k: [k] * (k + 1), lambda k: np.array([k], "i2"), lambda k: {0: k, k: k}]
)
def test_arguments_that_are_new_each_time(recordings, make):
    f = ng.value_and_grad(lambda x, index: x * index[0], jit=True)
    with pytest.warns(UserWarning, match="changes too often") as said:
        assert [f(2.0, make(k)) for k in range(500)] == [(2 * k, k) for k in range(500)]
    assert len(said) == 1 and said[0].filename == __file__ and len(recordings) < 7


def test_an_array_that_is_dearer_to_watch_than_the_function_to_run():
    table = np.ones(10**7)
    f = ng.value_and_grad(lambda x: x * table[0], jit=True)
    with pytest.warns(UserWarning, match="watching"):
        assert f(2.0) == (2, 1)


@pytest.mark.parametrize("jit", [None, True])
def test_without_llvm_all_goes_on_eagerly(keen, monkeypatch, jit):
    def missing():
        raise Unavailable("there is no LLVM")

    monkeypatch.setattr(machine, "host", missing)
    model = nn.MLP(2, [1], seed=0)
    with pytest.warns(UserWarning, match="no LLVM") as said:
        assert not nn.fit(model, *XOR, jit=jit).compiled
        assert model.predict(np.ones((60, 2)), jit)[59] == model([1, 1]).data
        assert ng.value_and_grad(np.exp, jit=True)(0.0) == (1, 1)
    assert len(said) == 3


@pytest.mark.parametrize("callback", [None, lambda *_: None])
def test_a_mismatch_goes_back_to_the_last_state_that_agreed(keen, monkeypatch, callback):
    def train(jit):
        model = nn.MLP(2, [3, 1], "tanh", seed=0)
        options = {"batch_size": 2, "seed": 0, "callback": callback, "jit": jit}
        return nn.fit(model, *XOR, epochs=400, **options).loss + [
            p.data for p in model.parameters()
        ]

    def faulty(self, *args):  # as if the compiler went wrong once the first check was over
        self.sums.data *= 1.001 if self.optimizer.steps > 600 else 1
        return run(self, *args)

    run = NativeDescent.run
    monkeypatch.setattr(NativeDescent, "run", faulty)
    monkeypatch.setattr(NativeDescent, "__init__", few_steps_a_call(NativeDescent.__init__))
    with pytest.warns(UserWarning, match="no longer gives"):
        assert train(None) == approx(train(False), rel=1e-6, abs=1e-9)
    with pytest.raises(ng.CannotCompile, match="no longer gives"):
        train(True)


def few_steps_a_call(init):
    return lambda self, *args: init(self, *args) or setattr(self, "steps_a_call", 50)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16])
@pytest.mark.parametrize("jit", [None, False])
@pytest.mark.filterwarnings("ignore:running eagerly")
def test_a_row_keeps_its_type(keen, dtype, jit):
    class Picking(nn.Module):
        def __init__(self):
            self.w = np.array([Value(1.0), Value(10.0), Value(100.0)])

        def __call__(self, x):
            return ng.sum(self.w[x]) + ng.sum(~x)

    X, model = np.array([[1, 0, 1], [0, 0, 1]] * 30, dtype), Picking()
    expected = [model(row).data for row in X]
    assert model.predict(X, jit).tolist() == expected
    assert nn.fit(model, X, expected, epochs=1, jit=jit).loss == [0]


@pytest.mark.filterwarnings("ignore:running eagerly")
def test_whole_numbers_in_lists_and_targets(keen):
    def halved(out, target):
        target[0] = target[0] / 2
        return (out - target[0]) ** 2

    class Counting(nn.Neuron):
        def __call__(self, x):
            return super().__call__(x) + np.dot(x, x)

    X, y = [[False, False]] * 59 + [[True, True]], np.array([[2, 0]] * 59 + [[3, 0]])
    assert Counting(2, init="zeros").predict(X)[-1] == 1
    assert nn.fit(nn.Neuron(2, init="zeros"), np.ones((60, 2)), y, halved, epochs=1).loss == [1]


def test_what_numpy_and_pandas_wrap_is_watched(monkeypatch):
    monkeypatch.setattr(driver, "_FREE_RECORDINGS", 99)
    line, holder, record = np.polynomial.Polynomial([0.0, 1.0]), [1.0], np.ones(1, "f8,f8")[0]
    times, table = np.frompyfunc(lambda a: a * holder[0], 1, 1), pd.DataFrame({"a": [1.0, 2.0]})
    f = asked(lambda x: times(x) * line(1.0) * record[0] * table.loc[0, "a"])
    changes = [
        lambda: None,
        lambda: line.coef.__setitem__(1, 2.0),
        lambda: holder.__setitem__(0, 2.0),
        lambda: record.__setitem__(0, 2.0),
        lambda: setattr(table, "index", [1, 0]),
    ]
    assert [change() or f(1.0)[1] for change in changes] == [1, 2, 4, 8, 16]


def test_columns_are_matched_by_name():
    table = pd.DataFrame({"a": [1.0, 2, 3], "b": [0.0, 5, -1]})
    targets, model = table.rename(columns=str.upper), nn.MLP(2, [3, 2], "tanh", seed=0)
    held_out = table[["b", "a"]], targets[["B", "A"]]
    history = nn.fit(model, table, targets, epochs=3, validation=held_out)
    expected = model.predict(table.to_numpy())
    assert history.val_loss[-1] == approx(np.mean((expected - table.to_numpy()) ** 2))
    for other in (table[["b", "a"]], table.assign(name="text")[["name", "b", "a"]]):
        assert model.predict(other).tolist() == expected.tolist()
    assert model.predict(table.iloc[1][["b", "a"]]).tolist() == expected[1].tolist()
    assert nn.fit(model, table[["b", "a"]], targets, epochs=1).loss == approx(history.val_loss[-1:])
    for use in (model.predict, lambda X: nn.fit(model, X, targets)):
        with pytest.raises(ValueError, match=r"lacks the column.* 'b'"):
            use(table.rename(columns={"b": "c"}))
    with pytest.raises(ValueError, match="share a name"):
        model.predict(table[["b", "a", "a"]])


def asked(f):
    return ng.value_and_grad(f, jit=True)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: np.arccos(x.relu() ** 0), (0, 0)),
        (lambda x: x.relu() * np.sqrt(x.relu() ** 0 - 1), (0, 0)),
        (lambda x: ng.where(x < 0, x, np.arcsin(x**0)), (-1, 1)),
    ],
)
def test_constants_at_a_pole(f, expected):
    assert asked(f)(-1.0) == expected


@pytest.mark.filterwarnings("error")
def test_large_libraries_and_what_is_never_read_are_not_watched():
    from matplotlib import pyplot

    class Fit:
        def __init__(self):
            self.ax, self.k = pyplot.subplots()[1], 2.0

        def quiet(self, x):
            return self.k * x

        def plotting(self, x):
            return self.k * x if self.ax else pyplot.show()

        def testing(self, x):
            return self.k * x if pytest else pytest.main()

    job = Fit()
    for f in map(asked, (job.quiet, job.plotting, job.testing)):
        assert f(1.0)[1] == job.k
        assert next(iter(f.compiled.versions.values())).around.seconds < 2e-6
        job.k += 1
        assert f(1.0)[1] == job.k
    pyplot.close("all")


@pytest.mark.parametrize("make", [lambda: [1.0], lambda: {0: 1.0}, lambda: np.ones(1)])
def test_a_name_rebound_to_an_equal_object(monkeypatch, make):
    monkeypatch.setitem(globals(), "GAIN", make())
    f = asked(lambda x: x * GAIN[0])
    f(1.0)
    monkeypatch.setitem(globals(), "GAIN", make())
    f(1.0)
    GAIN[0] = node = Value(1.0) if type(GAIN) is list else 5.0
    f(1.0)
    if type(GAIN) is list:
        node.data = 5.0
    assert f(1.0) == (5, 5)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * np.random.default_rng().random() + Value(1e15) * 1,
        lambda x: x * os.urandom(1)[0] * os.getpid() * random.SystemRandom().random() + 1e15,
        lambda x: (x * 1e15).tanh() + np.random.default_rng().random(),
    ],
)
def test_a_large_node_hides_no_random_one(f):
    with pytest.raises(ng.CannotCompile, match="random numbers"):
        asked(f)(1.0)


def test_what_cannot_be_watched_is_found_out(tmp_path):
    path = str(tmp_path / "k")

    def f(x):
        with open(path) as file:
            return x * float(file.read())

    (tmp_path / "k").write_text("2")
    native = asked(f)
    assert native(1.0) == (2, 2)
    (tmp_path / "k").write_text("3")
    with pytest.raises(ng.CannotCompile, match="cannot be watched"):
        for _ in range(4):
            native(1.0)
    assert native(1.0) == (3, 3)


def test_rounding_is_no_mismatch(monkeypatch):
    def chaotic(x):
        for _ in range(200):
            x = 3.9 * x - 3.9 * x**3 / x
        return x + ng.sum([1e16 * x, *[x] * 20, -1e16 * x])

    native, checks = asked(chaotic), []
    check = driver.require_agreement
    monkeypatch.setattr(driver, "require_agreement", lambda *a: checks.append(check(*a)))
    values = [native(0.3 + k / 1000)[0] for k in range(70)]
    assert len(checks) == 4 and values[0] != approx(ng.value_and_grad(chaotic)(0.3)[0])
