import json
import os
import pickle
import random
from pathlib import Path

import joblib
import numpy as np
import pytest
from safetensors.numpy import save_file

from nodegrad import Value, define_op, nn

VERSION_1 = Path(__file__).parent / "saved/v1-textbook.safetensors"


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


def test_a_read_only_file_is_kept(tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    with pytest.raises(PermissionError):
        nn.save(nn.Neuron(1), path)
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
