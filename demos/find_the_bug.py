"""A NumPy backprop with one bug in it. The checker names the layer where the error comes in."""

from common import OUT
from textbook import W, Y, activations, by_label, network_and_cost

import nodegrad as ng


def backprop():
    a = activations()
    d3 = a[3] - Y
    d2 = (W[2].T @ d3) * a[2] * (a[2] - 1)
    d1 = (W[1].T @ d2) * a[1] * (1 - a[1])
    return {3: d3, 2: d2, 1: d1}


def main(out=OUT):
    _, cost = network_and_cost()
    report = ng.gradcheck(cost, claimed=by_label(backprop()))
    print(report)
    print("\nWrote", ng.draw(report, out / "find_the_bug.svg").path)
    return report


if __name__ == "__main__":
    main()
