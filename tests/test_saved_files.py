"""What a release saved keeps opening, whole."""

import math
import pickle
import subprocess
import sys

import pytest
import saved_things as things
from pytest import approx

import nodegrad as ng
from nodegrad import nn

every_version = pytest.mark.parametrize("version", ["v1", "v2"])


def unpickled(version, name):
    return pickle.loads((things.FOLDER / f"{version}-{name}.pickle").read_bytes())


def predictions(model):
    return model.predict(things.X).ravel().tolist()


@every_version
def test_model_files(version):
    def load(name, *model):
        return nn.load(things.FOLDER / f"{version}-{name}.safetensors", *model)

    assert predictions(load("gated", things.Gated(seed=1))) == approx(predictions(things.Gated()))
    assert predictions(load("layer")) == predictions(nn.Layer(2, 2, seed=0))
    assert predictions(load("neuron")) == predictions(nn.Neuron(2, seed=0))


@every_version
def test_pickled_models(version):
    net, gated, cubed = unpickled(version, "models")
    assert predictions(net) == predictions(things.net())
    assert ng.gradcheck(lambda: net([1, 2]))["z2[0]"].analytic == 1
    assert predictions(gated) == predictions(things.Gated()) and gated.tools == things.Gated().tools
    assert [f(2.0) for f in gated.derivatives] == [(8, 12), 12, 12]
    assert cubed([1, 0]).data == cubed.w[0].data ** 3


@every_version
def test_pickled_optimizers_carry_on_where_they_were(version):
    saved = unpickled(version, "optimizers")
    for (model, optimizer, history), kind in zip(saved, things.OPTIMIZERS, strict=True):
        twin, twins_optimizer, twins_history = things.in_training(kind)
        expected = twins_history.loss + things.train(twin, twins_optimizer, 5).loss
        assert history.loss + things.train(model, optimizer, 5).loss == approx(expected, rel=1e-12)


@every_version
def test_a_pickled_graph(version):
    root, twin = unpickled(version, "graph"), things.graph()
    for _ in range(2):
        for found, expected in zip(ng.nodes(root), ng.nodes(twin), strict=True):
            assert (type(found), found.label) == (type(expected), expected.label)
            assert (found.data, found.grad) == approx((expected.data, expected.grad), rel=1e-14)
        root.backward()
        twin.backward()
    assert ng.nodes(root)[0].note == "mine"


@every_version
def test_a_pickled_graph_with_users_ops(version):
    ng.define_op("saved cube", things.cube, things.cube_slope)
    root = unpickled(version, "users-ops")
    assert ng.grad(root, ng.nodes(root)[0]) == approx([9 * math.pow(1.1, 8)])
    ng.define_op("saved cube", math.sin, math.cos)
    with pytest.raises(ValueError, match="another op"):
        unpickled(version, "users-ops")


@every_version
def test_a_pickle_opens_before_nodegrad_is_imported(version):
    code = f"import pickle; print(len(pickle.load(open('saved/{version}-models.pickle', 'rb'))))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=things.FOLDER.parent)[:1] == b"3"
    )


def test_layers_of_arrays():
    twin, tokens = things.layers(), [[0, 1], [2, 2]]
    loaded = nn.load(things.FOLDER / "v2-layers.safetensors")
    assert loaded.predict(tokens) == approx(twin.predict(tokens))
    assert unpickled("v2", "layers")([1, 2]).values == approx(twin([1, 2]).values)
