"""A one-block GPT, in plain scalars and as the peers' experts would write it."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional

import nodegrad as ng
from nodegrad import nn

jax.config.update("jax_enable_x64", True)

WIDTH, HEADS, TOKENS, LENGTH, RATE = 16, 4, 27, 7, 0.01
SIZE = WIDTH // HEADS
SHAPES = {"token": (TOKENS, WIDTH), "place": (16, WIDTH), "out": (TOKENS, WIDTH)}
SHAPES |= dict.fromkeys("qkvo", (WIDTH, WIDTH))
SHAPES |= {"up": (4 * WIDTH, WIDTH), "down": (WIDTH, 4 * WIDTH)}
rng = np.random.default_rng(0)
START = {name: rng.normal(0, 0.08, shape) for name, shape in SHAPES.items()}
TEXTS = rng.integers(0, TOKENS, (1000, LENGTH + 1))


def linear(x, weights):
    return [sum(w * v for w, v in zip(row, x, strict=True)) for row in weights]


def normalise(x):
    scale = (sum(v * v for v in x) / len(x) + 1e-5) ** -0.5
    return [v * scale for v in x]


def add(xs, ys):
    return [x + y for x, y in zip(xs, ys, strict=True)]


class Scalar(nn.Module):
    def __init__(self):
        self.p = {name: ng.array(numbers).tolist() for name, numbers in START.items()}

    def __call__(self, tokens):
        p, keys, values, losses = self.p, [], [], []
        for place in range(len(tokens) - 1):
            x = add(ng.take(p["token"], tokens[place]), p["place"][place])
            seen = normalise(x)
            query, mixed = linear(seen, p["q"]), []
            keys.append(linear(seen, p["k"]))
            values.append(linear(seen, p["v"]))
            for start in range(0, WIDTH, SIZE):
                head = range(start, start + SIZE)
                scores = [sum(query[j] * key[j] for j in head) / SIZE**0.5 for key in keys]
                shares = ng.softmax(scores)
                mixed += [sum(s * v[j] for s, v in zip(shares, values, strict=True)) for j in head]
            x = add(x, linear(mixed, p["o"]))
            x = add(x, linear([h.relu() for h in linear(normalise(x), p["up"])], p["down"]))
            losses.append(nn.cross_entropy(linear(x, p["out"]), tokens[place + 1]))
        return sum(losses) / len(losses)


def own_loop():
    model = Scalar()
    optimizer, loss_of = nn.Adam(model.parameters(), RATE), ng.jit(model.__call__)

    def train(texts):
        for tokens in texts.tolist():
            loss = loss_of(tokens)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.data

    return train


def in_fit(texts, epochs):
    model = Scalar()
    optimizer, options = nn.Adam(model.parameters(), RATE), {"shuffle": False, "jit": True}
    history = nn.fit(model, texts, texts[:, 0], lambda out, _: out, optimizer, epochs, 1, **options)
    return history.loss[-1]


def torch_loop():
    p = {name: torch.tensor(numbers, requires_grad=True) for name, numbers in START.items()}
    p["qkv"] = torch.cat([p.pop(name) for name in "qkv"]).detach().requires_grad_()
    optimizer = torch.optim.Adam(p.values(), RATE, fused=True)

    def train(texts):
        for tokens in torch.tensor(texts):
            x = p["token"][tokens[:-1]] + p["place"][:LENGTH]
            qkv = functional.linear(functional.rms_norm(x, [WIDTH], eps=1e-5), p["qkv"])
            q, k, v = qkv.view(LENGTH, 3, 1, HEADS, SIZE).permute(1, 2, 3, 0, 4)
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + functional.linear(mixed[0].transpose(0, 1).reshape(LENGTH, WIDTH), p["o"])
            h = functional.linear(functional.rms_norm(x, [WIDTH], eps=1e-5), p["up"]).relu()
            x = x + functional.linear(h, p["down"])
            loss = functional.cross_entropy(functional.linear(x, p["out"]), tokens[1:])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    return train


def jax_loss(p, tokens):
    def rms(x):
        return x * jax.lax.rsqrt(jnp.mean(x * x, axis=1, keepdims=True) + 1e-5)

    x = p["token"][tokens[:-1]] + p["place"][:LENGTH]
    q, k, v = ((rms(x) @ p[name].T).reshape(LENGTH, HEADS, SIZE) for name in "qkv")
    scores = jnp.einsum("thd,shd->hts", q, k) / math.sqrt(SIZE)
    shares = jax.nn.softmax(jnp.where(np.tri(LENGTH, dtype=bool), scores, -jnp.inf))
    x = x + jnp.einsum("hts,shd->thd", shares, v).reshape(LENGTH, WIDTH) @ p["o"].T
    x = x + jax.nn.relu(rms(x) @ p["up"].T) @ p["down"].T
    return -jnp.mean(jax.nn.log_softmax(x @ p["out"].T)[np.arange(LENGTH), tokens[1:]])


def jax_step(state, tokens):
    (p, mean, square, t), each = state, jax.tree.map
    loss, g = jax.value_and_grad(jax_loss)(p, tokens)
    mean = each(lambda m, g: 0.9 * m + 0.1 * g, mean, g)
    square = each(lambda s, g: 0.999 * s + 0.001 * g * g, square, g)
    rate, scale = RATE / (1 - 0.9**t), (1 - 0.999**t) ** -0.5
    p = each(lambda w, m, s: w - rate * m / (jnp.sqrt(s) * scale + 1e-8), p, mean, square)
    return (p, mean, square, t + 1), loss


def jax_start():
    p = {name: jnp.array(numbers) for name, numbers in START.items()}
    return p, jax.tree.map(jnp.zeros_like, p), jax.tree.map(jnp.zeros_like, p), jnp.array(1.0)


_one = jax.jit(jax_step, donate_argnums=0)
_many = jax.jit(lambda state, texts: jax.lax.scan(jax_step, state, texts)[1])


def jax_stepwise(texts):
    state, losses = jax_start(), []
    for tokens in texts:
        state, loss = _one(state, tokens)
        losses.append(loss)
    return np.mean(jax.device_get(losses[-20:]))


def jax_scanned(texts):
    return np.mean(np.asarray(_many(jax_start(), texts)))
