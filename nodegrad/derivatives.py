"""Derivatives of a function of a number or a vector, in the form that `scipy.optimize` wants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.engine import Value, functions
from nodegrad.engine.gradients import grad, keep_only_paths_to
from nodegrad.engine.modes import escape, special, with_grad
from nodegrad.engine.tape import Tape
from nodegrad.engine.value import numbers_of

Array = NDArray[np.float64]


def value_and_grad(f: Callable[..., Any], jit: bool = False) -> Callable[..., Any]:
    """A function of `(x, *args)` that returns f's value and its gradient in x.

    `x` is a number or a 1-D array, which `f` gets as a node or an array of nodes. A 2-D `x` is a
    batch, one point a row. With `jit=True`, f is recorded once and runs as native code.
    """
    return _ValueAndGrad(f, jit)


def jacobian(f: Callable[..., Any], jit: bool = False) -> Callable[..., Any]:
    """As `value_and_grad`, for the matrix of slopes: a row for each result of f."""
    return _Derivative(f, jit)


def hessian(f: Callable[..., Any], jit: bool = False) -> Callable[..., Any]:
    """As `value_and_grad`, for the matrix of second derivatives."""
    return _Hessian(f, jit)


class _Derivative:
    """Computes, for each point, a flat row: the results if `with_values`, then their slopes."""

    with_values = False

    def __init__(self, f: Callable[..., Any], jit: bool) -> None:
        if not callable(f):
            raise TypeError(f"this takes a function, not {type(f).__name__}; for a node, use grad")
        self.f, self.jit = f, jit
        self.compiled = None
        if jit:
            from nodegrad.jit.compiled import Compiled

            self.compiled = Compiled(f, self.results, self.eagerly, self.with_values)

    def __reduce__(self) -> Any:
        return type(self), (self.f, self.jit)

    def __call__(self, x: Any, *args: Any, **named: Any) -> Any:
        if special:
            escape("calls a derivative function, which gives plain numbers")
        x = _as_points(x)
        if self.compiled:
            shape, flat = self.compiled(x, args, named)
        elif x.ndim < 2:
            shape, flat = self.eagerly(x, args, named)
        else:
            shapes, rows = zip(*(self.eagerly(point, args, named) for point in x), strict=True)
            if len(set(shapes)) > 1:
                raise ValueError("f must return the same number of results at every point")
            shape, flat = shapes[0], np.array(rows)
        return self.unpack(flat, shape, x)

    def unpack(self, flat: Array, shape: tuple[int, ...], x: Array) -> Any:
        slopes = flat.reshape(x.shape[:-1] + shape + x.shape[-1:])
        return slopes if slopes.ndim else float(slopes)

    def results(self, x: Any, args: Any, named: Any) -> NDArray[Any]:
        """What is to be differentiated, as an array of nodes and numbers."""
        results = np.asarray(self.f(x, *args, **named), dtype=object)
        if not results.size:
            raise ValueError("f returned no results")
        return results

    def eagerly(self, point: Array, args: Any, named: Any) -> tuple[tuple[int, ...], Array]:
        if np.isnan(point).any():
            raise ValueError("x holds NaN")
        leaves = [Value(number) for number in point.ravel().tolist()]
        with with_grad():
            results = self.results(_array(leaves) if point.ndim else leaves[0], args, named)
            outputs = results.ravel().tolist()
            values = numbers_of(outputs)
            slopes = grad(outputs[0], leaves) if len(outputs) == 1 else _slopes(outputs, leaves)
        return results.shape, np.append(values, slopes) if self.with_values else np.ravel(slopes)

    def one_result(self, x: Any, args: Any, named: Any) -> Any:
        results = np.asarray(self.f(x, *args, **named), dtype=object)
        if results.size != 1:
            raise ValueError(
                f"f must return one number, not {results.size}: sum them, or use jacobian"
            )
        return results.item()


class _ValueAndGrad(_Derivative):
    with_values = True

    def results(self, x: Any, args: Any, named: Any) -> NDArray[Any]:
        return _array([self.one_result(x, args, named)])

    def unpack(self, flat: Array, shape: tuple[int, ...], x: Array) -> Any:
        if x.ndim == 2:
            return flat[:, 0], flat[:, 1:]
        return flat.item(0), flat[1:] if x.ndim else flat.item(1)


class _Hessian(_Derivative):
    """The Jacobian of the gradient."""

    def results(self, x: Any, args: Any, named: Any) -> NDArray[Any]:
        leaves = [x] if isinstance(x, Value) else x.tolist()
        gradient = grad(self.one_result(x, args, named), leaves, create_graph=True)
        return _array(gradient).reshape(() if isinstance(x, Value) else -1)


def _array(items: list[Any]) -> NDArray[Any]:
    return np.fromiter(items, dtype=object, count=len(items))


def _as_points(x: Any) -> Array:
    points = np.asarray(x)
    if points.dtype != np.float64:
        if points.dtype.kind not in "biufO":
            raise TypeError(f"x must hold real numbers, not {points.dtype}")
        points = points.astype(float)
    if points.ndim > 2 or not points.size:
        raise ValueError(
            f"x is a number, a vector or a batch of vectors, not of shape {points.shape}"
        )
    return points


def _slopes(outputs: list[Any], leaves: list[Value]) -> Array:
    """The Jacobian, in one sweep of the graph from whichever end has fewer nodes."""
    tape = Tape(functions.sum([Value(0.0), *outputs]))
    sources = [tape.index.get(leaf) for leaf in leaves]
    sinks = [tape.index.get(out) if isinstance(out, Value) else None for out in outputs]
    keep_only_paths_to(tape, sources)
    edges = [
        (j, i, slope)
        for i, (op, inputs) in enumerate(zip(tape.ops[:-1], tape.inputs, strict=False))
        if op and inputs.count(None) < len(inputs)
        for j, slope in zip(inputs, tape.slopes(i), strict=True)
        if j is not None and (slope or not op.flat)
    ]
    with np.errstate(all="ignore"):
        if len(sources) <= len(sinks):
            matrix = _sweep(edges, sources, sinks)
        else:
            matrix = _sweep([(i, j, slope) for j, i, slope in reversed(edges)], sinks, sources).T
    for row in np.flatnonzero(~np.isfinite(matrix).all(axis=1)):
        matrix[row] = grad(outputs[row], leaves)  # which knows what to do about infinities
    return matrix


def _sweep(
    edges: list[tuple[int, int, float]], starts: list[int | None], ends: Iterable[int | None]
) -> Array:
    """Carry a unit vector from each start along the edges. Returns what arrives at each end."""
    nothing = np.zeros(len(starts))
    held: dict[int | None, Any] = {}
    for k, start in enumerate(starts):
        if start is not None:
            held.setdefault(start, nothing.copy())[k] = 1.0
    uses = Counter([*ends, *(tail for tail, _, _ in edges)])
    for tail, head, slope in edges:
        if tail in held:
            held[head] = held.get(head, 0.0) + slope * held[tail]
            uses[tail] -= 1
            if not uses[tail]:
                del held[tail]
    return np.array([held.get(end, nothing) for end in ends])
