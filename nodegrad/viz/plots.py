"""Plots of training and of finite differences. Each draws on the `ax` given, and returns it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from nodegrad.arrays.tables import as_table
from nodegrad.engine import Value
from nodegrad.engine.modes import no_grad
from nodegrad.engine.primitives import one_by_one
from nodegrad.graph.gradients import grad
from nodegrad.nn import History, Module
from nodegrad.nn.layers import layers_of
from nodegrad.viz.style import GREEN, GREY, INK, NEGATIVE, POSITIVE, PURPLE, YELLOW, tint

_COLOURS = (NEGATIVE, POSITIVE, GREEN, PURPLE, YELLOW, INK, "#56B4E9", GREY)
_MARKERS = "os^Dv<>P"


def plot_loss(history: Any, ax: Any = None) -> Any:
    """The cost at each epoch, of one `History` or list of costs, or of several by name."""
    ax = _axes(ax)
    runs = history if isinstance(history, Mapping) else {"training": history}
    runs = {k: run if isinstance(run, History) else History(list(run)) for k, run in runs.items()}
    for (name, run), colour in zip(runs.items(), cycle(_COLOURS)):
        ax.plot(np.arange(len(run.loss)) + 1, run.loss, color=colour, label=name)
        if run.val_loss:
            label = f"{name}, validation" if run is not history else "validation"
            ax.plot(np.arange(len(run.loss)) + 1, run.val_loss, "--", color=colour, label=label)
    if all(min(run.loss + run.val_loss, default=0) > 0 for run in runs.values()):
        ax.set_yscale("log")
    ax.set(xlabel="epoch", ylabel="cost")
    ax.legend(frameon=False)
    return ax


def plot_boundary(
    model: Module, X: Any, y: Any, ax: Any = None, threshold: float | None = None
) -> Any:
    """The class that a model of two features gives each point of the plane, under the data.

    One output is split at `threshold`: by default midway between the two labels, at 0 or at 0.5,
    whichever gets most of the data right.
    """
    (points, _), (labels, _) = as_table(X, "X", False), as_table(y, "y", False)
    if len(points) != len(labels):
        raise ValueError(f"X has {len(points)} rows, but y has {len(labels)}")
    if points.shape[1] != 2:
        raise ValueError(f"a boundary is drawn for 2 features, and X has {points.shape[1]}")
    labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)
    margin = 0.1 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    across, up = np.meshgrid(*np.linspace(points.min(0) - margin, points.max(0) + margin, 250).T)
    outputs = model.predict(np.column_stack([across.ravel(), up.ravel()]))
    if outputs.ndim == 1:
        classes = sorted(set(labels.tolist()))
        if len(classes) > 2:
            raise ValueError(f"one output can split two classes, and y has {len(classes)}")
        if threshold is None:
            scores, upper = model.predict(points), labels == classes[-1]
            candidates = (float(np.mean(classes)), 0.0, 0.5)
            threshold = max(candidates, key=lambda t: np.mean((scores > t) == upper))
        outputs = np.column_stack([np.full_like(outputs, threshold), outputs])
    else:
        classes = list(range(outputs.shape[1]))

    ax = _axes(ax)
    for k, name, colour, marker in zip(
        range(outputs.shape[1]), classes, cycle(_COLOURS), cycle(_MARKERS)
    ):
        lead = (outputs[:, k] - np.delete(outputs, k, axis=1).max(axis=1)).reshape(across.shape)
        ax.contourf(across, up, lead, levels=[0, np.inf], colors=[tint(colour, 0.2)])
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, levels=[0], colors=INK, linewidths=1)
        look = {"color": colour, "marker": marker, "edgecolors": "white", "zorder": 3}
        ax.scatter(*points[labels == name].T, label=f"class {name:g}", **look)
    first, second = getattr(X, "columns", ("x[0]", "x[1]"))
    ax.set(xlabel=first, ylabel=second)
    ax.legend()
    return ax


def plot_cost(
    cost: Callable[[], Any],
    first: Value,
    second: Value,
    path: Any = None,
    ax: Any = None,
    limits: Any = None,
) -> Any:
    """Contours of `cost()` as two parameters vary and the others stay put.

    path:   the (first, second) pairs that descent visited, or several such lists by name
    limits: ((low, high), (low, high)); by default, around the paths
    """
    named = path if isinstance(path, Mapping) else {} if path is None else {"descent": path}
    paths = {name: np.array(points, dtype=float) for name, points in named.items()}
    start = first.data, second.data
    if limits is None:
        seen = np.concatenate([[start], *paths.values()])
        margin = 0.25 * np.ptp(seen, axis=0).max() or 2.0
        limits = np.column_stack([seen.min(axis=0) - margin, seen.max(axis=0) + margin])

    def cost_at(a: float, b: float) -> float:
        first.data, second.data = a, b
        return _number(cost())

    across, up = np.meshgrid(*(np.linspace(low, high, 45) for low, high in limits))
    try:
        with no_grad():
            heights = one_by_one(cost_at, across, up)
    finally:
        first.data, second.data = start
    if not np.isfinite(heights).any():
        cost()  # fails everywhere, so let it say why

    ax = _axes(ax)
    levels = np.unique(np.nanquantile(heights, np.linspace(0.05, 0.98, 11) ** 2))
    lines = ax.contour(across, up, heights, levels=levels, colors=tint(GREY, 0.7), linewidths=0.8)
    ax.clabel(lines, fontsize=7, fmt="%.3g")
    for (name, points), colour, marker in zip(paths.items(), cycle(_COLOURS), cycle(_MARKERS)):
        # A path that swings far would cover the others, so it goes underneath.
        depth = 2 + 1 / (1 + np.ptp(points, axis=0).sum())
        look = {"color": colour, "marker": marker, "markersize": 3.5, "linewidth": 1}
        ax.plot(*points.T, label=name, zorder=depth, **look)
    ax.set(xlabel=first.label or "first", ylabel=second.label or "second")
    ax.set(xlim=limits[0], ylim=limits[1])
    if paths:
        ax.legend()
    return ax


def plot_slope(f: Callable[[Any], Any], x: float, step: float = 0.5, ax: Any = None) -> Any:
    """f's tangent at x beside the secant through x ± step, and the secant's error by step size.

    `ax` is a pair of axes. Given only one, it gets the error as an inset.
    """
    leaf = Value(x)
    result = f(leaf)
    y, (slope,) = _number(result), grad(result, [leaf])

    def curve(points: Any) -> Any:
        return one_by_one(lambda point: _number(f(Value(point))), points)

    ax = _pyplot().subplots(1, 2, figsize=(10, 4), layout="constrained")[1] if ax is None else ax
    left, right = ax if np.ndim(ax) else (ax, ax.inset_axes([0.6, 0.12, 0.37, 0.35]))
    for _ in range(60):  # until both ends of the secant are in f's domain
        if np.isfinite(curve(np.array([x - step, x + step]))).all():
            break
        step /= 2
    near, ends = np.linspace(x - 2 * step, x + 2 * step, 200), np.array([x - step, x + step])
    secant = np.diff(curve(ends))[0] / (2 * step)
    _axes(left).plot(near, curve(near), color=INK, label="f")
    left.plot(near, y + slope * (near - x), color=NEGATIVE, label=f"tangent, slope {slope:.4g}")
    left.plot(ends, curve(ends), "o--", color=POSITIVE, label=f"secant, slope {secant:.4g}")
    left.plot(x, y, "o", color=NEGATIVE)
    left.set(xlabel="x", ylabel="f(x)")
    left.legend(frameon=False)

    h = step * np.logspace(-14, 0, 85)
    one_sided, central = (curve(x + h) - y) / h, (curve(x + h) - curve(x - h)) / (2 * h)
    for name, slopes, look in (("one-sided", one_sided, GREEN), ("central", central, POSITIVE)):
        error = abs(slopes - slope)
        _axes(right).loglog(h, np.where(error > 0, error, np.nan), color=look, label=name)
    right.set(xlabel="step (left: rounding, right: curvature)", ylabel="error of the slope")
    right.legend(frameon=False)
    return ax


def plot_gradients(subject: Module | Sequence[Any], ax: Any = None) -> Any:
    """The size of `.grad` in each layer of a model, or at each step of a list of nodes.

    That shows where gradients vanish or explode. A step may itself be a list, as a state is.
    """
    is_model = isinstance(subject, Module)
    if isinstance(subject, Module):
        subject = [[w for neuron in layer for w in neuron.w] for layer in layers_of(subject)]
    grads = [np.array([x.grad for x in np.array(step, dtype=object).flat]) for step in subject]
    if not any(step.any() for step in grads):
        raise ValueError("there are no gradients (fit leaves them at 0): call loss.backward()")
    ax = _axes(ax)
    numbers = np.arange(len(grads)) + 1
    sizes = [math.hypot(*step) / len(step) ** 0.5 for step in grads]
    ax.bar(numbers, sizes, color=NEGATIVE, log=True)
    ax.locator_params(axis="x", integer=True)
    whose = "weights’ " * is_model
    ax.set(
        xlabel="layer" if is_model else "step", ylabel=f"root mean square of the {whose}gradients"
    )
    return ax


def _number(x: Any) -> float:
    return x.data if isinstance(x, Value) else float(x)


def _axes(ax: Any) -> Any:
    ax = _pyplot().subplots(layout="constrained")[1] if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: run `pip install matplotlib`") from error
    return pyplot
