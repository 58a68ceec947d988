"""Backpropagation: sort the graph, then apply the chain rule from the root to the leaves."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.primitives import FLOATS
from nodegrad.support.atomic import assignment, undoing

if TYPE_CHECKING:
    from nodegrad.engine.value import Value

# Threads may share nodes, such as a model's weights, and both passes write to them.
_turn = threading.RLock()


def nodes(root: Value) -> list[Value]:
    """Every node under `root`, itself included, with inputs before the results that use them."""
    if not hasattr(root, "_mark"):
        raise TypeError(f"a graph's root must be a Value, not {type(root).__name__}")
    order: list[Value] = []
    with _turn:
        _sort(root, order, order)
    return order


def _sort(node: Any, leaves: list[Value], results: list[Value]) -> None:
    """Walk depth first, listing each node once all its inputs are listed."""
    seen = node._mark = object()  # a fresh mark, so an interrupted sort leaves nothing to undo
    if node._rule is None:
        return leaves.append(node)
    path: list[Value] = []
    unread: dict[Value, Any] = {}  # how far we are through each wide node on the path
    while True:
        if node._rule.wide:
            inputs = unread.pop(node, None) or iter(node._left)
            for x in inputs:
                if x is not None and x._mark is not seen:
                    unread[node] = inputs
                    break
            else:
                x = None
        else:
            x = node._left
            if x is None or x._mark is seen:
                x = node._right
        if x is None or x._mark is seen:
            results.append(node)
            if not path:
                return
            node = path.pop()
        elif x._rule is None:
            x._mark = seen
            leaves.append(x)
        else:
            x._mark = seen
            path.append(node)
            node = x


def backward(root: Value) -> None:
    """Fill in `.grad` under `root`. If that fails or is interrupted, the leaves are as before."""
    leaves: list[Value] = []
    results: list[Value] = []
    with _turn:
        _sort(root, leaves, results)
        before = [leaf.grad for leaf in leaves]
        try:
            if not _quick_pass(root, results, leaves):
                assignment(leaves, "grad", before)()
                _careful_pass(root)
        except BaseException:
            assignment(leaves, "grad", before)()
            assignment(results, "grad", [0.0] * len(results))()
            raise


def quick_gradients(root: Value, targets: list[Value]) -> list[float] | None:
    """The gradients of `targets`, with every `.grad` put back. None if they need more care."""
    leaves: list[Value] = []
    results: list[Value] = []
    with _turn:
        _sort(root, leaves, results)
        restore = undoing(leaves + results + targets, "grad")
        try:
            for node in leaves + targets:
                node.grad = 0.0
            return [x.grad for x in targets] if _quick_pass(root, results, leaves) else None
        finally:
            restore()


def _quick_pass(root: Value, results: list[Any], leaves: list[Value]) -> bool:
    """The chain rule in plain floats. False if it met a pole or made a NaN."""
    for node in results:
        node.grad = 0.0
    root.grad += 1.0
    try:
        for node in reversed(results):
            op, grad, left = node._rule, node.grad, node._left
            if op.linear:  # its slopes are plain numbers
                if left is not None:
                    left.grad += grad * op.left
                if node._right is not None:
                    node._right.grad += grad * op.right
            elif not op.wide:
                a, b = node._left_data, node._right_data
                if b is None:
                    left.grad += grad * op.left(FLOATS, a)
                    continue
                if left is not None:
                    left.grad += grad * op.left(FLOATS, a, b)
                if node._right is not None:
                    node._right.grad += grad * op.right(FLOATS, a, b)
            elif op is CLOSURE:
                node._backward()
            else:
                for x, slope in zip(left, op.slopes(FLOATS, node._left_data, left)):  # noqa: B905
                    if x is not None:
                        x.grad += grad * slope
    except (ArithmeticError, ValueError):
        return False
    for leaf in leaves:
        if leaf._closure:
            leaf._closure()
        if leaf.grad != leaf.grad:  # a NaN anywhere flows on down, so the leaves tell
            return False
    return True


def _careful_pass(root: Value) -> None:
    """The same with infinities handled: flat sides block them, and a true NaN is an error."""
    from nodegrad.engine.gradients import float_gradients, nan_error
    from nodegrad.engine.tape import Tape

    tape = Tape(root)
    for i, (node, grad) in enumerate(zip(tape.nodes, float_gradients(tape), strict=True)):
        node.grad = grad + (node.grad if node._rule is None else 0.0)
        if node.grad != node.grad:
            raise nan_error(tape, i, f"{grad} is added to the .grad it had, which needs zeroing")
