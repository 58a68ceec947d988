"""Every public function on a usual input and on one ten times as large."""

# ruff: noqa: E501 (the table of cases reads best one to a line)

import contextlib
import copy
import io
import pickle
import tempfile
from pathlib import Path

import numpy as np
from eager import python
from matplotlib.figure import Figure
from timing import duration, seconds

import nodegrad as ng
from nodegrad import Value, cli, nn, testing, viz
from nodegrad.compiler.llvm.machine import compile_module

FOLDER = tempfile.TemporaryDirectory()


def leaves(n):
    return [Value(k / n, label=f"x{k}") for k in range(n)]


def graph(n):
    total = Value(0.0)
    for x in leaves(n // 3):
        total = total + x.sin()
    total.backward()
    return total


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def simulation(n):
    def f(x):
        y = x[0]
        for _ in range(n):
            y = y + 0.01 * (x[1] * y).sin()
        return y

    return f


def with_closures(xs):
    def square(x):
        out = Value(x.data**2, (x,))
        out._backward = lambda: setattr(x, "grad", x.grad + 2 * x.data * out.grad)
        return out

    return ng.sum([square(xs[0] + k) for k in range(len(xs) * 20)])


def data(n):
    X = np.random.default_rng(0).normal(size=(n, 4))
    return X, X[:, 0]


def misfit(w, x, target):
    return (w @ x - target) ** 2


def matrix(n):
    return ng.array(np.random.default_rng(0).normal(size=[round(n**0.5)] * 2))


def model(width=8):
    return nn.MLP(4, [width, 1], "tanh", seed=0)


def afresh(work):
    compile_module.cache_clear()
    return work()


def save_and_load(net):
    nn.save(net, Path(FOLDER.name, "model"))
    return nn.load(Path(FOLDER.name, "model"))


def command(n):
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main(["+".join(["sin(x)"] * n), "x=1"])


# What is timed, what its size counts, the usual size, its input for a size, and the work.
CASES = [
    ("`backward`", "nodes", 10_000, graph, Value.backward),
    ("`nodes`", "nodes", 10_000, graph, ng.nodes),
    ("`sum`, `mean`, `dot`", "terms", 1000, leaves, lambda x: (ng.mean(x) + ng.dot(x, x)).backward()),
    ("`maximum`, `logsumexp`", "terms", 1000, leaves, lambda x: (ng.maximum(x) + ng.logsumexp(x)).backward()),
    ("`softmax`", "terms", 1000, leaves, lambda x: ng.softmax(x)[0].backward()),
    ("`grad`, as a graph", "nodes", 3000, graph, lambda y: ng.grad(y, ng.nodes(y), True)),
    ("`pickle`", "nodes", 3000, graph, lambda y: pickle.loads(pickle.dumps(y))),
    ("`deepcopy`", "nodes", 3000, graph, copy.deepcopy),
    ("`value_and_grad`", "variables", 100, np.ones, ng.value_and_grad(rosenbrock)),
    ("`jacobian`", "results", 200, np.ones, lambda t: ng.jacobian(lambda x: x[0] * np.exp(x[1] * t))([1, 2])),
    ("`hessian`", "variables", 20, np.ones, ng.hessian(rosenbrock)),
    ("`jit=True`, first call", "steps", 500, simulation, lambda f: afresh(lambda: ng.value_and_grad(f, True)([1, 2]))),
    ("`@jit`, first call", "terms", 1000, leaves, lambda x: afresh(lambda: ng.jit(lambda: ng.sum(v.sin() for v in x))())),
    ("`rows=`, eager", "rows", 1000, data, lambda d: ng.value_and_grad(misfit, rows=d)(np.ones(4))),
    ("`rows=`, first call", "rows", 100_000, data, lambda d: ng.value_and_grad(misfit, True, rows=d)(np.ones(4))),
    ("`array`, `@`", "rows", 100, data, lambda d: np.sum(np.tanh(ng.array(d[0]) @ np.eye(4))).backward()),
    ("`np.sort`, `np.var`", "terms", 1000, leaves, lambda x: np.var(np.sort(ng.array(x))).backward()),
    ("`np.linalg.solve`", "elements", 100, matrix, lambda A: np.linalg.solve(A, np.ones(len(A))).sum().backward()),
    ("`Conv2d`, `MaxPool2d`", "pixels", 100, matrix, lambda A: nn.MaxPool2d(2)(nn.Conv2d(1, 4, 3)(A)).sum().backward()),
    ("`Embedding`, `RNN`", "steps", 100, np.zeros, lambda x: nn.RNN(8, 8)(nn.Embedding(5, 8)(x))[1].sum().backward()),
    ("`LayerNorm`, `Dropout`", "terms", 100, leaves, lambda x: nn.Dropout()(nn.LayerNorm(len(x))(x)).sum().backward()),
    ("`gradcheck`", "nodes", 3000, graph, ng.gradcheck),
    ("`gradcheck`, closures", "× 20 closures", 5, np.ones, lambda x: ng.gradcheck(with_closures, list(x))),
    ("`gradcheck`, one wide op", "terms", 1000, np.arange, lambda x: ng.gradcheck(ng.logsumexp, x / len(x))),
    ("`check_gradient`", "elements", 100, np.ones, lambda x: ng.check_gradient(lambda x: x @ x, 2 * x, x)),
    ("`check_layer`", "elements", 100, np.ones, lambda x: ng.check_layer(np.sin, lambda dout, x: dout * np.cos(x), x)),
    ("`assert_grads`", "nodes", 3000, graph, lambda y: testing.assert_grads(y, {"x0": 1})),
    ("`draw`, SVG", "nodes", 3000, graph, lambda y: ng.draw(y).svg),
    ("`draw`, the page", "nodes", 3000, graph, lambda y: ng.draw(y).html),
    ("`save_frames`", "nodes", 15, graph, lambda y: ng.draw(y).save_frames(FOLDER.name)),
    ("`draw`, a model", "neurons", 100, model, lambda net: ng.draw(net).svg),
    ("`MLP`", "neurons", 100, int, model),
    ("`save`, `load`", "neurons", 100, model, save_and_load),
    ("`fit`, eager", "rows", 100, data, lambda d: nn.fit(model(), *d, epochs=2, jit=False)),
    ("`fit`, 100 epochs", "rows", 1000, data, lambda d: afresh(lambda: nn.fit(model(), *d, batch_size=32))),
    ("`fit`, compiling alone", "neurons", 100, model, lambda net: afresh(lambda: nn.fit(net, *data(32), epochs=1, jit=True))),
    ("`predict`", "rows", 30_000, data, lambda d: model().predict(d[0])),
    ("`plot_boundary`", "rows", 200, data, lambda d: viz.plot_boundary(nn.MLP(2, [8, 1]), d[0][:, :2], d[1] > 0, Figure().subplots())),
    ("the command line", "terms", 25, int, command),
]  # fmt: skip


def main():
    print(
        "\n## Scaling\n\n| Work | Size | Time | At ten times the size | Growth |\n"
        + "|---" * 5
        + "|"
    )
    for name, unit, size, make, work in CASES:
        runs = [lambda x=x, work=work: work(x) for x in (make(size), make(10 * size))]
        small, large = seconds(*runs, rounds=3, span=0.05)
        print(
            f"| {name} | {size:,} {unit} | {duration(small)} | {duration(large)} | {large / small:.1f}x |",
            flush=True,
        )
    print("\n| A new process that runs | Time |\n|---|---|")
    for code in (
        "pass",
        "from nodegrad import Value, nn",
        "from nodegrad import draw",
        "from nodegrad import gradcheck",
        "from nodegrad.nn import fit",
    ):
        print(f"| `{code}` | {duration(seconds(python(code), rounds=3)[0])} |")


if __name__ == "__main__":
    main()
