"""`gradcheck` and `check_op`: the ways to hand the checker a graph."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nodegrad.check.evidence import Claims
from nodegrad.check.judge import judge
from nodegrad.check.report import Report
from nodegrad.check.rerun import Rerunner
from nodegrad.engine import Value
from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.functions import OpFunction, dot
from nodegrad.engine.modes import with_grad
from nodegrad.engine.numbers import as_float, is_number
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.engine.tape import Tape
from nodegrad.support.atomic import undoing

# Both signs, near 0 and 1, and out in the tails, at no round number where two formulas might meet.
_SPREAD = (0.7, -1.3, 0.23, -0.41, 2.9, -3.7, 1.1, 0.93, 0.0043, -0.017, 11.3, -14.9, 67.1, 523.7)


def gradcheck(
    target: Value | Callable[..., Any], *args: Any, claimed: Mapping[Any, Any] | None = None
) -> Report:
    """Compare every node's gradient with finite differences, and name the nodes at fault.

    gradcheck(loss)                      the `.grad` now stored on each node under `loss`
    gradcheck(f, 2.0, [1.0, 3.0])        builds f's graph from nodes of those shapes
    gradcheck(loss, claimed={"z": 0.3})  your own numbers, by label or node

    It changes no `data` and no `grad`.
    """
    if isinstance(target, Value):
        if args:
            raise TypeError("arguments go with a function; for a graph, write gradcheck(loss)")
        return _judge(_current_tape(target), claimed)
    if not callable(target):
        raise TypeError(
            f"gradcheck takes the root Value of a graph, or a function, not {type(target).__name__}"
        )
    if not args and _parameters(target):
        raise TypeError("give the point too, as in gradcheck(f, 0.7); check_op(f) tries many")
    return _check_function(target, args, claimed, always_rerun=False)


def check_op(op: Callable[..., Any], *point: Any) -> Report:
    """Check one op at a point, or with no point at a spread of points in its domain.

    `op` comes from `define_op`, or is any function of nodes, with `_backward` closures or not.
    """
    if point:
        return _check_function(op, point, None, always_rerun=True)
    reports = []
    for candidate in _spread(len(_parameters(op)) or 1):
        try:
            op(*map(Value, candidate))
        except NO_ANSWER as error:
            problem = error
            continue
        reports.append((candidate, check_op(op, *candidate)))
    if not reports:
        message = "the op failed at every point tried, so give one: check_op(op, 0.5)"
        raise ValueError(f"{message}. The last error was: {problem}") from problem
    return _merge(reports)


def _spread(count: int) -> list[tuple[float, ...]]:
    rng = random.Random(0)
    mixed = [tuple(rng.sample(_SPREAD * count, count)) for _ in range(2 * len(_SPREAD))]
    return [(x,) for x in _SPREAD] if count == 1 else mixed


def _merge(reports: list[tuple[tuple[float, ...], Report]]) -> Report:
    """One report for many points. It speaks of, and draws, the first that fails."""
    for point, report in reports:
        for row in report.rows:
            row.name += f" at {', '.join(map(str, point))}"
    failed = [report for _, report in reports if not report]
    first = failed[0] if failed else reports[0][1]
    rows = [row for _, report in reports for row in report.rows]
    scope = f"It fails at {len(failed)} of" if failed else "It holds at all"
    return Report(rows, first.remarks, first.root, footnotes=[f"{scope} {len(reports)} points."])


def _check_function(
    f: Callable[..., Any],
    args: Sequence[Any],
    claimed: Mapping[Any, Any] | None,
    always_rerun: bool,
) -> Report:
    names = _parameters(f)
    names += [f"x{k + 1}" for k in range(len(names), len(args))]
    leaves: list[Value] = []

    def build() -> Value:
        leaves.clear()
        result = f(*(_as_nodes(arg, name, leaves) for arg, name in zip(args, names, strict=False)))
        if isinstance(result, np.ndarray) and result.size == 1:
            result = result.item()
        if not isinstance(result, Value):
            raise TypeError(
                f"the function must return one Value, not {type(result).__name__}: add up several "
                "with nodegrad.sum, and for plain NumPy functions use check_gradient"
            )
        return result

    rerunner = Rerunner(build)
    arguments = list(leaves)
    tape = _current_tape(rerunner.root)
    has_closures = CLOSURE in tape.ops or any(node._closure for node in tape.nodes)
    if unused := [x for x in arguments if x not in tape.index]:
        with with_grad():  # they get rows too, as the graph may have lost them by mistake
            tape = Tape(dot([1.0] + [0.0] * len(unused), [rerunner.root, *unused]))

    # The function may use nodes that the user owns, such as a model's weights.
    older = [node for node in tape.nodes if node not in rerunner.numbers]
    restore = undoing(older, "grad")
    try:
        for node in older:
            node.grad = 0.0
        if claimed is None:
            tape.nodes[-1].backward()
        return _judge(tape, claimed, rerunner if has_closures or always_rerun else None, arguments)
    finally:
        restore()


def _judge(
    tape: Tape,
    claimed: Mapping[Any, Any] | None,
    rerunner: Rerunner | None = None,
    arguments: Sequence[Value] = (),
) -> Report:
    root = tape.nodes[-1]
    if claimed is not None:
        if not claimed:
            raise ValueError("claimed is empty, so there is nothing to check")
        claims = {
            tape.directory.find(key): as_float(
                np.squeeze(number)[()] if isinstance(number, np.ndarray) else number,
                f"the claim for {key!r}",
            )
            for key, number in claimed.items()
        }
    elif root.grad != 1 and (root._rule or not root.grad):
        state = "has had no backward pass" if not root.grad else "was not the last pass's root"
        raise ValueError(f"this node {state}: call .backward() on it before gradcheck")
    else:
        claims = dict(enumerate(float(node.grad) for node in tape.nodes))
    with np.errstate(all="ignore"):
        return judge(tape, Claims(len(tape), claims, claimed is None), rerunner, arguments)


def _current_tape(root: Value) -> Tape:
    tape = Tape(root)
    for inputs, operands in zip(tape.inputs, tape.operands, strict=True):
        for j, was in zip(inputs, operands, strict=True):
            if j is not None and tape.nodes[j]._data != was and was == was:
                raise ValueError(
                    f"{tape.name(j)} has changed since the forward pass, from {was} to "
                    f"{tape.nodes[j]._data}: check before the update step, or build the graph again"
                )
    return tape


def _parameters(f: Callable[..., Any]) -> list[str]:
    """The names of a function's required arguments."""
    if isinstance(f, OpFunction):
        count = len(f.op.partials) - len(f.op.defaults)
        names = _parameters(f.op.source[0]) if f.op.source else []
        numbered = ["x"] if count == 1 else [f"x{k + 1}" for k in range(count)]
        return names if len(names) == count else numbered
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:
        return []
    return [
        "x" if p.name == "self" else p.name
        for p in parameters
        if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]


def _as_nodes(arg: Any, name: str, leaves: list[Value]) -> Any:
    """`arg` with a fresh labelled leaf in place of each number or node."""
    if isinstance(arg, Value):
        leaves.append(type(arg)(arg._data))
        leaves[-1].label = arg.label or name
        return leaves[-1]
    if is_number(arg):
        leaves.append(Value(arg, label=name))
        return leaves[-1]
    if isinstance(arg, np.ndarray):
        return np.array(_as_nodes(arg.tolist(), name, leaves), dtype=object)
    if isinstance(arg, Mapping):
        return {key: _as_nodes(x, str(key), leaves) for key, x in arg.items()}
    if isinstance(arg, (list, tuple)):
        items = [_as_nodes(x, f"{name}[{k}]", leaves) for k, x in enumerate(arg)]
        return items if isinstance(arg, list) else tuple(items)
    return arg
