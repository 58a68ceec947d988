"""Five features, nine weights and a squared error, with gradients derived on paper and checked."""

from common import OUT

import nodegrad as ng
from nodegrad import Value


def main(out=OUT):
    f1, f2, f3, f4, f5, y = 0.7, -1.2, 0.4, 1.5, -0.3, 2.0
    numbers = [0.3, -0.5, 0.2, 0.8, -0.6, 0.4, 0.9, -0.7, 0.1]
    weights = [Value(number, label=f"w{k}") for k, number in enumerate(numbers, 1)]
    w1, w2, w3, w4, w5, w6, w7, w8, w9 = weights

    grown = ((w1 * f1 + w2 * f2) * (w1 * f1 + w2 * f2) + w6).exp()
    bent = (grown + w7).tanh()
    gate = ((w3 * f3).sin() * (w4 * f4 + w5 * f5) + w8).sigmoid()
    guess = bent + gate * w9
    loss = (y - guess) ** 2
    loss.label = "loss"

    # The chain rule on paper, from the loss back.
    d_guess = -2 * (y - guess.data)
    d_w7 = d_guess * (1 - bent.data**2)
    d_w6 = d_w7 * grown.data
    d_left = d_w6 * 2 * (w1.data * f1 + w2.data * f2)
    d_w8 = d_guess * w9.data * gate.data * (1 - gate.data)
    d_right = d_w8 * ng.sin(w3.data * f3)
    d_w3 = d_w8 * (w4.data * f4 + w5.data * f5) * ng.cos(w3.data * f3) * f3
    on_paper = [d_left * f1, d_left * f2, d_w3, d_right * f4, d_right * f5]
    on_paper += [d_w6, d_w7, d_w8, d_guess * gate.data]

    report = ng.gradcheck(loss, claimed=dict(zip(weights, on_paper, strict=True)))
    print(report)
    loss.backward()
    print("\nWrote", ng.draw(loss, out / "nine_weights.svg").path)
    return report


if __name__ == "__main__":
    main()
