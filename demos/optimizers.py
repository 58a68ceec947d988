"""Batch, mini-batch and stochastic descent, and the optimizers, compared on the two moons."""

from common import OUT, save
from matplotlib import pyplot
from sklearn.datasets import make_moons

from nodegrad import nn
from nodegrad.viz import plot_loss

BATCH_SIZES = {"batch": None, "mini-batch of 16": 16, "stochastic": 1}
OPTIMIZERS = {
    "SGD": lambda params: nn.SGD(params, lr=0.05),
    "momentum": lambda params: nn.SGD(params, lr=0.05, momentum=0.9),
    "AdaGrad": lambda params: nn.AdaGrad(params, lr=0.1),
    "RMSProp": lambda params: nn.RMSProp(params, lr=0.01),
    "Adam": lambda params: nn.Adam(params, lr=0.01),
    "AdamW": lambda params: nn.AdamW(params, lr=0.01, weight_decay=0.1),
}


def main(out=OUT, epochs=150):
    X, y = make_moons(200, noise=0.15, random_state=0)

    def train(name, make_optimizer, batch_size):
        model = nn.MLP(2, [8, 8, 1], activation="tanh", init="xavier", seed=0)
        optimizer = make_optimizer(model.parameters())
        loss = "binary_cross_entropy_with_logits"
        history = nn.fit(model, X, y, loss, optimizer, epochs, batch_size, seed=0)
        print(f"{name:17} cost {history.loss[-1]:.4f} after {epochs} epochs")
        return history

    by_batch = {name: train(name, OPTIMIZERS["SGD"], size) for name, size in BATCH_SIZES.items()}
    by_rule = {name: train(name, make, 16) for name, make in OPTIMIZERS.items()}
    _, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
    plot_loss(by_batch, left).set_title("Plain descent, by batch size")
    plot_loss(by_rule, right).set_title("Mini-batches of 16, by optimizer")
    save(left, out / "optimizers.png")
    return by_batch, by_rule


if __name__ == "__main__":
    main()
