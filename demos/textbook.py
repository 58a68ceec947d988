"""The δs of a 2-2-2-1 sigmoid network, by the textbook's recurrence and by nodegrad."""

import numpy as np
from common import OUT

import nodegrad as ng
from nodegrad import nn

# One row for each neuron.
W = [np.array(w) for w in ([[0.5, -0.3], [0.8, 0.2]], [[0.4, -0.6], [0.7, 0.1]], [[0.9, -0.5]])]
B = [np.array(b) for b in ([0.1, -0.1], [0.05, 0.2], [-0.3])]
X, Y = np.array([1.0, 0.5]), 1.0


def activations():
    a = [X]
    for w, b in zip(W, B, strict=True):
        a.append(1 / (1 + np.exp(-(w @ a[-1] + b))))
    return a


def by_label(deltas):
    """{layer: δ vector} under the names that nodegrad gives the weighted sums."""
    return {f"z{k}[{j}]": delta for k in deltas for j, delta in enumerate(deltas[k])}


def network_and_cost():
    model = nn.MLP(2, [2, 2, 1], activation="sigmoid", output_activation="sigmoid")
    for layer, w, b in zip(model.layers, W, B, strict=True):
        layer.load_state_dict({"weight": w, "bias": b})
    return model, nn.binary_cross_entropy(model(X), Y)


def main(out=OUT):
    a = activations()
    deltas = {3: a[3] - Y}  # some course notes print y - a, which is the negative gradient
    for k in (2, 1):
        deltas[k] = (W[k].T @ deltas[k + 1]) * a[k] * (1 - a[k])

    model, cost = network_and_cost()
    cost.backward()
    report = ng.gradcheck(cost)
    print(f"cost {cost.data:.12f}\n\nnode   δ by recurrence   δ by nodegrad")
    pairs = {z: (delta, report[z].analytic) for z, delta in by_label(deltas).items()}
    for z, (ours, engines) in pairs.items():
        print(f"{z}  {ours:+.12f}   {engines:+.12f}")
    print("\nWrote", ng.draw(model, out / "textbook.svg", loss=cost).path)
    print("Wrote", ng.draw(cost, out / "textbook.html").path)
    return pairs


if __name__ == "__main__":
    main()
