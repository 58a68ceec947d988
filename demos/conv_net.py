"""A small convolutional network with dropout, on handwritten digits of 8 × 8 pixels."""

import numpy as np
from common import OUT
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nodegrad as ng
from nodegrad import nn


def main(out=OUT, epochs=60):
    digits = load_digits()
    X, X_test, y, y_test = train_test_split(digits.images / 16, digits.target, random_state=0)
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3, seed=0),
        ng.relu,
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.2, seed=0),
        nn.Layer(72, 10, activation=None, init="xavier", seed=0),
    )
    history = nn.fit(model, X, y, "cross_entropy", epochs=epochs, batch_size=32, seed=0)
    accuracy = np.mean(model.predict(X_test).argmax(axis=1) == y_test)
    print(f"{history}\nHeld-out accuracy: {accuracy:.1%} of {len(y_test)} digits")

    loss = nn.cross_entropy(model(X_test[0]), y_test[0])
    loss.backward()
    print("Wrote", ng.draw(loss, out / "conv_net.svg").path)
    return accuracy, history


if __name__ == "__main__":
    main()
