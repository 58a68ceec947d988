"""Running a model over the rows of a table, eagerly or as native code."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nodegrad.engine import Value
from nodegrad.engine.backward import nodes
from nodegrad.engine.modes import escape, with_grad
from nodegrad.engine.numbers import as_list
from nodegrad.engine.value import numbers_of
from nodegrad.jit import CannotCompile
from nodegrad.nn.data import Table, as_table, row_form
from nodegrad.nn.layers import MLP, Layer, Neuron, layers_of
from nodegrad.nn.module import Module

# Rough costs in seconds. Counts decide whether to compile, and never a clock, so that the same
# program makes the same choice and gets the same bits.
_EAGER_NODE, _EAGER_INPUT, _EAGER_ROW = 1e-6, 1e-7, 3e-6
_COMPILE, _COMPILE_NODE, _COMPILE_INPUT = 0.12, 1.5e-4, 3e-6


def rows_to_pay_off(result: Any) -> float:
    """How many rows take as long eagerly as compiling does, given one row's result."""
    graph = {node for out in as_list(result) if isinstance(out, Value) for node in nodes(out)}
    results = sum(node._rule is not None for node in graph)
    inputs = sum(len(node._operands()[0]) for node in graph)
    compiling = _COMPILE + _COMPILE_NODE * results + _COMPILE_INPUT * inputs
    return compiling / (_EAGER_ROW + _EAGER_NODE * results + _EAGER_INPUT * inputs)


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
        from nodegrad.jit.rows import NativeRows

        self.native = NativeRows(self.function, self.tables)

    def __call__(self) -> Table:
        def eagerly(k: int) -> list[float]:
            return numbers_of(as_list(self.function(*self.rows(k))))

        if self.native:
            return self.native(eagerly)  # type: ignore[no-any-return]
        return np.array([eagerly(k) for k in range(len(self.tables[0]))])


def on_rows(model: Module, X: Any) -> Callable[[list[Any]], Any]:
    """The model as a function of a row's numbers. A user's gets the row in the form that X has."""
    if type(model) in (MLP, Layer, Neuron):
        return model
    form = row_form(X)
    return lambda row: model(form(row))


def predict(model: Module, X: Any, jit: bool | None) -> Table:
    escape("calls predict, which gives plain numbers")
    takes_several = isinstance(model, (MLP, Layer, Neuron)) and len(layers_of(model)[0][0].w) > 1
    table = as_table(X, "X")
    one_sample = takes_several and np.ndim(X) == 1
    function = RowFunction(on_rows(model, X), [table.T if one_sample else table])
    if jit is None and len(table) > 50:
        with with_grad():  # the forward pass is about half of the eager work
            wanted = len(table) > 2 * rows_to_pay_off(function.function(*function.rows(0)))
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
