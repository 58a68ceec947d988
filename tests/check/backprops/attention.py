"""Masked attention with a batch axis, as a class whose backward takes the upstream gradient."""

import numpy as np

import nodegrad as ng


def softmax(s):
    e = np.exp(s - s.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax_backward(dp, p):
    inner = np.sum(dp * p, axis=-1, keepdims=True)
    # bug: inner = np.sum(dp * p, axis=-2, keepdims=True)
    # bug: inner = np.sum(dp, axis=-1, keepdims=True)
    return p * (dp - inner)
    # bug: return p * (1 - p) * dp


class Attention:
    def forward(self, q, k, v):
        self.q, self.k, self.v, self.scale = q, k, v, q.shape[-1] ** -0.5
        scores = q @ k.swapaxes(1, 2) * self.scale
        self.p = softmax(np.where(np.tri(q.shape[1], dtype=bool), scores, -1e9))
        return self.p @ v

    def backward(self, dout):
        dv = self.p.swapaxes(1, 2) @ dout
        # bug: dv = self.p @ dout
        dp = dout @ self.v.swapaxes(1, 2)
        # bug: dp = self.v @ dout.swapaxes(1, 2)
        ds = softmax_backward(dp, self.p) * self.scale
        # bug: ds = softmax_backward(dp, self.p)
        # bug: ds = dp * self.scale
        dq = ds @ self.k
        # bug: dq = ds @ self.q
        dk = ds.swapaxes(1, 2) @ self.q
        # bug: dk = ds @ self.q
        return dq, dk, dv
        # bug: return dk, dq, dv


def check():
    layer = Attention()
    arrays = np.random.default_rng(6).normal(size=(3, 2, 4, 3))
    return ng.check_layer(layer.forward, layer.backward, *arrays)
