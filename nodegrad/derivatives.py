"""Derivatives of a function of numbers and arrays, in the form that `scipy.optimize` wants."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.arrays import NodeArray
from nodegrad.arrays.packing import Packing, is_nested, packed
from nodegrad.engine import Value, functions, ops
from nodegrad.engine.apply import apply
from nodegrad.engine.guard import require_recorded
from nodegrad.engine.modes import escape, is_recording, with_grad
from nodegrad.engine.node import holds_nodes, numbers_of
from nodegrad.engine.numbers import is_number
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.engine.scopes import Scope, enclosing, in_any_scope, scopes
from nodegrad.graph.gradients import as_node, node_gradients
from nodegrad.graph.jacobians import float_jacobian
from nodegrad.graph.tape import Tape

Array = NDArray[Any]
Function = Callable[..., Any]
Shape = tuple[int, ...]

_MOST_NESTINGS = 16


def value_and_grad(f: Function, jit: bool = False, *, argnum: int = 0) -> Function:
    """A function of `(x, *args)` that returns f's value and its gradient in x.

    `x` is a number or a 1-D array, which `f` gets as a node or an array of nodes. A 2-D `x` is a
    batch, one point a row. A dict or a list of arrays of any shape gives a gradient nested alike.

    jit:    record f once, and run it as native code
    argnum: which of f's arguments is x

    The results are floats. Given nodes, or inside another derivative, they are nodes.
    """
    return _ValueAndGrad(f, jit, argnum)


def jacobian(f: Function, jit: bool = False, *, argnum: int = 0) -> Function:
    """As `value_and_grad`, for the matrix of partial derivatives: a row for each result of f."""
    return _Derivative(f, jit, argnum)


def hessian(f: Function, jit: bool = False, *, argnum: int = 0) -> Function:
    """As `value_and_grad`, for the matrix of second derivatives."""
    return _Hessian(f, jit, argnum)


class _Derivative:
    """Computes, for each point, a flat row: the results if `with_values`, then their partials."""

    with_values = False

    def __init__(self, f: Function, jit: bool, argnum: int = 0) -> None:
        if not callable(f):
            raise TypeError(f"this takes a function, not {type(f).__name__}; for a node, use grad")
        if not isinstance(argnum, int) or argnum < 0:
            raise ValueError(f"argnum is one position, counted from 0, not {argnum!r}")
        self.f, self.jit, self.argnum = f, jit, argnum
        self.by_nesting: dict[Packing, _Derivative] = {}
        self.compiled = None
        if jit:
            from nodegrad.compiler.derivatives import Compiled

            self.compiled = Compiled(f, self.results, self.eagerly, self.with_values)

    def __reduce__(self) -> Any:
        return type(self), (self.f, self.jit, self.argnum)

    def __call__(self, x: Any, *args: Any, **named: Any) -> Any:
        if self.argnum:
            others = [x, *args]
            if len(others) <= self.argnum:
                raise TypeError(f"argnum is {self.argnum}, but there are {len(others)} argument(s)")
            x, args = others.pop(self.argnum), tuple(others)
        if type(x) is not np.ndarray and is_nested(x):
            flat, packing = packed(x)
            return self.nested(self._of_flat(packing)(flat, *args, **named), packing)
        x, found = _as_points(x), None
        if self.compiled and not x.dtype.hasobject and not (scopes and in_any_scope()):
            found = self.compiled(x, args, named)
        if found is None and x.ndim < 2:
            found = self.eagerly(x, args, named)
        elif found is None:
            shapes, rows = zip(*(self.eagerly(point, args, named) for point in x), strict=True)
            if len(set(shapes)) > 1:
                raise ValueError("f must return the same number of results at every point")
            found = shapes[0], np.stack(rows)
        return self.unpack(*found, x)

    def _of_flat(self, packing: Packing) -> _Derivative:
        """The same derivative of f as a function of one vector."""
        if (found := self.by_nesting.get(packing)) is None:
            found = type(self)(
                functools.partial(_of_packed, self.f, packing, self.argnum), self.jit
            )
            self.by_nesting = dict([*self.by_nesting.items(), (packing, found)][-_MOST_NESTINGS:])
        return found

    def nested(self, found: Any, packing: Packing) -> Any:
        return packing.unpacked(found)

    def unpack(self, shape: Shape, flat: Array, x: Array) -> Any:
        partials = flat.reshape(x.shape[:-1] + shape + x.shape[-1:])
        return partials if partials.ndim else partials.item()

    def results(self, x: Any, args: Any, named: Any) -> Array:
        """What is to be differentiated, as an array of nodes and numbers."""
        results = np.asarray(_called(self.f, self.argnum, x, args, named), dtype=object)
        if not results.size:
            raise ValueError("f returned no results")
        require_recorded(*(out for out in results.flat if isinstance(out, Value)))
        variables = x.tolist() if isinstance(x, np.ndarray) else [x]
        if any(scope.compared_nan for scope in enclosing(variables[:1])):
            point = np.reshape(numbers_of(variables), np.shape(x))[()]
            nan = functions.sum(variables) * np.nan  # and so are all its derivatives
            is_nan = self._nans_on_floats(point, args, named)
            results = np.where(is_nan, np.array(nan * nan), results)
        return results

    def _nans_on_floats(self, point: Any, args: Any, named: Any) -> Any:
        """On a plain array of nodes, `np.maximum` drops a NaN that on floats it keeps."""
        try:
            with np.errstate(all="ignore"):
                found = np.asarray(_called(self.f, self.argnum, point, args, named), dtype=object)
            return np.isnan(numbers_of(found.flat)).reshape(found.shape)
        except (*NO_ANSWER, AttributeError):  # f needs nodes, or refuses the NaN
            return True

    def eagerly(self, point: Array, args: Any, named: Any) -> tuple[Shape, Array]:
        if not point.dtype.hasobject and np.isnan(point).any():
            raise ValueError("x holds NaN")
        may_give_nodes = is_recording()
        # Each derivative has variables of its own, even where x is a node that f also closes over.
        variables = with_grad(lambda: list(map(_variable, point.ravel().tolist())))
        scope = Scope(set(variables), like_numpy=True)

        def differentiate() -> tuple[Shape, Array]:
            results = self.results(_array(variables) if point.ndim else variables[0], args, named)
            outputs = results.ravel().tolist()
            is_inner = len(scopes) > 1 and enclosing(outputs) not in ([], [scope])
            if may_give_nodes and (is_inner or holds_nodes([point, *args, *named.values()])):
                roots = [as_node(out, variables[0]) for out in outputs]
                rows = node_gradients(Tape(*roots, leaves=variables), variables)
                return results.shape, _array(roots * self.with_values + list(chain(*rows)))
            escape("calls a derivative function, which gives plain numbers")
            values, matrix = numbers_of(outputs), float_jacobian(outputs, variables)
            return results.shape, np.append(values, matrix) if self.with_values else matrix.ravel()

        return with_grad(lambda: scope.run(differentiate))

    def one_result(self, x: Any, args: Any, named: Any) -> Any:
        results = _Derivative.results(self, x, args, named)
        if results.size != 1:
            raise ValueError(
                f"f must return one number, not {results.size}: sum them, or use jacobian"
            )
        return results.item()


class _ValueAndGrad(_Derivative):
    with_values = True

    def results(self, x: Any, args: Any, named: Any) -> Array:
        return _array([self.one_result(x, args, named)])

    def nested(self, found: Any, packing: Packing) -> Any:
        return found[0], packing.unpacked(found[1])

    def unpack(self, shape: Shape, flat: Array, x: Array) -> Any:
        if x.ndim == 2:
            return flat[:, 0], flat[:, 1:]
        return flat.item(0), flat[1:] if x.ndim else flat.item(1)


class _Hessian(_Derivative):
    """The Jacobian of the gradient."""

    def results(self, x: Any, args: Any, named: Any) -> Array:
        variables = np.ravel(x).tolist()
        root = as_node(self.one_result(x, args, named), variables[0])
        (gradient,) = node_gradients(Tape(root, leaves=variables), variables)
        return _array(gradient).reshape(np.shape(x))

    def nested(self, found: Any, packing: Packing) -> Any:
        return packing.unpacked(found, 0, packing.unpacked)


def _called(f: Function, argnum: int, x: Any, args: Any, named: Any) -> Any:
    return f(*args[:argnum], x, *args[argnum:], **named)


def _of_packed(f: Any, packing: Packing, argnum: int, x: Any, /, *args: Any, **named: Any) -> Any:
    return _called(f, argnum, packing.unpacked(x), args, named)


def _variable(x: Any) -> Any:
    return apply(ops.POS, [x]) if isinstance(x, Value) else Value(x)


def _array(items: Sequence[Any]) -> Array:
    return np.fromiter(items, dtype=object, count=len(items)).view(NodeArray)


def _as_points(x: Any) -> Array:
    """An array of floats, or of objects if there are nodes among them."""
    points = np.asarray(x)
    if points.dtype != np.float64:
        if points.dtype.kind not in "biufO":
            raise TypeError(f"x must hold real numbers, not {points.dtype}")
        if not points.dtype.hasobject or all(map(is_number, points.flat)):
            points = points.astype(float)
    if points.ndim > 2 or not points.size:
        raise ValueError(
            f"x is a number, a vector or a batch of vectors, not of shape {points.shape}: "
            "put any other array in a list or a dict"
        )
    return points
