"""The steps of gradient descent that `fit` takes, eagerly or in native code."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from nodegrad.arrays.tables import Table
from nodegrad.compiler.agreement import require_agreement
from nodegrad.compiler.cost import Budget
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine import Value, functions
from nodegrad.engine.guard import gradients_aside
from nodegrad.engine.node import add_to_grads, number_of, numbers_of, set_numbers
from nodegrad.engine.noise import Stream, held
from nodegrad.graph.gradients import as_node
from nodegrad.nn.optimizers import Diverged, Optimizer
from nodegrad.support.atomic import assignment

if TYPE_CHECKING:
    from nodegrad.compiler.training import NativeDescent

_ROWS_A_CHECK = 2
_ROWS_A_GRAPH = 32  # more rows in one graph would only take more memory


class Descent:
    """Minimises the mean of `sample_loss` over a batch, plus `shrink` / 2 × Σ `weights`²."""

    def __init__(
        self,
        sample_loss: Callable[[Any, Any], Any],
        tables: tuple[Table, Table],
        optimizer: Optimizer,
        weights: list[Value],
        shrink: float,
        batch_size: int,
    ) -> None:
        self.sample_loss, self.tables, self.optimizer = sample_loss, tables, optimizer
        self.weights, self.shrink, self.batch_size = weights, shrink, batch_size
        self.batches = math.ceil(len(tables[0]) / batch_size)
        self.steps = 0
        self.first = self._read()
        self.last_good: Callable[[], dict[Value, float]] = self.first.copy  # with a finite cost
        self.native: NativeDescent | None = None
        self.rng = random.Random(0)
        # The first row that training takes. If its loss is known, the first step uses that.
        self.first_row = 0
        self.first_loss: Any = None
        self.first_draws: dict[Stream, int] = {}  # what dropout drew for it

    def compile(self, around: Surroundings, budget: Budget) -> None:
        from nodegrad.compiler.training import NativeDescent

        job = self.sample_loss, self.tables, self.optimizer, self.weights, self.shrink
        self.native = NativeDescent(*job, self.batch_size, around, self.first_row, budget)

    def check_native(self) -> None:
        """Hold the native loss and gradient to the eager ones, on other rows each time."""
        assert self.native
        rows = np.array([self.rng.randrange(len(self.tables[0])) for _ in range(_ROWS_A_CHECK)])
        found = held(partial(self.native.loss_and_gradient, rows, lambda _: np.nan))
        if np.isfinite(found).all():  # or else eager code takes such a step anyway
            require_agreement(found, partial(held, partial(self._loss_and_gradient, rows, True)))

    def _loss_and_gradient(self, rows: Table, allow_nan: bool = False) -> Table:
        """Summed over the rows, with every `.grad` left alone."""
        found = np.zeros(1 + len(self.optimizer.params))
        for start in range(0, len(rows), _ROWS_A_GRAPH):
            loss = as_node(functions.sum(self._losses(rows[start : start + _ROWS_A_GRAPH])), None)
            found += [number_of(loss), *gradients_aside(loss, self.optimizer.params, allow_nan)]
        return found

    def saved(self, streams: Sequence[Stream]) -> Callable[[], None]:
        """Call the result to go back to where training is now."""
        weights, steps, optimizer = self._read(), self.steps, self.optimizer
        state = optimizer.state.copy(), optimizer.steps, optimizer.lr
        positions = [stream.position for stream in streams]

        def go_back() -> None:
            assignment(streams, "position", positions)()
            self._write(weights)
            self.steps, self.last_good = steps, weights.copy
            optimizer.state, optimizer.steps, optimizer.lr = state

        return go_back

    def run(self, orders: Table, rates: Sequence[float]) -> Table:
        """Some epochs, each with a rate and an order of the rows. Returns the cost of each."""
        costs = np.empty(len(rates) * self.batches)
        step = 0
        while step < len(costs):
            if self.native and self.native.takes_whole_steps:
                stop, stuck, before = self.native.run(orders, rates, costs, step)
                if stop > step:
                    self.first_loss = None
                    self.steps, self.last_good, step = self.steps + stop - step, before, stop
                if not stuck:
                    continue
            # Whole steps stop at a new branch, and at anything that is not finite.
            epoch, batch = divmod(step, self.batches)
            self.optimizer.lr = rates[epoch]
            rows = orders[epoch % len(orders), batch * self.batch_size :][: self.batch_size]
            costs[step] = self._eager_step(rows)
            step += 1
        self.optimizer.lr = rates[-1]
        return costs.reshape(len(rates), -1).mean(axis=1)  # type: ignore[no-any-return]

    def _eager_step(self, rows: Table) -> float:
        try:
            cost = self._cost_and_gradient(rows)
        except (ArithmeticError, ValueError) as error:
            if not self._worked_at_first(rows):
                raise
            self._diverged(self.steps + 1, str(error))
        if not math.isfinite(cost):
            self._diverged(self.steps + 1, f"the cost is {cost}")
        self.last_good = partial(_paired, self.optimizer.params, numbers_of(self.optimizer.params))
        try:
            self.optimizer.step()
        except Diverged:
            self._diverged(self.steps + 1, "a weight is no longer finite")
        self.steps += 1
        return cost

    def _cost_and_gradient(self, rows: Table) -> float:
        self.optimizer.zero_grad()
        is_native = self.native and not self.native.takes_whole_steps
        cost = self._add_natively(rows) if is_native else self._add_eagerly(rows)
        if self.weights:
            penalty = self.shrink / 2 * functions.dot(self.weights, self.weights)
            penalty.backward()
            cost += penalty.data
        return cost

    def _add_natively(self, rows: Table) -> float:
        assert self.native
        self.first_loss = None
        mean = self.native.loss_and_gradient(rows, self._loss_and_gradient) / len(rows)
        add_to_grads(self.optimizer.params, mean[1:].data)
        return float(mean[0])

    def _add_eagerly(self, rows: Table) -> float:
        cost = 0.0
        for start in range(0, len(rows), _ROWS_A_GRAPH):
            losses = [] if self.first_loss is None else [self.first_loss]
            for stream, count in self.first_draws.items() if losses else ():
                stream.advance(count)
            self.first_loss = None
            losses += self._losses(rows[start + len(losses) : start + _ROWS_A_GRAPH])
            share = functions.sum(losses) / len(rows)
            if isinstance(share, Value):
                self._add_gradient(share)
            cost += numbers_of([share])[0]
        return cost

    def _losses(self, rows: Any) -> list[Any]:
        return list(map(self.sample_loss, *(table[rows].tolist() for table in self.tables)))

    def _add_gradient(self, loss: Value) -> None:
        try:
            loss.backward()
        except ValueError:  # a NaN, which as in native code matters only if it reaches a parameter
            parameters = self.optimizer.params
            for p, grad in zip(parameters, gradients_aside(loss, parameters), strict=True):
                p.grad += grad

    def _worked_at_first(self, rows: Table) -> bool:
        """Whether an error comes from where training has led, and not from the data."""
        now = self._read()
        try:
            self._write(self.first)
            self._cost_and_gradient(rows)
        except (ArithmeticError, ValueError):
            return False
        finally:
            self._write(now)
        return True

    def _diverged(self, step: int, why: str) -> NoReturn:
        self._write(self.last_good())
        self.optimizer.reset()
        raise Diverged(
            f"training diverged at step {step} (epoch {(step - 1) // self.batches + 1}): {why}. "
            f"Try a lower learning rate than {self.optimizer.lr:g}, or scale the inputs. The model "
            "keeps the last weights that had a finite cost."
        ) from None

    def _read(self) -> dict[Value, float]:
        return _paired(self.optimizer.params, numbers_of(self.optimizer.params))

    def _write(self, weights: dict[Value, float]) -> None:
        set_numbers(weights, weights.values())


def _paired(nodes: list[Value], numbers: list[float]) -> dict[Value, float]:
    return dict(zip(nodes, numbers, strict=True))
