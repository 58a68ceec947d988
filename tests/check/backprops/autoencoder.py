"""A tied-weight autoencoder with an L1 penalty on its code, built from small helpers."""

import numpy as np

import nodegrad as ng

rng = np.random.default_rng(24)


def softplus(value):
    return np.log(1 + np.exp(value))


def softplus_slope(value):
    return 1 / (1 + np.exp(-value))
    # bug: return 1 / (1 + np.exp(value))


def tanh_slope(output):
    return 1 - output**2
    # bug: return 1 - np.tanh(output) ** 2


def over_batch(error):
    return np.sum(error, axis=0)
    # bug: return np.mean(error, axis=0)


def encode(model, batch):
    return np.tanh(batch @ model["weight"] + model["code_bias"])


def decode(model, code):
    drive = code @ model["weight"].T + model["output_bias"]
    return drive, softplus(drive)


def objective(model, batch, sparsity):
    code = encode(model, batch)
    _, rebuilt = decode(model, code)
    return np.mean((rebuilt - batch) ** 2) + sparsity * np.sum(np.abs(code))


def gradients(model, batch, sparsity):
    code = encode(model, batch)
    drive, rebuilt = decode(model, code)
    rebuilt_error = 2 * (rebuilt - batch) / batch.size
    # bug: rebuilt_error = 2 * (rebuilt - batch) / len(batch)
    output_delta = rebuilt_error * softplus_slope(drive)
    # bug: output_delta = rebuilt_error * softplus_slope(rebuilt)
    code_error = output_delta @ model["weight"]
    # bug: code_error = rebuilt_error @ model["weight"]
    code_error = code_error + sparsity * np.sign(code)
    # bug: code_error = code_error + sparsity * code
    code_delta = code_error * tanh_slope(code)
    from_decoder = output_delta.T @ code
    # bug: from_decoder = (code.T @ output_delta).reshape(model["weight"].shape)
    from_encoder = batch.T @ code_delta
    tied = from_encoder + from_decoder
    # bug: tied = from_encoder
    return {
        "weight": tied,
        "code_bias": over_batch(code_delta),
        "output_bias": over_batch(output_delta),
    }


def check():
    model = {
        "weight": rng.normal(scale=0.5, size=(5, 3)),
        "code_bias": rng.normal(scale=0.2, size=3),
        "output_bias": rng.normal(scale=0.2, size=5),
    }
    return ng.check_gradient(objective, gradients, model, args=(rng.random((4, 5)), 0.02))
