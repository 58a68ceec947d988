"""Programs written for micrograd run with only the import changed."""

import copy
import math
import random

import pytest

import nodegrad as ng
from nodegrad import nn
from nodegrad.engine import Value


def closure_exp(x):
    out = Value(math.exp(x.data), (x,), "exp")

    def _backward():
        x.grad += out.data * out.grad

    out._backward = _backward
    return out


def test_a_closure_op_patched_onto_the_class(monkeypatch):
    monkeypatch.setattr(Value, "exp", closure_exp)
    x = Value(1.0)
    y = (2 * x).exp() * 3
    y.backward()
    assert x.grad == pytest.approx(6 * math.exp(2))
    assert ng.grad(y, [x]) == pytest.approx([6 * math.exp(2)])


def test_backward_by_hand():
    a, b = Value(2.0, label="a"), Value(-3.0)
    c = a * b
    d = c.tanh()
    d.grad = 1.0
    for node in (d, c, a, b):
        node._backward()
    assert a.grad == pytest.approx(-3 / math.cosh(6) ** 2)


def test_a_built_in_rule_can_be_wrapped():
    x = Value(3.0)
    y = x * x
    rule, calls = y._backward, []
    y._backward = lambda: (calls.append(y.grad), rule())
    (y * 2).backward()
    assert (calls, x.grad, y._op) == ([2], 12, "*")


def test_prev_and_op():
    a, b = Value(1), Value(2)
    assert (b * a)._prev == {a, b} and list((b * a)._prev) == [b, a] and a._prev == set()
    assert [v._op for v in (a, a + b, a * 2, a**2, a**-0.5, a.relu())] == [
        *("", "+", "*", "**2", "**-0.5", "ReLU")
    ]


def test_subclasses_attributes_and_rebinding():
    class Mine(Value):
        pass

    x = start = Mine(2.0)
    results = [x + 1, 1 - x, Value(1) * x, x.tanh(), -x, ng.sum([1, x]), x.detach(), x.clip(0, 1)]
    assert {type(y) for y in results} == {Mine}
    x.m = 0.5
    x += 1
    assert (start.data, start.m, x.data) == (2, 0.5, 3)


def test_a_closure_is_not_copied_to_write_to_the_original():
    with pytest.raises(TypeError, match="closure"):
        copy.deepcopy(closure_exp(Value(1.0)))


def test_networks_keep_their_draws_order_and_look():
    random.seed(3)
    model = nn.MLP(2, [2, 1])
    random.seed(3)
    draws = [[random.uniform(-1, 1), random.uniform(-1, 1), 0] for _ in range(3)]
    assert [p.data for p in model.parameters()] == [x for neuron in draws for x in neuron]
    assert repr(model.layers[1]) == "Layer of [LinearNeuron(2)]"
    assert repr(nn.Layer(3, 1, nonlin=True)) == "Layer of [ReLUNeuron(3)]"
    assert model.layers[0].neurons[1].b is model.parameters()[5]


def test_a_subclasss_operators_carry_over_to_those_derived_from_them():
    class Logged(Value):
        def __init__(self, data):
            super().__init__(data)
            self.name = "leaf"

        def __mul__(self, other):
            calls.append(other)
            return super().__mul__(other)

    calls, x = [], Logged(3.0)
    assert [y.data for y in (2 * x, -x, x / 4)] == [6, -3, 0.75] and calls == [2, -1, 0.25]
    with pytest.raises(AttributeError, match="give the class a default"):
        (x * 2).name  # noqa: B018
