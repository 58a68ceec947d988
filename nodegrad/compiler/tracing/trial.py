"""A recording that can be trusted: compared with an eager run, and with no trace left behind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nodegrad.compiler import CannotCompile
from nodegrad.compiler.tracing.randomness import refusing_draws
from nodegrad.compiler.tracing.recording import Recording
from nodegrad.compiler.tracing.surroundings import Surroundings
from nodegrad.engine import Value
from nodegrad.engine.modes import with_grad
from nodegrad.engine.node import numbers_of


def record_faithfully(
    code: Any,
    eagerly: Callable[[], Iterable[Any]],
    recorded: Callable[[], Sequence[Any]],
    leaves: Sequence[Value],
    may_count_calls: bool,
) -> tuple[Recording, Surroundings]:
    """Run the user's `code` both ways. Returns the recording and what it needs to stay the same.

    With `may_count_calls`, the code may change things outside itself, so long as it keeps no nodes.
    """
    # The eager run comes first: it raises the function's own errors, and sets up its caches.
    with refusing_draws(Surroundings(code).generators):
        expected = numbers_of(with_grad(eagerly))
    before, recording = Surroundings(code), Recording()
    try:
        recording.run(recorded)
        after = before if before.unchanged() else Surroundings(code)
        keeps_nodes = not after.nodes.isdisjoint([*recording.nodes, *leaves])
        if keeps_nodes or (after is not before and not may_count_calls):
            raise CannotCompile("the function changes its own state each time it is called")
        recording.check_against(expected)
    except BaseException:
        before.restore()
        raise
    return recording, after
