"""Products of arrays, with one `dot` node for each result."""

from __future__ import annotations

import math
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nodegrad.arrays.elements import Array, Function, implements, objects, plain
from nodegrad.engine import functions
from nodegrad.engine.axes import reduce_along
from nodegrad.engine.fast_paths import dots


class _Factor(NamedTuple):
    """An array, and a name for each of its axes."""

    array: Array
    names: Sequence[Hashable]

    def arranged(self, sizes: dict[Hashable, int], *groups: Sequence[Hashable]) -> Array:
        """With one axis for each group of names. An axis of length 1 is repeated to fit."""
        order = [name for group in groups for name in group]
        turned = self.array.transpose([self.names.index(name) for name in order])
        whole = np.broadcast_to(turned, [sizes[name] for name in order])
        return whole.reshape([math.prod(sizes[name] for name in group) for group in groups])

    def summed(self, kept: Sequence[Hashable]) -> _Factor:
        axes = tuple(k for k, name in enumerate(self.names) if name not in kept)
        array = plain(reduce_along(functions.sum, self.array, axes, False)) if axes else self.array
        return _Factor(array, [name for name in self.names if name in kept])


def _contract(a: _Factor, b: _Factor, kept: Sequence[Hashable]) -> _Factor:
    """Multiply, and sum over the axes that are not kept."""
    a, b = a.summed([*kept, *b.names]), b.summed([*kept, *a.names])
    sizes = dict(zip(a.names, a.array.shape, strict=True))
    for name, size in zip(b.names, b.array.shape, strict=True):
        (sizes[name],) = np.broadcast_shapes(sizes.get(name, 1), size)
    batch = [name for name in a.names if name in b.names and name in kept]
    inner = [name for name in a.names if name not in kept]
    left, right = ([n for n in x.names if n not in y.names] for x, y in ((a, b), (b, a)))
    rows, columns = a.arranged(sizes, batch, left, inner), b.arranged(sizes, batch, right, inner)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    if inner:
        results = [out for pair in pairs for out in dots(*pair)]
    else:
        results = [x * y for xs, ys in pairs for (x,) in xs for (y,) in ys]
    names = [*batch, *left, *right]
    return _Factor(objects(results, [sizes[name] for name in names]), names)


def _product(factors: Sequence[_Factor], names: Sequence[Hashable]) -> Array:
    result = factors[0]
    for k, factor in enumerate(factors[1:], 2):
        later = (name for other in factors[k:] for name in other.names)
        result = _contract(result, factor, [*names, *later])
    result = result.summed(names)
    return result.array.transpose([result.names.index(name) for name in names])


def _require_fit(a: Array, b: Array, axes: Sequence[int], others: Sequence[int]) -> None:
    if not (a.ndim and b.ndim) or [a.shape[k] for k in axes] != [b.shape[k] for k in others]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} are not aligned for a product")


@implements("linalg.matmul")
def matmul(a: Any, b: Any) -> Array:
    a, b = plain(a), plain(b)
    _require_fit(a, b, [-1], [-min(b.ndim, 2)])
    left, right = ["row", "inner"][-a.ndim :], ["inner", "column"][: b.ndim]
    factors = [_Factor(x, [*range(2 - x.ndim, 0), *ends]) for x, ends in ((a, left), (b, right))]
    return _product(factors, [*range(2 - max(a.ndim, b.ndim), 0), *left[:-1], *right[1:]])


@implements("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = plain(a), plain(b)
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    mine, theirs = map(np.lib.array_utils.normalize_axis_tuple, pair, (a.ndim, b.ndim))
    if mine or theirs:
        _require_fit(a, b, mine, theirs)
    names = [mine[theirs.index(k)] if k in theirs else a.ndim + k for k in range(b.ndim)]
    kept = [name for name in (*range(a.ndim), *names) if name not in mine]
    return _product([_Factor(a, range(a.ndim)), _Factor(b, names)], kept)


@implements("dot")
def dot(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -min(np.ndim(b), 2)) if np.ndim(a) and np.ndim(b) else 0)


@implements("inner")
def inner(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


@implements("vdot")
def vdot(a: Any, b: Any) -> Any:
    return tensordot(plain(a).ravel(), plain(b).ravel(), 1)


@implements("einsum")
def einsum(*operands: Any, optimize: Any = False) -> Array:
    """Factors are multiplied from left to right."""
    subscripts, *arrays = operands
    if not isinstance(subscripts, str):
        raise TypeError('write the subscripts as text, as in "ij,j->i"')
    arrays = list(map(plain, arrays))
    _check_subscripts(subscripts, arrays)
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    spare = "".join(sorted(set(string.ascii_letters) - set(subscripts)))
    factors, most = [], 0
    for letters, array in zip(given.split(","), arrays, strict=True):
        count = array.ndim - len(letters.replace("...", ""))
        letters, most = letters.replace("...", spare[:count][::-1]), max(most, count)
        names = "".join(dict.fromkeys(letters))  # a letter that is repeated takes a diagonal
        places = np.einsum(f"{letters}->{names}", np.arange(array.size).reshape(array.shape))
        factors.append(_Factor(plain(array.ravel()[places]), list(names)))
    once = sorted(letter for letter, n in Counter(given).items() if n == 1 and letter.isalpha())
    wanted = wanted if arrow else "..." + "".join(once)
    return _product(factors, list(wanted.replace("...", spare[:most][::-1])))


def _check_subscripts(subscripts: str, arrays: Sequence[Array]) -> None:
    """NumPy's own errors, from arrays so small that it has nothing to compute."""
    np.einsum(subscripts, *(np.zeros([1] * array.ndim) for array in arrays))


def _vecdot(a: Any, b: Any, axis: int = -1) -> Any:
    a, b = (np.moveaxis(plain(x), axis, -1) for x in (a, b))
    return matmul(a[..., None, :], b[..., None])[..., 0, 0]


UFUNCS: dict[str, Function] = {
    "matmul": matmul,
    "vecdot": _vecdot,
    "matvec": lambda a, b: _vecdot(a, plain(b)[..., None, :]),
    "vecmat": lambda a, b: _vecdot(plain(a)[..., None], b, -2),
}
