"""Recording one run of a user's function, and refusing what a recording would get wrong."""

from __future__ import annotations

import linecache
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from nodegrad.engine import Value, ops
from nodegrad.engine.functions import FUNCTIONS
from nodegrad.engine.modes import Watcher, mode, watched
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op import Op
from nodegrad.engine.value import apply, numbers_of
from nodegrad.jit import CannotCompile

MOST_NODES = 100_000

_STANDARD = sys.base_prefix
_LIBRARIES = {"nodegrad", "numpy", "scipy", "pandas", "sklearn", "matplotlib"}


def is_library(namespace: Mapping[str, Any]) -> bool:
    """Whether a module, given by its globals, is not the user's own."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package in sys.stdlib_module_names:  # a learner's file may go by such a name too
        return str(namespace.get("__file__") or _STANDARD).startswith(_STANDARD)
    return package in _LIBRARIES


def _comparison(test: Callable[[Any, Any], Any]) -> Op:
    return Op(
        test.__name__,
        lambda m, a, b: m.where(test(a, b), 1.0, 0.0),
        0.0,
        0.0,
        flat=True,
        total=True,
    )


_TESTS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_COMPARISONS = {test: _comparison(test) for test in _TESTS}


class Recording(Watcher):
    """The nodes that a function makes, in order."""

    def __init__(self) -> None:
        self.nodes: list[Value] = []
        self.copies: dict[Value, Value] = {}  # leaves that take their number from another node
        self.outputs: list[Value | float] = []
        self.refusal: CannotCompile | None = None

    def run(self, function: Callable[[], Sequence[Any]]) -> None:
        """Record `function`, which is known to work on plain numbers."""
        try:
            results = [x.node if isinstance(x, StandIn) else x for x in watched(self, function)]
            self.outputs = [x if isinstance(x, Value) else float(x) for x in results]
        except Exception as error:
            reason = f"the function works eagerly but not while it is recorded: {error!r}"
            raise self.refusal or CannotCompile(reason) from error
        if self.refusal:  # the function caught it
            raise self.refusal

    def check_against(self, eager: Sequence[float]) -> None:
        """The recorded run must give what an eager run at the same point gave."""
        sizes = (abs(node._data) for node in self.nodes if node._rule)
        slack = 1e-12 * max((size for size in sizes if size < float("inf")), default=0.0)
        found = numbers_of(self.outputs)
        if len(found) != len(eager) or any(
            abs(a - b) > slack for a, b in zip(found, eager, strict=True)
        ):
            raise CannotCompile(
                "the function is not deterministic: two runs at one point gave different results. "
                "Pass in whatever changes between calls, random numbers too"
            )

    def apply(self, op: Op, operands: Sequence[Any], proceed: Callable[..., Any]) -> Any:
        try:
            result = proceed(op, [x.node if isinstance(x, StandIn) else x for x in operands])
        except (ArithmeticError, ValueError):
            self._note("catches a domain error, which is a branch on a value")
            raise
        is_node = any(isinstance(x, Value) for x in operands)
        return StandIn(result) if isinstance(result, Value) and not is_node else result

    def compare(self, test: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
        if not isinstance(b, (Value, StandIn)) and not is_number(b):
            return NotImplemented
        if isinstance(b, Value) and test in (operator.eq, operator.ne):
            return NotImplemented  # a node is equal only to itself
        result = apply(_COMPARISONS[test], (a, b))
        return Condition(result.node if isinstance(result, StandIn) else result, bool)

    def start(self, leaf: Value, data: Any) -> Any:
        if not isinstance(data, StandIn):
            return data
        self.copies[leaf] = data.node
        return data.node._data

    def made(self, node: Value, copy_of: Value | None = None) -> None:
        self.nodes.append(node)
        if copy_of is not None:
            self.copies[node] = copy_of
        if len(self.nodes) > MOST_NODES:
            self.refusal = CannotCompile(f"the graph has more than {MOST_NODES:,} nodes")
            raise self.refusal

    def escape(self, what: str) -> NoReturn:
        raise self._note(what)

    def _note(self, what: str) -> CannotCompile:
        frame = sys._getframe()
        while frame.f_back and is_library(frame.f_globals):
            frame = frame.f_back
        file, line = frame.f_code.co_filename, frame.f_lineno
        self.refusal = self.refusal or CannotCompile(
            f"{file}:{line} {what}, which compiled code cannot follow: "
            f"`{linecache.getline(file, line).strip()}`. Choose between values with nodegrad.where "
            "or nodegrad.maximum, stop a gradient with .detach(), or pass jit=False"
        )
        return self.refusal


def _refuse(what: str) -> Callable[..., NoReturn]:
    def method(*_: Any) -> NoReturn:
        if isinstance(mode.watcher, Recording):
            mode.watcher.escape(what)
        raise TypeError("this number was kept from a recording, and has no value outside it")

    return method


def _arithmetic(op: Op, reflected: bool = False) -> Callable[..., Any]:
    def method(self: StandIn, other: Any) -> Any:
        if not isinstance(other, (Value, StandIn)) and not is_number(other):
            return NotImplemented
        return apply(op, (other, self) if reflected else (self, other))

    return method


def _compare(test: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: mode.watcher.compare(test, self, other) if mode.watcher else False


class StandIn:
    """Takes the place of a plain number that will differ from call to call, such as a feature."""

    __slots__ = ("kind", "node")
    __array_priority__ = -1.0

    def __init__(self, node: Value, kind: type = float) -> None:
        self.node, self.kind = node, kind

    # So that the user's `isinstance(x, float)` takes the branch that it takes eagerly.
    __class__ = property(operator.attrgetter("kind"))

    __add__, __radd__ = _arithmetic(ops.ADD), _arithmetic(ops.ADD, reflected=True)
    __sub__, __rsub__ = _arithmetic(ops.SUB), _arithmetic(ops.SUB, reflected=True)
    __mul__, __rmul__ = _arithmetic(ops.MUL), _arithmetic(ops.MUL, reflected=True)
    __truediv__, __rtruediv__ = _arithmetic(ops.DIV), _arithmetic(ops.DIV, reflected=True)
    __pow__, __rpow__ = _arithmetic(ops.POW), _arithmetic(ops.POW, reflected=True)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_compare, _TESTS)
    __bool__ = _refuse("branches on a value")
    __float__ = __int__ = __round__ = __floor__ = __ceil__ = _refuse("needs a datum's number")
    __str__ = __format__ = _refuse("turns a datum into text")
    __index__ = __hash__ = _refuse("looks something up by a datum")

    def __neg__(self) -> Any:
        return apply(ops.NEG, (self,))

    def __pos__(self) -> Any:
        return self

    conjugate = __pos__

    def __abs__(self) -> Any:
        return apply(ops.ABS, (self,))

    def __getattr__(self, name: str) -> Any:
        """NumPy's functions call methods such as `exp` on the elements of an array of objects."""
        if name not in FUNCTIONS:
            raise AttributeError(name)
        return lambda *others: FUNCTIONS[name](self, *others)


class Condition(StandIn):
    """The outcome of a comparison, as 1 or 0."""

    __slots__ = ()

    def __and__(self, other: Any) -> Any:
        return self * other > 0

    def __or__(self, other: Any) -> Any:
        return StandIn.__add__(self, other) > 0

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Condition):  # Python's bools add up to 2, and NumPy's to True
            _refuse("adds two comparisons")()
        return StandIn.__add__(self, other)

    __rand__, __ror__ = __and__, __or__
