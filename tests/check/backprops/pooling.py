"""Overlapping max pooling with loops, then a dense layer and a squared error, in camelCase."""

import numpy as np

import nodegrad as ng

rng = np.random.default_rng(22)
SIZE, STEP = 3, 2


def runNet(images, weights, bias):
    pooled = np.zeros((len(images), 2, 2))
    for n in range(len(images)):
        for r in range(2):
            for c in range(2):
                top, left = r * STEP, c * STEP
                pooled[n, r, c] = np.max(images[n, top : top + SIZE, left : left + SIZE])
    flat = pooled.reshape(len(images), -1)
    return flat, flat @ weights + bias


def computeCost(params, targets):
    _, preds = runNet(*params)
    return np.sum((preds - targets) ** 2) / len(targets)


def computeGrads(params, targets):
    images, weights, bias = params
    flat, preds = runNet(images, weights, bias)
    count = len(images)
    gradPreds = 2 * (preds - targets) / count
    # bug: gradPreds = (preds - targets) / count
    # bug: gradPreds = 2 * (targets - preds) / count
    gradWeights = np.zeros_like(weights)
    gradBias = np.zeros_like(bias)
    gradImages = np.zeros_like(images)
    for n in range(count):
        gradWeights += np.outer(flat[n], gradPreds[n])
        # bug: gradWeights += np.outer(flat[0], gradPreds[n])
        gradBias += gradPreds[n]
        # bug: gradBias += gradPreds[n].sum()
        gradPooled = (weights @ gradPreds[n]).reshape(2, 2)
        # bug: gradPooled = (weights @ gradPreds[n]).reshape(2, 2, order="F")
        for r in range(2):
            for c in range(2):
                top, left = r * STEP, c * STEP
                # bug: top, left = r, c
                patch = images[n, top : top + SIZE, left : left + SIZE]
                winner = np.argmax(patch)
                # bug: winner = np.argmin(patch)
                i, j = divmod(winner, SIZE)
                # bug: j, i = divmod(winner, SIZE)
                gradImages[n, top + i, left + j] += gradPooled[r, c]
                # bug: gradImages[n, top + i, left + j] = gradPooled[r, c]
    return [gradImages, gradWeights, gradBias]


def check():
    params = [rng.normal(size=(2, 5, 5)), rng.normal(size=(4, 3)), rng.normal(size=3)]
    return ng.check_gradient(computeCost, computeGrads, params, args=(rng.normal(size=(2, 3)),))
