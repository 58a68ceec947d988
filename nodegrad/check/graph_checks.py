"""`gradcheck`: the ways to hand the checker a graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nodegrad.arrays import NodeArray
from nodegrad.check.claims import Claims
from nodegrad.check.foreign_checks import check_foreign_function
from nodegrad.check.report import Report
from nodegrad.check.rerun import Rerunner
from nodegrad.check.tape_checks import check_tape
from nodegrad.engine import Value
from nodegrad.engine.functions import dot
from nodegrad.engine.guard import require_recorded
from nodegrad.engine.modes import with_grad
from nodegrad.engine.node import number_of
from nodegrad.engine.numbers import is_number
from nodegrad.engine.op_function import OpFunction
from nodegrad.engine.scopes import Scope
from nodegrad.graph.foreign import ForeignTape, is_foreign, is_node
from nodegrad.graph.names import path_label
from nodegrad.graph.tape import Tape
from nodegrad.support.atomic import undoing
from nodegrad.support.nesting import flatten, unflatten


def gradcheck(
    target: Any,
    *args: Any,
    claimed: Mapping[Any, Any] | None = None,
    decimals: int | None = None,
) -> Report:
    """Compare every node's gradient with finite differences, and name the nodes at fault.

    gradcheck(loss)                      the `.grad` now stored on each node under `loss`
    gradcheck(f, 2.0, [1.0, 3.0])        builds f's graph from nodes of those shapes
    gradcheck(loss, claimed={"z": 0.3})  your own numbers, by label or node

    The nodes may be of your own micrograd-style class.
    `decimals` says how the claims were rounded. It changes no `data` and no `grad`.
    """
    if decimals is not None and claimed is None:
        raise TypeError("decimals says how claims were rounded, so give claimed too")
    if is_node(target):
        if args:
            raise TypeError("arguments go with a function; for a graph, write gradcheck(loss)")
        return _check(_current_tape(target), claimed, decimals)
    if not callable(target):
        raise TypeError(
            f"gradcheck takes the root Value of a graph, or a function, not {type(target).__name__}"
        )
    if not args and parameter_names(target):
        raise TypeError("give the point too, as in gradcheck(f, 0.7); check_op(f) tries many")
    return check_function(target, args, claimed, decimals)


def check_function(
    f: Callable[..., Any],
    args: Sequence[Any],
    claimed: Mapping[Any, Any] | None,
    decimals: int | None,
) -> Report:
    names = parameter_names(f)
    names += [f"x{k + 1}" for k in range(len(names), len(args))]
    if any(is_foreign(x) for _, x in flatten(args)[0]):
        return check_foreign_function(f, dict(zip(names, args, strict=False)), claimed, decimals)
    leaves: list[Value] = []

    def build() -> Value:
        leaves.clear()
        given = [_as_nodes(arg, name, leaves) for arg, name in zip(args, names, strict=False)]
        result = Scope(set(leaves)).run(f, *given)
        if isinstance(result, np.ndarray) and result.size == 1:
            result = result.item()
        if is_foreign(result):
            kind = type(result).__name__
            raise TypeError(f"give the point in your own nodes, as in gradcheck(f, {kind}(0.7))")
        if not isinstance(result, Value):
            raise TypeError(
                f"the function must return one Value, not {type(result).__name__}: add up several "
                "with nodegrad.sum, and for plain NumPy functions use check_gradient"
            )
        return result

    rerunner = Rerunner(build)
    arguments = list(leaves)
    tape = _current_tape(rerunner.root)
    if unused := [x for x in arguments if x not in tape.index]:
        # They get rows too, as the graph may have lost them by mistake.
        tape = Tape(with_grad(lambda: dot([1.0] + [0.0] * len(unused), [rerunner.root, *unused])))

    # The function may use nodes that the user owns, such as a model's weights.
    older = [node for node in tape.nodes if node not in rerunner.numbers]
    restore = undoing(older, "grad")
    try:
        for node in older:
            node.grad = 0.0
        if claimed is None:
            tape.nodes[-1].backward()
        return _check(tape, claimed, decimals, rerunner, arguments)
    finally:
        restore()


def _check(
    tape: Tape,
    claimed: Mapping[Any, Any] | None,
    decimals: int | None,
    rerunner: Rerunner | None = None,
    arguments: Sequence[Value] = (),
) -> Report:
    root = tape.nodes[-1]
    if claimed is None and root.grad != 1 and (tape.ops[-1] or not root.grad):
        state = "has had no backward pass" if not root.grad else "was not the last pass's root"
        hint = ", and see that it sets the root's grad to 1" * tape.is_foreign
        raise ValueError(f"this node {state}: call .backward() on it before gradcheck{hint}")
    with np.errstate(all="ignore"):
        return check_tape(tape, Claims(tape, claimed, decimals), rerunner, arguments)


def _current_tape(root: Any) -> Tape:
    if is_foreign(root):
        if len(theirs := ForeignTape(root)) == 1:
            raise ValueError("this node holds no set, tuple or list of inputs, so it has no graph")
        return theirs
    require_recorded(root)
    tape = Tape(root)
    for inputs, operands in zip(tape.inputs, tape.operands, strict=True):
        for j, was in zip(inputs, operands, strict=True):
            if j is not None and tape.values[j] != was and was == was:
                raise ValueError(
                    f"{tape.name(j)} has changed since the forward pass, from {was} to "
                    f"{tape.values[j]}: check before the update step, or build the graph again"
                )
    return tape


def parameter_names(f: Callable[..., Any]) -> list[str]:
    """The names of a function's required arguments."""
    if isinstance(f, OpFunction):
        count = len(f.op.rules) - len(f.op.defaults)
        names = parameter_names(f.op.source[0]) if f.op.source else []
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

    def replace(path: tuple[Any, ...], x: Any) -> Any:
        label = path_label(name, path)
        if isinstance(x, np.ndarray) and not is_number(x):
            return np.array(_as_nodes(x.tolist(), label, leaves), dtype=object).view(NodeArray)
        if not isinstance(x, Value) and not is_number(x):
            return x
        leaf = type(x)(number_of(x)) if isinstance(x, Value) else Value(x)
        leaf.label = getattr(x, "label", "") or label
        leaves.append(leaf)
        return leaf

    found, structure = flatten(arg)
    return unflatten(structure, iter([replace(*pair) for pair in found]))
