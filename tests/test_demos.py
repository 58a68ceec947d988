"""Every demo runs, at a reduced size where it is slow, and finds what it says it finds."""

import importlib
import math

import pytest
from pytest import approx
from reference import TEXTBOOK_DELTAS


@pytest.fixture
def demo(tmp_path):
    def run(name, **sizes):
        finding = importlib.import_module(name).main(tmp_path, **sizes)
        assert any(path.stem == name for path in tmp_path.iterdir())
        return finding

    return run


def test_iris(demo):
    accuracy, report = demo("iris")
    assert accuracy > 0.9 and report


def test_moons_gives_micrograds_published_losses(demo):
    losses = demo("moons")
    assert (losses[0], losses[99]) == approx((0.8958441028683222, 0.0109783701354927), rel=1e-12)


def test_textbook(demo):
    for z, pair in demo("textbook").items():
        assert pair == approx([TEXTBOOK_DELTAS[z]] * 2, abs=1e-12)


def test_find_the_bug(demo):
    (remark,) = demo("find_the_bug").remarks
    assert "layer 2" in remark and "sign flipped" in remark


def test_nine_weights(demo):
    report = demo("nine_weights")
    assert report and len(report.rows) == 9 and report.distance < 1e-9


def test_learning_rates(demo):
    costs = demo("learning_rates")
    assert costs["right"] < costs["too small"] < costs["too large"]


def test_optimizers(demo):
    by_batch, by_rule = demo("optimizers", epochs=2)
    assert by_batch["stochastic"].loss[-1] < by_batch["batch"].loss[-1]
    assert all(history.loss[1] < history.loss[0] for history in by_rule.values())


def test_digits(demo):
    assert demo("digits", epochs=30) >= 0.95


def test_pendulum(demo):
    truth, found = demo("pendulum", steps=250)
    assert found == approx(truth, rel=0.05)


def test_transformer(demo):
    history, report = demo("transformer", epochs=3)
    assert history.loss[-1] < history.loss[0] and report


def test_likelihoods(demo):
    (line, line_errors), (process, errors) = demo("likelihoods")
    assert (abs(line - [1, 0.8, math.log(3)]) < 3 * line_errors).all() and line_errors[1] < 0.1
    assert abs(process[2] - math.log(0.2)) < 3 * errors[2] < 1


def test_conv_net(demo):
    accuracy, history = demo("conv_net", epochs=15)
    assert accuracy > 0.9 and history.compiled


def test_oscillator(demo):
    assert demo("oscillator") < 0.01
