"""The whole job: train a small network on Fisher's iris, check every node, draw the graph."""

import numpy as np
from common import OUT
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import nodegrad as ng
from nodegrad import nn


def main(out=OUT, epochs=100):
    X, y = load_iris(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    mean, spread = X.mean(axis=0), X.std(axis=0)
    X, X_test = (X - mean) / spread, (X_test - mean) / spread

    model = nn.MLP(4, [3, 3], activation="tanh", init="xavier", seed=0)
    optimizer = nn.Adam(model.parameters(), lr=0.05)
    nn.fit(model, X, y, loss="cross_entropy", optimizer=optimizer, epochs=epochs)

    accuracy = np.mean(model.predict(X_test).argmax(axis=1) == y_test)
    print(f"Held-out accuracy: {accuracy:.1%} of {len(y_test)} flowers\n")

    loss = nn.cross_entropy(model(X_test[0]), y_test[0])
    loss.label = "loss"
    loss.backward()
    report = ng.gradcheck(loss)
    print(report)
    print(f"\nThe graph is in {ng.draw(loss, out / 'iris.svg').path.resolve()}")
    return accuracy, report


if __name__ == "__main__":
    main()
