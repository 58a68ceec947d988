"""When `fit` runs native code: when to compile, when to check it, and when to go back."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.cost import (
    PARAMETER,
    STARTING_LLVM,
    STEP,
    Budget,
    cost_of,
    without_collecting,
)
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.nn.descent import Descent
from nodegrad.nn.inference import RowFunction


class NativePolicy:
    """`around` is what the model and the loss can reach, and `first` the loss of one row."""

    def __init__(
        self,
        descent: Descent,
        validation: RowFunction | None,
        around: Surroundings,
        first: Any,
        may_stop: bool,
    ) -> None:
        self.descent, self.validation, self.around = descent, validation, around
        self.asked, self.may_stop = around.asked, may_stop
        self.cost, self.budget = cost_of([first]), Budget(free=3 if around.asked else 1)
        self.for_paths = Budget(free=3 * around.asked)
        # A row that is only validated needs no backward pass.
        rows = len(descent.tables[0]) + (len(validation.tables[0]) / 2 if validation else 0)
        self.step = STEP + PARAMETER * len(descent.optimizer.params)
        self.eager_epoch = rows * self.cost.eager + descent.batches * self.step
        self.recording = self.cost.recording * (2 if validation else 1)
        self.has_compiled = self.given_up = False
        self.eager_seconds = 0.0
        self.native_rows = self.next_check = 0

    def before_epochs(self, left: int, is_disturbed: bool) -> bool:
        """Drop native code that is stale, and compile if that pays. True if it has compiled."""
        native = self.descent.native
        if native and is_disturbed and (native.is_stale() or not self.around.unchanged()):
            self._drop()
        elif native and native.paths.is_futile():
            self._drop()
            self.given_up = True
        if self.descent.native or self.given_up or not self._pays(left, is_disturbed):
            return False
        try:
            if self.has_compiled or self.eager_seconds:
                doubt = self.around.doubt
                self.around = Surroundings(*self.around.roots, asked=self.asked)
                self.around.doubt = doubt or self.around.doubt
            without_collecting(partial(self.descent.compile, self.around, self.for_paths))
            if self.validation:
                self.validation.compile(self.around, self.for_paths)
            without_collecting(self.descent.check_native)
        except CannotCompile as refusal:
            self.give_up(refusal)
            return False
        self.has_compiled, self.native_rows = True, 0
        self.next_check = max(10_000, 10 * len(self.descent.optimizer.params))
        return True

    def _pays(self, left: int, is_disturbed: bool) -> bool:
        saving = self.eager_epoch - (self.around.seconds + self.step) * is_disturbed
        if saving <= 0 and (self.has_compiled or not self.asked):
            return False
        if self.has_compiled:
            worth_it = self.asked or left * saving > self.recording
            return worth_it and self.budget.grants_version(self.recording)
        price = STARTING_LLVM + self.recording
        # A callback may stop at any time, so with one, compiling waits until it is no great loss.
        has_waited = not self.may_stop or self.eager_seconds + saving > price
        return self.asked or (left * saving > price and has_waited)

    def after_epochs(self, count: int, is_last: bool) -> bool:
        """True if native code has just been found to agree with eager code."""
        if not self.descent.native:
            self.eager_seconds += count * self.eager_epoch
            self.budget.waited(count * self.eager_epoch)
            return False
        self.budget.credit += count * self.eager_epoch
        self.native_rows += count * len(self.descent.tables[0])
        if self.native_rows < self.next_check and not is_last:
            return False
        self.descent.check_native()
        self.next_check = 16 * self.native_rows
        return True

    def give_up(self, refusal: CannotCompile) -> None:
        self._drop()
        self.given_up = True
        self.budget.fall_back(refusal, self.asked)

    def _drop(self) -> None:
        self.descent.native = None
        if self.validation:
            self.validation.native = None


def reaches_only_numbers(function: Callable[..., Any] | None) -> bool:
    """Whether a function can neither read nor change anything that training does."""
    around = Surroundings(function, asked=False)
    return not around.doubt and not around.holds_state
