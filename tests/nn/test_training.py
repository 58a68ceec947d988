import copy
import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from reference import textbook_net

import nodegrad as ng
from nodegrad import Value, nn

both_ways = pytest.mark.parametrize("jit", [False, True])
X = np.random.default_rng(0).normal(size=(23, 3))
Y = np.sin(X).sum(axis=1)

OPTIMIZERS = [
    (nn.SGD, {}),
    (nn.SGD, {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    (nn.SGD, {"momentum": 0.9, "nesterov": True, "maximize": True, "lr": 1e-3}),
    (nn.AdaGrad, {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    (nn.RMSProp, {}),
    (nn.RMSProp, {"momentum": 0.5, "centered": True}),
    (nn.Adam, {}),
    (nn.Adam, {"amsgrad": True, "weight_decay": 0.1}),
    (nn.AdamW, {}),
]


def net(outputs=1, **options):
    return nn.MLP(3, [7, outputs], **{"activation": "tanh", "seed": 0} | options)


def numbers(model):
    return [p.data for p in model.parameters()]


@pytest.mark.parametrize(
    ("loss", "output", "target", "value", "grads"),
    [
        (nn.mse, [1, 4], [0, 2], 2.5, [1, 2]),
        (nn.hinge, [0.25], -1, 1.25, [1]),
        (nn.binary_cross_entropy, [0.5, 1, 0], [1, 1, 0], math.log(2), [-2, -1, 1]),
        (nn.binary_cross_entropy_with_logits, [-800, 50], [1, 1], 800, [-1, -math.exp(-50)]),
        (nn.cross_entropy, [1000, 1001], 0, 1.313261688, [-0.731058579, 0.731058579]),
    ],
)
def test_losses(loss, output, target, value, grads):
    nodes = [Value(x) for x in output]
    result = loss(nodes, target)
    assert [result.data, *ng.grad(result, nodes)] == approx([value, *grads], rel=1e-8, abs=0)


@both_ways
@pytest.mark.parametrize(("l2", "cost"), [(0, 0.803984565498), (0.5, 1.578984565498)])
def test_the_textbook_cost(l2, cost, jit):
    history = nn.fit(
        textbook_net(), [[1, 0.5]], [1], "binary_cross_entropy", epochs=1, l2=l2, jit=jit
    )
    assert history.loss == approx([cost], abs=1e-12)


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        (nn.SGD, {"momentum": 0.5}, [1 - 0.2, 1 - 0.2 - 0.3]),
        (nn.SGD, {"maximize": True}, [1.2, 1.4]),
        (nn.AdaGrad, {}, [0.9, 0.9 - 0.1 / math.sqrt(2)]),
        (nn.RMSProp, {}, [0, -0.1 / math.sqrt(0.0199)]),
        (nn.Adam, {}, [0.9, 0.8]),
        (nn.AdamW, {"weight_decay": 1}, [0.8, 0.62]),
    ],
)
def test_two_steps_under_a_steady_gradient(kind, options, expected):
    w = Value(1.0)
    optimizer = kind([w], lr=0.1, **options)
    for position in expected:
        optimizer.zero_grad()
        (2 * w).backward()
        optimizer.step()
        assert w.data == approx(position, abs=1e-6)


@both_ways
def test_batches_rates_and_history(jit):
    line = nn.Neuron(1, nonlin=False, init="zeros")
    optimizer = nn.SGD([line.b], lr=9)
    history = nn.fit(
        line, [0, 0, 0], [1, 3, 5], "mse", optimizer, 2, 2, shuffle=False,
        schedule=lambda epoch: 0.25 * (epoch == 0), validation=([0], [4]), jit=jit,
    )  # fmt: skip
    # b goes from 0 to 1 on the first two rows, and on to 3 on the last.
    assert history.loss == [(5 + 16) / 2, (2 + 4) / 2] and history.val_loss == [1, 1]
    assert history.lr == [0.25, 0] and history.compiled == jit


def assert_same_either_way(model, y, make_optimizer=None, **options):
    runs = []
    for jit in (False, True):
        own = copy.deepcopy(model)
        optimizer = make_optimizer and make_optimizer(own)
        options = {"epochs": 3, "batch_size": 10, "l2": 0.3, "seed": 1} | options
        losses = [nn.fit(own, X, y, optimizer=optimizer, jit=jit, **options).loss for _ in range(2)]
        runs.append([*losses[0], *losses[1], *numbers(own), *own.predict(X, jit=jit).flat])
    assert runs[1] == approx(runs[0], rel=1e-9, abs=1e-12)
    assert numbers(own) != numbers(model)


@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS)
def test_native_training_gives_the_eager_weights(kind, options):
    assert_same_either_way(net(), Y, lambda m: kind(m.parameters(), **{"lr": 0.02} | options))


@pytest.mark.parametrize(
    ("model", "loss", "y"),
    [
        (net(11, activation="relu"), "cross_entropy", np.arange(23) % 11),
        (net(activation="gelu"), "hinge", np.sign(Y)),
        (net(3, output_activation="sigmoid"), "binary_cross_entropy", X > 0),
        (net(3, activation="leaky_relu"), "binary_cross_entropy_with_logits", X > 0),
        (net(), lambda out, y: ng.where(y == 1, abs(out), out * out), np.arange(23) % 2),
    ],
)
@pytest.mark.parametrize("batch_size", [1, None])
def test_native_training_with_each_loss(model, loss, y, batch_size):
    assert_same_either_way(model, y, loss=loss, batch_size=batch_size)


class Recurrent(nn.Module):
    """Shared weights, a parameter outside any layer, one unused, and plain NumPy in between."""

    def __init__(self):
        self.cell = nn.Layer(6, 5, activation="tanh", seed=0)
        self.gain, self.unused = Value(0.3), Value(1.0)
        self.mix = np.array([Value(k / 5) for k in range(5)])

    def __call__(self, x):
        state = [0.0] * 5
        for feature in x:
            state = self.cell([Value(feature), *state])
        return self.mix @ np.array(state) * self.gain.exp() + self.gain.detach() * x[0]


def test_native_training_of_a_users_module_with_some_weights_frozen():
    assert_same_either_way(Recurrent(), Y)
    assert_same_either_way(Recurrent(), Y, lambda m: nn.SGD(m.parameters()[3:-2], lr=0.1))


def test_a_batch_larger_than_a_block():
    big = np.random.default_rng(1).normal(size=(301, 3))
    eager, native = (nn.fit(net(), big, big[:, 0], epochs=2, jit=jit).loss for jit in (False, True))
    assert native == approx(eager, rel=1e-12)


@both_ways
def test_a_callback_may_change_things_and_stop(jit):
    line, settings = nn.Neuron(1, nonlin=False, init="zeros"), {"scale": 1.0}
    optimizer = nn.SGD(line.parameters(), lr=0)

    def callback(epoch, history):
        settings["scale"] *= 2
        line.b.data += 1
        return epoch == 2

    def loss(out, y):
        return settings["scale"] * out

    history = nn.fit(line, [1], [1], loss, optimizer, 10, callback=callback, jit=jit)
    assert history.loss == [0, 2, 8]


def test_data_in_any_form_trains_alike():
    whole = np.arange(12).reshape(4, 3)
    forms = [
        (whole.tolist(), [1, 0, 1, 0]),
        (whole.astype(np.uint8), np.array([[True], [False], [True], [False]])),
        (np.asfortranarray(whole, np.float32), (1.0, 0.0, 1.0, 0.0)),
        (
            pd.DataFrame(whole, index=[9, 2, 5, 1]).astype("Int64"),
            pd.Series([1, 0, 1, 0], dtype="category"),
        ),
    ]
    runs = {tuple(nn.fit(net(2), *form, "cross_entropy", epochs=2).loss) for form in forms}
    assert len(runs) == 1


def with_nan():
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).copy()
    frame.iloc[4, 1] = np.nan
    return frame


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y": Y[:-1]}, "23 rows, but y has 22"),
        ({"X": with_nan()}, r"row 4, column 1 \('b'\) holds NaN"),
        ({"X": [], "y": []}, "X is empty"),
        ({"X": [[1, 2, 3], [1, 2]], "y": [1, 2]}, "row 1 has 2"),
        ({"X": X[:, :2]}, "takes 3 input"),
        ({"y": ["cat"] * 23}, "'cat', which is not a number"),
        ({"y": [0] * 22 + [2], "loss": "cross_entropy", "model": net(2)}, "row 22.*0 to 1, not 2"),
        ({"y": [0] * 22 + [-1], "loss": "cross_entropy", "model": net(2)}, "not -1"),
        ({"y": X > 0, "loss": "cross_entropy", "model": net(3)}, "argmax"),
        ({"y": [1] * 22 + [0], "loss": "hinge"}, "row 22.*-1 and 1"),
        ({"loss": "mae"}, "unknown loss"),
        ({"batch_size": 0}, "batch_size"),
        ({"optimizer": nn.SGD(net().parameters())}, "made for another"),
    ],
)
def test_bad_input_is_refused_before_any_weight_changes(changes, words):
    arguments = {"model": net(), "X": X, "y": Y, "batch_size": 2} | changes
    before = numbers(arguments["model"])
    with pytest.raises(ValueError, match=words):
        nn.fit(**arguments)
    assert numbers(arguments["model"]) == before


def test_divergence_stops_at_the_same_step_with_usable_weights():
    messages = []
    for jit in (False, True):
        model = net(activation=None)
        with pytest.raises(nn.Diverged, match=r"step \d+.*lower learning rate than 5") as error:
            nn.fit(model, X, Y, optimizer=nn.SGD(model.parameters(), lr=5), jit=jit)
        assert np.isfinite(model.predict(X) ** 2).all()
        messages.append(str(error.value).partition(":")[0])
    assert messages[0] == messages[1]


@both_ways
def test_a_domain_error_in_the_data_is_not_called_divergence(jit):
    def loss(out, y):
        return out * ng.relu(-ng.log(y))

    with pytest.raises(ValueError, match=r"^log\(-1.0\)"):
        nn.fit(net(), X, [1.0] * 22 + [-1.0], loss, batch_size=4, shuffle=False, jit=jit)


def test_what_cannot_be_compiled_trains_eagerly_and_says_why_once():
    def loss(out, y):
        return (out - math.sin(y)) ** 2

    with pytest.warns(UserWarning, match=r"math\.sin\(y\)") as caught:
        history = nn.fit(net(), X, Y, loss, epochs=400)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert not history.compiled and history.loss[-1] < history.loss[0] / 3
    with pytest.raises(ng.CannotCompile, match="NumPy's or nodegrad's"):
        nn.fit(net(), X, Y, loss, jit=True)


def test_a_node_computed_earlier_from_the_parameters_is_not_taken_for_a_constant():
    model = net()
    doubled = 2 * model.parameters()[0]
    with pytest.raises(ng.CannotCompile, match="computed earlier"):
        nn.fit(model, X, Y, lambda out, y: out * doubled, jit=True)


def test_only_large_jobs_are_compiled_by_default():
    assert not nn.fit(net(), X, Y, epochs=3).compiled
    assert not nn.fit(net(), X, Y, epochs=10**6, callback=lambda epoch, _: epoch == 2).compiled
    assert nn.fit(net(), X, Y, epochs=5000).compiled


def test_the_progress_bar(capsys):
    nn.fit(net(), X, Y, epochs=2)
    assert not capsys.readouterr().err
    nn.fit(net(), X, Y, epochs=2, progress=True)
    assert "training: 100%" in capsys.readouterr().err


def test_predict():
    model = net(2)
    assert model.predict(X).shape == (23, 2) and net().predict(X).shape == (23,)
    assert model.predict(X[5]).tolist() == [out.data for out in model(X[5])]


@both_ways
def test_a_model_gets_rows_in_the_form_they_were_given(jit):
    class Doubling(nn.Module):
        def __init__(self):
            self.w = Value(1.0)

        def __call__(self, x):
            return [self.w * (2 * x)[0]] * 2

    def loss(out, target):
        return np.sum((out - target) ** 2)

    assert Doubling().predict(np.array([[3.0]]), jit).tolist() == [[6, 6]]
    assert Doubling().predict([[3.0]], jit).tolist() == [[3, 3]]
    assert nn.fit(Doubling(), np.array([3]), np.array([[6, 5]]), loss, epochs=1, jit=jit).loss == [
        1
    ]


@both_ways
def test_cross_entropy_of_something_that_is_no_probability(jit):
    line = nn.Neuron(1, nonlin=False)
    line.w[0].data = 1.0
    with pytest.raises(ValueError, match=r"output 7 .*sigmoid"):
        nn.fit(line, [0.5, 7], [1, 1], "binary_cross_entropy", jit=jit)


def test_schedules_and_callbacks_that_meddle_act_alike_either_way():
    def train(jit):
        model, y = net(), Y.copy()
        optimizer = nn.SGD(model.parameters()[:4], lr=0.1)

        def schedule(epoch):
            optimizer.momentum = 0.5 * (epoch > 9)
            return optimizer.lr * 0.9

        def callback(epoch, history):
            y[:] = -y
            if epoch == 3:
                optimizer.params = model.parameters()[4:8]

        first = nn.fit(model, X, y, "mse", optimizer, 20, schedule=schedule, jit=jit)
        second = nn.fit(model, X, y, "mse", optimizer, 9, callback=callback, jit=jit)
        return first.lr + first.loss + second.loss + numbers(model)

    assert train(True) == approx(train(False), rel=1e-10)


def test_an_optimizer_or_a_model_with_state_of_its_own_trains_eagerly():
    class Normalised(nn.SGD):
        def rule(self, m, w, grad, state, lr, t):
            return w - lr * grad / np.linalg.norm(grad), state

    class Centred(nn.Module):
        def __init__(self):
            self.inner, self.mean = net(), 0.0

        def __call__(self, x):
            self.mean = 0.99 * self.mean + 0.01 * x[0]
            return self.inner(x - self.mean)

    plain = net()
    for model, optimizer in ((plain, Normalised(plain.parameters(), 0.01)), (Centred(), None)):
        with pytest.warns(UserWarning, match="own"):
            history = nn.fit(model, X, Y, optimizer=optimizer, epochs=300)
        assert not history.compiled and history.loss[-1] < history.loss[0] / 3
