"""`Value`: a number that remembers how it was computed."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, NoReturn, Self

from nodegrad.engine import micrograd, ops, pickling, subclasses
from nodegrad.engine.apply import detached
from nodegrad.engine.comparisons import comparison, truth
from nodegrad.engine.fast_paths import binary, pass_back, unary
from nodegrad.engine.guard import finish_pass, require_own_pass, start_pass, undo_pass
from nodegrad.engine.methods import OpMethods
from nodegrad.engine.modes import active_modes, escape, is_recording, mode, note_made
from nodegrad.engine.numbers import as_float
from nodegrad.engine.scopes import scopes
from nodegrad.engine.topological import one_at_a_time, topological_sort


class Value(OpMethods):
    """A number, its gradient, and the op and inputs that it came from.

    >>> x = Value(3.0)
    >>> y = x * x + 1
    >>> y.backward()
    >>> y.data, x.grad
    (10.0, 6.0)
    """

    __slots__ = ()

    def __init__(
        self, data: Any, _children: Iterable[Value] = (), _op: str = "", label: str = ""
    ) -> None:
        if active_modes and mode.watcher:
            data = mode.watcher.start(self, data)
        self._number = data if type(data) is float and data == data else as_float(data, "Value()")
        self.grad = 0.0
        self._operation = self._left = self._right = self._mark = None
        if label:
            self.label = label
        if _op:
            self._op = _op
        if _children and is_recording():
            self._prev = _children
        elif _children:
            self._unrecorded = True
        if active_modes:
            note_made(self)

    def backward(self) -> None:
        """Give every node under this one the derivative of this one with respect to it.

        Leaves add it to their `grad`, so zero them between steps. Other nodes start afresh.
        """
        if active_modes or scopes or self._unrecorded:
            require_own_pass(self)
        with one_at_a_time:
            if self._seal and self._seal.whole_pass(self):  # the result of compiled code
                return
            leaves, results = topological_sort(self)
            before = start_pass(leaves, results)
            try:
                self.grad += 1.0
                for node in reversed(results):
                    pass_back(node)  # chain_rule.py, unrolled for speed
                finish_pass(leaves, results)
            except BaseException:  # an error or a Ctrl-C
                undo_pass(leaves, results, before)
                raise

    # Each of these runs an op of the table, and makes a node: see apply.py.
    __add__, __radd__ = binary(ops.ADD), binary(ops.ADD, reflected=True)
    __sub__, __rsub__ = binary(ops.SUB), binary(ops.SUB, reflected=True)
    __mul__, __rmul__ = binary(ops.MUL), binary(ops.MUL, reflected=True)
    __truediv__, __rtruediv__ = binary(ops.DIV), binary(ops.DIV, reflected=True)
    __pow__, __rpow__ = binary(ops.POW), binary(ops.POW, reflected=True)
    __mod__, __rmod__ = binary(ops.MOD), binary(ops.MOD, reflected=True)
    __floordiv__, __rfloordiv__ = binary(ops.FLOOR_DIV), binary(ops.FLOOR_DIV, reflected=True)
    __neg__, __pos__, __abs__ = unary(ops.NEG), unary(ops.POS), unary(ops.ABS)

    __lt__, __le__ = comparison(operator.lt), comparison(operator.le)
    __gt__, __ge__ = comparison(operator.gt), comparison(operator.ge)
    __eq__, __ne__ = comparison(operator.eq), comparison(operator.ne)
    __bool__, __hash__ = truth, object.__hash__

    @property
    def data(self) -> float:
        """The node's number."""
        if active_modes and mode.watcher:
            return mode.watcher.read(self)  # type: ignore[no-any-return]
        return self._number

    @data.setter
    def data(self, data: Any) -> None:
        if active_modes:
            escape("assigns to a node's .data")
        self._number = data if type(data) is float and data == data else as_float(data, ".data")

    def detach(self) -> Self:
        """A new leaf with the same number: gradients stop there."""
        return detached(self)

    def conjugate(self) -> Self:
        """A real number is its own. `np.std` and `np.var` ask for it."""
        return self

    # micrograd's way to read a graph, and to add an op by hand.
    _prev: Any = property(micrograd.get_inputs, micrograd.set_inputs)
    _op: Any = property(micrograd.get_symbol, micrograd.set_symbol)
    _backward = property(micrograd.get_closure, micrograd.set_closure)

    __reduce__, __setstate__ = pickling.reduce, pickling.restore

    shape, ndim = (), 0  # as on a NumPy float

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        subclasses.adopt(cls, Value)

    def __float__(self) -> NoReturn:
        raise TypeError(
            "turning a Value into a float would cut it from the graph unseen. Write v.exp() or "
            "np.exp(v) in place of math.exp(v), nodegrad.logsumexp in place of SciPy's, and the "
            "formula in place of a call to scipy.stats. Keep nodes in a list, or an array such as "
            "np.zeros(4, dtype=object). Only where no gradient should flow, write v.data"
        )

    def __round__(self, decimals: int = 0) -> Self:
        return (self * 10.0**decimals).round() / 10.0**decimals if decimals else self.round()

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else str(self)

    def __repr__(self) -> str:
        escape("turns a node into text")
        label = f", label={self.label!r}" if self.label else ""
        return f"Value(data={self._number}, grad={self.grad}{label})"
