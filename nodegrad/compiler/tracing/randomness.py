"""Noticing that a function draws random numbers, which a recording would freeze."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from nodegrad.compiler import CannotCompile


def is_generator(thing: Any) -> bool:
    if type(thing).__module__.startswith("numpy.random"):
        return type(thing).__name__ in ("Generator", "RandomState")
    return isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom)


@contextmanager
def refusing_draws(own: Iterable[Any]) -> Iterator[None]:
    """Refuse if the global generators or the function's `own` move, and take the draws back."""
    modules: list[Any] = [
        sys.modules[name] for name in ("random", "numpy.random") if name in sys.modules
    ]
    generators = [*own, *(module.shuffle.__self__ for module in modules)]
    before = [_state_of(rng) for rng in generators]
    yield
    if [_state_of(rng) for rng in generators] != before:
        for rng, state in zip(generators, before, strict=True):
            _restore(rng, state)
        raise CannotCompile(
            "the function draws random numbers, which a recording would freeze: draw them "
            "outside it and pass them in"
        )


def _state_of(rng: Any) -> Any:
    """In a form that compares."""
    if isinstance(rng, random.Random):
        return rng.getstate()
    return pickle.dumps(
        rng.bit_generator.state if hasattr(rng, "bit_generator") else rng.get_state()
    )


def _restore(rng: Any, state: Any) -> None:
    if isinstance(rng, random.Random):
        rng.setstate(state)
    elif hasattr(rng, "bit_generator"):
        rng.bit_generator.state = pickle.loads(state)
    else:
        rng.set_state(pickle.loads(state))
