"""Holding native results to eager ones, with room for rounding and for nothing else."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodegrad.compiler import Mismatch
from nodegrad.engine.modes import Watcher, with_grad
from nodegrad.engine.node import number_of, set_number
from nodegrad.engine.primitives import NO_ANSWER


class _Jitter(Watcher):
    """Moves each node by some hundred roundings, which shows how far rounding can move a result."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)

    def made(self, node: Any, copy_of: object = None) -> None:
        set_number(node, number_of(node) * (1 + self.rng.uniform(-1e-13, 1e-13)))


def require_agreement(native: NDArray[Any], eagerly: Callable[[], Any], known: Any = None) -> None:
    """`known` is what `eagerly` gives, if it has been called already."""
    with np.errstate(all="ignore"):
        expected = np.asarray(eagerly() if known is None else known)
        fits = expected.shape == native.shape
        sizes = abs(expected) + (1e-3 * np.median(abs(expected)) if expected.size > 100 else 0)
        if fits and ((abs(native - expected) <= 1e-9 * sizes) | (native == expected)).all():
            return
        if not np.array_equal(eagerly(), expected, equal_nan=True):
            raise Mismatch(
                "the function is not deterministic: two runs at one point gave different results. "
                "Pass in whatever changes between calls, random numbers too"
            )
        if not fits or not abs(native - expected).max() <= _rounding(eagerly, expected):
            raise Mismatch(
                "native code no longer gives what the function gives eagerly. It must depend on "
                "something that cannot be watched, such as a file, the environment, a count of its "
                "calls or the type of a number: pass that in, or pass jit=False"
            )


def _rounding(eagerly: Callable[[], Any], expected: NDArray[Any]) -> float:
    try:
        spread = np.max([abs(with_grad(eagerly, _Jitter(seed)) - expected) for seed in range(2)])
    except NO_ANSWER:  # the point is at the very edge of the domain
        return np.inf
    return float(np.nan_to_num(100 * spread + 1e-12, nan=np.inf))
