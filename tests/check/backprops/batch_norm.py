"""Batch normalisation in small steps, as a layer with a cache."""

import numpy as np

import nodegrad as ng


def forward(x, gamma, beta):
    mu = x.mean(axis=0)
    centred = x - mu
    var = np.mean(centred**2, axis=0)
    std = np.sqrt(var + 1e-5)
    xhat = centred / std
    return gamma * xhat + beta, (centred, var, std, xhat, gamma)


def backward(dout, cache):
    centred, var, std, xhat, gamma = cache
    N = dout.shape[0]
    dbeta = dout.sum(axis=0)
    dgamma = np.sum(dout * xhat, axis=0)
    # bug: dgamma = np.sum(dout * centred, axis=0)
    dxhat = dout * gamma
    # bug: dxhat = dout
    # bug: dxhat = dout / gamma
    dstd = -np.sum(dxhat * centred, axis=0) / std**2
    # bug: dstd = np.sum(dxhat * centred, axis=0) / std**2
    # bug: dstd = -np.sum(dxhat * centred, axis=0) / std
    dvar = 0.5 * dstd / std
    # bug: dvar = dstd / std
    # bug: dvar = 0.5 * dstd / var
    dcentred = dxhat / std
    # bug: dcentred = dxhat * std
    dcentred += 2 * centred * dvar / N
    # bug: dcentred = 2 * centred * dvar / N
    # bug: dcentred += 2 * centred * dvar / (N - 1)
    dmu = -dcentred.sum(axis=0)
    # bug: dmu = dcentred.sum(axis=0)
    dx = dcentred + dmu / N
    # bug: dx = dcentred + dmu
    return dx, dgamma, dbeta


def check():
    rng = np.random.default_rng(3)
    return ng.check_layer(forward, backward, rng.normal(size=(6, 4)), *rng.normal(size=(2, 4)))
