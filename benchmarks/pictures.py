"""The time from a graph to its SVG."""

import random
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from timing import duration, heading, row, seconds
from workloads import handwritten_net, handwritten_weights, samples, squared_loss

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.viz import Digraph


def record_and_op_layout(root):
    """The layout that micrograd users draw: a record for each value and a node for each op."""
    graph = Digraph(format="svg", graph_attr={"rankdir": "LR"})
    names = {node: f"v{k}" for k, node in enumerate(ng.nodes(root))}
    for node, name in names.items():
        graph.node(name, f"{{ data {node.data:.4f} | grad {node.grad:.4f} }}", shape="record")
        if node._op:
            graph.node(f"{name}op", node._op)
            graph.edge(f"{name}op", name)
            graph.edges((names[x], f"{name}op") for x in node._prev)
    return graph.pipe()


def net_loss(sizes, count):
    return squared_loss(handwritten_net(handwritten_weights(Value, sizes)), *samples(count))


def chain(length):
    y = x = Value(1.0)
    for _ in range(length):
        y = y * x
    return y


def tangle(size):
    rng, pool = random.Random(0), [Value(k / 10) for k in range(20)]
    while len(pool) < size:
        pool.append((pool[-1] * rng.choice(pool) + rng.choice(pool[-50:])).sin())
    return pool[-1]


def page_time(root):
    """From the file to the first search's results, in Chromium."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        address = ng.draw(root, Path(folder, "steps.html")).path.as_uri()
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def open_and_search():
            page.goto("about:blank")
            page.goto(address)
            page.fill("#search", "9")
            page.wait_for_selector("#listing button")

        return seconds(open_and_search, rounds=3)[0]


def main():
    heading("Pictures")
    root = net_loss((2, 8, 1), 17)
    root.backward()
    ours, theirs = seconds(
        lambda: ng.draw(root, full=True).svg, lambda: record_and_op_layout(root), rounds=3
    )
    row(f"all {len(ng.nodes(root)):,} nodes shown", ours, "micrograd's layout", theirs, 2)

    print("\n| Graph | Nodes | Boxes | To SVG | Goal |\n|---|---|---|---|---|")
    graphs = {
        "2-3-1 by hand": (net_loss((2, 3, 1), 1), 0.5),
        "`y = y * x`, drawn whole": (chain(75), 5),
        "`y = y * x`": (chain(99_999), 5),
        "2-16-16-1 by hand": (net_loss((2, 16, 16, 1), 150), 5),
        "2-16-16-1 from `nn`": (squared_loss(nn.MLP(2, [16, 16, 1], seed=0), *samples(1450)), 5),
        "a random tangle": (tangle(33_000), 5),
    }
    for name, (root, goal) in graphs.items():
        root.backward()
        (time,) = seconds(lambda root=root: ng.draw(root).svg, rounds=3)
        boxes = ng.draw(root).svg.count('class="node"')
        verdict = f"{goal} s" + ("" if time < goal else ", missed")
        print(f"| {name} | {len(ng.nodes(root)):,} | {boxes} | {duration(time)} | {verdict} |")
    slowest = max(page_time(root) for root, _ in list(graphs.values())[2:])
    print(f"\nThe slowest large page opens and searches in {duration(slowest)} (goal: 2 s).")


if __name__ == "__main__":
    main()
