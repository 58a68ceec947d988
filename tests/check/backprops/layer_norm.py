"""Layer normalisation in numbered steps, undone one step at a time from a cache."""

import numpy as np

import nodegrad as ng

rng = np.random.default_rng(21)
EPS = 1e-3


def forward(x, gain, shift):
    centre = x.mean(axis=1, keepdims=True)  # 1
    dev = x - centre  # 2
    spread = (dev**2).mean(axis=1, keepdims=True)  # 3
    sigma = np.sqrt(spread + EPS)  # 4
    unit = dev / sigma  # 5
    out = unit * gain + shift  # 6
    return out, (x, gain, dev, spread, sigma, unit)


def backward(dout, cache):
    x, gain, dev, spread, sigma, unit = cache
    rows, width = x.shape
    # step 6
    dshift = dout.sum(axis=0)
    # bug: dshift = dout.mean(axis=0)
    dgain = (dout * unit).sum(axis=0)
    # bug: dgain = (dout * x).sum(axis=0)
    dunit = dout * gain
    # bug: dunit = dout
    # step 5
    ddev = dunit / sigma
    dsigma = -(dunit * dev).sum(axis=1, keepdims=True) / sigma**2
    # bug: dsigma = (dunit * dev).sum(axis=1, keepdims=True) / sigma**2
    # step 4
    dspread = dsigma / (2 * sigma)
    # bug: dspread = dsigma / sigma
    # bug: dspread = dsigma / (2 * np.sqrt(spread))
    # step 3
    ddev += 2 * dev * dspread / width
    # bug: ddev += 2 * dev * dspread / rows
    # bug: ddev = 2 * dev * dspread / width
    # steps 2 and 1
    dcentre = -ddev.sum(axis=1, keepdims=True)
    # bug: dcentre = -ddev.sum(axis=0, keepdims=True)
    dx = ddev + dcentre / width
    return dx, dgain, dshift


def check():
    x, gain, shift = rng.normal(size=(4, 6)), rng.normal(size=6), rng.normal(size=6)
    return ng.check_layer(forward, backward, x, gain, shift)
