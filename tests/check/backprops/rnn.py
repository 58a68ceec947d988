"""A character RNN with its states in dicts, and its parameters in a list."""

import numpy as np

import nodegrad as ng

TEXT = [0, 2, 1, 3, 1, 0, 2]


def step_through(parameters):
    Wx, Wh, Wy, bh = parameters
    xs, hs, ps, loss = {}, {-1: np.zeros((5, 1))}, {}, 0
    for t in range(len(TEXT) - 1):
        xs[t] = np.eye(4)[:, [TEXT[t]]]
        hs[t] = np.tanh(Wx @ xs[t] + Wh @ hs[t - 1] + bh)
        scores = Wy @ hs[t]
        ps[t] = np.exp(scores) / np.sum(np.exp(scores))
        loss += -np.log(ps[t][TEXT[t + 1], 0])
    return loss, xs, hs, ps


def gradients(parameters):
    Wx, Wh, Wy, bh = parameters
    _, xs, hs, ps = step_through(parameters)
    dWx, dWh, dWy, dbh = map(np.zeros_like, parameters)
    carried = np.zeros_like(hs[0])
    for t in reversed(range(len(TEXT) - 1)):
        dy = np.copy(ps[t])
        dy[TEXT[t + 1]] -= 1
        # bug: dy[TEXT[t]] -= 1
        dWy += dy @ hs[t].T
        # bug: dWy = dy @ hs[t].T
        # bug: dWy += dy @ hs[t - 1].T
        dh = Wy.T @ dy + carried
        # bug: dh = Wy.T @ dy
        # bug: dh = Wy.T @ dy - carried
        raw = (1 - hs[t] * hs[t]) * dh
        # bug: raw = (1 - hs[t]) * dh
        # bug: raw = (1 - hs[t - 1] ** 2) * dh
        dbh += raw
        # bug: dbh += dh
        dWx += raw @ xs[t].T
        dWh += raw @ hs[t - 1].T
        # bug: dWh += raw @ hs[t].T
        # bug: dWh += hs[t - 1] @ raw.T
        carried = Wh.T @ raw
        # bug: carried = Wh @ raw
        # bug: carried = Wh.T @ dh
        # bug: carried += Wh.T @ raw
    return [dWx, dWh, dWy, dbh]


def check():
    rng = np.random.default_rng(5)
    parameters = [0.5 * rng.normal(size=shape) for shape in [(5, 4), (5, 5), (4, 5), (5, 1)]]
    return ng.check_gradient(lambda p: step_through(p)[0], gradients, parameters)
