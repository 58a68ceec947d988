import pytest

from nodegrad import Value, nn


@pytest.mark.parametrize(("name", "size"), [("Adagrad", 0.01), ("RMSprop", 0.1), ("Adam", 0.001)])
def test_pytorchs_spellings(name, size):
    model = nn.Neuron(1, init="zeros")
    optimizer = getattr(nn, name)(model.parameters())
    for owner in (model, optimizer):
        model.b.grad = 1.0
        owner.zero_grad(set_to_none=True)
        assert model.b.grad == 0
    model.b.grad = 1.0
    optimizer.step()
    assert model.b.data == pytest.approx(-size)


@pytest.mark.parametrize("kind", [list, tuple, iter])
def test_parameter_groups_are_refused(kind):
    with pytest.raises(TypeError, match="parameter groups"):
        nn.SGD(kind([{"params": [Value(1.0)], "lr": 0.1}]))
