"""Many steps of gradient descent in one native call: batches, gradients and the optimizer."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler.kernels.function import Array
from nodegrad.compiler.kernels.sums import GRADS, WEIGHTS, NativeSum
from nodegrad.compiler.llvm import two_cores
from nodegrad.compiler.llvm.ir import INT, POINTER, REAL, Function, Register
from nodegrad.compiler.llvm.machine import address
from nodegrad.compiler.tracing.trace import Trace

_SHRINK, _STATE = 2, 3  # more rows of the shared array. The optimizer's state may have several.


class NativeSteps(NativeSum):
    """The trace's shared leaves are the parameters. Those at `shrunk` have a penalty."""

    def __init__(
        self, trace: Trace, optimizer: Any, shrunk: Iterable[int], shrink: float, batch_size: int
    ) -> None:
        self.optimizer, self.shrink, self.batch_size = optimizer, shrink, batch_size
        variables = range(trace.lanes, trace.lanes + trace.shared)
        super().__init__(trace, variables, batch_size, _STATE + len(optimizer.state))
        self.homes = self.places[: trace.shared]
        self.rows[_SHRINK, self.homes[list(shrunk)]] = shrink

    def _add_up(self, data: Array, order: NDArray[Any]) -> None:
        spare = np.zeros(1)
        counts = 0, len(order), len(order), 0, 1, 0, 0  # one step, which updates no cell
        self.main(*self.pointers, *map(address, (data, order, spare, spare)), *counts)

    def load(self, shared: Any, state: Any) -> None:
        self.rows[: GRADS + 1] = self.rows[_STATE:] = 0.0
        self.shared[self.places], self.rows[_STATE:, self.homes] = shared, state

    def run(
        self, data: Array, orders: NDArray[Any], rates: Array, costs: Array, steps: range, t: int
    ) -> int:
        """Note each cost, and return the first step not taken. Step s is the optimizer's t + s."""
        count = orders.shape[1]
        sizes = count * (len(orders) > 1), count, self.batch_size, steps.start, steps.stop
        memory = map(address, (data, orders, rates, costs))
        call = partial(self.main, *self.pointers, *memory, *sizes, t, self.cells)
        mailbox = self.kernels.mailbox
        return call() if mailbox is None else two_cores.with_helper(self.work[mailbox:], call)

    def weights(self) -> list[float]:
        return self.rows[WEIGHTS, self.homes].tolist()  # type: ignore[no-any-return]

    def state(self) -> Any:
        return self.rows[_STATE:, self.homes]

    def _write_main(self) -> tuple[Function, Register]:
        self.kernels.use_two_cores()
        code = Function(self.kernels.module, *[POINTER] * 7, *[INT] * 7)
        _, shared, _, _, orders, rates, costs = code.arguments[:7]
        pitch, count, batch_size, first, last, steps_before, _ = code.arguments[7:]
        grads = shared.at(GRADS * self.cells)
        batches = (count + batch_size - 1) // batch_size

        def step(s: Register, _: Register) -> list[Register]:
            epoch, start = s // batches, s % batches * batch_size
            size = code.least(count - start, batch_size)
            self._write_gradient(code, orders.at(epoch * pitch + start, INT), size, grads)
            share, t = 1.0 / size.cast("sitofp", REAL), (steps_before + s + 1).cast("sitofp", REAL)
            cost = self._write_update(code, grads, share, rates.load(epoch), t)
            costs.store(s, cost)
            return [(cost * 0.0 != 0.0).cast("zext", INT)]

        stop, stuck = code.loop(first, last, 1, step, [code.widen(0, INT, 1)], lambda x: x != 0)
        return code, stop - stuck

    def _write_update(self, code: Function, grads: Register, *given: Register) -> Any:
        """Update the weights and clear the sums. Returns the cost, or NaN on any trouble.

        The last argument of `main` is the number of cells to do that for: all of them, or none.
        """
        (work, shared, table), cells, kernels = code.arguments[:3], code.arguments[-1], self.kernels
        loss = grads.load(self.home["result 0"]) * given[0] + grads.load(self.home["alarm"])
        if kernels.mailbox is None:
            return loss + 0.5 * self._write_rule(code, shared, 0, cells, *given)
        # Each half reads the same three numbers, and leaves its penalty after them.
        numbers, stage = kernels.reserve(5), kernels.begin()
        own = stage.arguments[0].at(numbers)
        _, stages_shared, _, start, stop, place, _ = stage.arguments
        own.store(
            place, self._write_rule(stage, stages_shared, start, stop, *map(own.load, range(3)))
        )
        for k, x in enumerate(given):
            work.store(numbers + k, x)
        middle = cells // 16 * 8
        halves = (work, shared, table, 0, middle, 3, 0), (work, shared, table, middle, cells, 4, 0)
        two_cores.call_both(code, work.at(kernels.mailbox), stage.finish(), *halves)
        return loss + 0.5 * (work.load(numbers + 3) + work.load(numbers + 4))

    def _write_rule(
        self, code: Function, shared: Register, start: Any, stop: Register, *given: Register
    ) -> Any:
        """The optimizer's rule for some cells. Returns twice their penalty."""
        (share, lr, t), width = given, self.kernels.host.width
        rows = [shared.at(row * self.cells) for row in range(self.height)]
        grads, zeros = rows[GRADS], code.widen(0.0, REAL, width)

        def cells(k: Register, penalty: Register) -> list[Register]:
            w, grad = rows[WEIGHTS].load(k, width), grads.load(k, width) * share
            pull = rows[_SHRINK].load(k, width) * w if self.shrink else None
            grad = grad if pull is None else grad + pull
            state = [row.load(k, width) for row in rows[_STATE:]]
            new, new_state = self.optimizer.update(code, w, grad, state, lr, t)
            grads.store(k, zeros)
            rows[WEIGHTS].store(k, new)
            for row, old, x in zip(rows[_STATE:], state, new_state, strict=True):
                if x is not old:
                    row.store(k, code.widen(x, REAL, width))
            alarm = (grad + new) * 0.0
            return [penalty + (alarm if pull is None else alarm + pull * w)]

        return code.sum(code.loop(start, stop, width, cells, [zeros])[1].lanes())
