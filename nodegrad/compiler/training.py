"""Many steps of gradient descent in one native call: batches, gradients and the optimizer."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.llvm import machine
from nodegrad.compiler.llvm.gradient_sums import GradientSums
from nodegrad.compiler.llvm.ir import INT, POINTER, REAL, Function, Register
from nodegrad.compiler.llvm.machine import address
from nodegrad.compiler.llvm.stages import write_stages
from nodegrad.compiler.rows import record_row, side_by_side
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine import Value
from nodegrad.engine.node import has_closure, numbers_of, set_numbers
from nodegrad.graph.lowering import Lowered
from nodegrad.support.origins import is_library

_ONE_CALL = 1e9  # instructions × samples, after which Python gets to see a Ctrl-C

# The shared array starts with these rows, each with an entry for every cell of `GradientSums`. The
# optimizer's state follows, and then the program's other shared values.
_WEIGHTS, _GRADS, _SHRINK, _STATE = range(4)


class Outcome(NamedTuple):
    stop: int  # the number of the first step not taken
    stuck: bool  # that step met a number that is not finite
    weights_before_last_step: Callable[[], dict[Value, float]]


class NativeDescent:
    """Takes the steps that `nn.descent.Descent` describes. The nodes still own the weights."""

    def __init__(
        self,
        sample_loss: Callable[..., Any],
        tables: Sequence[NDArray[Any]],
        optimizer: Any,
        weights: list[Value],
        shrink: float,
        batch_size: int,
        around: Surroundings,
        row: int,
    ) -> None:
        self.optimizer, self.batch_size, self.shrink = optimizer, batch_size, shrink
        self.data = side_by_side(tables)
        self.parameters: list[Value] = list(optimizer.params)
        self.frozen_weights = list(set(weights).difference(self.parameters))
        self.settings = self._settings()
        if self._has_users_code():
            raise CannotCompile("the optimizer, or backward(), has code of your own in it")
        recording, leaves = record_row(sample_loss, tables, row, around)

        lowered, self.outside = recording.lower(leaves, self.parameters, self.parameters)
        (loss,) = lowered.tape.roots
        positions = range(len(leaves), len(leaves) + len(self.parameters))
        in_batch = lowered.program.lane_input()  # 1, or 0 in a spare lane
        extras = {"cost": (lowered.symbols[loss], in_batch), "alarm": (lowered.alarm(), 1.0)}
        sums = GradientSums(lowered, (loss, in_batch), positions, extras, machine.host().registers)
        self._lay_out(lowered, sums, positions)
        rows = max(batch_size, 2)  # even one sample takes a vector, for the optimizer's sake
        self.kernels = kernels = write_stages(lowered.program, sums.needs(), rows, self.place)
        sums.add_kernels(kernels, _GRADS * self.cells)
        self.main, self.table = kernels.finish(*self._write_main())

        self.work, self.shared = machine.aligned(kernels.work_size), kernels.shared_values()
        self.rows = self.shared[: self.height * self.cells].reshape(self.height, self.cells)
        shrunk = (self.home.get(lowered.tape.index.get(w)) for w in weights)
        self.rows[_SHRINK, [cell for cell in shrunk if cell is not None]] = shrink
        size = len(lowered.program.instructions) - len(lowered.program.shared) + self.cells / 10
        self.steps_a_call = int(_ONE_CALL / (size * max(batch_size, 8))) + 1

    def _lay_out(self, lowered: Lowered, sums: GradientSums, positions: range) -> None:
        """Each parameter lives at its first cell. Any other cells it has are added to that one."""
        self.cells, self.height = len(sums.owners), _STATE + len(self.optimizer.state)
        self.home: dict[Hashable, int] = {}
        self.merges: list[int] = []
        for cell, owner in enumerate(sums.owners):
            if owner is not None and self.home.setdefault(owner, cell) != cell:
                self.merges += [cell, self.home[owner]]
        self.homes = np.array([self.home[i] for i in positions])
        self.place = {lowered.symbols[i].number: self.home[i] for i in positions}
        rest = [i for i in lowered.program.shared if i not in self.place]
        self.place |= {i: self.height * self.cells + k for k, i in enumerate(rest)}
        self.place[-1] = self.height * self.cells + len(rest)  # so that the array covers all rows
        others = lowered.symbols[positions.stop :][: len(self.outside)]
        self.outside_places = [self.place[symbol.number] for symbol in others]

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

    def loss_and_gradient(self, rows: Sequence[int]) -> NDArray[Any]:
        """The mean loss of some rows and then its gradient, with no step taken."""
        order, loss = np.array(rows, np.int64), np.empty(1)
        self._load(numbers_of(self.parameters), 0.0, numbers_of(self.outside))
        memory = self.work, self.shared, self.table, self.data, order, np.zeros(1), loss
        self.main(*map(address, memory), 0, len(rows), len(rows), 0, 1, 0, 0)
        return np.append(loss, self.rows[_GRADS, self.homes] / len(rows))

    def _load(self, weights: Any, state: Any, outside: Any) -> None:
        rows = self.rows
        rows[: _GRADS + 1] = rows[_STATE:] = 0.0
        rows[_WEIGHTS, self.homes], rows[_STATE:, self.homes] = weights, state
        self.shared[self.outside_places] = outside

    def run(
        self, orders: NDArray[Any], rates: Sequence[float], costs: NDArray[Any], first: int
    ) -> Outcome:
        """Take steps from number `first` on, and note their costs."""
        optimizer, count = self.optimizer, len(self.data)
        orders, rate_array = np.ascontiguousarray(orders, np.int64), np.array(rates, np.float64)
        if orders.shape not in ((1, count), (len(rates), count)):
            raise ValueError("each epoch needs a rate and an order of all the rows")
        start = numbers_of(self.parameters), optimizer.state, numbers_of(self.outside)
        steps_before = optimizer.steps - first

        def run_until(last: int, costs: NDArray[np.float64]) -> int:
            self._load(*start)
            memory = self.work, self.shared, self.table, self.data, orders, rate_array, costs
            sizes = count * (len(orders) > 1), count, self.batch_size
            return self.main(*map(address, memory), *sizes, first, last, steps_before, self.cells)

        def weights_at(step: int) -> list[float]:
            run_until(step, np.empty(len(costs)))
            return self.rows[_WEIGHTS, self.homes].tolist()  # type: ignore[no-any-return]

        # Keeping old weights would slow every step, so on the rare need we take the steps again.
        last = min(len(costs), first + self.steps_a_call)
        stop = run_until(last, costs)
        weights = weights_at(stop) if stop < last else self.rows[_WEIGHTS, self.homes].tolist()
        optimizer.state, optimizer.steps = self.rows[_STATE:, self.homes], steps_before + stop
        set_numbers(self.parameters, weights)
        frozen = math.fsum(w * w for w in numbers_of(self.frozen_weights))
        costs[first:stop] += self.shrink / 2 * frozen
        return Outcome(
            stop, stop < last, lambda: dict(zip(self.parameters, weights_at(stop - 1), strict=True))
        )

    def _write_main(self) -> tuple[Function, Register]:
        code = Function(self.kernels.module, *[POINTER] * 7, *[INT] * 7)
        _, shared, _, _, orders, rates, costs = code.arguments[:7]
        pitch, count, batch_size, first, last, steps_before, _ = code.arguments[7:]
        rows = [shared.at(row * self.cells) for row in range(self.height)]
        batches = (count + batch_size - 1) // batch_size

        def step(s: Register, _: Register) -> list[Register]:
            epoch, start = s // batches, s % batches * batch_size
            size = code.least(count - start, batch_size)
            self._write_gradient(code, orders.at(epoch * pitch + start, INT), size, rows[_GRADS])
            share, t = 1.0 / size.cast("sitofp", REAL), (steps_before + s + 1).cast("sitofp", REAL)
            cost = self._write_update(code, rows, share, rates.load(epoch), t)
            costs.store(s, cost)
            return [(cost * 0.0 != 0.0).cast("zext", INT)]

        stop, stuck = code.loop(first, last, 1, step, [code.widen(0, INT, 1)], lambda x: x != 0)
        return code, stop - stuck

    def _write_gradient(
        self, code: Function, order: Register, size: Register, grads: Register
    ) -> None:
        """Sum the gradients and the loss of the `size` rows that `order` lists."""
        kernels, width, columns = self.kernels, self.kernels.width, self.data.shape[1]
        work, shared, table, data = code.arguments[:4]

        def block(start: Register) -> None:
            lanes = code.least(size - start, kernels.vectors * width)

            def row_at(lane: Register) -> Register:  # spare lanes repeat the last row
                return data.at(order.load(start + code.least(lane, lanes - 1), kind=INT) * columns)

            def mark(lane: Register) -> None:
                numbers = code.vector([code.widen(k, INT, 1) for k in range(width)]) + lane
                work.store(lane + columns * kernels.stride, code.where(numbers < lanes, 1.0, 0.0))

            kernels.gather(code, work, lanes, row_at, columns)
            code.loop(0, lanes, width, mark)
            kernels.run(code, work, shared, table, lanes)

        code.loop(0, size, kernels.vectors * width, block)
        merges = table.at(len(kernels.table), "i32")
        kernels.table += self.merges

        def merge(k: Register) -> None:
            home = merges.index(k + 1)
            grads.store(home, grads.load(home) + grads.load(merges.index(k)))

        code.loop(0, len(self.merges), 2, merge)

    def _write_update(
        self, code: Function, rows: list[Register], share: Register, lr: Register, t: Register
    ) -> Register:
        """Update the weights and clear the sums. Returns the cost, or NaN on any trouble.

        The last argument of `main` is the number of cells to do that for: all of them, or none.
        """
        width, grads = self.kernels.width, rows[_GRADS]
        loss = grads.load(self.home["cost"]) * share + grads.load(self.home["alarm"])
        zeros = code.widen(0.0, REAL, width)

        def cells(k: Register, penalty: Register) -> list[Register]:
            w, grad = rows[_WEIGHTS].load(k, width), grads.load(k, width) * share
            pull = rows[_SHRINK].load(k, width) * w if self.shrink else None
            grad = grad if pull is None else grad + pull
            state = [row.load(k, width) for row in rows[_STATE:]]
            new, new_state = self.optimizer.update(code, w, grad, state, lr, t)
            grads.store(k, zeros)
            rows[_WEIGHTS].store(k, new)
            for row, old, x in zip(rows[_STATE:], state, new_state, strict=True):
                if x is not old:
                    row.store(k, code.widen(x, REAL, width))
            alarm = (grad + new) * 0.0
            return [penalty + (alarm if pull is None else alarm + pull * w)]

        _, penalty = code.loop(0, code.arguments[-1], width, cells, [zeros])
        return loss + 0.5 * code.sum(penalty.lanes())  # type: ignore[no-any-return]
