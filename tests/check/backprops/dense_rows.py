"""A sample in each row, softmax, weight decay, and one function that gives (loss, grads)."""

import numpy as np

import nodegrad as ng

rng = np.random.default_rng(1)


def loss_and_grads(params, X, y, reg):
    W1, b1, W2, b2 = params["W1"], params["b1"], params["W2"], params["b2"]
    N = len(X)
    hidden = np.maximum(0, X.dot(W1) + b1)
    scores = hidden.dot(W2) + b2
    shifted = np.exp(scores - scores.max(axis=1, keepdims=True))
    probs = shifted / shifted.sum(axis=1, keepdims=True)
    loss = -np.log(probs[range(N), y]).mean() + reg * (np.sum(W1 * W1) + np.sum(W2 * W2))

    grads = {}
    dscores = probs.copy()
    dscores[range(N), y] -= 1
    # bug: dscores[range(N), y] += 1
    # bug: dscores[:, y] -= 1
    dscores /= N
    # bug: dscores /= scores.shape[1]
    grads["W2"] = hidden.T.dot(dscores)
    # bug: grads["W2"] = (hidden > 0).T.dot(dscores)
    grads["W2"] += 2 * reg * W2
    # bug: grads["W2"] += reg * W2
    grads["b2"] = dscores.sum(axis=0)
    # bug: grads["b2"] = dscores.mean(axis=0)
    dhidden = dscores.dot(W2.T)
    # bug: dhidden = probs.dot(W2.T)
    dhidden[hidden <= 0] = 0
    # bug: dhidden[hidden < 0] = 0
    # bug: dhidden[hidden > 0] = 0
    grads["W1"] = X.T.dot(dhidden) + 2 * reg * W1
    # bug: grads["W1"] = X.T.dot(dhidden)
    grads["b1"] = dhidden.sum(axis=0)
    # bug: grads["b1"] = -dhidden.sum(axis=0)
    return loss, grads


def check():
    shapes = {"W1": (4, 6), "b1": 6, "W2": (6, 3), "b2": 3}
    params = {key: rng.normal(size=shape) for key, shape in shapes.items()}
    data = rng.normal(size=(5, 4)), rng.integers(0, 3, 5), 0.05
    return ng.check_gradient(loss_and_grads, True, params, args=data)
