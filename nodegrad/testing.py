"""One-line assertions on gradients, for users' own test suites."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Mapping
from typing import Any

from nodegrad.check import (
    Report,
    Row,
    check_engine,
    check_gradient,
    check_layer,
    check_op,
    gradcheck,
)
from nodegrad.check.report import text_table
from nodegrad.engine.numbers import as_float
from nodegrad.graph.foreign import tape_of
from nodegrad.support.files import PathLike
from nodegrad.support.words import plural

__all__ = [
    "assert_engine",
    "assert_gradcheck",
    "assert_gradient",
    "assert_grads",
    "assert_layer",
    "assert_op",
]
__tracebackhide__ = True  # pytest then shows the user's line, and not ours
__unittest = True  # and so does unittest


def assert_gradcheck(
    target: Any,
    *args: Any,
    claimed: Mapping[Any, Any] | None = None,
    decimals: int | None = None,
    save: PathLike | None = None,
) -> Report:
    """Fail unless `gradcheck` passes on the same arguments. `save` gets a failure's picture."""
    return _passed(gradcheck(target, *args, claimed=claimed, decimals=decimals), save)


def assert_op(op: Callable[..., Any], *point: Any, save: PathLike | None = None) -> Report:
    """Fail unless `check_op` passes on the same arguments."""
    return _passed(check_op(op, *point), save)


def assert_gradient(
    f: Callable[..., Any],
    grad_f: Any,
    x: Any,
    args: Any = (),
    rtol: float | None = None,
    sample: int | None = None,
    save: PathLike | None = None,
) -> Report:
    """Fail unless `check_gradient` passes on the same arguments."""
    return _passed(check_gradient(f, grad_f, x, args, rtol, sample), save)


def assert_layer(
    forward: Callable[..., Any],
    backward: Callable[..., Any] | None,
    *inputs: Any,
    rtol: float | None = None,
    sample: int | None = None,
    save: PathLike | None = None,
) -> Report:
    """Fail unless `check_layer` passes on the same arguments."""
    return _passed(check_layer(forward, backward, *inputs, rtol=rtol, sample=sample), save)


def assert_engine(kind: type) -> Report:
    """Fail unless `check_engine` passes on this class."""
    return _passed(check_engine(kind), None)


def _passed(report: Report, save: PathLike | None) -> Report:
    if not report:
        raise AssertionError(f"{report}{_picture(report, save)}")
    return report


def assert_grads(
    root: Any,
    expected: Mapping[Any, Any],
    rel: float = 1e-6,
    abs: float = 0.0,
    save: PathLike | None = None,
) -> None:
    """Fail unless each node, given as itself or by label, holds the `.grad` expected of it.

    A gradient passes within `rel` of the expected number's size, or within `abs` of it.
    """
    if not expected:
        raise ValueError("no gradients were given, so this assertion could never fail")
    tape = tape_of(root)
    if not root.grad:
        raise ValueError("this node has had no backward pass: call .backward() on it first")
    rows = []
    for key, number in expected.items():
        i, wanted = tape.directory.find(key), as_float(number, f"the gradient expected of {key!r}")
        found, allowed = float(tape.nodes[i].grad or 0), max(rel * builtins.abs(wanted), abs)
        close = found == wanted or builtins.abs(found - wanted) <= allowed < float("inf")
        verdict: Any = "ok" if close else "wrong"
        rows.append(
            Row(tape.nodes[i], tape.name(i), found, wanted, allowed, verdict, wanted, wanted)
        )
    if wrong := [row for row in rows if row.verdict == "wrong"]:
        lines = [(row.name, f"{row.analytic:.10g}", f"{row.numeric:.10g}") for row in wrong[:12]]
        raise AssertionError(
            f"{len(wrong):,} of {plural(len(rows), 'gradient')} not as expected "
            f"(rel={rel:g}, abs={abs:g}):\n{text_table([('node', 'grad', 'expected'), *lines])}"
            + _picture(Report(rows, root=root), save)
        )


def _picture(report: Report, path: PathLike | None) -> str:
    """Draw the failing graph, if asked to. Trouble with that must not hide the failure itself."""
    if path is None:
        return ""
    from nodegrad.viz import LayoutError, draw

    try:
        return f"\nThe graph is in {draw(report, path).path}"
    except (LayoutError, OSError, ValueError) as error:
        return f"\nThe graph could not be drawn: {error}"
