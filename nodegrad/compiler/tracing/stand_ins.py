"""What a function gets, while it is recorded, in place of plain numbers that will change."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from nodegrad.arrays import NodeArray, on_function, on_ufunc
from nodegrad.arrays.tables import Form
from nodegrad.engine import Value, ops
from nodegrad.engine.apply import apply
from nodegrad.engine.modes import compiling, escape, mode
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op import Op
from nodegrad.engine.op_function import FUNCTIONS
from nodegrad.engine.primitives import ARRAYS

TESTS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_KEEP_WHOLE = (ops.ADD, ops.SUB, ops.MUL, ops.POW, ops.NEG, ops.ABS, ops.MOD, ops.FLOOR_DIV)
_NARROW = "computes in a narrow type of integer (pass the data as floats)"


def _is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype not in (np.float64, np.int64)


def _refuse(what: str) -> Callable[..., NoReturn]:
    def method(*_: Any) -> NoReturn:
        escape(what)
        raise TypeError("this number was kept from a recording, and has no value outside it")

    return method


def _recording(what: str) -> Any:
    return compiling() or _refuse(what)()


def _computed(op: Op, operands: tuple[Any, ...]) -> Any:
    """NumPy wraps small integers round, and has its own way with bools. We compute in float64."""
    if op is ops.POW and _is_whole(exponent := operands[1]) and type(exponent) is StandIn:
        operands = operands if exponent.column is not None else (operands[0], int(exponent))
    result = apply(op, operands)
    kinds = {x.__class__ for x in operands}
    if kinds <= {bool, np.bool_} and any(type(x) is Condition for x in operands):
        if op not in (ops.MUL, ops.ABS):  # Python's bools add up to 2, and NumPy's to True
            _refuse("adds two comparisons")()
        return Condition(result.node, np.bool_ if np.bool_ in kinds else bool)
    columns = [x.column if isinstance(x, StandIn) else x for x in operands]
    is_whole = [isinstance(x, np.ndarray) and x.ndim for x in columns]
    is_exact = kinds <= {int} and all(np.asarray(x).dtype != bool for x in columns)  # Python's ints
    is_numpys = any(is_whole) and not is_exact
    if isinstance(result, StandIn) and is_numpys and not any(x is None for x in columns):
        with np.errstate(all="ignore"):
            exact = op.forward(ARRAYS, *(np.asarray(x, float) for x in columns))
            try:
                found = op.forward(ARRAYS, *columns)
            except (ArithmeticError, TypeError, ValueError):
                found = None
        if found is None or not np.array_equal(found, exact, equal_nan=True):
            _refuse(_NARROW)()
        if found.dtype != float:
            is_python = all(x.kind in (int, bool) for x in operands if isinstance(x, StandIn))
            result.kind, result.column = int if is_python else found.dtype.type, found
    elif isinstance(result, StandIn) and op in _KEEP_WHOLE and all(map(_is_whole, operands)):
        result.kind = int if kinds <= {int, bool} else np.int64
        if op in (ops.MUL, ops.POW):  # past this, floats have gaps
            _recording("multiplies whole numbers").require(abs(result) < 2.0**53)
    return result


def _is_whole(x: Any) -> bool:
    return isinstance(x, (int, np.integer))


def _arithmetic(op: Op, reflected: bool = False) -> Callable[..., Any]:
    def method(self: StandIn, other: Any) -> Any:
        if not isinstance(other, (Value, StandIn)) and not is_number(other):
            return NotImplemented
        return _computed(op, (other, self) if reflected else (self, other))

    return method


def _compare(test: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: mode.watcher.compare(test, self, other) if mode.watcher else False


class StandIn:
    """Takes the place of a plain number that will differ from call to call, such as a feature.

    `kind` is that number's type. For a whole number, `column` has all the values that it takes.
    """

    __slots__ = ("column", "kind", "node")
    shape, ndim = (), 0

    def __init__(self, node: Value, kind: type = float, column: Any = None) -> None:
        self.node, self.kind, self.column = node, kind, column

    # So that the user's `isinstance(x, float)` takes the branch that it takes eagerly.
    __class__ = property(operator.attrgetter("kind"))

    __add__, __radd__ = _arithmetic(ops.ADD), _arithmetic(ops.ADD, reflected=True)
    __sub__, __rsub__ = _arithmetic(ops.SUB), _arithmetic(ops.SUB, reflected=True)
    __mul__, __rmul__ = _arithmetic(ops.MUL), _arithmetic(ops.MUL, reflected=True)
    __truediv__, __rtruediv__ = _arithmetic(ops.DIV), _arithmetic(ops.DIV, reflected=True)
    __pow__, __rpow__ = _arithmetic(ops.POW), _arithmetic(ops.POW, reflected=True)
    __mod__, __rmod__ = _arithmetic(ops.MOD), _arithmetic(ops.MOD, reflected=True)
    __floordiv__ = _arithmetic(ops.FLOOR_DIV)
    __rfloordiv__ = _arithmetic(ops.FLOOR_DIV, reflected=True)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_compare, TESTS)
    __str__ = __format__ = _refuse("turns a datum into text")

    # Python wants a true bool or int of these, so the recording holds only where that is the same.

    def __bool__(self) -> bool:
        outcome = self if type(self) is Condition else self != 0
        return bool(_recording("branches on a value").guard(outcome.node, "branches on a value"))

    def __int__(self) -> int:
        whole = self if _is_whole(self) else self.sign() * abs(self).floor()
        return int(_recording("needs a whole number").guard(whole.node, "needs a whole number"))

    __index__ = __int__

    def __hash__(self) -> int:
        return hash(_recording("looks a number up").guard(self.node, "looks a number up"))

    def __float__(self) -> float:
        return float(int(self)) if _is_whole(self) else _refuse("needs a datum's number")()

    def __floor__(self) -> Any:
        return _as_int(self.floor())

    def __ceil__(self) -> Any:
        return _as_int(self.ceil())

    def item(self) -> Any:
        return self

    any = all = item

    def __repr__(self) -> str:
        escape("turns a datum into text")
        return "<a number that was being recorded>"

    def __neg__(self) -> Any:
        return _computed(ops.NEG, (self,))

    def __pos__(self) -> Any:
        return self

    conjugate = __pos__

    def __abs__(self) -> Any:
        return _computed(ops.ABS, (self,))

    def __round__(self, decimals: int | None = None) -> Any:
        if decimals:  # Python rounds the decimal digits, which no formula of ours does
            _refuse("rounds a datum to decimals")()
        return self.round() if decimals == 0 else _as_int(self.round())

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if self.column is None or not _is_narrow(self.column.dtype):
            return on_ufunc(self, ufunc, method, *inputs, **options)
        # NumPy's loops over objects use our operators, which notice if a result would wrap round.
        boxed = (np.array(x) if x is self else x for x in inputs)
        return getattr(ufunc, method)(*boxed, **options)

    def __array_function__(self, *call: Any) -> Any:
        if self.column is not None and _is_narrow(self.column.dtype):
            _refuse(_NARROW)()
        return on_function(self, *call)

    def __getattr__(self, name: str) -> Any:
        """NumPy's functions call methods such as `exp` on the elements of an array of objects."""
        if name not in FUNCTIONS:
            raise AttributeError(name)
        return lambda *others: _computed(FUNCTIONS[name].op, (self, *others))


def _as_int(x: StandIn) -> StandIn:
    return StandIn(x.node, int)


def as_sample(row: list[Any], form: Form) -> Any:
    """A flat row of numbers or of stand-ins, in the form that the user's data had."""
    row = row[1 : 1 + int(row[0])] if form.shape is None else row
    if form.is_list and len(form.shape or ()) < 2:
        return row
    array = as_row(row, form.dtype)
    array = array.reshape(form.shape) if form.shape else array
    return array.tolist() if form.is_list else array


def as_row(row: list[Any], dtype: np.dtype[Any]) -> Any:
    """A row of numbers or of stand-ins, as the array that indexing a table of that type gives."""
    if not row or type(row[0]) is not StandIn:
        return np.array(row, dtype)
    kind = Condition if dtype == np.bool_ else StandIn
    found = np.array([kind(x.node, dtype.type, x.column) for x in row], object)
    return found if _is_narrow(dtype) else found.view(NodeArray)


class Condition(StandIn):
    """The outcome of a comparison, as 1 or 0."""

    __slots__ = ()

    def __and__(self, other: Any) -> Any:
        return self._with(other, 1.0 * self * other > 0)

    def __or__(self, other: Any) -> Any:
        return self._with(other, 1.0 * self + other > 0)

    def __xor__(self, other: Any) -> Any:
        return self._with(other, self != other)

    def __invert__(self) -> Any:
        if self.kind is bool:  # ~True is -2, but a comparison of NumPy's floats would give False
            _refuse("applies ~ to a comparison of plain numbers")()
        return self._with(self, self < 1)

    def _with(self, other: Any, result: Condition) -> Condition:
        """The result is NumPy's bool if either side is."""
        kinds = {self.kind, other.__class__}
        if not kinds <= {bool, np.bool_}:
            _refuse("combines a comparison and a number bit by bit")()
        return Condition(result.node, np.bool_ if np.bool_ in kinds else bool)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
