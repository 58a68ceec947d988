"""Running a model over the rows of a table, eagerly or as native code."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.cost import rows_to_pay_off
from nodegrad.engine.modes import escape, is_recording, with_grad
from nodegrad.engine.node import holds_nodes, numbers_of
from nodegrad.engine.numbers import as_list
from nodegrad.engine.scopes import enclosing, in_any_scope, scopes
from nodegrad.nn.data import Table, as_table, row_form
from nodegrad.nn.parts import Holder

_WOULD_CUT = (
    "predict gives plain numbers, which would cut these nodes from their graph: call model(x) on "
    "each row. Where no gradient should flow, pass each node's .data, or predict under no_grad"
)


def fall_back(refusal: CannotCompile, jit: bool | None, doing: str, depth: int) -> None:
    """Unless compiling was demanded, carry on without it and say why."""
    if jit:
        raise refusal
    warnings.warn(f"{doing} eagerly, which is slower: {refusal}", stacklevel=depth)


class RowFunction:
    """A function of one row from each of some tables, applied to all their rows."""

    def __init__(self, function: Callable[..., Any], tables: Sequence[Table]) -> None:
        self.function, self.tables = function, tables
        self.native: Any = None

    def rows(self, k: int) -> list[list[Any]]:
        return [table[k].tolist() for table in self.tables]

    def compile(self) -> None:
        from nodegrad.compiler.rows import NativeRows

        self.native = NativeRows(self.function, self.tables)

    def __call__(self) -> Table:
        def eagerly(k: int) -> list[float]:
            outputs = as_list(self.function(*self.rows(k)))
            if scopes and is_recording() and enclosing(outputs):
                raise TypeError(_WOULD_CUT)
            return numbers_of(outputs)

        if self.native:
            return self.native(eagerly)  # type: ignore[no-any-return]
        return np.array([eagerly(k) for k in range(len(self.tables[0]))])


def on_rows(model: Holder, X: Any) -> Callable[[list[Any]], Any]:
    """The model as a function of a row's numbers. A user's gets the row in the form that X has."""
    if type(model).__module__.startswith("nodegrad."):
        return model
    form = row_form(X)
    return lambda row: model(form(row))


def predict(model: Holder, X: Any, jit: bool | None) -> Table:
    escape("calls predict, which gives plain numbers")
    table = as_table(X, "X")
    if is_recording() and holds_nodes(np.asarray(X)):
        raise TypeError(_WOULD_CUT)
    one_sample = (model._input_count() or 1) > 1 and np.ndim(X) == 1
    function = RowFunction(on_rows(model, X), [table.T if one_sample else table])
    if in_any_scope():
        wanted = False  # only eager code can tell whether the outputs are part of a derivative
    elif jit is None and len(table) > 50:  # the forward pass is about half of the eager work
        first = with_grad(lambda: function.function(*function.rows(0)))
        wanted = len(table) > 2 * rows_to_pay_off(first)
    else:
        wanted = bool(jit)
    if wanted:
        try:
            function.compile()
        except CannotCompile as refusal:
            fall_back(refusal, jit, "predicting", depth=4)
    outputs = np.ascontiguousarray(function())
    outputs = outputs[:, 0] if outputs.shape[1] == 1 else outputs
    return outputs[0] if one_sample else outputs
