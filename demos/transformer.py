"""A character-level transformer in plain `Value`s: train it on names, check it, and sample it."""

import math
import random
import time

from common import OUT, save

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.viz import plot_loss

NAMES = ["anna", "emma", "ella", "lena", "mila", "nina", "lina", "alma", "nela", "mina", "elena"]
LETTERS = ".aeilmn"  # the dot starts and ends a name
WIDTH, HEADS, LONGEST = 8, 2, 7


def encode(text):
    return [LETTERS.index(letter) for letter in text]


def normalise(x):
    size = (ng.dot(x, x) / len(x) + 1e-5).sqrt()
    return [v / size for v in x]


def add(xs, ys):
    return [x + y for x, y in zip(xs, ys, strict=True)]


def attend(query, keys, values):
    """Each head mixes the values so far, weighted by how well their keys match the query."""
    size, mixed = WIDTH // HEADS, []
    for start in range(0, WIDTH, size):
        head = slice(start, start + size)
        shares = ng.softmax([ng.dot(query[head], key[head]) / math.sqrt(size) for key in keys])
        mixed += [ng.dot(shares, [v[k] for v in values]) for k in range(start, start + size)]
    return mixed


class Transformer(nn.Module):
    def __init__(self, rng):
        def table(rows):
            return [[Value(rng.gauss(0, 0.3)) for _ in range(WIDTH)] for _ in range(rows)]

        def linear(outputs):
            return nn.Layer(WIDTH, outputs, activation=None, init="xavier", seed=rng)

        self.letters, self.places = table(len(LETTERS)), table(LONGEST)
        self.query, self.key, self.value, self.merge = (linear(WIDTH) for _ in range(4))
        self.think = nn.MLP(WIDTH, [2 * WIDTH, WIDTH], activation="gelu", init="xavier", seed=rng)
        self.read_out = linear(len(LETTERS))

    def __call__(self, tokens):
        """For each letter, the logits of the next."""
        keys, values, logits = [], [], []
        for place, token in enumerate(tokens):
            with ng.group("embedding"):
                x = add(ng.take(self.letters, token), self.places[place])
            with ng.group("attention"):
                x = self.look_back(x, keys, values)
            with ng.group("feed forward"):
                x = add(x, self.think(normalise(x)))
            with ng.group("read out"):
                logits.append(self.read_out(normalise(x)))
        return logits

    def look_back(self, x, keys, values):
        with ng.group("normalise"):
            seen = normalise(x)
        with ng.group("queries"):
            query = self.query(seen)
        with ng.group("keys"):
            keys.append(self.key(seen))
        with ng.group("values"):
            values.append(self.value(seen))
        with ng.group("heads"):
            mixed = attend(query, keys, values)
        with ng.group("merge and add"):
            return add(x, self.merge(mixed))

    @ng.jit
    def loss(self, tokens):
        logits, targets = self(tokens[:-1]), tokens[1:]
        with ng.group("cross-entropy"):
            return ng.mean(map(nn.cross_entropy, logits, targets))

    def sample(self, rng):
        text = "."
        while len(text) < LONGEST:
            with ng.no_grad():
                shares = [p.data for p in ng.softmax(self(encode(text))[-1])]
            text += rng.choices(LETTERS, shares)[0]
            if text.endswith("."):
                break
        return text.strip(".")


def main(out=OUT, epochs=100):
    rng = random.Random(0)
    model = Transformer(rng)
    optimizer = nn.Adam(model.parameters(), lr=0.01)
    history = nn.History()
    started = time.perf_counter()
    for _ in range(epochs):
        costs = []
        for name in rng.sample(NAMES, len(NAMES)):
            loss = model.loss(encode(f".{name}."))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            costs.append(loss.data)
        history.loss.append(ng.mean(costs))
    print(f"{epochs * len(NAMES):,} steps in {time.perf_counter() - started:.1f} s")
    print(f"{len(model.parameters())} parameters, {history}")
    print("Sampled:", *(model.sample(rng) for _ in range(8)), "\n")

    loss = model.loss(encode(".elena."))
    model.zero_grad()
    loss.backward()
    report = ng.gradcheck(loss)
    print(report)
    ng.draw(loss, out / "transformer.svg")
    save(plot_loss(history), out / "transformer.png")
    return history, report


if __name__ == "__main__":
    main()
