"""Word embeddings with repeats and padding, averaged for each sentence, then a softmax."""

import numpy as np

import nodegrad as ng

rng = np.random.default_rng(25)
PAD = 0


def step(theta, tokens, labels):
    E, U, b = theta
    B, L = tokens.shape
    keep = (tokens != PAD).astype(float)
    lengths = keep.sum(axis=1, keepdims=True)
    vecs = E[tokens]
    avg = (vecs * keep[:, :, None]).sum(axis=1) / lengths
    logits = avg @ U + b
    logp = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    onehot = np.eye(len(b))[labels]
    nll = -(onehot * logp).sum() / B

    logits_bar = (np.exp(logp) - onehot) / B
    # bug: logits_bar = (logp - onehot) / B
    # bug: logits_bar = np.exp(logp) - onehot / B
    U_bar = avg.T @ logits_bar
    # bug: U_bar = vecs.mean(axis=1).T @ logits_bar
    b_bar = logits_bar.sum(axis=0)
    # bug: b_bar = logits_bar[-1]
    avg_bar = logits_bar @ U.T
    # bug: avg_bar = logits_bar @ U
    total_bar = avg_bar / lengths
    # bug: total_bar = avg_bar / L
    vecs_bar = total_bar[:, None, :] * keep[:, :, None]
    # bug: vecs_bar = np.repeat(total_bar[:, None, :], L, axis=1)
    E_bar = np.zeros_like(E)
    # bug: E_bar = E.copy()
    np.add.at(E_bar, tokens, vecs_bar)
    # bug: E_bar[tokens] += vecs_bar
    return nll, [E_bar, U_bar, b_bar]


def check():
    theta = [rng.normal(size=(7, 3)), rng.normal(size=(3, 3)), rng.normal(size=3)]
    tokens = np.array([[1, 4, 1, 2, 6], [3, 3, 4, 0, 0], [2, 6, 1, 6, 0], [4, 2, 0, 0, 0]])
    return ng.check_gradient(step, True, theta, args=(tokens, np.array([2, 0, 1, 0])))
