"""Small linear algebra, as the textbook algorithms on nodes. A matrix is a list of rows."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nodegrad.arrays.elements import Array, Function, compare, implements, is_surely, objects, plain
from nodegrad.engine import functions, ops
from nodegrad.engine.apply import apply
from nodegrad.engine.functions import NODES

Matrix = list[list[Any]]


def _less(x: Any, weights: Sequence[Any], others: Sequence[Any]) -> Any:
    return x - functions.dot(weights, others) if weights else x


def _factor(rows: Matrix) -> tuple[Matrix, Any, bool]:
    """LU with partial pivoting, in one matrix. Columns past the square are carried along.

    Also the sign of the row exchanges, and whether it had to stop at a pivot of 0.
    """
    rows, sign = [row.copy() for row in rows], 1.0
    for k in range(len(rows)):
        above = [row[k] for row in rows[:k]]
        for row in rows[k:]:
            row[k] = _less(row[k], row[:k], above)
        for i in range(k + 1, len(rows)):
            swap = compare(operator.gt, abs(rows[i][k]), abs(rows[k][k]))
            pairs = list(zip(rows[i], rows[k], strict=True))
            rows[k] = [NODES.where(swap, x, y) for x, y in pairs]
            rows[i] = [NODES.where(swap, y, x) for x, y in pairs]
            sign = NODES.where(swap, -sign, sign)
        pivot = rows[k]
        if is_surely(compare(operator.eq, pivot[k], 0.0)):
            return rows, sign, True
        for j in range(k + 1, len(pivot)):
            pivot[j] = _less(pivot[j], pivot[:k], [row[j] for row in rows[:k]])
        for row in rows[k + 1 :]:
            row[k] = row[k] / pivot[k]
    return rows, sign, False


def _solve(a: Matrix, b: Matrix) -> Matrix:
    rows, _, is_singular = _factor([left + right for left, right in zip(a, b, strict=True)])
    if is_singular:
        raise np.linalg.LinAlgError("Singular matrix")
    size, x = len(a), [row[len(a) :] for row in rows]
    for k in reversed(range(size)):
        below = [[row[j] for row in x[k + 1 :]] for j in range(len(x[k]))]
        pairs = zip(x[k], below, strict=True)
        x[k] = [_less(y, rows[k][k + 1 : size], known) / rows[k][k] for y, known in pairs]
    return x


def _det(a: Matrix) -> Any:
    rows, sign, is_singular = _factor(a)
    if is_singular:  # the determinant still has derivatives
        return _det_without_division(a)
    return apply(ops.PROD, [sign, *(row[k] for k, row in enumerate(rows))])


def _det_without_division(a: Matrix) -> Any:
    """R. S. Bird's algorithm."""
    x, size, columns = a, len(a), list(zip(*a, strict=True))
    for _ in range(size - 1):
        diagonal = [row[k] for k, row in enumerate(x)]
        upper = [[-functions.sum(diagonal[k + 1 :]), *row[k + 1 :]] for k, row in enumerate(x)]
        x = [[functions.dot(row, c[k:]) for c in columns] for k, row in enumerate(upper)]
    return x[0][0] if size % 2 else -x[0][0]


def _slogdet(a: Matrix) -> list[Any]:
    rows, sign, is_singular = _factor(a)
    if is_singular:
        return [0.0, NODES.log(abs(_det_without_division(a)))]
    pivots = [row[k] for k, row in enumerate(rows)]
    sign = apply(ops.PROD, [sign, *map(NODES.sign, pivots)])
    return [sign, functions.sum(NODES.log(abs(x)) for x in pivots)]


def _cholesky(a: Matrix) -> Matrix:
    """As NumPy's does, it reads the lower triangle alone."""
    lower: Matrix = []
    for i, given in enumerate(a):
        row: list[Any] = []
        for j in range(i):
            row.append(_less(given[j], row, lower[j][:j]) / lower[j][j])
        square = _less(given[i], row, row)
        if is_surely(compare(operator.le, square, 0.0)):
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        lower.append([*row, NODES.sqrt(square), *[0.0] * (len(a) - 1 - i)])
    return lower


def _each_matrix(function: Function, shape: Sequence[int], *stacks: Array) -> Array:
    """`shape` is that of one result."""
    if stacks[0].ndim < 2 or stacks[0].shape[-1] != stacks[0].shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in stacks))
    whole = [np.broadcast_to(x, batch + x.shape[-2:]) for x in stacks]
    results = (function(*(x[k].tolist() for x in whole)) for k in np.ndindex(batch))
    return objects((x for found in results for x in np.array(found, object).flat), [*batch, *shape])


@implements("linalg.solve")
def solve(a: Any, b: Any) -> Array:
    a, b = plain(a), plain(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]  # type: ignore[no-any-return]
    if b.shape[-2:-1] != a.shape[-1:]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} are not aligned for solve")
    return _each_matrix(_solve, b.shape[-2:], a, b)


@implements("linalg.inv")
def inv(a: Any) -> Array:
    return solve(a, np.eye(math.prod(np.shape(a)[-1:])))  # type: ignore[no-any-return]


@implements("linalg.det")
def det(a: Any) -> Array:
    return _each_matrix(_det, (), plain(a))


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


@implements("linalg.slogdet")
def slogdet(a: Any) -> SlogdetResult:
    both = _each_matrix(_slogdet, (2,), plain(a))
    return SlogdetResult(both[..., 0], both[..., 1])


@implements("linalg.cholesky")
def cholesky(a: Any, *, upper: bool = False) -> Any:
    if upper:
        return cholesky(plain(a).mT).mT
    return _each_matrix(_cholesky, np.shape(a)[-2:], plain(a))
