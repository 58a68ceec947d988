"""A padded convolution in nested loops."""

import numpy as np

import nodegrad as ng


def forward(x, w, b, stride=2):
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    out = np.zeros((len(x), len(w), 3, 3))
    for n in range(len(x)):
        for f in range(len(w)):
            for i in range(3):
                for j in range(3):
                    top, left = i * stride, j * stride
                    window = padded[n, :, top : top + 3, left : left + 3]
                    out[n, f, i, j] = np.sum(window * w[f]) + b[f]
    return out, (padded, w, stride)


def backward(dout, cache):
    padded, w, stride = cache
    dpadded, dw = np.zeros_like(padded), np.zeros_like(w)
    db = dout.sum(axis=(0, 2, 3))
    # bug: db = dout.sum(axis=(1, 2, 3))
    for n, f, i, j in np.ndindex(dout.shape):
        top, left = i * stride, j * stride
        # bug: top, left = i, j
        g = dout[n, f, i, j]
        # bug: g = dout[n, f, j, i]
        dw[f] += g * padded[n, :, top : top + 3, left : left + 3]
        # bug: dw[f] = g * padded[n, :, top : top + 3, left : left + 3]
        # bug: dw[f] += g * padded[0, :, top : top + 3, left : left + 3]
        dpadded[n, :, top : top + 3, left : left + 3] += g * w[f]
        # bug: dpadded[n, :, top : top + 3, left : left + 3] = g * w[f]
        # bug: dpadded[n, :, top : top + 3, left : left + 3] += g * w[f, :, ::-1, ::-1]
    dx = dpadded[:, :, 1:-1, 1:-1]
    # bug: dx = dpadded[:, :, :-2, :-2]
    return dx, dw, db


def check():
    rng = np.random.default_rng(4)
    arrays = (rng.normal(size=shape) for shape in [(2, 2, 5, 5), (2, 2, 3, 3), 2])
    return ng.check_layer(forward, backward, *arrays)
