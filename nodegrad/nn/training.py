"""`fit`: train a model on a table of samples."""

from __future__ import annotations

import copy
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from nodegrad.arrays.tables import Table
from nodegrad.compiler import Mismatch
from nodegrad.engine.modes import with_grad
from nodegrad.engine.noise import Stream, held
from nodegrad.engine.numbers import as_float
from nodegrad.nn import losses, state
from nodegrad.nn.descent import Descent
from nodegrad.nn.inference import FEW_ROWS, watch_first_call
from nodegrad.nn.module import Module
from nodegrad.nn.native_policy import NativePolicy, reaches_only_numbers
from nodegrad.nn.optimizers import Adam, Optimizer
from nodegrad.nn.samples import Loss, Samples
from nodegrad.support.progress import Progress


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
    if not isinstance(optimizer, Optimizer):
        raise TypeError("pass an optimizer such as nn.Adam(model.parameters(), lr=0.01)")
    samples = Samples(model, loss, optimizer, X, y, validation)
    count, weights = len(samples.tables[0]), state.weights(model) if l2 else []
    size = min(int(batch_size or count), count)
    descent = Descent(samples.loss, samples.tables, optimizer, weights, float(l2) / count, size)
    run = _Run(samples, descent, shuffle, seed, schedule, callback)
    columns_before = model._columns
    if samples.columns:
        vars(model)["_columns"] = samples.columns  # it may be a frozen dataclass
    with Progress(epochs, "training", progress) as bar:
        try:
            with_grad(lambda: run.train(int(epochs), jit, bar))
        finally:
            if model._columns != columns_before and not descent.steps:  # it has learnt nothing
                vars(model)["_columns"] = columns_before
            model.zero_grad()
            optimizer.zero_grad()
    return run.history


class _Run:
    """The epochs of one call to `fit`."""

    def __init__(
        self,
        samples: Samples,
        descent: Descent,
        shuffle: bool,
        seed: int | None,
        schedule: Callable[[int], float] | None,
        callback: Callable[[int, History], Any] | None,
    ) -> None:
        self.samples, self.descent = samples, descent
        self.schedule, self.callback = schedule, callback
        self.history = History()
        self.rows = np.arange(len(descent.tables[0]))[None]
        self.rng = None
        if shuffle and descent.batches > 1:
            self.rng = np.random.default_rng(random.getrandbits(64) if seed is None else seed)

    def train(self, epochs: int, jit: bool | None, bar: Progress) -> None:
        history, burst, policy = self.history, 1, None
        while (done := len(history.loss)) < epochs:
            rates = self._rates(done, min(burst, epochs - done))
            if not done and not policy:
                policy = self._start(epochs, jit)
                # Between epochs, the user's code might read or change anything.
                is_disturbed = (
                    not policy or bool(self.callback) or not reaches_only_numbers(self.schedule)
                )
            if policy and policy.before_epochs(epochs - done, is_disturbed):
                go_back, history.compiled = self._saved(policy.around.streams), True
            started = time.monotonic()
            try:
                self._run_epochs(rates)
                if policy and policy.after_epochs(len(rates), is_last=len(history.loss) == epochs):
                    go_back = self._saved(policy.around.streams)
            except Mismatch as mismatch:
                if not policy or not self.descent.native:
                    raise
                go_back()
                policy.give_up(mismatch)
                burst = 1
                continue
            bar.advance(len(rates), f"loss {history.loss[-1]:.4g}")
            if self.callback and self._wants_to_stop(done):
                break
            # Take as many epochs at once as still keep the bar alive. No result depends on it.
            quick = time.monotonic() - started < 0.05 and burst * self.rows.size < 1e6
            if quick and not is_disturbed and self.descent.native and not self.samples.validation:
                burst *= 4

    def _start(self, epochs: int, jit: bool | None) -> NativePolicy | None:
        """Take the first row, which shows what is wrong with the data and what compiling costs."""
        samples, descent = self.samples, self.descent
        descent.first_row = int(self._orders(1, copy.deepcopy(self.rng))[0, 0])
        first_loss = partial(
            held, partial(samples.first_loss, descent.first_row), descent.first_draws
        )
        if not (epochs * samples.count() > FEW_ROWS if jit is None else jit):
            descent.first_loss = first_loss()
            return None
        descent.first_loss, around = watch_first_call(first_loss, *samples.code, asked=bool(jit))
        may_stop = bool(self.callback)
        return NativePolicy(descent, samples.validation, around, descent.first_loss, may_stop)

    def _saved(self, streams: list[Stream]) -> Callable[[], None]:
        """Call the result to go back to this epoch."""
        history, rng, done = self.history, copy.deepcopy(self.rng), len(self.history.loss)
        restore_descent = self.descent.saved(streams)

        def go_back() -> None:
            restore_descent()
            self.rng, history.compiled = rng, history.compiled and done > 0
            del history.loss[done:], history.val_loss[done:], history.lr[done:]

        return go_back

    def _wants_to_stop(self, epoch: int) -> bool:
        assert self.callback
        self.descent.optimizer.zero_grad()  # native steps leave none, so neither do eager ones
        answer = self.callback(epoch, self.history)
        return isinstance(answer, (bool, np.bool_)) and bool(answer)

    def _rates(self, first: int, count: int) -> list[float]:
        if not self.schedule:
            return [self.descent.optimizer.rate()] * count
        rates = [as_float(self.schedule(first + k), "the schedule") for k in range(count)]
        if not 0 <= min(rates) <= max(rates) < math.inf:
            raise ValueError("the schedule must give finite learning rates, from 0 up")
        return rates

    def _orders(self, epochs: int, rng: np.random.Generator | None) -> Table:
        return rng.permuted(self.rows.repeat(epochs, 0), axis=1) if rng else self.rows

    def _run_epochs(self, rates: list[float]) -> None:
        self.history.loss += self.descent.run(self._orders(len(rates), self.rng), rates).tolist()
        self.history.lr += rates
        if self.samples.validation:
            self.history.val_loss.append(float(self.samples.validation().mean()))


def _loss_function(loss: str | Loss) -> Loss:
    if not callable(loss) and loss not in losses.BY_NAME:
        raise ValueError(f"unknown loss {loss!r}; choose {', '.join(losses.BY_NAME)} or a function")
    return loss if callable(loss) else losses.BY_NAME[loss]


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
