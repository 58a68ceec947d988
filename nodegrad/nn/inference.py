"""Running a model over the rows of a table, eagerly or as native code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nodegrad.arrays.tables import Form, Table, as_table
from nodegrad.compiler import CannotCompile
from nodegrad.compiler.agreement import require_agreement
from nodegrad.compiler.cost import STARTING_LLVM, Budget, cost_of
from nodegrad.compiler.tracing.stand_ins import as_sample
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine.modes import escape, is_recording, while_evaluating, with_grad
from nodegrad.engine.node import holds_nodes, numbers_of
from nodegrad.engine.numbers import as_flat_list
from nodegrad.engine.scopes import enclosing, in_any_scope, scopes
from nodegrad.nn.columns import in_named_order
from nodegrad.nn.parts import Holder

FEW_ROWS = 50  # for which it is not even worth looking whether to compile
_WOULD_CUT = (
    "predict gives plain numbers, which would cut these nodes from their graph: call model(x) on "
    "each row. Where no gradient should flow, pass each node's .data, or predict under no_grad"
)


class RowFunction:
    """A function of one row from each of some tables, evaluated on all their rows."""

    def __init__(self, function: Callable[..., Any], tables: Sequence[Table]) -> None:
        self.of_row, self.tables = function, tables
        self.native: Any = None
        self.calls = 0

    def function(self, *row: Any) -> Any:
        return while_evaluating(partial(self.of_row, *row))

    def row(self, k: int) -> list[Any]:
        return as_flat_list(self.function(*(table[k].tolist() for table in self.tables)))

    def numbers(self, k: int, outputs: list[Any] | None = None) -> list[float]:
        outputs = self.row(k) if outputs is None else outputs
        if scopes and is_recording() and enclosing(outputs):
            raise TypeError(_WOULD_CUT)
        return numbers_of(outputs)

    def compile(self, around: Surroundings, budget: Budget) -> None:
        from nodegrad.compiler.rows import native_rows

        self.native, self.calls = native_rows(self.function, self.tables, around, budget), 0

    def __call__(self, first: list[float] | None = None) -> Table:
        """`first` is the first row's result, if the function has been called on that already."""
        count = len(self.tables[0])
        if not self.native:
            rows = [first or self.numbers(0), *map(self.numbers, range(1, count))]
            if len(set(map(len, rows))) > 1:
                raise ValueError("the model must give the same number of results for every row")
            return np.array(rows)
        found: Table = while_evaluating(partial(self.native, self.numbers))
        self.calls += 1
        if self.calls.bit_count() == 1 and self.calls.bit_length() % 2:  # 1, 4, 16 and so on
            for k in {
                0,
                *((16**n - self.calls) % count for n in range(count.bit_length() // 4 + 1)),
            }:
                require_agreement(found[k], partial(self.numbers, k), None if k else first)
        return found


def on_rows(model: Holder, form: Form) -> Callable[[list[Any]], Any]:
    """The model as a function of a row's numbers. A user's gets the row in the form that X has."""
    is_flat = form.shape is not None and len(form.shape) < 2
    if is_flat and (form.is_list or type(model).__module__ == "nodegrad.nn.layers"):
        return model
    return lambda row: model(as_sample(row, form))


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
    table, form = as_table(X, "X", may_be_uneven=not model._input_count())
    if is_recording() and holds_nodes(X if form.shape is None else np.asarray(X)):
        raise TypeError(_WOULD_CUT)
    one_sample = (model._input_count() or 1) > 1 and form.shape == ()
    function = RowFunction(on_rows(model, form), [table.T if one_sample else table])
    # Only eager code can tell whether the outputs are part of a derivative.
    may_compile = (len(table) > FEW_ROWS if jit is None else jit) and not in_any_scope()
    outputs = _natively_if_wise(model, function, bool(jit)) if may_compile else function()
    outputs = np.ascontiguousarray(outputs[:, 0] if outputs.shape[1] == 1 else outputs)
    return outputs[0] if one_sample else outputs


def _natively_if_wise(model: Holder, function: RowFunction, asked: bool) -> Table:
    outputs, around = watch_first_call(
        lambda: with_grad(partial(function.row, 0)), model, asked=asked
    )
    first, cost = numbers_of(outputs), cost_of(outputs)
    # The forward pass is about half of the eager work.
    if asked or len(function.tables[0]) * cost.eager / 2 > STARTING_LLVM + cost.recording:
        try:
            function.compile(around, Budget(free=3 * asked))
            return function(first)
        except CannotCompile as refusal:
            Budget(0).fall_back(refusal, asked)
            function.native = None
    return function(first)
