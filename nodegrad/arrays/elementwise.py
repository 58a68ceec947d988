"""A ufunc's call over whole arrays, and the functions that choose element by element."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from nodegrad.arrays import products, reductions
from nodegrad.arrays.elements import Array, choose, compare, each, floats, implements, plain
from nodegrad.arrays.ufuncs import BY_OPERATOR, PREDICATES, on_elements
from nodegrad.engine.functions import NODES
from nodegrad.engine.modes import compiling
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op_function import FUNCTIONS


def run_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    if ufunc.__name__ in products.UFUNCS:
        return products.UFUNCS[ufunc.__name__](*inputs, **options)
    function = on_elements(ufunc)
    if ufunc.__name__ in PREDICATES and function and not compiling():
        numbers = map(floats, inputs)
        return getattr(ufunc, method)(*numbers, **options)
    if function and method == "reduce":
        return reductions.reduce(ufunc, function, plain(inputs[0]), **options)
    is_own_loop = not function or ufunc in BY_OPERATOR
    if function and not is_own_loop and method == "__call__":
        return each(function, *inputs)
    loop = np.frompyfunc(function, ufunc.nin, 1) if function and not is_own_loop else ufunc
    if method == "at":  # its second input is an index
        require_room(inputs[0])
        return loop.at(plain(inputs[0]), inputs[1], *map(plain, inputs[2:]))
    return getattr(loop, method)(*map(plain, inputs), **options)


def require_room(out: Array) -> None:
    if out.dtype != object:
        raise TypeError(
            "an array of plain numbers cannot take nodes, as `a += b` or out= would have it: write "
            "a = a + b, or start from np.zeros(shape, dtype=object)"
        )


def run_where(ufunc: np.ufunc, inputs: Sequence[Any], out: Array, where: Any) -> Any:
    """`out`, with the ufunc's results where `where` holds. Elsewhere it may have no value."""
    mask, *operands = np.broadcast_arrays(*map(plain, (where, *inputs, out)))[:-1]
    if mask.dtype == object:  # while compiling, so all are computed, but from harmless numbers
        harmless = [each(choose, mask, x, 0.5) for x in operands]
        return each(choose, mask, run_ufunc(ufunc, "__call__", harmless, {}), out)
    results, mask = out.astype(object), mask.astype(bool)
    results[mask] = run_ufunc(ufunc, "__call__", [x[mask] for x in operands], {})
    return results


@implements("where")
def where(condition: Any, *choices: Any) -> Any:
    mask = plain(condition if compiling() else floats(condition))
    if not choices:
        return np.nonzero(mask)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return each(choose, mask, *choices)


@implements("copyto")
def copyto(dst: Array, src: Any, casting: Any = None, where: Any = True) -> None:
    """`np.nansum` and its kin write with this."""
    plain(dst)[...] = plain(src) if where is True else each(NODES.where, where, src, dst)


@implements("select")
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = where(condition, choice, default)
    return default


@implements("clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = next(x for x in (a_min, min, -math.inf) if x is not None)
    high = next(x for x in (a_max, max, math.inf) if x is not None)

    def clipped(*xs: Any) -> Any:
        return np.clip(*xs).item() if all(map(is_number, xs)) else FUNCTIONS["clip"](*xs)

    return each(clipped, a, low, high)


@implements("round", "around")
def rounded(a: Any, decimals: int = 0) -> Any:
    scale = 10.0**decimals
    return each(lambda x: NODES.round(x * scale) / scale if decimals else NODES.round(x), a)


@implements("sinc")
def sinc(x: Any) -> Any:
    def of_one(x: Any) -> Any:
        angle = math.pi * x
        is_near = compare(operator.lt, abs(angle), 1e-4)
        far = NODES.where(is_near, 1.0, angle)
        return NODES.where(is_near, 1 - angle * angle / 6, NODES.sin(far) / far)

    return each(of_one, x)


@implements("nan_to_num")
def nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    tests = [(np.isnan, [x]), (np.equal, [x, math.inf]), (np.equal, [x, -math.inf])]
    masks = [run_ufunc(test, "__call__", inputs, {}) for test, inputs in tests]
    high = sys.float_info.max if posinf is None else posinf
    return select(masks, [nan, high, -sys.float_info.max if neginf is None else neginf], x)


@implements("linspace")
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = np.linspace(0, 1, num, endpoint)
    start, stop = np.broadcast_arrays(plain(start), plain(stop))
    return np.multiply.outer(1 - shares, start) + np.multiply.outer(shares, stop)
