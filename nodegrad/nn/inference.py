"""Running a model over the rows of a table, eagerly or as native code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.agreement import require_agreement
from nodegrad.compiler.cost import STARTING_LLVM, Budget, Cost
from nodegrad.compiler.tracing.stand_ins import as_row
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine.modes import escape, is_recording, with_grad
from nodegrad.engine.node import holds_nodes, numbers_of
from nodegrad.engine.numbers import as_list
from nodegrad.engine.scopes import enclosing, in_any_scope, scopes
from nodegrad.nn.data import Table, as_table, in_named_order, is_of_lists
from nodegrad.nn.parts import Holder

FEW_ROWS = 50  # for which it is not even worth looking whether to compile
_WOULD_CUT = (
    "predict gives plain numbers, which would cut these nodes from their graph: call model(x) on "
    "each row. Where no gradient should flow, pass each node's .data, or predict under no_grad"
)


class RowFunction:
    """A function of one row from each of some tables, applied to all their rows."""

    def __init__(self, function: Callable[..., Any], tables: Sequence[Table]) -> None:
        self.function, self.tables = function, tables
        self.native: Any = None
        self.calls = 0

    def row(self, k: int) -> list[Any]:
        return as_list(self.function(*(table[k].tolist() for table in self.tables)))

    def numbers(self, k: int, outputs: list[Any] | None = None) -> list[float]:
        outputs = self.row(k) if outputs is None else outputs
        if scopes and is_recording() and enclosing(outputs):
            raise TypeError(_WOULD_CUT)
        return numbers_of(outputs)

    def compile(self, around: Surroundings) -> None:
        from nodegrad.compiler.rows import NativeRows

        self.native, self.calls = NativeRows(self.function, self.tables, around), 0

    def __call__(self, first: list[float] | None = None) -> Table:
        """`first` is the first row's result, if the function has been called on that already."""
        count = len(self.tables[0])
        if not self.native:
            return np.array([first or self.numbers(0), *map(self.numbers, range(1, count))])
        found: Table = self.native(self.numbers)
        self.calls += 1
        if self.calls.bit_count() == 1 and self.calls.bit_length() % 2:  # 1, 4, 16 and so on
            for k in {
                0,
                *((16**n - self.calls) % count for n in range(count.bit_length() // 4 + 1)),
            }:
                require_agreement(found[k], partial(self.numbers, k), None if k else first)
        return found


def on_rows(model: Holder, X: Any, table: Table) -> Callable[[list[Any]], Any]:
    """The model as a function of a row's numbers. A user's gets the row in the form that X has."""
    if is_of_lists(X) or type(model).__module__.startswith("nodegrad."):
        return model
    return lambda row: model(as_row(row, table.dtype))


def watch_first_call(call: Callable[[], Any], *code: Any, asked: bool) -> tuple[Any, Surroundings]:
    """The result of a call that counts, and what the code can reach.

    Unasked, any change that the call makes is a doubt, so code with state is never called again
    for the compiler's sake. Asked, the first call may set things up.
    """
    if asked:
        return call(), Surroundings(*code, asked=True)
    around = Surroundings(*code, asked=False)
    result = call()
    if not around.doubt and not around.unchanged():
        around.doubt = "it changes its own state each time it is called"
    return result, around


def predict(model: Holder, X: Any, jit: bool | None) -> Table:
    escape("calls predict, which gives plain numbers")
    X = in_named_order(X, model._columns, "X")
    table = as_table(X, "X")
    if is_recording() and holds_nodes(np.asarray(X)):
        raise TypeError(_WOULD_CUT)
    one_sample = (model._input_count() or 1) > 1 and np.ndim(X) == 1
    function = RowFunction(on_rows(model, X, table), [table.T if one_sample else table])
    # Only eager code can tell whether the outputs are part of a derivative.
    may_compile = (len(table) > FEW_ROWS if jit is None else jit) and not in_any_scope()
    outputs = _natively_if_wise(model, function, bool(jit)) if may_compile else function()
    outputs = np.ascontiguousarray(outputs[:, 0] if outputs.shape[1] == 1 else outputs)
    return outputs[0] if one_sample else outputs


def _natively_if_wise(model: Holder, function: RowFunction, asked: bool) -> Table:
    outputs, around = watch_first_call(
        lambda: with_grad(partial(function.row, 0)), model, asked=asked
    )
    first, cost = numbers_of(outputs), Cost(outputs)
    # The forward pass is about half of the eager work.
    if asked or len(function.tables[0]) * cost.eager / 2 > STARTING_LLVM + cost.recording:
        try:
            function.compile(around)
            return function(first)
        except CannotCompile as refusal:
            Budget(0).fall_back(refusal, asked)
            function.native = None
    return function(first)
