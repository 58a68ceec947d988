"""Ctrl-C and threads spoil nothing."""

import contextlib
import math
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.engine.modes import active_modes

needs_signals = pytest.mark.skipif(os.name == "nt", reason="Ctrl-C is sent with a POSIX timer")


@contextlib.contextmanager
def ctrl_c_after(seconds):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            # Python drops an interrupt that lands in a finalizer, so press again each second.
            signal.setitimer(signal.ITIMER_REAL, seconds, 1)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def chain(length):
    y = x = Value(1.0)
    for _ in range(length):
        y = y * x
    return x, y


@needs_signals
@pytest.mark.parametrize("delay", [0.001, 0.004, 0.007, 0.013])
def test_an_interrupted_backward_pass_adds_all_or_nothing(delay):
    x, y = chain(20_000)
    with ctrl_c_after(delay):
        while True:
            y.backward()
    assert x.grad % 20_001 == 0
    x.grad = 0
    y.backward()
    assert x.grad == 20_001


@needs_signals
def test_an_interrupted_check_of_a_function_puts_everything_back():
    w = Value(0.5)
    w.grad = 3.0

    def f(x):
        out = Value(math.sin(w.data), (w,))
        out._backward = lambda: setattr(w, "grad", w.grad + math.cos(w.data) * out.grad)
        return out * x

    assert ng.gradcheck(f, 2.0)
    for delay in np.linspace(0.001, 0.01, 10):
        with ctrl_c_after(delay):
            while True:
                ng.gradcheck(f, 2.0)
        assert (w.data, w.grad, active_modes) == (0.5, 3.0, set())
    assert ng.gradcheck(f, 2.0)


@needs_signals
def test_an_interrupted_layout_leaves_no_file(tmp_path):
    with ctrl_c_after(0.5):
        ng.draw(chain(900)[1], tmp_path / "graph.svg", full=True, rankdir="TB")
    assert not list(tmp_path.iterdir()) and "<svg" in ng.draw(Value(1.0)).svg


@needs_signals
@pytest.mark.parametrize("jit", [False, True])
def test_an_interrupted_fit_leaves_a_model_that_has_learnt(jit):
    model, X = nn.MLP(1, [4, 1], "tanh", seed=0), np.linspace(-1, 1, 9)
    first = nn.fit(model, X, X, epochs=1, jit=jit).loss[0]
    with ctrl_c_after(0.5):
        nn.fit(model, X, X, epochs=10**9, jit=jit)
    assert np.mean((model.predict(X) - X) ** 2) < first / 2


def test_threads_that_share_leaves_lose_no_gradient():
    x, y = chain(300)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            jobs = [y.backward, lambda: ng.grad(y, x)[0], lambda: len(ng.nodes(y))] * 300
            assert set(pool.map(lambda job: job(), jobs)) == {None, 301}
    finally:
        sys.setswitchinterval(interval)
    assert x.grad == 300 * 301


def test_threads_get_what_they_would_alone():
    def job(seed):
        model, X = nn.MLP(1, [3 + seed, 1], "tanh", seed=seed), np.linspace(-1, 1, 9)
        history = nn.fit(model, X, X, epochs=20, batch_size=4, seed=0, jit=seed % 2 == 0)
        with ng.no_grad():
            frozen = model([0.5])
        loss = model([0.3]) * frozen
        loss.backward()
        return history.loss, bool(ng.gradcheck(loss)), ng.draw(loss).source

    alone, interval = [job(seed) for seed in range(6)], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(job, range(6))) == alone
    finally:
        sys.setswitchinterval(interval)
    assert all(passed for _, passed, _ in alone)
