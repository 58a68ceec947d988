"""The native side of `fit`.

While all rows go one way through the model, whole steps run natively. Otherwise native code gives
each batch's gradient, and Python takes the step.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodegrad.arrays.elements import floats_of
from nodegrad.compiler import CannotCompile
from nodegrad.compiler.cost import Budget
from nodegrad.compiler.kernels.function import Array
from nodegrad.compiler.kernels.steps import NativeSteps
from nodegrad.compiler.kernels.sums import NativeSum
from nodegrad.compiler.paths import Paths, Rows
from nodegrad.compiler.rows import RowSums, Tables, require_no_change, side_by_side, trace_row
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.compiler.tracing.trace import Trace
from nodegrad.engine import Value
from nodegrad.engine.node import has_closure, is_leaf, numbers_of, set_numbers
from nodegrad.engine.topological import in_order
from nodegrad.support.origins import is_library

_MOST_DRAWN = 1_000_000  # numbers for one call, in rows that have dropout's numbers added


class Outcome(NamedTuple):
    stop: int  # the number of the first step not taken
    stuck: bool  # that step left the path, or met a number that is not finite
    weights_before_last_step: Callable[[], dict[Value, float]]


class NativeDescent:
    """Takes the steps that `nn.descent.Descent` describes. The nodes still own the weights."""

    def __init__(
        self,
        sample_loss: Callable[..., Any],
        tables: Tables,
        optimizer: Any,
        weights: list[Value],
        shrink: float,
        batch_size: int,
        around: Surroundings,
        row: int,
        budget: Budget,
    ) -> None:
        self.optimizer, self.batch_size, self.shrink = optimizer, batch_size, shrink
        self.sums = RowSums(side_by_side(tables))
        self.parameters: list[Value] = list(optimizer.params)
        self.frozen_weights = list(set(weights).difference(self.parameters)) if weights else []
        self.settings = self._settings()
        if self._has_users_code():
            raise CannotCompile("the optimizer, or backward(), has code of your own in it")
        if has_closure(self.parameters):
            raise CannotCompile("a parameter has a _backward closure of its own")
        self.trace = partial(_trace, sample_loss, tables, around, self.parameters)
        first, is_shrunk = self.trace(row), set(weights).__contains__
        shrunk = [k for k, p in enumerate(self.parameters) if is_shrunk(p)] if weights else []

        def build(trace: Trace, interpreted: bool) -> NativeSum:
            if trace is first:
                return NativeSteps(trace, optimizer, shrunk, shrink, batch_size)
            return NativeSum(trace, range(trace.lanes, trace.lanes + trace.shared), batch_size)

        self.paths = Paths(first, build, around, budget)
        self.takes_whole_steps = True
        self.steps_a_call = self.paths.all[0].kernel.rows_a_call // max(batch_size, 8) + 1
        if first.draws:
            self.steps_a_call = min(
                self.steps_a_call, _MOST_DRAWN // (batch_size * first.lanes) + 1
            )

    def _settings(self) -> dict[str, Any]:
        changing = ("lr", "state", "steps")
        settings = vars(self.optimizer).items()
        return {key: copy.copy(x) for key, x in settings if key not in changing}

    def is_stale(self) -> bool:
        """Whether a callback or the like has changed how a step is taken."""
        changed = self._settings() != self.settings
        return changed or self._has_users_code() or has_closure(self.parameters)

    def _has_users_code(self) -> bool:
        """Native steps call none of these. They run a rule on a few weights at a time."""
        classes = type(self.optimizer).__mro__[:-1]
        members = [x for owner in (self.optimizer, *classes) for x in vars(owner).values()]
        homes = [getattr(x, "__globals__", {}) for x in (*members, Value.backward) if callable(x)]
        return not all(is_library(home.get("__name__")) for home in homes)

    def loss_and_gradient(self, rows: Rows, eagerly: Callable[[Rows], Any]) -> Array:
        """Summed over some rows. `eagerly` gives the same for those that no path can take."""

        def the_rest(rows: Rows) -> Any:
            found = eagerly(rows)
            require_no_change(self.paths)
            return found

        weights = floats_of(numbers_of(self.parameters))
        return self.sums(self.paths, rows.astype(np.int64), weights, self.trace, the_rest)

    def run(
        self, orders: NDArray[Any], rates: Sequence[float], costs: Array, first: int
    ) -> Outcome:
        """Take steps from number `first` on, and note their costs."""
        optimizer, path = self.optimizer, self.paths.all[0]
        orders, rate_array = np.ascontiguousarray(orders, np.int64), np.array(rates, np.float64)
        if orders.shape not in ((1, len(self.sums.data)), (len(rates), len(self.sums.data))):
            raise ValueError("each epoch needs a rate and an order of all the rows")
        start = floats_of(numbers_of(self.parameters + path.trace.outside)), optimizer.state
        last, steps_before = min(len(costs), first + self.steps_a_call), optimizer.steps - first
        data, orders = self._with_draws(orders, first, last)

        def run_until(last: int, costs: Array) -> Any:
            path.kernel.load(*start)
            return path.kernel.run(
                data, orders, rate_array, costs, range(first, last), steps_before
            )

        def weights_at(step: int) -> Any:
            run_until(step, np.empty(len(costs)))
            return path.kernel.weights()

        # Keeping old weights would slow every step, so on the rare need we take the steps again.
        stop = run_until(last, costs)
        weights = weights_at(stop) if stop < last else path.kernel.weights()
        optimizer.state, optimizer.steps = path.kernel.state(), steps_before + stop
        set_numbers(self.parameters, weights)
        self.paths.ran(path, self._visits(stop) - self._visits(first))
        self.takes_whole_steps = stop == last or not path.trace.outcomes
        frozen = math.fsum(w * w for w in numbers_of(self.frozen_weights))
        costs[first:stop] += self.shrink / 2 * frozen
        return Outcome(
            stop, stop < last, lambda: dict(zip(self.parameters, weights_at(stop - 1), strict=True))
        )

    def _visits(self, steps: int) -> int:
        """How many rows so many steps take."""
        count = len(self.sums.data)
        epochs, batches = divmod(steps, -(-count // self.batch_size))
        return epochs * count + batches * self.batch_size

    def _with_draws(self, orders: NDArray[Any], first: int, last: int) -> tuple[Array, Any]:
        """With dropout, each visit of a row becomes a row of its own, with its random numbers."""
        trace, data = self.paths.all[0].trace, self.sums.data
        if not trace.draws:
            return data, orders
        start, stop = self._visits(first), self._visits(last)
        visits = orders.ravel().take(np.arange(start, stop), mode="wrap")
        places = np.arange(-(-stop // len(data)) * len(data)) - start
        return trace.with_draws(data[visits]), places.reshape(-1, len(data))


def _trace(
    sample_loss: Any, tables: Tables, around: Surroundings, parameters: list[Value], row: int
) -> Trace:
    trace = trace_row(sample_loss, tables, around, parameters, row)
    earlier = in_order(node for node in trace.outside if not is_leaf(node))
    if earlier and not set(parameters).isdisjoint(earlier):
        raise CannotCompile("it uses a node that was computed earlier from the parameters")
    return trace
