"""`jit`: native speed for a function that a hand-written training loop calls."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from nodegrad.compiler.calls import Calls
from nodegrad.engine.modes import mode
from nodegrad.engine.scopes import in_any_scope, scopes

F = TypeVar("F", bound=Callable[..., Any])


def jit(f: F) -> F:
    """Run a function of nodes as native code, forward and backward.

    Each node that it returns is one node, whose inputs are the nodes that the function used, be
    they arguments or not. `gradcheck` and `draw` see inside it.
    """
    if not callable(f):
        raise TypeError(f"jit takes a function, not {type(f).__name__}")
    calls = Calls(f)

    @functools.wraps(f, updated=())
    def compiled(*args: Any, **named: Any) -> Any:
        is_watched = mode.watcher or (scopes and in_any_scope())  # by a tool that needs each node
        found = None if is_watched else calls.run(None, None, args, named)
        return f(*args, **named) if found is None else found[0]

    return cast(F, compiled)
