"""An op that the table lacks, measured by calling the method that made someone else's node."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from nodegrad.engine.op import Op
from nodegrad.engine.primitives import FLOATS, one_by_one


class _Input(NamedTuple):
    position: int


def own_op(kind: type, inputs: Sequence[Any], names: Sequence[str], closure: Any) -> Op | None:
    """`names` are what the method, or a function beside the closure, may be called."""
    for name in filter(str.isidentifier, names):
        function = getattr(kind, name, None) or getattr(closure, "__globals__", {}).get(name)
        if inspect.isfunction(function) and "backward" not in name:
            arguments = _arguments(function, inputs, closure)
            return _as_op(kind, function, arguments, len(inputs)) if arguments else None
    return None


def _arguments(function: Any, inputs: Sequence[Any], closure: Any) -> tuple[Hashable, ...]:
    """How the method was called, as far as its closure has kept that."""
    kept = inspect.getclosurevars(closure).nonlocals if inspect.isfunction(closure) else {}
    places = {id(x): _Input(k) for k, x in enumerate(inputs)}

    def template(x: Any) -> Any:
        return tuple(map(template, x)) if isinstance(x, (list, tuple)) else places.get(id(x), x)

    parameters = inspect.signature(function).parameters.values()
    known = {p.name: template(kept[p.name]) for p in parameters if p.name in kept}
    others = iter([place for place in places.values() if place not in known.values()])
    known = {p.name: p.default for p in parameters if p.default is not p.empty} | known
    found = [known[p.name] if p.name in known else next(others, None) for p in parameters]
    return tuple(found) if all(isinstance(x, Hashable) for x in found) else ()


@functools.lru_cache(maxsize=256)
def _as_op(kind: type, function: Callable[..., Any], arguments: tuple[Any, ...], count: int) -> Op:
    def on_floats(*xs: float) -> float:
        leaves = list(map(kind, xs))

        def filled(x: Any) -> Any:
            if isinstance(x, _Input):
                return leaves[x.position]
            return list(map(filled, x)) if isinstance(x, tuple) else x

        try:
            return float(function(*map(filled, arguments)).data)
        except Exception:  # it may refuse a nudged input in any way
            return math.nan

    def forward(m: Any, *xs: Any) -> Any:
        return on_floats(*xs) if m is FLOATS else one_by_one(on_floats, *xs)

    return Op(function.__name__.strip("_"), forward, *[math.nan] * count)
