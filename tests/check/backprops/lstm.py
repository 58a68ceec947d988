"""An LSTM over four time steps, with stacked gates and a squared error at every step."""

import numpy as np

import nodegrad as ng

rng = np.random.default_rng(23)
T, D, H = 4, 2, 3


def sig(a):
    return 1 / (1 + np.exp(-a))


def bptt(p, xs, ys):
    h, c = np.zeros(H), np.zeros(H)
    tape, J = [], 0.0
    for t in range(T):
        z = np.concatenate([h, xs[t]])
        a = p["W"] @ z + p["b"]
        i, f, o = sig(a[:H]), sig(a[H : 2 * H]), sig(a[2 * H : 3 * H])
        g = np.tanh(a[3 * H :])
        c_old = c
        c = f * c_old + i * g
        h = o * np.tanh(c)
        J += 0.5 * np.sum((h - ys[t]) ** 2)
        tape.append((z, i, f, o, g, c_old, c, h))

    dW, db = np.zeros_like(p["W"]), np.zeros_like(p["b"])
    dh_later, dc_later = np.zeros(H), np.zeros(H)
    for t in range(T - 1, -1, -1):
        z, i, f, o, g, c_old, c, h = tape[t]
        dh = h - ys[t] + dh_later
        # bug: dh = h - ys[t]
        dc = dh * o * (1 - np.tanh(c) ** 2) + dc_later
        # bug: dc = dh * o * (1 - c**2) + dc_later
        da_o = dh * np.tanh(c) * o * (1 - o)
        # bug: da_o = dh * np.tanh(c) * sig(o) * (1 - sig(o))
        da_f = dc * c_old * f * (1 - f)
        # bug: da_f = dc * c * f * (1 - f)
        da_i = dc * g * i * (1 - i)
        da_g = dc * i * (1 - g**2)
        # bug: da_g = dc * i * g * (1 - g)
        da = np.concatenate([da_i, da_f, da_o, da_g])
        # bug: da = np.concatenate([da_f, da_i, da_o, da_g])
        dW += np.outer(da, z)
        db += da
        # bug: db = da
        dz = p["W"].T @ da
        dh_later = dz[:H]
        # bug: dh_later = dz[D:]
        dc_later = dc * f
        # bug: dc_later = dc
    return J, {"dW": dW, "db": db}


def check():
    p = {"W": 0.6 * rng.normal(size=(4 * H, H + D)), "b": 0.3 * rng.normal(size=4 * H)}
    return ng.check_gradient(bptt, True, p, args=(rng.normal(size=(T, D)), rng.normal(size=(T, H))))
