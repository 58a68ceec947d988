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
from nodegrad.arrays.tables import Form, as_table
from nodegrad.compiler.eager_rows import over_rows
from nodegrad.compiler.tracing.stand_ins import as_sample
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


def value_and_grad(
    f: Function, jit: bool = False, *, argnum: int = 0, rows: Any = None
) -> Function:
    """A function of `(x, *args)` that returns f's value and its gradient in x.

    `x` is a number or a 1-D array, which `f` gets as a node or an array of nodes. A 2-D `x` is a
    batch, one point a row. A dict or a list of arrays of any shape gives a gradient nested alike.

    jit:    record f once, and run it as native code
    argnum: which of f's arguments is x
    rows:   tables such as (X, y). f(x, *row, *args) is written for one row, and this gives the sum.

    The results are floats. Given nodes, or inside another derivative, they are nodes.
    """
    return _ValueAndGrad(f, jit, argnum, rows)


def jacobian(f: Function, jit: bool = False, *, argnum: int = 0, rows: Any = None) -> Function:
    """As `value_and_grad`, for the matrix of partial derivatives: a row for each result of f.

    With `rows`, the results for each row of data are not summed, but follow each other.
    """
    return _Derivative(f, jit, argnum, rows)


def hessian(f: Function, jit: bool = False, *, argnum: int = 0, rows: Any = None) -> Function:
    """As `value_and_grad`, for the matrix of second derivatives."""
    return _Hessian(f, jit, argnum, rows)


class _Rows:
    """A copy of the user's tables, so that eager and native code see the same all through."""

    def __init__(self, rows: Any) -> None:
        if hasattr(rows, "columns"):  # each keeps its own type
            rows = [column for _, column in rows.items()]
        if not isinstance(rows, (tuple, list)) or not rows:
            raise TypeError("rows is a tuple of tables, such as (X, y) or (t,), or a DataFrame")
        tables, self.forms = zip(
            *(as_table(x, f"rows[{k}]") for k, x in enumerate(rows)), strict=True
        )
        if len(lengths := list(dict.fromkeys(map(len, tables)))) > 1:
            raise ValueError(f"the tables in rows must be equally long, not {lengths}")
        self.tables, self.numbers = [table.copy() for table in tables], np.arange(lengths[0])


class _Derivative:
    """Computes, for each point, a flat row: the results if `with_values`, then their partials."""

    with_values = is_summed = False

    def __init__(self, f: Function, jit: bool, argnum: int = 0, rows: Any = None) -> None:
        if not callable(f):
            raise TypeError(f"this takes a function, not {type(f).__name__}; for a node, use grad")
        if not isinstance(argnum, int) or argnum < 0:
            raise ValueError(f"argnum is one position, counted from 0, not {argnum!r}")
        self.f, self.jit, self.argnum = f, jit, argnum
        self.by_nesting: dict[Packing, _Derivative] = {}
        if argnum and rows is not None:
            raise ValueError("with rows, x is f's first argument, so argnum must be 0")
        self.rows = rows if rows is None or type(rows) is _Rows else _Rows(rows)
        if self.rows:
            on_rows = functools.partial(_on_rows, f, self.rows.forms, self.is_summed)
            self.of_rows = type(self)(on_rows, jit=False)
        self.compiled: Any = None
        if jit:
            from nodegrad.compiler.derivatives import AtPoints, OverRows

            if self.rows:
                self.compiled = OverRows(f, self.of_rows, self.rows.tables, self.is_summed)
            else:
                self.compiled = AtPoints(f, type(self)(f, False, argnum))

    def __reduce__(self) -> Any:
        return type(self), (self.f, self.jit, self.argnum, self.rows)

    def __call__(self, x: Any, *args: Any, **named: Any) -> Any:
        if self.argnum:
            others = [x, *args]
            if len(others) <= self.argnum:
                raise TypeError(f"argnum is {self.argnum}, but there are {len(others)} argument(s)")
            x, args = others.pop(self.argnum), tuple(others)
        if type(x) is not np.ndarray and is_nested(x):
            flat, packing = packed(x)
            return self.nested(self._of_flat(packing)(flat, *args, **named), packing)
        x = _as_points(x)
        found: Any = None
        is_native = self.compiled and not x.dtype.hasobject and not (scopes and in_any_scope())
        if is_native and not self.rows:
            found = self.compiled.run(x, (x.ndim, x.shape[-1:]), args, named)
        if found is None and x.ndim < 2:
            found = self._at(x, args, named, is_native)
        elif found is None:
            shapes, rows = zip(*(self._at(p, args, named, is_native) for p in x), strict=True)
            if len(set(shapes)) > 1:
                raise ValueError("f must return the same number of results at every point")
            found = shapes[0], np.stack(rows)
        return self.unpack(found[0], found[1], x)

    def _at(self, point: Array, args: Any, named: Any, is_native: bool) -> tuple[Shape, Array]:
        if not self.rows:
            return self.eagerly(point, args, named)
        job = point, self.rows.numbers
        found = is_native and self.compiled.run(job, point.shape, args, named)
        return found or over_rows(self.of_rows, self.rows.tables, *job, args, named, self.is_summed)

    def _of_flat(self, packing: Packing) -> _Derivative:
        """The same derivative of f as a function of one vector."""
        if (found := self.by_nesting.get(packing)) is None:
            found = type(self)(
                functools.partial(_of_packed, self.f, packing, self.argnum), self.jit, 0, self.rows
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
    with_values = is_summed = True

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

    is_summed = True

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


def _on_rows(
    f: Any, forms: Any, is_summed: bool, x: Any, rows: Any, /, *args: Any, **named: Any
) -> Any:
    def sample(row: list[Any], form: Form) -> Any:
        return as_sample(row, form)[0] if form.shape == () else as_sample(row, form)

    results = [f(x, *map(sample, row, forms), *args, **named) for row in rows]
    if not is_summed:
        return results
    if any(np.size(result) != 1 for result in results if not isinstance(result, Value)):
        raise ValueError("f must return one number for a row: sum them, or use jacobian")
    return functions.sum(y if isinstance(y, Value) else np.asarray(y).item() for y in results)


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
