"""The layers of arrays match PyTorch, compile, save and draw."""

import json

import numpy as np
import pytest
from pytest import approx
from reference import texts
from safetensors import safe_open
from safetensors.numpy import save_file

import nodegrad as ng
from nodegrad import nn

rng = np.random.default_rng(0)
LAYERS = [
    ("Embedding", (5, 3), np.array([[4, 0], [0, 2]])),
    ("LayerNorm", (4,), rng.normal(size=(3, 4))),
    ("LayerNorm", ([3, 4], 0.1, False), rng.normal(size=(3, 4))),
    ("Conv2d", (2, 3, (3, 2), (2, 1), 1), rng.normal(size=(2, 5, 4))),
    ("MaxPool2d", (2,), rng.normal(size=(2, 5, 4))),
    ("AvgPool2d", ((3, 2), 1), rng.normal(size=(2, 5, 4))),
    ("RNN", (2, 3, 2), rng.normal(size=(4, 2))),
    ("RNN", (2, 3, 1, "relu"), rng.normal(size=(4, 2))),
]


@pytest.mark.parametrize(("name", "arguments", "x"), LAYERS)
def test_a_layer_matches_pytorch_and_is_saved(tmp_path, name, arguments, x):
    torch = pytest.importorskip("torch")
    ours, theirs = getattr(nn, name)(*arguments), getattr(torch.nn, name)(*arguments).double()
    ours.load_state_dict({key: rng.normal(size=w.shape) for key, w in theirs.state_dict().items()})
    theirs.load_state_dict({key: torch.tensor(w) for key, w in ours.state_dict().items()})
    nn.save(ours, tmp_path / "layer")
    ours, is_real = nn.load(tmp_path / "layer"), x.dtype == float
    inputs = ng.array(x) if is_real else x, torch.tensor(x, requires_grad=bool(is_real))
    out, expected = ours(inputs[0]), theirs(inputs[1])
    if name == "RNN":
        out, expected = np.concatenate(out), torch.cat(expected)
    assert out.values == approx(expected.detach().numpy())
    np.sum(np.sin(out)).backward()
    expected.sin().sum().backward()
    assert not is_real or inputs[0].grad == approx(inputs[1].grad.numpy())
    for key, weight in theirs.named_parameters():
        assert getattr(ours, key).grad == approx(weight.grad.numpy())


def conv_net():
    return nn.Sequential(
        nn.Conv2d(1, 3, 3, padding=1, seed=0),
        ng.relu,
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.LayerNorm(12),
        nn.Dropout(0.25, seed=1),
        nn.Layer(12, 3, activation=None, seed=2),
    )


X, y = rng.normal(size=(60, 4, 4)), rng.integers(0, 3, 60)


@pytest.mark.parametrize("batch_size", [1, 25])
def test_a_conv_net_compiles_unasked_and_is_loaded_whole(tmp_path, batch_size):
    models, options = [conv_net(), conv_net()], {"batch_size": batch_size, "seed": 0, "epochs": 20}
    assert nn.fit(models[0], X, y, "cross_entropy", **options).compiled
    nn.fit(models[1], X, y, "cross_entropy", **options, jit=False)
    nn.save(models[0], tmp_path / "net")
    assert nn.load(tmp_path / "net").predict(X, jit=True) == approx(models[1].predict(X, False))


def test_sequential_has_pytorchs_keys_and_draws_by_layer():
    model = conv_net()
    assert set(model.state_dict()) == {f"{k}.{name}" for k in "046" for name in ("weight", "bias")}
    shown = texts(ng.draw(nn.cross_entropy(model(rng.normal(size=(4, 4))), 0)).svg)
    assert {"0: Conv2d", "1: relu", "2: MaxPool2d", "5: Dropout"} <= set(shown)


def test_dropout_keeps_the_mean_and_is_off_when_evaluating():
    model, x = nn.Sequential(nn.Dropout(0.2, seed=0)), np.ones(10_000)
    out = model(x)
    assert set(out) == {0, 1.25} and out.mean() == approx(1, abs=0.02) and (out != model(x)).any()
    assert (model.predict([x]) == 1).all() and model.training and model[0].training
    assert (model.eval()(x) == 1).all() and (model.train()(x) != 1).all()


@pytest.mark.parametrize("size", [10**9, -1, "3", None])
def test_a_damaged_size_is_refused(tmp_path, size):
    nn.save(nn.Embedding(2, 2), tmp_path / "layer")
    with safe_open(tmp_path / "layer", "numpy") as file:
        metadata = file.metadata()
    arguments = {"num_embeddings": size, "embedding_dim": size}
    metadata["architecture"] = json.dumps({"kind": "Embedding", "arguments": arguments})
    save_file({"weight": np.eye(2)}, tmp_path / "layer", metadata)
    with pytest.raises(ValueError, match="damaged"):
        nn.load(tmp_path / "layer")


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda: nn.Conv2d(2, 1, 3)(np.ones((4, 4))), r"\(2, height, width\)"),
        (lambda: nn.Conv2d(1, 1, 3, padding="same"), "padding"),
        (lambda: nn.MaxPool2d(3)(np.ones((2, 2))), "does not fit"),
        (lambda: nn.LayerNorm(3)([1, 2]), r"takes \[3\]"),
        (lambda: nn.RNN(2, 2)(np.ones((2, 3))), "steps of 2"),
        (lambda: nn.Dropout(50), "probability"),
        (lambda: nn.fit(nn.MLP(2, [1]), [[1, 2], [1]], [0, 0]), "uneven"),
    ],
)
def test_bad_shapes_and_settings_are_named(use, words):
    with pytest.raises(ValueError, match=words):
        use()
