"""A sample in each column, a cache, and a dict of gradients under keys like dW1."""

import numpy as np

import nodegrad as ng

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(4, 7)), 1.0 * (rng.random((1, 7)) < 0.5)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def forward(p):
    Z1 = p["W1"] @ X + p["b1"]
    A1 = np.tanh(Z1)
    Z2 = p["W2"] @ A1 + p["b2"]
    A2 = sigmoid(Z2)
    return -np.mean(Y * np.log(A2) + (1 - Y) * np.log(1 - A2)), (Z1, A1, A2)


def backward(p):
    _, (Z1, A1, A2) = forward(p)
    m = X.shape[1]
    # bug: m = X.shape[0]
    dZ2 = A2 - Y
    # bug: dZ2 = Y - A2
    # bug: dZ2 = (A2 - Y) * A2 * (1 - A2)
    dW2 = dZ2 @ A1.T / m
    # bug: dW2 = dZ2 @ A1.T
    # bug: dW2 = dZ2 @ Z1.T / m
    db2 = np.sum(dZ2, axis=1, keepdims=True) / m
    # bug: db2 = np.mean(dZ2, axis=1, keepdims=True) / m
    dA1 = p["W2"].T @ dZ2
    # bug: dA1 = np.abs(p["W2"]).T @ dZ2
    dZ1 = dA1 * (1 - A1**2)
    # bug: dZ1 = dA1 * (1 - A1)
    # bug: dZ1 = dA1 * (1 - Z1**2)
    # bug: dZ1 = dA1
    # bug: dZ1 = dA1 * (1 - A1**2) / m
    dW1 = dZ1 @ X.T / m
    # bug: dW1 = dA1 @ X.T / m
    # bug: dW1 = (dZ1 @ X.T / m).T
    db1 = np.sum(dZ1, axis=1, keepdims=True) / m
    # bug: db1 = dZ1[:, :1] / m
    return {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2}


def check():
    shapes = {"W1": (4, 4), "b1": (4, 1), "W2": (1, 4), "b2": (1, 1)}
    weights = {key: rng.normal(size=shape) for key, shape in shapes.items()}
    return ng.check_gradient(lambda p: forward(p)[0], backward, weights)
