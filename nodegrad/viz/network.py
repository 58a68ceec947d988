"""The network view: layers of neurons, and weights by sign and size."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from nodegrad.engine import Value
from nodegrad.engine.ops import split_dot
from nodegrad.graph.gradients import float_sweep
from nodegrad.graph.tape import Tape
from nodegrad.nn import Module, Neuron
from nodegrad.nn.layers import layers_of
from nodegrad.viz import style
from nodegrad.viz.digraph import Digraph
from nodegrad.viz.style import dot_label, number

_MOST_SHOWN = 10  # neurons in a column
_MOST_NUMBERED = 6  # weights between two columns that leave room for their numbers


def network_dot(model: Module, loss: Value | None, sample: int) -> Digraph:
    layers = layers_of(model)
    drawn = {p for layer in layers for neuron in layer for p in neuron.parameters()}
    is_stack = all(len(a) == len(b[0].w) for a, b in pairwise(layers))
    if not layers or not is_stack or not drawn.issuperset(model.parameters()):
        raise ValueError("this model is not one stack of layers: draw its loss instead")
    notes = _Readings(layers, loss, sample) if loss is not None else None
    columns = [_shown(size) for size in (len(layers[0][0].w), *map(len, layers))]
    legend = ["Orange: positive weight.  Blue, dashed: negative.  Thicker: larger."]
    if notes:
        which = f", for sample {sample} of {notes.count}" if notes.count > 1 else ""
        legend.append(
            f"z: weighted sum.  a: activation.  δ = ∂loss/∂z, which tints the neuron{which}."
        )
    # Everything is pinned in place, so neato only has to draw it.
    graph = style.blank_graph(legend, splines="false", outputorder="edgesfirst")
    graph.engine = "neato"
    graph.attr(layout="neato")
    across, down = (2.7, 1.3) if notes else (2.1, 0.62 if max(map(len, columns)) > 4 else 1.1)
    spots = [
        {n: (k * across, ((len(column) - 1) / 2 - row) * down) for row, n in enumerate(column)}
        for k, column in enumerate(columns)
    ]
    top = max(y for column in spots for _, y in column.values()) + (0.85 if notes else 0.65)
    for k, column in enumerate(spots):
        size = len(layers[k - 1]) if k else len(layers[0][0].w)
        heading = (
            [f"layer {k}", f"{size:,} × {layers[k - 1][0].kind}"] if k else ["input", f"{size:,}"]
        )
        _text(graph, f"h{k}", heading, (k * across, top))
        for n, spot in column.items():
            if n is None:
                _text(graph, f"gap{k}", [f"{size - _MOST_SHOWN + 1:,} more"], spot)
            else:
                lines, look = notes.card(k, n) if notes else _plain(k, n)
                graph.node(f"n{k}_{n}", dot_label(lines), pos=_pinned(spot), **look)
    _add_weights(graph, layers, spots)
    return graph


def _shown(size: int) -> list[int | None]:
    """The positions to draw, with None for the gap in a wide layer."""
    if size <= _MOST_SHOWN:
        return list(range(size))
    return [*range(_MOST_SHOWN // 2), None, *range(size - _MOST_SHOWN // 2 + 1, size)]


def _plain(k: int, n: int) -> tuple[list[str], dict[str, str]]:
    look = {"shape": "circle", "fixedsize": "true", "width": "0.5", "fontsize": "10"}
    if k:
        look |= {"fillcolor": style.DARK, "color": style.DARK, "fontcolor": style.WHITE}
    return [str(n) if k else f"x[{n}]"], look


def _add_weights(
    graph: Digraph, layers: list[list[Neuron]], spots: list[dict[int | None, tuple[float, float]]]
) -> None:
    for k, (before, after) in enumerate(pairwise(spots)):
        pairs = [(j, n) for n in after for j in before if j is not None and n is not None]
        scale = style.largest(w.data for neuron in layers[k] for w in neuron.w)
        for j, n in pairs:
            weight = layers[k][n].w[j].data
            size = style.share(weight, scale) ** 2
            look = {
                "penwidth": f"{0.5 + 2.8 * size:.2f}",
                "style": "dashed" if weight < 0 else "solid",
            }
            colour = style.tint(style.sign_colour(weight), 0.35 + 0.55 * size)
            graph.edge(f"n{k}_{j}", f"n{k + 1}_{n}", dir="none", color=colour, **look)
            if len(pairs) <= _MOST_NUMBERED:
                (x0, y0), (x1, y1) = before[j], after[n]
                spot = (x0 + 0.64 * (x1 - x0), y0 + 0.64 * (y1 - y0))
                _text(graph, f"w{k}_{j}_{n}", [number(weight)], spot, size="10")


def _text(
    graph: Digraph, name: str, lines: list[str], spot: tuple[float, float], size: str = "12"
) -> None:
    look = {
        "fillcolor": style.WHITE,
        "color": style.WHITE,
        "fontcolor": style.DARK,
        "fontsize": size,
    }
    look |= {"width": "0", "height": "0", "margin": "0.03,0.01"}
    graph.node(name, dot_label(lines), pos=_pinned(spot), **look)


def _pinned(spot: tuple[float, float]) -> str:
    return f"{spot[0]:.3f},{spot[1]:.3f}!"


class _Readings:
    """z, a and δ of each neuron for one sample of a loss."""

    def __init__(self, layers: list[list[Neuron]], loss: Value, sample: int) -> None:
        self.tape = tape = Tape(loss)
        self.grads = defaultdict(float, float_sweep(tape).totals)
        self.layers = layers
        runs = [[self._sums(neuron) for neuron in layer] for layer in layers]
        self.count = max(len(sums) for layer in runs for sums in layer)
        if not self.count:
            raise ValueError("this loss was not computed with this model")
        if not 0 <= sample < self.count:
            raise ValueError(f"sample {sample} is out of range: the loss has {self.count}")
        self.z = [
            [sums[sample] if len(sums) == self.count else None for sums in layer] for layer in runs
        ]
        self.scale = style.largest(
            self.grads[i] for layer in self.z for i in layer if i is not None
        )

    def _sums(self, neuron: Neuron) -> list[int]:
        """The neuron's weighted sum in each sample."""
        tape, weights = self.tape, tuple(map(self.tape.index.get, neuron.w))
        sums = tape.weighted_sums.get(tape.index.get(neuron.b, -1), [])
        return [i for i in sums if split_dot(tape.inputs[i])[0] == weights]

    def card(self, k: int, n: int) -> tuple[list[str], dict[str, str]]:
        if k == 0:
            i = next((i for i in self.z[0] if i is not None), None)
            x = "?" if i is None else number(split_dot(self.tape.operands[i])[1][n])
            return [f"x[{n}] = {x}"], {}
        i = self.z[k - 1][n]
        if i is None:
            return ["not in the loss"], {}
        a = (
            self.tape.consumers[i][0]
            if self.layers[k - 1][n].nonlin and self.tape.consumers[i]
            else i
        )
        z, activation, delta = self.tape.values[i], self.tape.values[a], self.grads[i]
        fill, outline = style.card_colours(delta, self.scale)
        lines = [
            f"z = {number(z)}",
            f"a = {number(activation)}",
            f"δ = {number(delta, signed=True)}",
        ]
        return lines, {"fillcolor": fill, "color": outline, "width": "1.15"}
