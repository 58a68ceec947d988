"""`Value`: a number that remembers how it was computed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

from nodegrad.engine import closures, ops, pickling, subclasses
from nodegrad.engine.backward import backward
from nodegrad.engine.modes import escape, mode, special
from nodegrad.engine.numbers import as_float, is_number
from nodegrad.engine.op import Op
from nodegrad.engine.primitives import FLOATS

_new = object.__new__
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _unary(op: Op) -> Callable[[Value], Value]:
    """The method for an op of one input. It is `apply`, cut down to the common case for speed."""
    forward = op.forward

    def method(self: Value) -> Value:
        if special:
            return apply(op, (self,))  # type: ignore[no-any-return]
        out = _new(type(self))
        x = out._left_data = self._data
        try:
            out._data = forward(FLOATS, x)
        except (ArithmeticError, ValueError) as error:
            raise op.explain(error, (x,)) from None
        out._rule = op
        out._left = self
        out._right = out._right_data = out._mark = None
        out.grad = 0.0
        return out

    return _own_code(method, op)


def _binary(op: Op, reflected: bool = False) -> Callable[[Value, Any], Value]:
    """The method for an operator. With `reflected`, the node is on its right: `2 * x`."""
    forward = op.forward

    def method(self: Value, other: Any) -> Any:
        if special:
            return _operator(op, self, other, reflected)
        kind = type(self)
        if type(other) is kind:
            y = other._data
        elif type(other) is float and other == other:
            y, other = other, None  # a constant gets no node
        elif type(other) is int:
            y, other = float(other), None
        else:
            return _operator(op, self, other, reflected)
        out = _new(kind)
        x = self._data
        if reflected:
            self, other = other, self
            x, y = y, x
        try:
            out._data = forward(FLOATS, x, y)
        except (ArithmeticError, ValueError) as error:
            raise op.explain(error, (x, y)) from None
        out._rule = op
        out._left = self
        out._right = other
        out._left_data = x
        out._right_data = y
        out._mark = None
        out.grad = 0.0
        return out

    return _own_code(method, op)


def _own_code(method: _Method, op: Op) -> _Method:
    """Python tunes bytecode to the calls that it sees, so each op gets a copy to itself."""
    method.__code__ = method.__code__.replace(co_name=op.name)
    return method


def _operator(op: Op, node: Value, other: Any, reflected: bool) -> Any:
    if not isinstance(other, Value) and not is_number(other):
        return NotImplemented  # an array, say, which then applies the operator to each element
    return apply(op, (other, node) if reflected else (node, other))


def _comparison(test: Callable[[Any, Any], Any]) -> Callable[[Value, Any], bool]:
    def method(self: Value, other: Any) -> Any:
        if special and mode.watcher:
            answer = mode.watcher.compare(test, self, other)
            if answer is not None:
                return answer
        return test(self._data, other._data if isinstance(other, Value) else other)

    return method


class Value:
    """A number, its gradient, and the op and inputs that it came from.

    >>> x = Value(3.0)
    >>> y = x * x + 1
    >>> y.backward()
    >>> y.data, x.grad
    (10.0, 6.0)
    """

    # `_rule` is the op, and None on a leaf. `_left` and `_right` are the input nodes, with None
    # for a constant. `_left_data` and `_right_data` are their numbers as they were when the op
    # ran. A wide op keeps a tuple of each on the left. `_mark` belongs to the graph's sort.
    __slots__ = (
        "__dict__", "__weakref__", "_data", "_left", "_left_data", "_mark",
        "_right", "_right_data", "_rule", "grad",
    )  # fmt: skip
    _rule: Op | None
    _left: Any
    _right: Any
    _left_data: Any
    _right_data: Any
    _mark: object
    _closure: Callable[[], None] | None = None
    label = ""
    # Above a NumPy scalar's and below an array's: scalars leave `np.float64(2) * v` to us.
    __array_priority__ = -1.0

    def __init__(
        self, data: Any, _children: Iterable[Value] = (), _op: str = "", label: str = ""
    ) -> None:
        if special and mode.watcher:
            data = mode.watcher.start(self, data)
        self._data: float = data if type(data) is float and data == data else _number(data)
        self.grad = 0.0
        self._rule = self._left = self._right = self._mark = None
        if label:
            self.label = label
        if _op:
            self._op = _op
        if _children and mode.recording:
            self._prev = _children
        if special and mode.watcher:
            mode.watcher.made(self)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        subclasses.adopt(cls, Value)

    @property
    def data(self) -> float:
        if special:
            escape("reads a node's .data")
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        if special:
            escape("assigns to a node's .data")
        self._data = data if type(data) is float and data == data else as_float(data, ".data")

    def backward(self) -> None:
        """Give every node under this one the derivative of this one with respect to it.

        Leaves add it to their `grad`, so zero them between steps. Other nodes start afresh.
        """
        if special:
            escape("calls backward()")
        backward(self)

    def detach(self) -> Self:
        """A new leaf with the same number: gradients stop there."""
        leaf = _new(type(self))
        leaf._data, leaf.grad = self._data, 0.0
        leaf._rule = leaf._left = leaf._right = leaf._mark = None
        if special and mode.watcher:
            mode.watcher.made(leaf, copy_of=self)
        return leaf

    def conjugate(self) -> Self:
        """A real number is its own. `np.std` and `np.var` ask for it."""
        return self

    def _operands(self) -> tuple[Sequence[Value | None], Sequence[float]]:
        """The input nodes in order, with None for a constant, and the numbers they had."""
        if self._rule is None:
            return (), ()
        if self._rule.wide:
            return self._left, self._left_data
        if self._right_data is None:
            return (self._left,), (self._left_data,)
        return (self._left, self._right), (self._left_data, self._right_data)

    __add__, __radd__ = _binary(ops.ADD), _binary(ops.ADD, reflected=True)
    __sub__, __rsub__ = _binary(ops.SUB), _binary(ops.SUB, reflected=True)
    __mul__, __rmul__ = _binary(ops.MUL), _binary(ops.MUL, reflected=True)
    __truediv__, __rtruediv__ = _binary(ops.DIV), _binary(ops.DIV, reflected=True)
    __pow__, __rpow__ = _binary(ops.POW), _binary(ops.POW, reflected=True)
    __neg__, __pos__, __abs__ = _unary(ops.NEG), _unary(ops.POS), _unary(ops.ABS)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    # micrograd's way to read a graph, and to add an op by hand.
    _prev = property(closures.get_inputs, closures.set_inputs)
    _op = property(closures.get_symbol, closures.set_symbol)
    _backward = property(closures.get_closure, closures.set_closure)

    __reduce__ = pickling.reduce
    __setstate__ = pickling.restore

    def __float__(self) -> NoReturn:
        raise TypeError(
            "turning a Value into a float would cut it from the graph unseen: write v.exp() or "
            "nodegrad.exp(v) in place of math.exp(v), or v.data for the plain number"
        )

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else str(self)

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        return f"Value(data={self._data}, grad={self.grad}{label})"

    if TYPE_CHECKING:  # the table's methods, and attributes of the user's own

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


def _number(data: Any) -> float:
    return as_float(data, "Value()")


def apply(op: Op, operands: Sequence[Any]) -> Any:
    """Run an op on nodes and numbers. The result is a node if any operand is, else a float."""
    if special and mode.watcher:
        return mode.watcher.apply(op, operands, _apply)
    return _apply(op, operands)


def _apply(op: Op, operands: Sequence[Any]) -> Any:
    inputs, numbers, kind = split(operands, op.name)
    return op.value(numbers) if kind is None else record(op, inputs, numbers, kind)


def numbers_of(results: Iterable[Any]) -> list[float]:
    """What a user's function returned, be it nodes or numbers, as floats."""
    return [x._data if isinstance(x, Value) else as_float(x, "a result") for x in results]


def split(
    operands: Sequence[Any], place: str
) -> tuple[tuple[Any, ...], tuple[float, ...], type[Value] | None]:
    """Operands as input nodes, their numbers, and the most specific class among the nodes."""
    inputs: list[Value | None] = []
    numbers: list[float] = []
    kind: type[Value] | None = None
    for x in operands:
        if isinstance(x, Value):
            inputs.append(x)
            numbers.append(x._data)
            if kind is not type(x) and (kind is None or isinstance(x, kind)):
                kind = type(x)
        else:
            inputs.append(None)
            numbers.append(x if type(x) is float and x == x else as_float(x, place))
    return tuple(inputs), tuple(numbers), kind


def record(op: Op, inputs: tuple[Any, ...], numbers: tuple[float, ...], kind: type[Value]) -> Value:
    """Make the node for one use of an op."""
    out = _new(kind)
    out._data = op.value(numbers)
    out._rule = op
    out._right = out._right_data = out._mark = None
    out.grad = 0.0
    if op.wide:
        out._left, out._left_data = inputs, numbers
    elif len(inputs) == 1:
        (out._left,), (out._left_data,) = inputs, numbers
    else:
        (out._left, out._right), (out._left_data, out._right_data) = inputs, numbers
    if special:
        if mode.watcher:
            mode.watcher.made(out)
        if not mode.recording:
            return out.detach()
    return out
