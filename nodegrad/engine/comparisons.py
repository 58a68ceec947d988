"""Comparing nodes, and testing their truth.

Order goes by value, and so does equality with a number. Two of the user's nodes are equal only if
they are the same, and a node is always true, as micrograd's programs expect. Inside a derivative a
node stands for a NumPy float, and all goes by value.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from nodegrad.engine.modes import active_modes, mode
from nodegrad.engine.node import Node
from nodegrad.engine.numbers import is_number
from nodegrad.engine.scopes import enclosing, scopes


def comparison(test: Callable[[Any, Any], Any]) -> Callable[[Any, Any], bool]:
    is_equality = test in (operator.eq, operator.ne)

    def method(self: Node, other: Any) -> Any:
        is_node = isinstance(other, Node)
        if not is_node and (other is None or not is_number(other)):
            return NotImplemented
        inside = enclosing((self, other), like_numpy=True) if scopes else ()
        if is_equality and is_node and not inside:
            return test(id(self), id(other))
        a, b = self._number, other._number if is_node else other
        answer = mode.watcher.compare(test, self, other) if active_modes and mode.watcher else None
        if answer is not None:
            return answer
        if not inside:
            return test(a, b)
        import numpy as np

        for scope in inside:
            scope.compared_nan |= bool(a != a or b != b)
        return np.bool_(test(a, b))  # ~ negates this, and would make -2 of Python's True

    return method


def truth(node: Any) -> bool:
    return not (scopes and enclosing([node], like_numpy=True)) or bool(node != 0)
