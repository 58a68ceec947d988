"""Setting an attribute on many objects, such that Ctrl-C cannot stop it half way."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Any


def assignment(objects: Iterable[Any], name: str, values: Iterable[Any]) -> Callable[[], object]:
    """Call the result, once, to assign. It runs no Python code, and signals wait for that."""
    return partial(deque, map(setattr, objects, repeat(name), values), 0)


def undoing(objects: Iterable[Any], name: str) -> Callable[[], object]:
    """Call the result, once, to put back what the attribute holds now."""
    objects = list(objects)
    return assignment(objects, name, list(map(attrgetter(name), objects)))
