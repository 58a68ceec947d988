"""Knowing that a node is inside a derivative that is being taken.

There it stands for a float of the user's function, and so follows NumPy's rules for floats. And
another derivative of such nodes must give nodes, or it would cut the first one's graph.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

from nodegrad.engine.node import Node, operands
from nodegrad.engine.op import Op
from nodegrad.engine.primitives import ARRAYS

_Result = TypeVar("_Result")

scopes: list[Scope] = []  # of all threads, since a function may hand work to others


class Scope:
    """One run of a function that is to be differentiated. Inside is all that its variables reach.

    With `like_numpy`, the variables are the derivative's own. Without, they are the user's nodes,
    as in `fit`: those keep their usual rules, and are not inside for any other thread.
    """

    def __init__(self, variables: Collection[Node], like_numpy: bool = False) -> None:
        self.variables, self.like_numpy = variables, like_numpy
        self.thread = threading.get_ident()
        self.known: dict[Node, bool] = {}  # whether each is inside
        self.copies: dict[Node, Node] = {}  # a detached leaf still stands for its source's float
        self.compared_nan = False

    def run(self, function: Callable[..., _Result], *args: Any) -> _Result:
        try:
            scopes.append(self)
            return function(*args)
        finally:
            if self in scopes:
                scopes.remove(self)

    def holds(self, node: Node) -> bool:
        """Search breadth first, since a node that is known to be inside is usually close by."""
        queue, seen = [node], {node}
        for x in queue:
            if x in self.variables or self.known.get(x):
                self.known[node] = True
                return True
            for source in (*operands(x)[0], self.copies.get(x)):
                if source is not None and source not in seen and self.known.get(source, True):
                    seen.add(source)
                    queue.append(source)
        self.known.update(dict.fromkeys(seen, False))
        return False


class _Everything(Scope):
    """Holds all that this thread computes, in silence. Partials are built as nodes in here."""

    def holds(self, node: Node) -> bool:
        return self.thread == threading.get_ident()


def through_poles(function: Callable[[], _Result]) -> _Result:
    """Run a function in which arithmetic on nodes gives inf and NaN, and never raises or warns."""
    return _Everything(()).run(function)


def enclosing(xs: Iterable[Any], like_numpy: bool = False) -> list[Scope]:
    """The scopes that any of `xs` is inside. With `like_numpy`, those with NumPy's rules alone."""
    nodes, me = [x for x in xs if isinstance(x, Node)], threading.get_ident()
    found = (s for s in tuple(scopes) if s.like_numpy or (s.thread == me and not like_numpy))
    return [scope for scope in found if any(map(scope.holds, nodes))]


def in_any_scope() -> bool:
    return any(scope.thread == threading.get_ident() for scope in tuple(scopes))


def note_copy(leaf: Node, source: Node) -> None:
    for scope in enclosing([source]):
        scope.copies[leaf] = source


def allows_nan(xs: Sequence[Any]) -> bool:
    return any(s.like_numpy or type(s) is _Everything for s in enclosing(xs))


def off_domain(op: Op, inputs: Sequence[Any], numbers: Sequence[float], error: Exception) -> float:
    """The result of an op that has raised: NumPy's inside a derivative, and else the error."""
    if not allows_nan(inputs):
        raise error
    import numpy as np

    is_silent = any(type(scope) is _Everything for scope in enclosing(inputs))
    with np.errstate(all="ignore" if is_silent else None):
        return as_numpy_would(op, numbers)


def as_numpy_would(op: Op, numbers: Sequence[float]) -> float:
    """An op's inf or NaN, with the warning or error that `np.errstate` asks for."""
    import numpy as np

    if not op.source:
        return float(op.forward(ARRAYS, *np.array(numbers)))
    problem = f"invalid value encountered in {op.name}"  # NumPy knows nothing of a user's op
    if np.geterr()["invalid"] == "raise":
        raise FloatingPointError(problem)
    if np.geterr()["invalid"] != "ignore":
        warnings.warn(problem, RuntimeWarning, stacklevel=2)
    with np.errstate(all="ignore"):
        return float(op.forward(ARRAYS, *np.array(numbers)))
