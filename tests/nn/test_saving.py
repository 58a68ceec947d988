import json
import logging
import os
import pickle
import random
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from nodegrad import Value, define_op, nn

VERSION_1 = Path(__file__).parent.parent / "saved/v1-textbook.safetensors"


class Mine(nn.Module):
    def __init__(self, seed):
        rng = random.Random(seed)
        self.gain = Value(rng.random())
        self.table = [[Value(rng.random()) for _ in range(3)] for _ in range(2)]
        self.blocks = [nn.MLP(2, [1], seed=rng), {"head": nn.Neuron(2, seed=rng)}]
        self.uneven = [[Value(rng.random())], [Value(rng.random()), Value(rng.random())]]


def numbers(model):
    return [p.data for p in model.parameters()]


def test_a_file_of_format_version_1_opens():
    """It holds the textbook's 2-2-2-1 sigmoid net."""
    assert nn.load(VERSION_1)([1, 0.5]).data == pytest.approx(0.447542145641, abs=1e-12)


def test_keys_and_shapes_are_pytorchs():
    shapes = {key: array.shape for key, array in Mine(0).state_dict().items()}
    assert shapes == {
        **{"blocks.0.layers.0.weight": (1, 2), "blocks.0.layers.0.bias": (1,)},
        **{"blocks.1.head.weight": (1, 2), "blocks.1.head.bias": (1,), "gain": (), "table": (2, 3)},
        **{"uneven.0.0": (), "uneven.1.0": (), "uneven.1.1": ()},
    }


@pytest.mark.parametrize(
    "model", [nn.MLP(2, [3, 2], "gelu", "softplus"), nn.Layer(2, 3, nonlin=False), nn.Neuron(2)]
)
def test_a_model_comes_back_whole(model, tmp_path):
    nn.save(model, tmp_path / "model")
    state = random.getstate()
    for twin in (nn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (repr(twin), numbers(twin)) == (repr(model), numbers(model))
    assert random.getstate() == state


def test_a_model_with_code_of_its_own_is_filled_in(tmp_path):
    for make in (Mine, lambda seed: nn.MLP(2, [2, 1], lambda z: z * z, seed=seed)):
        nn.save(make(0), tmp_path / "model")
        with pytest.raises(ValueError, match=r"nn.load\(path, model\)"):
            nn.load(tmp_path / "model")
        assert numbers(nn.load(tmp_path / "model", make(1))) == numbers(make(0))


def test_weights_that_do_not_fit_change_nothing():
    model = nn.MLP(2, [2, 1], seed=0)
    before, state = numbers(model), nn.MLP(2, [2, 1], seed=1).state_dict()
    for changes, words in [({"layers.1.bias": [1, 2]}, "shape"), ({"extra": 1}, "unexpected")]:
        with pytest.raises(ValueError, match=words):
            model.load_state_dict(state | changes)
    with pytest.raises(ValueError, match=r"sigmoid.*relu"):
        nn.load(VERSION_1, nn.MLP(2, [2, 2, 1]))
    assert numbers(model) == before


def test_a_cut_off_file(tmp_path):
    whole = VERSION_1.read_bytes()
    for length in (0, 5, 100, len(whole) - 1):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut off"):
            nn.load(tmp_path / "cut")


HUGE = {"kind": "MLP", "layers": [{"inputs": 10**9, "outputs": 10**9, "activation": None}]}


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        (None, "not saved by nodegrad"),
        ({"library": "nodegrad", "format_version": "3"}, "upgrade nodegrad"),
        ({"library": "nodegrad", "format_version": "1", "architecture": "{"}, "damaged"),
        (
            {"library": "nodegrad", "format_version": "1", "architecture": json.dumps(HUGE)},
            "damaged",
        ),
    ],
)
def test_foreign_newer_and_damaged_files(metadata, words, tmp_path):
    save_file({"weight": np.ones((1, 1))}, tmp_path / "model", metadata)
    with pytest.raises(ValueError, match=words):
        nn.load(tmp_path / "model")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    (path := tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        nn.save(nn.Neuron(1), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_a_sweep_under_joblib():
    def train(model, rate):
        optimizer = nn.SGD(model.parameters(), rate)
        nn.fit(model, [1.0], [1.0], optimizer=optimizer, epochs=1, jit=True)
        return model

    start = nn.Neuron(1, activation=define_op("same", lambda z: z, lambda z: 1.0), init="zeros")
    models = joblib.Parallel(2)(joblib.delayed(train)(start, rate) for rate in (0.1, 0.2))
    assert [numbers(model) for model in models] == [[0.2, 0.2], [0.4, 0.4]]


def test_no_parameter_is_lost_to_its_name(tmp_path):
    layer, model = nn.Layer(2, 2), nn.MLP(2, [1])
    layer.bias, model.temperature = Value(1.0), Value(2.0)
    with pytest.raises(ValueError, match="'bias': rename one"):
        layer.state_dict()
    nn.save(model, tmp_path / "model")
    model.temperature.data = 0.0
    assert nn.load(tmp_path / "model", model).temperature.data == 2
    with pytest.raises(ValueError, match=r"nn.load\(path, model\)"):
        nn.load(tmp_path / "model")


@pytest.mark.parametrize("make", [lambda: nn.MLP(2, [1]), lambda: nn.Neuron(2), lambda: Mine(0)])
def test_column_names_come_back(make, tmp_path):
    model = make()
    model._columns = ["b", "θ"]
    nn.save(model, tmp_path / "model")
    assert nn.load(tmp_path / "model", make())._columns == ["b", "θ"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        nn.save(nn.Neuron(1), path)
        assert b"nodegrad" in reader.read() and path.is_fifo()


@pytest.mark.skipif(os.name == "nt", reason="it gives up root's rights with seteuid")
def test_a_read_only_file_is_kept():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(b"old")
        path.chmod(0o444)
        os.chmod(folder, 0o777)
        save, model, user = nn.save, nn.Neuron(1), os.geteuid()
        save(model, Path(folder, "other"))  # so that all is imported
        try:
            os.seteuid(user or 65534)  # root may write to any file
            with pytest.raises(PermissionError, match="model"):
                save(model, path)
        finally:
            os.seteuid(user)
        assert path.read_bytes() == b"old"


class Box:
    def __init__(self, held):
        self.held = held


def holding(thing):
    model = nn.Module()
    model.net, model.thing, model.rng = nn.MLP(1, [1]), thing, random.Random(0)
    return model


@pytest.mark.parametrize("wrap", [Box, lambda p: {p}, lambda p: [Box({"a": p})]])
def test_weights_in_helpers(wrap, tmp_path):
    nn.save(holding(wrap(Value(3.0))), tmp_path / "m")
    assert numbers(nn.load(tmp_path / "m", holding(wrap(Value(0.0)))))[-1] == 3


@pytest.mark.parametrize("data", [np.float32([[1, 2]]), 0.5, {"a": (1, "b")}])
def test_data_comes_back(data, tmp_path):
    nn.save(holding(Box(data)), tmp_path / "m")
    assert repr(nn.load(tmp_path / "m", holding(Box(None))).thing.held) == repr(data)


@pytest.mark.parametrize(
    "pair",
    [
        (nn.Layer(1, 1, activation="tanh"), nn.Layer(1, 1)),
        ([Value(1.0)] * 2, [Value(1.0), Value(1.0)]),
        (np.sin, np.cos),
    ],
)
def test_a_mismatch_is_refused(pair, tmp_path):
    nn.save(holding(pair[0]), tmp_path / "m")
    before = numbers(model := holding(pair[1]))
    with pytest.raises(ValueError, match="in the file, but"):
        nn.load(tmp_path / "m", model)
    assert numbers(model) == before


def scaled(k):
    return lambda z: z * k


@pytest.mark.parametrize(
    "pair",
    [
        (lambda z: z.tanh(), lambda z: z.relu()),
        (lambda z: z * 2, lambda z: z + 2),
        (scaled(2.0), scaled(3.0)),
        (partial(Value.leaky_relu, negative_slope=0.1), partial(Value.leaky_relu)),
    ],
)
def test_another_function_as_the_activation_is_refused(pair, tmp_path):
    nn.save(nn.MLP(1, [2, 1], pair[0]), tmp_path / "m")
    nn.load(tmp_path / "m", nn.MLP(1, [2, 1], pair[0]))
    with pytest.raises(ValueError, match=r"activation is .* in the file, but"):
        nn.load(tmp_path / "m", nn.MLP(1, [2, 1], pair[1]))


@pytest.mark.parametrize("thing", [pd.Series([1.0]), np.ones(2, complex), np.poly1d([1, 2])])
def test_what_a_file_cannot_hold_is_refused(thing, tmp_path):
    with pytest.raises(ValueError, match="thing is a"):
        nn.save(holding(thing), tmp_path / "m")
    assert not list(tmp_path.iterdir())


@dataclass(frozen=True, slots=True)
class Head:
    gain: Value
    mean: np.ndarray


class Scattered(nn.Module):
    """Each weight is held in an unusual place, and each has its own part in the prediction."""

    def __init__(self, mean=0.0):
        self.both = {Value(1.0) for _ in range(4)}
        self.named = list(self.both)[:2]
        self.loose = {Value(1.0, label=name) for name in "abcdef"}
        self.head, self.box = Head(Value(1.0), np.full(1, mean)), Box(nn.Neuron(1, nonlin=False))
        self.log, self.logger, self.last = [], logging.getLogger(), None

    def __call__(self, x):
        ordered = [*self.named, *self.loose, *sorted(self.loose, key=lambda w: w.label)]
        self.last = sum(w * (k + 1) for k, w in enumerate(ordered)) + sum(self.both)
        return self.box.held(x - self.head.mean) * self.head.gain + self.last / 100


class Unordered(Scattered):
    def parameters(self):
        return list(set(super().parameters()))


@pytest.mark.parametrize("kind", [Scattered, Unordered])
def test_weights_train_and_come_back_wherever_they_are_held(kind, tmp_path):
    model, X = kind(mean=0.5), np.array([[1.0], [2.0]])
    before = {p: p.data for p in model.parameters()}
    nn.fit(model, X, [5, 3], optimizer=nn.SGD(model.parameters(), lr=0.1), epochs=3)
    assert len(before) == 13 and all(p.data != x for p, x in before.items())
    nn.save(model, tmp_path / "m")
    for twin in [kind() for _ in range(5)]:
        assert nn.load(tmp_path / "m", twin).predict(X) == pytest.approx(model.predict(X))


def test_a_version_1_file_that_left_out_a_helpers_weights(tmp_path):
    metadata = {"library": "nodegrad", "format_version": "1", "architecture": '{"kind": "Module"}'}
    state = {"net.layers.0.weight": np.full((1, 1), 7.0), "net.layers.0.bias": np.zeros(1)}
    save_file(state, tmp_path / "m", metadata)
    with pytest.warns(UserWarning, match="left out"):
        assert numbers(nn.load(tmp_path / "m", holding(Box(Value(3.0))))) == [7, 0, 3]
    save_file(state | {"other_parameters": np.ones(1)}, tmp_path / "m", metadata)
    assert numbers(nn.load(tmp_path / "m", holding(Box(Value(3.0))))) == [7, 0, 1]


def test_columns_are_matched_by_name_after_loading(tmp_path):
    table, model = pd.DataFrame({"a": [1.0, 2.0], "b": [5.0, 3.0]}), nn.MLP(2, [1])
    nn.fit(model, table, [0, 1], epochs=1)
    nn.save(model, tmp_path / "m")
    assert (
        nn.load(tmp_path / "m").predict(table[["b", "a"]]).tolist() == model.predict(table).tolist()
    )


def test_pytorch_loads_a_plain_network(tmp_path):
    torch = pytest.importorskip("torch")
    model, net = nn.MLP(2, [1]), torch.nn.Module()
    nn.save(model, tmp_path / "m")
    net.layers = torch.nn.ModuleList([torch.nn.Linear(2, 1)])
    net.load_state_dict(pytest.importorskip("safetensors.torch").load_file(tmp_path / "m"))
    assert net.layers[0](torch.ones(2)).item() == pytest.approx(model([1, 1]).data, abs=1e-6)


@pytest.mark.parametrize("dtype", ["V1000000000", "<U500000000", "O"])
def test_a_damaged_array_cannot_fill_the_memory(tmp_path, dtype):
    model = nn.Neuron(1)
    model.mean = np.zeros(9)
    nn.save(model, tmp_path / "model")
    with safe_open(tmp_path / "model", "numpy") as file:
        metadata = file.metadata()
    metadata["settings"] = metadata["settings"].replace("<f8", dtype)
    save_file(model.state_dict(), tmp_path / "model", metadata)
    with pytest.raises(ValueError, match="damaged"):
        nn.load(tmp_path / "model", model)
