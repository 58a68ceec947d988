"""Layers as objects that keep what they need, helper functions, and names that say nothing."""

import numpy as np

import nodegrad as ng

rng = np.random.default_rng(2)
inputs, wanted = rng.normal(size=(6, 3)), rng.normal(size=(6, 2))


def squash(t):
    return 1 / (1 + np.exp(-t))


def squash_prime(t):
    s = squash(t)
    return s * (1 - s)
    # bug: return s * (1 + s)
    # bug: return 1 - s**2


class Affine:
    def __init__(self, matrix, shift):
        self.matrix, self.shift = matrix, shift

    def go(self, u):
        self.u = u
        return u @ self.matrix + self.shift

    def back(self, q):
        self.foo = self.u.T @ q
        # bug: self.foo = self.u.T @ q / len(q)
        self.bar = q.sum(0)
        # bug: self.bar = q[-1]
        return q @ self.matrix.T
        # bug: return q @ np.sign(self.matrix.T)


class Squash:
    def go(self, u):
        self.u, self.v = u, squash(u)
        return self.v

    def back(self, q):
        return q * squash_prime(self.u)
        # bug: return q * squash_prime(self.v)
        # bug: return q + squash_prime(self.u)


def run(weights):
    layers = [Affine(*weights[0]), Squash(), Affine(*weights[1]), Squash(), Affine(*weights[2])]
    u = inputs
    for layer in layers:
        u = layer.go(u)
    return layers, u


def error(weights):
    return np.mean((run(weights)[1] - wanted) ** 2)


def gradient(weights):
    layers, u = run(weights)
    q = 2 * (u - wanted) / u.size
    # bug: q = (u - wanted) / u.size
    # bug: q = 2 * (u - wanted) / len(u)
    # bug: q = 2 * u / u.size
    for layer in reversed(layers):
        q = layer.back(q)
    return [(layer.foo, layer.bar) for layer in layers[::2]]


def check():
    weights = [(rng.normal(size=(a, b)), rng.normal(size=b)) for a, b in [(3, 5), (5, 4), (4, 2)]]
    return ng.check_gradient(error, gradient, weights)
