import math
import statistics

import numpy as np
import pytest
from reference import TEXTBOOK_DELTAS, textbook_net

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.graph.tape import Tape


def test_shapes():
    assert len(nn.MLP(2, [1, 2])([1, 2])) == 2
    assert isinstance(nn.MLP(2, (2, 1))(np.array([1, 2])), Value)
    with pytest.raises(ValueError, match=r"3 input.*given 1"):
        nn.Neuron(3)([1.0])


@pytest.mark.parametrize(
    "options", [{"activation": "tahn"}, {"init": "glorot"}, {"nouts": []}, {"nouts": [0]}]
)
def test_bad_options(options):
    with pytest.raises(ValueError):
        nn.MLP(**{"nin": 2, "nouts": [2, 1]} | options)


def test_the_textbook_net():
    output = textbook_net()([1, 0.5])
    cost = -output.log()
    cost.backward()
    tape = Tape(cost)
    assert (output.data, cost.data) == pytest.approx((0.447542145641, 0.803984565498), abs=1e-12)
    deltas = {label: tape.nodes[tape.directory.find(label)].grad for label in TEXTBOOK_DELTAS}
    assert deltas == pytest.approx(TEXTBOOK_DELTAS, abs=1e-12)
    assert len(tape) == 15 + 2 * 5 + 2  # a neuron is two nodes


def test_seeds_and_initialisers():
    def weights(**options):
        return [w.data for n in nn.Layer(50, 30, **options).neurons for w in n.w]

    assert weights(seed=1) == weights(seed=1) != weights(seed=2)
    assert len(set(weights(seed=1))) == 1500
    for init, spread in (("xavier", math.sqrt(2 / 80)), ("he", math.sqrt(2 / 50))):
        assert statistics.stdev(weights(seed=0, init=init)) == pytest.approx(spread, rel=0.06)


def test_any_function_as_activation():
    neuron = nn.Neuron(1, activation=lambda z: z * z, seed=0)
    assert neuron([3]).data == pytest.approx(9 * neuron.w[0].data ** 2)
    assert nn.Neuron(1, activation=ng.tanh).activation == "tanh"


def test_a_users_module_finds_its_parameters():
    class Mine(nn.Module):
        def __init__(self):
            self.gain = Value(1.0)
            self.blocks = {"first": [nn.Layer(2, 2)], "tied": self.gain}
            self.table = np.array([[Value(2.0)], [Value(3.0)]])
            self.cached = self.gain * 2
            self.me = self

    class Scaled(nn.MLP):
        def __init__(self):
            super().__init__(2, [1])
            self.gain = Value(1.0)

    model = Mine()
    layer = model.blocks["first"][0]
    assert model.parameters() == [model.gain, *layer.parameters(), *model.table.flat]
    assert len(Scaled().parameters()) == 4


def test_inference_under_no_grad_gives_the_same_numbers():
    model = nn.MLP(2, [3, 1], seed=0)
    with ng.no_grad():
        quiet = model([1.0, -2.0])
    assert quiet.data == model([1.0, -2.0]).data and not quiet._prev
