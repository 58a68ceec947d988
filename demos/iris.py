"""The whole job: train a small network on Fisher's iris, check every node, draw the graph."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import nodegrad as ng
from nodegrad import nn


def main(out=Path("out"), epochs=60):
    X, y = load_iris(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    mean, spread = X.mean(axis=0), X.std(axis=0)
    X, X_test = (X - mean) / spread, (X_test - mean) / spread

    model = nn.MLP(4, [3, 3], activation="tanh", init="xavier", seed=0)

    def loss_of(flower, species):
        logits = model(flower)
        return ng.logsumexp(logits) - logits[species]

    for _ in range(epochs):
        cost = ng.mean(map(loss_of, X, y))
        model.zero_grad()
        cost.backward()
        for p in model.parameters():
            p.data -= 1.0 * p.grad

    accuracy = np.mean([np.argmax(model(flower)) for flower in X_test] == y_test)
    print(f"Held-out accuracy: {accuracy:.1%} of {len(y_test)} flowers\n")

    loss = loss_of(X_test[0], y_test[0])
    loss.label = "loss"
    model.zero_grad()
    loss.backward()
    report = ng.gradcheck(loss)
    print(report)
    print(f"\nThe graph is in {ng.draw(loss, out / 'iris.svg').path.resolve()}")
    return accuracy, report


if __name__ == "__main__":
    main()
