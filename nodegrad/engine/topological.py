"""Topological order: every node after all of its inputs."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any

from nodegrad.engine.node import N, Node

# Threads may share nodes, such as a model's weights. Sorting writes to them, and so does a pass.
one_at_a_time = threading.RLock()


def nodes(root: N) -> list[N]:
    """Every node under `root`, itself included, with inputs before the results that use them."""
    return in_order([root])


def in_order(roots: Iterable[N], skip: Iterable[N] = (), seen: object = None) -> list[N]:
    """The same for several roots. It leaves out `skip`, and what an earlier sort has `seen`."""
    order: list[N] = []
    seen = seen or object()
    with one_at_a_time:
        for node in skip:
            node._mark = seen
        for root in roots:
            if not isinstance(root, Node):
                raise TypeError(f"a graph's root must be a Value, not {type(root).__name__}")
            if root._mark is not seen:
                topological_sort(root, seen, order)
    return order


def topological_sort(
    node: Any, seen: object = None, order: list[Any] | None = None
) -> tuple[list[Any], list[Any]]:
    """The leaves, and the results with each after its inputs. Given `order`, both go into that.

    It walks depth first, and keeps its own path since Python's stack would overflow. Marking nodes
    as seen is quicker than a set, and a fresh mark leaves nothing to clear up.
    """
    leaves, results = ([], []) if order is None else (order, order)
    seen = node._mark = seen or object()
    if node._operation is None:
        leaves.append(node)
        return leaves, results
    path: list[Node] = []
    unread: dict[Node, Any] = {}  # how far we are through each variadic node on the path
    while True:
        if node._operation.variadic:  # find x, the next input that has not been seen
            inputs = unread.pop(node, None) or iter(node._left)
            for x in inputs:
                if x is not None and x._mark is not seen:
                    if x._operation is None:  # most are weights, so deal with those at once
                        x._mark = seen
                        leaves.append(x)
                        continue
                    unread[node] = inputs
                    break
            else:
                x = None
        else:
            x = node._left
            if x is None or x._mark is seen:
                x = node._right
        if x is None or x._mark is seen:  # there is none, so this node is next in order
            results.append(node)
            if not path:
                return leaves, results
            node = path.pop()
        elif x._operation is None:
            x._mark = seen
            leaves.append(x)
        else:
            x._mark = seen
            path.append(node)
            node = x
