"""What NumPy's and SciPy's elementwise functions mean for one element of each operand."""

from __future__ import annotations

import functools
import math
import operator
import sys
from typing import Any

import numpy as np

from nodegrad.arrays.elements import Function, choose, compare, is_true
from nodegrad.engine import Value, ops
from nodegrad.engine.apply import apply
from nodegrad.engine.fast_paths import unary
from nodegrad.engine.functions import NODES as m
from nodegrad.engine.modes import active_modes, compiling
from nodegrad.engine.node import number_of
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op_function import FUNCTIONS

# These never raise on floats, so NumPy's own loop over objects does, and is quickest.
BY_OPERATOR: dict[Any, Function] = {np.add: operator.add, np.subtract: operator.sub}
BY_OPERATOR |= {np.multiply: operator.mul, np.negative: operator.neg, np.positive: operator.pos}
BY_OPERATOR |= {np.absolute: abs}
OPERATORS = BY_OPERATOR | {np.divide: operator.truediv, np.power: operator.pow}
OPERATORS |= {np.remainder: operator.mod, np.floor_divide: operator.floordiv}

_OTHER_NAMES = {"fabs": "abs", "rint": "round", "float_power": "power", "gammaln": "lgamma"}
_OTHER_NAMES |= {"psi": "digamma", "expit": "sigmoid"}


def _test(test: Function) -> Function:
    return functools.partial(compare, test)


# These give bools.
PREDICATES: dict[str, Function] = {
    "less": _test(operator.lt),
    "less_equal": _test(operator.le),
    "greater": _test(operator.gt),
    "greater_equal": _test(operator.ge),
    "equal": _test(operator.eq),
    "not_equal": _test(operator.ne),
    "isnan": lambda x: compare(operator.ne, x, x),
    "isinf": lambda x: compare(operator.eq, abs(x), math.inf),
    "isfinite": lambda x: compare(operator.lt, abs(x), math.inf),
    "logical_and": lambda x, y: is_true(x) & is_true(y),
    "logical_or": lambda x, y: is_true(x) | is_true(y),
    "logical_xor": lambda x, y: is_true(x) ^ is_true(y),
    "logical_not": lambda x: ~is_true(x),
}


def _trunc(x: Any) -> Any:
    return m.sign(x) * m.floor(abs(x))


def _ignoring_nan(function: Function) -> Function:
    is_nan = PREDICATES["isnan"]
    return lambda x, y: function(m.where(is_nan(x), y, x), m.where(is_nan(y), x, y))


def _log_beta(a: Any, b: Any) -> Any:
    """The lgammas of a large argument would cancel, so Stirling's series gives their difference."""
    is_first = compare(operator.gt, a, b)
    large, small = m.where(is_first, a, b), m.where(is_first, b, a)
    is_far = compare(operator.gt, large, 100) & compare(operator.gt, a + b, 100)
    x, h = m.where(is_far, large, 100.0), m.where(is_far, small, 0.0)  # in the series' domain
    series = h - h * m.log(x + h) - (x - 0.5) * m.log1p(h / x)
    series = series + (_stirling_tail(x) - _stirling_tail(x + h))
    return m.lgamma(small) + m.where(is_far, series, m.lgamma(large) - m.lgamma(a + b))


def _stirling_tail(x: Any) -> Any:
    r = 1 / x
    return r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))


def _huber(delta: Any, x: Any) -> Any:
    is_near = compare(operator.le, abs(x), delta)
    return choose(is_near, 0.5 * x * x, delta * (abs(x) - 0.5 * delta))


def _maximum(x: Any, y: Any) -> Any:
    """Against 0 it is ReLU, which is quicker and reads better. They differ only at a tie."""
    node, other = (x, y) if type(x) is Value else (y, x)
    is_zero = type(other) in (int, float) and not other
    if is_zero and type(node) is Value and number_of(node) and not (active_modes and compiling()):
        return _relu(node)
    return apply(ops.MAXIMUM, (x, y))


def _minimum(x: Any, y: Any) -> Any:
    return apply(ops.MINIMUM, (x, y))


_relu = unary(FUNCTIONS["relu"].op)
COMPOSED: dict[str, Function] = {
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": _ignoring_nan(_maximum),
    "fmin": _ignoring_nan(_minimum),
    "conjugate": lambda x: x,
    "trunc": _trunc,
    "fmod": lambda x, y: x % m.where(_is_negative(x), -abs(y), abs(y)),
    "heaviside": lambda x, middle: choose(is_true(x), 0.5 * m.sign(x) + 0.5, middle),
    "copysign": lambda x, y: choose(_is_negative(y), -abs(x), abs(x)),
    "logaddexp2": lambda x, y: m.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "log_expit": lambda x: -m.softplus(-x),
    "xlog1py": lambda x, y: x * m.log1p(m.where(is_true(x) | compare(operator.gt, y, -1), y, 0.0)),
    "betaln": _log_beta,
    "gamma": lambda x: m.exp(m.lgamma(x)) * (1 - 2 * (m.floor(m.clip(x, max=0.0)) % 2)),
    "huber": _huber,
}


def _is_negative(x: Any) -> Any:
    return np.signbit(x) if is_number(x) else compare(operator.lt, x, 0.0)


@functools.cache
def on_elements(ufunc: np.ufunc) -> Function | None:
    """None if we have no meaning for it. Someone else's ufunc may go by any name."""
    name = ufunc.__name__
    homes = np, sys.modules.get("scipy.special"), sys.modules.get("numpy._core.umath")
    if not any(getattr(home, name, None) is ufunc for home in homes):
        return None
    name = _OTHER_NAMES.get(name, name)
    function: Function | None
    function = OPERATORS.get(ufunc) or PREDICATES.get(name) or COMPOSED.get(name)
    if function is None and name in FUNCTIONS:  # the method, which a subclass may have replaced
        op = FUNCTIONS[name].op
        function = operator.methodcaller(name) if ufunc.nin == 1 else lambda *xs: apply(op, xs)
    return function and _with_numbers_left_to(ufunc, function)


def _with_numbers_left_to(ufunc: np.ufunc, function: Function) -> Function:
    def on_element(*xs: Any) -> Any:
        if type(xs[0]) is Value or not all(map(is_number, xs)):
            return function(*xs)
        return ufunc(*map(float, xs)).item()

    return on_element
