"""An op of the table as a function, such as `nodegrad.exp`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nodegrad.engine import ops  # noqa: F401  (it fills the table)
from nodegrad.engine.apply import apply
from nodegrad.engine.node import Node
from nodegrad.engine.numbers import as_array, is_number
from nodegrad.engine.op import TABLE, Op


class OpFunction:
    """Nodes give a node, numbers a float, and arrays an array."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.__name__, self.__module__ = op.name, "nodegrad"

    def __call__(self, *operands: Any, **named: Any) -> Any:
        op = self.op
        if op.defaults or named or len(operands) != len(op.rules):
            operands = self._complete(operands, named)
        return elementwise(op, operands)

    def _complete(self, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """The operands with defaults filled in. None means the default, as in `np.clip`."""
        op, count = self.op, len(self.op.rules)
        required = count - len(op.defaults)
        if not required <= len(given) <= count:
            raise TypeError(f"{op.name} takes {count} input(s), not {len(given)}")
        operands = [*given, *[None] * (count - len(given))]
        for position, (name, default) in enumerate(op.defaults.items(), required):
            if operands[position] is None:
                operands[position] = named.pop(name, None)
            if operands[position] is None:
                operands[position] = default
        if named:
            raise TypeError(f"{op.name} got an unexpected argument {next(iter(named))!r}")
        return tuple(operands)

    def __repr__(self) -> str:
        return f"<op {self.op.name}>"

    def __reduce__(self) -> Any:
        return self.op.name  # as a name in the package


def elementwise(op: Op, operands: Sequence[Any]) -> Any:
    for x in operands:
        if not isinstance(x, Node) and type(x) is not float and _is_many(x):
            break
    else:
        return apply(op, operands)
    import numpy as np

    results = np.frompyfunc(lambda *xs: apply(op, xs), len(operands), 1)(*map(as_array, operands))
    return results.astype(float) if all(type(x) is float for x in results.flat) else results


def _is_many(x: Any) -> bool:
    return hasattr(x, "__len__") and not isinstance(x, (str, bytes)) and not is_number(x)


FUNCTIONS = {name: OpFunction(op) for name, op in TABLE.items() if op.rules}
