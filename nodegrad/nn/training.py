"""`fit`: train a model on a table of samples."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.cost import rows_to_pay_off
from nodegrad.engine import Value
from nodegrad.engine.modes import with_grad
from nodegrad.engine.numbers import as_float, as_list, is_number
from nodegrad.engine.scopes import Scope
from nodegrad.engine.topological import nodes
from nodegrad.nn import losses, state
from nodegrad.nn.data import Table, as_samples, row_form
from nodegrad.nn.descent import Descent
from nodegrad.nn.inference import RowFunction, fall_back, on_rows
from nodegrad.nn.module import Module
from nodegrad.nn.optimizers import Adam, Optimizer
from nodegrad.support.progress import Progress

Loss = Callable[[Any, Any], Any]


@dataclass(repr=False)
class History:
    """One entry for each epoch.

    loss:     the mean cost of its batches, each measured before its update
    val_loss: the mean loss on the validation data after it, without the `l2` term
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    lr: list[float] = field(default_factory=list)
    compiled: bool = False  # whether native code took any of the steps

    def __repr__(self) -> str:
        course = f", loss {self.loss[0]:.4g} to {self.loss[-1]:.4g}" if self.loss else ""
        return f"<History of {len(self.loss):,} epochs{course}>"


def fit(
    model: Module,
    X: Any,
    y: Any,
    loss: str | Loss = "mse",
    optimizer: Optimizer | None = None,
    epochs: int = 100,
    batch_size: int | None = None,
    l2: float = 0.0,
    seed: int | None = None,
    *,
    shuffle: bool = True,
    schedule: Callable[[int], float] | None = None,
    validation: tuple[Any, Any] | None = None,
    callback: Callable[[int, History], Any] | None = None,
    progress: bool | None = None,
    jit: bool | None = None,
) -> History:
    """Train `model` in place. The cost is the batch's mean loss + l2 / (2 · rows) · Σ weights².

    loss:       a name such as "cross_entropy", or a function of one sample's (output, target)
    optimizer:  by default Adam with a rate of 0.01
    batch_size: None for the whole data in each step, 1 for stochastic descent
    seed:       for the order of the rows; with None it is drawn from the `random` module
    schedule:   gives the learning rate of each epoch, counted from 0
    validation: a pair (X, y) whose loss is measured after each epoch
    callback:   is called with (epoch, history) after each epoch, and returns True to stop
    progress:   a bar; by default on a terminal or in a notebook
    jit:        native code; by default whenever that is possible and pays off
    """
    _check_settings(epochs, batch_size, l2, validation, schedule=schedule, callback=callback)
    optimizer = Adam(model.parameters(), lr=0.01) if optimizer is None else optimizer
    loss = _loss_function(loss)
    trained = frozenset(getattr(optimizer, "params", ()))

    def train() -> History:
        sample_loss, tables, first = _prepare(model, loss, trained, X, y)
        _check_optimizer(optimizer, model, first)
        count, weights = len(tables[0]), state.weights(model) if l2 else []
        size = min(int(batch_size or count), count)
        descent = Descent(sample_loss, tables, optimizer, weights, float(l2) / count, size)
        run = _Run(descent, shuffle, seed, schedule, callback, jit)
        if validation is not None:
            held_out = _prepare(model, loss, trained, *validation, "the validation ")
            run.validation = RowFunction(*held_out[:2])
        with Progress(epochs, "training", progress) as bar:
            try:
                run.train(int(epochs), rows_to_pay_off(first) / count, bar)
            finally:
                model.zero_grad()
                optimizer.zero_grad()
        return run.history

    return with_grad(train)


class _Run:
    """The epochs of one call to `fit`."""

    def __init__(
        self,
        descent: Descent,
        shuffle: bool,
        seed: int | None,
        schedule: Callable[[int], float] | None,
        callback: Callable[[int, History], Any] | None,
        jit: bool | None,
    ) -> None:
        self.descent, self.schedule, self.callback, self.jit = descent, schedule, callback, jit
        self.validation: RowFunction | None = None
        self.history = History()
        self.rows = np.arange(len(descent.tables[0]))[None]
        self.rng = None
        if shuffle and descent.batches > 1:
            self.rng = np.random.default_rng(random.getrandbits(64) if seed is None else seed)

    def train(self, epochs: int, pays_off: float, bar: Progress) -> None:
        """`pays_off` is the number of eager epochs that would take as long as compiling."""
        # A callback may stop at any time, so with one, compiling waits until it is no great loss.
        wait = int(pays_off) if self.callback and not self.jit else 0
        wanted = epochs - wait > pays_off if self.jit is None else self.jit
        history, burst = self.history, 1
        undisturbed = bool(wanted) and self._is_undisturbed()
        while (done := len(history.loss)) < epochs:
            rates, native = self._rates(done, min(burst, epochs - done)), self.descent.native
            if (wanted and done == wait) or (native and not undisturbed and native.is_stale()):
                self._compile()
            started = time.monotonic()
            self._run_epochs(rates)
            bar.advance(len(rates), f"loss {history.loss[-1]:.4g}")
            if self.callback and self._wants_to_stop(done):
                break
            # Take as many epochs at once as still keep the bar alive. No result depends on it.
            quick = time.monotonic() - started < 0.05 and burst * self.rows.size < 1e6
            if quick and undisturbed and self.descent.native and not self.validation:
                burst *= 4

    def _is_undisturbed(self) -> bool:
        """Whether none of the user's code can read or change anything between epochs."""
        from nodegrad.compiler.tracing.surroundings import Surroundings

        try:
            return not self.callback and Surroundings(self.schedule).is_fixed
        except CannotCompile:
            return False

    def _wants_to_stop(self, epoch: int) -> bool:
        assert self.callback
        self.descent.optimizer.zero_grad()  # native steps leave none, so neither do eager ones
        answer = self.callback(epoch, self.history)
        return isinstance(answer, (bool, np.bool_)) and bool(answer)

    def _compile(self) -> None:
        try:
            self.descent.compile()
            if self.validation:
                self.validation.compile()
            self.history.compiled = True
        except CannotCompile as refusal:
            self.descent.native = None
            if self.validation:
                self.validation.native = None
            fall_back(refusal, self.jit, "training", depth=7)

    def _rates(self, first: int, count: int) -> list[float]:
        if not self.schedule:
            return [self.descent.optimizer.rate()] * count
        rates = [as_float(self.schedule(first + k), "the schedule") for k in range(count)]
        if not 0 <= min(rates) <= max(rates) < math.inf:
            raise ValueError("the schedule must give finite learning rates, from 0 up")
        return rates

    def _run_epochs(self, rates: list[float]) -> None:
        orders = (
            self.rng.permuted(self.rows.repeat(len(rates), 0), axis=1) if self.rng else self.rows
        )
        self.history.loss += self.descent.run(orders, rates).tolist()
        self.history.lr += rates
        if self.validation:
            self.history.val_loss.append(float(self.validation().mean()))


def _loss_function(loss: str | Loss) -> Loss:
    if not callable(loss) and loss not in losses.BY_NAME:
        raise ValueError(f"unknown loss {loss!r}; choose {', '.join(losses.BY_NAME)} or a function")
    return loss if callable(loss) else losses.BY_NAME[loss]


def _prepare(
    model: Module, loss: Loss, trained: frozenset[Value], X: Any, y: Any, prefix: str = ""
) -> tuple[Loss, tuple[Table, Table], Any]:
    """The loss as a function of a row of each table, the tables, and the first row's loss."""
    tables = as_samples(X, y, prefix)
    output_for, target_form = on_rows(model, X), row_form(y)

    def loss_of(x: Any, target: Any) -> Any:
        return loss(output_for(x), target[0] if len(target) == 1 else target_form(target))

    def sample_loss(x: Any, target: Any) -> Any:
        # A derivative that the model or the loss takes must then give nodes.
        return Scope(trained).run(loss_of, x, target)

    X, y = tables
    if loss in losses.BY_NAME.values() and (loss is not losses.cross_entropy or y.shape[1] == 1):
        outputs = len(as_list(Scope(trained).run(output_for, X[0].tolist())))
        allowed = losses.TARGETS[loss].test(y, outputs)
        if not allowed.all() and (outputs > 1 or loss is not losses.cross_entropy):
            row, column = np.argwhere(~allowed)[0]
            raise ValueError(
                f"{prefix}y at row {row}: {losses.complaint(loss, y[row, column], outputs)}"
            )
    first = sample_loss(X[0].tolist(), y[0].tolist())
    if not isinstance(first, Value) and not is_number(first):
        raise TypeError(f"the loss must return one Value, not {type(first).__name__}")
    return sample_loss, tables, first


def _check_optimizer(optimizer: Optimizer, model: Module, first: Any) -> None:
    if not isinstance(optimizer, Optimizer):
        raise TypeError("pass an optimizer such as nn.Adam(model.parameters(), lr=0.01)")
    in_use = {*model.parameters(), *(nodes(first) if isinstance(first, Value) else ())}
    if in_use.isdisjoint(optimizer.params):
        raise ValueError(
            "the optimizer holds none of this model's parameters: was it made for another?"
        )


def _check_settings(
    epochs: int, batch_size: int | None, l2: float, validation: Any, **functions: Any
) -> None:
    if validation is not None and (
        not isinstance(validation, (tuple, list)) or len(validation) != 2
    ):
        raise ValueError("validation is a pair (X, y)")
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be one function, not {type(function).__name__}")
    if not isinstance(epochs, Integral) or epochs < 0:
        raise ValueError(f"epochs must be a whole number from 0 up, not {epochs!r}")
    if batch_size is not None and (not isinstance(batch_size, Integral) or batch_size < 1):
        raise ValueError(f"batch_size must be None or a whole number from 1 up, not {batch_size!r}")
    if not 0 <= as_float(l2, "l2") < math.inf:
        raise ValueError(f"l2 must be at least 0, not {l2}")
