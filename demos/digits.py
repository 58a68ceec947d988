"""Handwritten digits: train a 64-32-10 network, save it, load it, and test what was loaded."""

import time

import numpy as np
from common import OUT, save
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from nodegrad import nn
from nodegrad.viz import plot_loss


def main(out=OUT, epochs=60):
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)
    model = nn.MLP(64, [32, 10], init="he", seed=0)
    optimizer = nn.Adam(model.parameters(), lr=0.005)

    start = time.perf_counter()
    history = nn.fit(
        model, X, y, "cross_entropy", optimizer, epochs, batch_size=32, l2=0.3, seed=0,
        validation=(X_test, y_test),
    )  # fmt: skip
    print(f"Trained {epochs} epochs in {time.perf_counter() - start:.2f} s, compiling included")

    nn.save(model, out / "digits.safetensors")
    loaded = nn.load(out / "digits.safetensors")
    accuracy = np.mean(loaded.predict(X_test).argmax(axis=1) == y_test)
    print(f"Held-out accuracy of the reloaded model: {accuracy:.1%} of {len(y_test)} digits")
    save(plot_loss(history), out / "digits.png")
    return accuracy


if __name__ == "__main__":
    main()
