"""The data that `fit` was given, and the loss of one row of it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nodegrad.arrays.tables import Form, Table, as_table
from nodegrad.compiler.tracing.stand_ins import as_sample
from nodegrad.engine import Value
from nodegrad.engine.numbers import as_flat_list, is_number
from nodegrad.engine.scopes import Scope
from nodegrad.engine.topological import nodes
from nodegrad.nn import losses
from nodegrad.nn.columns import column_names, in_named_order
from nodegrad.nn.inference import RowFunction, on_rows
from nodegrad.nn.module import Module
from nodegrad.nn.optimizers import Optimizer

Loss = Callable[[Any, Any], Any]


class Samples:
    """`loss` is a function of a row of each of `tables`. `code` is the user's that it calls."""

    def __init__(
        self, model: Module, loss: Loss, optimizer: Optimizer, X: Any, y: Any, validation: Any
    ) -> None:
        self.model, self.loss_function, self.code = model, loss, (model, loss)
        self.trained = frozenset(optimizer.params)
        # Columns with none of the old names are another data set, and go by position.
        if set(column_names(X) or ()) & set(model._columns or ()):
            X = in_named_order(X, model._columns, "X")
        self.columns = column_names(X) or model._columns
        self.tables, forms = self._tables(X, y, "")
        self.loss = self._row_loss(*forms)
        self.validation: RowFunction | None = None
        if validation is not None:
            X_held = in_named_order(validation[0], self.columns, "the validation X")
            y_held = in_named_order(validation[1], column_names(y), "the validation y")
            tables, held_forms = self._tables(X_held, y_held, "the validation ")
            for name, ours, held, *both in zip(
                "Xy", self.tables, tables, forms, held_forms, strict=True
            ):
                if ours.shape[1] != held.shape[1] and all(x.shape is not None for x in both):
                    raise ValueError(
                        f"{name} has {ours.shape[1]} column(s), but the validation {name} has "
                        f"{held.shape[1]}"
                    )
            self.validation = RowFunction(self._row_loss(*held_forms), tables)

    def count(self) -> int:
        return len(self.tables[0]) + (len(self.validation.tables[0]) if self.validation else 0)

    def _tables(self, X: Any, y: Any, prefix: str) -> tuple[tuple[Table, Table], tuple[Form, Form]]:
        inputs, x_form = as_table(X, f"{prefix}X", may_be_uneven=not self.model._input_count())
        is_ours = self.loss_function in losses.BY_NAME.values()
        targets, y_form = as_table(y, f"{prefix}y", may_be_uneven=not is_ours)
        if len(inputs) != len(targets):
            raise ValueError(f"{prefix}X has {len(inputs)} rows, but {prefix}y has {len(targets)}")
        if np.can_cast(targets.dtype, np.int64):
            targets = targets.astype(np.int64)  # so that 1 - y means what it says
        # Eager and native code must see the same, all through.
        return (inputs.copy(), targets.copy()), (x_form, y_form._replace(dtype=targets.dtype))

    def _row_loss(self, x_form: Form, y_form: Form) -> Callable[..., Any]:
        output_for = on_rows(self.model, x_form)

        def loss_of(x: Any, target: Any, check: Callable[[Any], None] | None = None) -> Any:
            output = output_for(x)
            if check:
                check(output)
            return self.loss_function(
                output, target[0] if len(target) == 1 else as_sample(target, y_form)
            )

        # In a scope, a derivative that the model or the loss takes gives nodes.
        return lambda *row: Scope(self.trained).run(loss_of, *row)

    def first_loss(self, k: int) -> Any:
        """Row k's loss, with all the checks that need to see the model's output once."""
        first = self.loss(*(table[k].tolist() for table in self.tables), self._check_targets)
        if not isinstance(first, Value) and not is_number(first):
            raise TypeError(f"the loss must return one Value, not {type(first).__name__}")
        used = nodes(first) if isinstance(first, Value) else ()
        if self.trained.isdisjoint(used) and self.trained.isdisjoint(self.model.parameters()):
            raise ValueError(
                "the optimizer holds none of this model's parameters: was it made for another?"
            )
        return first

    def _check_targets(self, output: Any) -> None:
        check = partial(_check_targets, self.loss_function, len(as_flat_list(output)))
        check(self.tables[1], "y")
        if self.validation:
            check(self.validation.tables[1], "the validation y")


def _check_targets(loss: Loss, outputs: int, y: Table, name: str) -> None:
    if loss not in losses.BY_NAME.values():
        return
    if loss is losses.cross_entropy and (y.shape[1] > 1 or outputs < 2):
        return  # it has better words for those itself
    allowed = losses.TARGETS[loss].test(y, outputs)
    if not allowed.all():
        row, column = np.argwhere(~allowed)[0]
        raise ValueError(f"{name} at row {row}: {losses.complaint(loss, y[row, column], outputs)}")
