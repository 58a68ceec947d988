import math

import numpy as np
import pytest
from matplotlib import pyplot

from nodegrad import Value, nn, viz


@pytest.fixture
def ax():
    yield pyplot.subplots()[1]
    pyplot.close("all")


def test_loss(ax):
    assert viz.plot_loss(nn.History([4, 2], [5, 3]), ax) is ax
    assert [list(line.get_ydata()) for line in ax.lines] == [[4, 2], [5, 3]]


def test_the_boundary_lies_where_the_output_changes_sign(ax):
    model = nn.Neuron(2, nonlin=False)
    model.load_state_dict({"weight": [[1, -2]], "bias": [0]})
    viz.plot_boundary(model, [[1, -1], [-1, 1]], [1, -1], ax)
    line = next(c for c in ax.collections if getattr(c, "filled", None) is False)
    x, y = line.get_paths()[0].vertices.T
    assert x == pytest.approx(2 * y, abs=1e-9)


def test_cost_contours_and_parameters_put_back(ax):
    a, b = Value(1.0), Value(2.0)
    viz.plot_cost(lambda: a * a + b * b, a, b, [(1, 2), (0, 0)], ax)
    contours = ax.collections[0]
    radii = np.hypot(*contours.get_paths()[4].vertices[:5].T)
    assert radii**2 == pytest.approx(contours.levels[4], rel=0.02) and (a.data, b.data) == (1, 2)


def test_tangent_and_secant(ax):
    left, right = viz.plot_slope(Value.sin, 1.0)
    labels = [line.get_label() for line in left.lines]
    assert f"tangent, slope {math.cos(1):.4g}" in labels
    assert f"secant, slope {math.sin(1.5) - math.sin(0.5):.4g}" in labels
    steps, errors = right.lines[1].get_data()
    assert 1e-7 < steps[np.nanargmin(errors)] < 1e-4
    assert viz.plot_slope(Value.log, 0.3, ax=ax) is ax


def test_gradients_by_layer(ax):
    model = nn.MLP(1, [1, 1], activation=None, seed=0)
    with pytest.raises(ValueError, match="backward"):
        viz.plot_gradients(model, ax)
    model([2.0]).backward()
    first, second = (abs(layer.neurons[0].w[0].data) for layer in model.layers)
    assert [bar.get_height() for bar in viz.plot_gradients(model, ax).patches] == [
        2 * second,
        2 * first,
    ]


def test_gradients_through_time(ax):
    states = [Value(1.0)]
    for _ in range(3):
        states.append(states[-1] * 0.5)
    states[-1].backward()
    assert [bar.get_height() for bar in viz.plot_gradients(states, ax).patches] == [
        1 / 8, 1 / 4, 1 / 2, 1
    ]  # fmt: skip


def test_outputs_fitted_to_0_and_1_are_split_at_a_half(ax):
    model = nn.Neuron(2, nonlin=False)
    model.load_state_dict({"weight": [[1, 0]], "bias": [0]})
    viz.plot_boundary(model, [[-0.1, 0], [0.1, 1], [1, 0]], [0, 0, 1], ax)
    line = next(c for c in ax.collections if getattr(c, "filled", None) is False)
    assert line.get_paths()[0].vertices[:, 0] == pytest.approx(0.5)
