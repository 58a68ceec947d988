"""Trying one expression on someone's `Value` class, and noting which of their lines take part."""

from __future__ import annotations

import math
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from nodegrad.check.array_function import ArrayFunction
from nodegrad.check.engines.cases import NAMES, evaluate, on_floats
from nodegrad.check.layout import Layout
from nodegrad.support.origins import Place, is_library


class Trial:
    """forward, backward: the user's lines that each pass ran, with the function that each is in
    writers:           for each leaf, the lines that changed its `grad`
    """

    def __init__(self, kind: type, text: str, point: tuple[float, ...]) -> None:
        self.text, self.point = text, point
        self.value, self.is_built = math.nan, False
        self.grads: list[float] = []
        self.slopes: list[float] = []
        self.error: Exception | None = None
        self.forward: dict[Place, str] = {}
        self.backward: dict[Place, str] = {}
        self.writers: list[list[Place]] = [[] for _ in point]
        try:
            self._run(kind)
        except Exception as error:  # the class is what is being checked
            self.error = error
        if self.grads:
            self._measure(kind)

    def _run(self, kind: type) -> None:
        leaves = list(map(kind, self.point))
        held = [leaf.grad for leaf in leaves]

        def after_backward_line(place: Place, function: str) -> None:
            self.backward[place] = function
            for k, leaf in enumerate(leaves):
                if leaf.grad is not held[k]:
                    held[k] = leaf.grad
                    self.writers[k].append(place)

        root = _traced(lambda: evaluate(self.text, leaves), self.forward.__setitem__)
        if root is None:
            raise TypeError("it gives None, as when `return out` is missing")
        self.value, self.is_built = float(root.data), True
        if math.isfinite(self.value):
            _traced(root.backward, after_backward_line)
            self.grads = [float(leaf.grad or 0.0) for leaf in leaves]

    def _measure(self, kind: type) -> None:
        layout = Layout(self.point)
        with np.errstate(all="ignore"):
            f = ArrayFunction(lambda x: evaluate(self.text, [*map(kind, x.tolist())]).data, layout)
            found = f.slopes(layout.point, np.arange(len(self.point)), np.array(self.grads))
        self.slopes = np.where(found.kink, np.nan, found.slope).tolist()

    @property
    def expected(self) -> float:
        found = on_floats(self.text, self.point)
        return math.nan if found is None else found

    @property
    def has_wrong_value(self) -> bool:
        is_known = not math.isnan(self.expected) or not math.isfinite(self.value)
        return self.is_built and is_known and not is_close(self.value, self.expected)

    @property
    def wrong(self) -> list[int]:
        """The leaves whose gradient is wrong."""
        pairs = enumerate(zip(self.grads, self.slopes, strict=True))
        return [k for k, (grad, slope) in pairs if slope == slope and not is_close(grad, slope)]

    @property
    def fails(self) -> bool:
        return bool(self.error or self.wrong or self.has_wrong_value)

    @property
    def error_places(self) -> list[Place]:
        """The user's lines on the way to the error, innermost first."""
        frames = traceback.walk_tb(self.error.__traceback__ if self.error else None)
        return [(f.f_code.co_filename, line) for f, line in frames if _is_users(f)][::-1]

    def __str__(self) -> str:
        pairs = zip(NAMES, self.point, strict=False)
        return f"`{self.text}` at " + ", ".join(f"{name} = {x:g}" for name, x in pairs)


def is_close(found: float, expected: float) -> bool:
    return math.isclose(found, expected, rel_tol=1e-6, abs_tol=1e-9)


def _is_users(frame: FrameType) -> bool:
    return "__name__" in frame.f_globals and not is_library(frame.f_globals["__name__"])


def _traced(function: Callable[[], Any], after_line: Callable[[Place, str], None]) -> Any:
    def on_call(frame: FrameType, *_: Any) -> Any:
        code, line = frame.f_code, 0

        def on_event(frame: FrameType, event: str, _: Any) -> Any:
            nonlocal line
            if line:
                after_line((code.co_filename, line), code.co_name)
            line = frame.f_lineno
            return on_event

        return on_event if _is_users(frame) else None

    before = sys.gettrace()  # a debugger's, or coverage's
    try:
        sys.settrace(on_call)
        return function()
    finally:
        sys.settrace(before)
