"""Whether compiling pays."""

from __future__ import annotations

from typing import Any

from nodegrad.engine import Value
from nodegrad.engine.node import is_leaf, operands
from nodegrad.engine.numbers import as_list
from nodegrad.engine.topological import in_order

# Rough costs in seconds. Counts decide whether to compile, and never a clock, so that the same
# program makes the same choice and gets the same bits.
_EAGER_NODE, _EAGER_INPUT, _EAGER_ROW = 1e-6, 1e-7, 3e-6
_COMPILE, _COMPILE_NODE, _COMPILE_INPUT = 0.12, 1.5e-4, 3e-6


def rows_to_pay_off(result: Any) -> float:
    """How many rows take as long eagerly as compiling does, given one row's result."""
    graph = in_order(out for out in as_list(result) if isinstance(out, Value))
    results = sum(not is_leaf(node) for node in graph)
    inputs = sum(len(operands(node)[0]) for node in graph)
    compiling = _COMPILE + _COMPILE_NODE * results + _COMPILE_INPUT * inputs
    return compiling / (_EAGER_ROW + _EAGER_NODE * results + _EAGER_INPUT * inputs)
