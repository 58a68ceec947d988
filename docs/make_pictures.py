"""Draws the pictures in docs/pictures. Run: python docs/make_pictures.py [folder] [suffix]"""

import contextlib
import math
import random
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import nodegrad as ng
from nodegrad import Value, nn

PICTURES = Path(__file__).parent / "pictures"


def neuron():
    """The README's example."""
    x, w, b = Value(2.0, label="x"), Value(-3.0, label="w"), Value(6.8814, label="b")
    return (w * x + b).tanh()


def shared_node():
    x = Value(3.0, label="x")
    return x * x + x


def textbook_net():
    model = nn.MLP(2, [2, 2, 1], activation="sigmoid", output_activation="sigmoid")
    weights = [0.5, -0.3, 0.1, 0.8, 0.2, -0.1, 0.4, -0.6, 0.05, 0.7, 0.1, 0.2, 0.9, -0.5, -0.3]
    for parameter, weight in zip(model.parameters(), weights, strict=True):
        parameter.data = weight
    cost = -model([1, 0.5]).log()
    cost.label = "cost"
    return model, cost


def large_loss(by_hand):
    model, rng = nn.MLP(2, [16, 16, 1], init="he", seed=0), random.Random(0)

    def unrolled(x):
        for layer in model.layers:
            x = [sum((w * v for w, v in zip(n.w, x, strict=True)), n.b) for n in layer.neurons]
            x = x if len(x) == 1 else [z.relu() for z in x]
        return x[0]

    net = unrolled if by_hand else model
    loss = sum((net([rng.gauss(0, 1), rng.gauss(0, 1)]) - 1) ** 2 for _ in range(100)) / 100
    loss.label = "loss"
    return loss


def chain():
    y = x = Value(0.999, label="x")
    for _ in range(3000):
        y = y * x
    y.label = "y"
    return y


def recurrence():
    w, u, h = Value(0.5, label="w"), Value(-0.8, label="u"), Value(0.1, label="h0")
    for t in range(1, 7):
        h = (w * h + u * Value(t / 3, label=f"x{t}")).tanh()
        h.label = f"h{t}"
    return h


def of_arrays():
    """The loss from the first example in arrays.md."""
    page = Path(__file__).with_name("arrays.md").read_text("utf-8")
    names = {}
    exec(page.split("```python\n")[1].partition("loss.backward")[0], names)
    return names["loss"]


def transformer():
    sys.path.append(str(PICTURES.parent.parent / "demos"))
    from transformer import Transformer, encode

    return Transformer(random.Random(0)).loss(encode(".elena."))


def photograph_the_page(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_content(ng.draw(neuron()).html)
        page.fill("#slider", "5")
        for button in ("#edit", "#nudge"):
            page.click(button)
        page.screenshot(path=path)


def failed_check():
    softplus = ng.define_op("softplus", lambda z: math.log1p(math.exp(z)), lambda z: -ng.sigmoid(z))
    return ng.gradcheck(lambda w, x, y: (softplus(w * x) - y) ** 2, 0.5, 3.0, 1.0)


def own_backprop():
    """The report from the first example in own-backprop.md."""
    page = Path(__file__).with_name("own-backprop.md").read_text("utf-8")
    code = page.split("```python\n")[1].partition("print(")[0]
    Path("net.py").write_text(code, "utf-8")
    return runpy.run_path(str(Path("net.py").resolve()))["report"]


def main(folder=PICTURES, suffix="svg"):
    model, cost = textbook_net()
    roots = {
        "neuron": neuron(),
        "shared": shared_node(),
        "net-graph": cost,
        "folded": large_loss(by_hand=True),
        "folded-mlp": large_loss(by_hand=False),
        "chain": chain(),
        "recurrence": recurrence(),
        "arrays": of_arrays(),
        "transformer": transformer(),
    }
    for name, root in roots.items():
        root.backward()
        ng.draw(root, Path(folder, f"{name}.{suffix}"))
    ng.draw(roots["recurrence"], Path(folder, f"labelled.{suffix}"), show="labelled")
    ng.draw(failed_check(), Path(folder, f"failed.{suffix}"))
    ng.draw(model, Path(folder, f"network.{suffix}"), loss=cost)
    path = Path(folder, f"backprop.{suffix}").resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        ng.draw(own_backprop(), path)


if __name__ == "__main__":
    main(*sys.argv[1:])
    photograph_the_page(Path(*sys.argv[1:2] or [PICTURES], "page.png"))
