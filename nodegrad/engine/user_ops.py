"""`define_op`: a user's functions, made to look like an entry of the op table."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from nodegrad.engine.numbers import as_float
from nodegrad.engine.op import USERS_OPS, Op
from nodegrad.engine.op_function import OpFunction
from nodegrad.engine.primitives import ARRAYS, FLOATS, one_by_one


def define_op(name: str, forward: Callable[..., Any], *partials: Callable[..., Any]) -> OpFunction:
    """Make an op from its formula and one partial derivative for each input.

    Each is a function of all the inputs. Written with `math`, the op works eagerly and in the
    checker. Written with operators and `nodegrad` functions, it also compiles and has higher
    derivatives.
    """
    import inspect  # slow to import

    functions = (forward, *partials)
    if not isinstance(name, str) or not partials or not all(map(callable, functions)):
        raise TypeError("write define_op(name, forward, *partials), with a partial for each input")
    for function in filter(inspect.isfunction, functions):
        try:
            inspect.signature(function).bind(*partials)
        except TypeError:
            raise TypeError(
                f"{name} has {len(partials)} partial(s), one for each input, so its formula and "
                f"every partial must take {len(partials)} argument(s)"
            ) from None
    formulas = [_Formula(name, function) for function in functions]
    caller = sys._getframe(1)
    place = caller.f_code.co_filename, caller.f_lineno
    USERS_OPS[name] = Op(name, *formulas, source=functions, defined_at=place)
    return _UsersFunction(USERS_OPS[name])


class _UsersFunction(OpFunction):
    def __reduce__(self) -> Any:
        # With its code, so that a model with this activation reaches a joblib or Dask worker.
        return define_op, (self.op.name, *self.op.source)

    def __deepcopy__(self, memo: Any) -> OpFunction:
        return self


class _Formula:
    """A user's function of the inputs, as a formula of `(m, *inputs)`."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function

    def __call__(self, m: Any, *inputs: Any) -> Any:
        if m is FLOATS:
            result = self.function(*inputs)
            if isinstance(result, complex):
                raise ValueError("the result is not a real number")
            return as_float(result, f"the result of {self.name}")
        if m is ARRAYS:
            # NumPy's own floats give an infinity at a pole, where Python's raise.
            return one_by_one(self._on_numpy_floats, *inputs)
        try:
            return self.function(*inputs)
        except TypeError as error:
            raise TypeError(
                f"{self.name} works on plain floats only; for higher derivatives and compiled "
                f"code, write it with operators and nodegrad functions in place of math ({error})"
            ) from error

    def _on_numpy_floats(self, *inputs: float) -> Any:
        try:
            return self.function(*inputs)
        except ZeroDivisionError:
            return self.function(*map(ARRAYS.float64, inputs))
