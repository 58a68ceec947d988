"""The shapes in which people write gradients, and what checking them costs."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import rosen_der, rosen_hess

import nodegrad as ng
from nodegrad.testing import assert_gradient

rng = np.random.default_rng(0)


@pytest.mark.parametrize("key", ["W", "dW", "grad_W", "W_grad"])
def test_the_usual_spellings_of_a_key(key):
    def f(p, scale):
        return scale * (p["net"][0]["W"] ** 2).sum()

    def gradient(factor):
        return lambda p, scale: {"net": [{key: factor * scale * p["net"][0]["W"]}]}

    x = {"net": [{"W": rng.normal(size=(2, 3))}]}
    assert_gradient(f, gradient(2), x, args=(3.0,))
    with pytest.raises(AssertionError, match=r"constant factor 0\.5"):
        assert_gradient(f, gradient(1), x, args=3.0)


def test_a_parameter_whose_name_is_anothers_with_a_d():
    assert ng.check_gradient(
        lambda p: p["x"] * 2 + p["dx"], {"x": 2, "dx": 1}, {"x": 1.0, "dx": 3.0}
    )


def test_arrays_mixed_with_numbers_and_a_value_with_its_gradient():
    def both(x):
        (w, b), c = x
        return w @ w * b + c**2, [(2 * w * b, w @ w), 2 * c]

    assert len(ng.check_gradient(both, True, [(rng.normal(size=3), 0.5), 2.0]).rows) == 5
    with pytest.raises(TypeError, match=r"\(value, gradient\)"):
        ng.check_gradient(np.sum, True, [1.0])


def test_a_hessian_against_a_gradient():
    x = rng.normal(size=4)
    assert ng.check_gradient(rosen_der, rosen_hess, x)
    report = ng.check_gradient(rosen_der, lambda x: rosen_hess(x) + np.eye(4, k=3), x)
    assert report.culprits == [(0, 3)] and report[0, 3].name == "df[0]/dx[3]"


def test_a_transposed_jacobian_is_refused_with_both_shapes():
    matrix = rng.normal(size=(2, 3))
    with pytest.raises(ValueError, match=r"Jacobian of shape \(2, 3\)"):
        ng.check_gradient(lambda x: matrix @ x, matrix.T, np.ones(3))


def test_a_tolerance_for_a_solvers_output():
    def f(p):
        return solve_ivp(lambda t, y: -p[0] * y, (0, 2), [p[1]], rtol=1e-4).y[0, -1]

    def exact(p):
        return np.exp(-2 * p[0]) * np.array([-2 * p[1], 1])

    assert ng.check_gradient(f, exact, [1.3, 0.8], rtol=0.01)
    assert not ng.check_gradient(f, lambda p: 1.05 * exact(p), [1.3, 0.8], rtol=0.01)


def test_a_function_that_reads_the_callers_list():
    x = [1.0, 2.0]
    assert ng.check_gradient(lambda _: x[0] * x[1], [2.0, 1.0], x) and x == [1.0, 2.0]


def test_a_layer_with_settings_labels_and_state():
    def forward(x, rows, w, settings):
        settings["calls"] += 1
        return x[rows] * w * settings["scale"], (x, rows, w)

    def backward(dout, cache):
        x, rows, w = cache
        dx = np.zeros_like(x)
        np.add.at(dx, rows, 2 * dout * w)
        return dx, 2 * (dout * x[rows]).sum(axis=0)

    settings = {"calls": 0, "scale": 2.0, "mode": "train"}
    inputs = rng.normal(size=(3, 2)), np.array([0, 2, 2]), rng.normal(size=2), settings
    report = ng.check_layer(forward, backward, *inputs)
    assert report and len(report.rows) == 8 and settings["calls"] == 0


def test_layers_with_no_cache_with_two_outputs_and_with_an_input_left_out():
    x, y = rng.normal(size=(2, 3))
    assert ng.check_layer(np.sin, lambda dout, x: dout * np.cos(x), x)
    assert not ng.check_layer(np.sin, lambda dout: dout, x)
    assert ng.check_layer(lambda x: (x * x, 3 * x, x), lambda da, db, x: 2 * x * da + 3 * db, x)
    report = ng.check_layer(lambda x, y: x * y, lambda dout: dout * y, x, y)
    assert report and "no gradient: y" in report.remarks[0]


@pytest.mark.parametrize("factor", [2.0, 2.02])
def test_pytorch_functions_even_beside_float32_data(factor):
    torch = pytest.importorskip("torch")

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return grad * factor * ctx.saved_tensors[0]

    x, data = torch.tensor([0.5, -1.5, 2.0], requires_grad=True), torch.ones(2, 3)
    for layer in (Square.apply, lambda x: data @ Square.apply(x)):
        assert bool(ng.check_layer(layer, None, x)) == (factor == 2)
    assert bool(ng.check_gradient(lambda x: x @ x, lambda x: factor * x, x)) == (factor == 2)
    assert x.grad is None and x.tolist() == [0.5, -1.5, 2.0]


def test_a_pytorch_module_has_its_parameters_checked_and_is_not_changed():
    torch = pytest.importorskip("torch")
    layers = torch.nn.ReLU(inplace=True), torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)
    report = ng.check_layer(
        torch.nn.Sequential(*layers), None, torch.tensor(rng.normal(size=(5, 2))).float()
    )
    assert report and len(report.rows) == 10 + 6 + 4 and layers[2].num_batches_tracked == 0


def test_the_users_data_and_model_stay_as_they_were():
    data, model = np.array([2.0, 4.0]), {}

    def f(w, data):
        data /= 2
        model["w"] = w
        return w @ data, data

    assert ng.check_gradient(f, True, [1.0, 3.0], args=(data,))
    assert data.tolist() == [2, 4] and model["w"].tolist() == [1, 3]


def test_what_would_give_a_false_verdict_is_refused():
    w = np.ones(2)

    def updating(dout):
        dx = dout * w
        w[:] -= 0.1
        return dx

    with pytest.raises(ValueError, match="update of the weights"):
        ng.check_layer(lambda x: x * w, updating, np.ones(2))
    with pytest.raises(TypeError, match="matrix"):
        ng.check_gradient(np.sum, np.ones_like, np.eye(2).view(np.matrix))


class Net:
    def __init__(self, inputs, hidden):
        rng = np.random.default_rng(1)
        self.calls, self.x = 0, rng.normal(size=(8, inputs))
        self.weights = {"W": rng.normal(size=(inputs, hidden)) / inputs**0.5}
        self.weights["v"] = rng.normal(size=hidden) / hidden**0.5

    def cost(self, p):
        self.calls += 1
        h = np.maximum(self.x @ p["W"], 0)
        return np.mean((h @ p["v"]) ** 2)

    def gradient(self, p):
        h = np.maximum(self.x @ p["W"], 0)
        dy = 2 * (h @ p["v"]) / len(h)
        return {"W": self.x.T @ (np.outer(dy, p["v"]) * (h > 0)), "v": h.T @ dy}


@pytest.mark.parametrize("error", [0.0, 1e-4, np.nan])
def test_one_wrong_element_in_150000_is_found_within_2000_calls(error):
    net = Net(750, 200)

    def gradient(p):
        found = net.gradient(p)
        found["W"][123, 45] += error
        return found

    report = ng.check_gradient(net.cost, gradient, net.weights)
    assert report.culprits == [("W", 123, 45)] * (error != 0) and bool(report) == (error == 0)
    assert net.calls <= 2000 and "seeded sample of 150,200" in report.footnotes[0]


@pytest.mark.parametrize("size", [(4, 5), (30, 20), (100, 50)])
@pytest.mark.parametrize("slip", [np.negative, np.zeros_like, lambda g: g + 0.01])
def test_a_failing_check_costs_at_most_four_passing_ones(size, slip):
    right, wrong = Net(*size), Net(*size)
    assert ng.check_gradient(right.cost, right.gradient, right.weights)

    def gradient(p):
        return {key: slip(array) for key, array in wrong.gradient(p).items()}

    assert not ng.check_gradient(wrong.cost, gradient, wrong.weights)
    assert wrong.calls <= 4 * right.calls + 100 * 3


def test_the_sample_has_the_size_asked_for():
    net = Net(40, 30)
    for sample, count in ((20, 20), (False, 1230), (None, 300)):
        assert (
            len(ng.check_gradient(net.cost, net.gradient, net.weights, sample=sample).rows) == count
        )


def test_a_quick_look_is_not_fooled_by_hidden_float32_or_by_a_swamped_cost():
    x = rng.uniform(0.5, 1, 120)
    assert ng.check_gradient(lambda x: float(np.sin(x.astype("f4")).sum()), np.cos, x)
    report = ng.check_gradient(lambda x: 1e9 + 1e-3 * x @ x, lambda x: 0 * x, x)
    assert len(report.culprits) == 120


def test_homework_is_marked_with_a_score():
    x, w, b = (ng.Value(number, label=name) for name, number in zip("xwb", (1, 3, 2), strict=True))
    report = ng.gradcheck(x / w + b, claimed={"x": "1/3", "w": "− 0.111", "b": " ? "})
    assert not report and report["b"].note == "unanswered"
    assert report.score == 2 / 3 and "Score: 2 of 3." in repr(report)
