"""A graph as flat lists. The checker, the pictures and the compiler read this, and not nodes."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from nodegrad.engine.closures import CLOSURE, try_closure
from nodegrad.engine.micrograd import get_symbol
from nodegrad.engine.node import operands
from nodegrad.engine.op import Op
from nodegrad.engine.sealed import SEALED, open_seals
from nodegrad.engine.topological import in_order
from nodegrad.graph.names import Directory, neuron_name
from nodegrad.graph.neurons import Place, place_of, weighted_sums

Inputs = tuple[int | None, ...]


class Tape:
    """The nodes under some roots, numbered so that inputs come before results.

    For node i, `values[i]` is its number and `ops[i]` its op, or None on a leaf. `inputs[i]` has
    the positions of its inputs, with None for a constant, and `operands[i]` the floats that the op
    was given. `roots` has the positions of the roots. A single root is the last node.
    """

    is_foreign = False

    def __init__(
        self, *roots: Any, leaves: Collection[Any] = (), order: Sequence[Any] | None = None
    ) -> None:
        """`leaves` come first, cut from their inputs. `order` lists the rest, if that is known."""
        if order is None:
            order = in_order(roots, skip=leaves)
            if SEALED in [node._operation for node in order]:
                open_seals(order)
                order = in_order(roots, skip=leaves)
        self.nodes = [*leaves, *order]
        self.index: Mapping[Any, int] = {node: i for i, node in enumerate(self.nodes)}
        self.roots = [self.index[root] for root in roots]
        self.values: list[float] = [node._number for node in self.nodes]
        self.ops: list[Op | None] = [None] * len(leaves) + [node._operation for node in order]
        self.inputs: list[Inputs] = [()] * len(leaves)
        self.operands: list[Sequence[float]] = [()] * len(leaves)
        for inputs, numbers in map(operands, order):
            self.inputs.append(tuple(map(self.index.get, inputs)))
            self.operands.append(numbers)

    def __len__(self) -> int:
        return len(self.nodes)

    def grads(self) -> list[float]:
        """What each `.grad` holds now."""
        return [float(node.grad) for node in self.nodes]

    def roundings(self) -> list[float]:
        """How far off each `.grad` may be, for having come from native code."""
        return [getattr(node, "_native_rounding", 0.0) for node in self.nodes]

    def partials(self, i: int) -> Sequence[float]:
        """Node i's local derivatives. A closure's are what it makes of a gradient of 1."""
        op = self.ops[i]
        if op is not CLOSURE:
            return op.float_partials(self.operands[i], self.inputs[i]) if op else ()
        try:
            return self.try_closure(i, [1.0] + [0.0] * len(self.inputs[i]))[1:]
        except (ArithmeticError, ValueError):
            return [math.nan] * len(self.inputs[i])

    @cached_property
    def closures(self) -> dict[int, Any]:
        """The nodes with a `_backward` of the user's, leaves among them, and those functions."""
        found = enumerate(zip(self.nodes, self.ops, strict=True))
        return {i: node._closure for i, (node, op) in found if op is CLOSURE or node._closure}

    @cached_property
    def users_rules(self) -> dict[int, Any]:
        """The closures, with those of someone else's nodes whose op is known all the same."""
        return self.closures

    def try_closure(self, i: int, grads: Sequence[float]) -> list[float]:
        """What node i's closure makes of these gradients for itself and its inputs."""
        return try_closure(self.nodes[i], grads)

    # What leads where

    @cached_property
    def consumers(self) -> list[list[int]]:
        """For each node, the nodes that use it, once for each use."""
        users: list[list[int]] = [[] for _ in self.nodes]
        for i, inputs in enumerate(self.inputs):
            for j in inputs:
                if j is not None:
                    users[j].append(i)
        return users

    def downstream(self, starts: Iterable[int | None]) -> set[int]:
        """These nodes, and all that depend on them."""
        return _reached(self.consumers, starts)

    def upstream(self, starts: Iterable[int | None]) -> set[int]:
        """These nodes, and all that they depend on."""
        return _reached(self.inputs, starts)

    def paths_from(self, sources: Iterable[int | None]) -> list[Inputs]:
        """`inputs`, with None for each that depends on none of the sources."""
        live, paths = set(sources) - {None}, self.inputs.copy()
        for i, inputs in enumerate(paths):  # in order, so that one pass is enough
            if not live.issuperset(inputs):
                paths[i] = tuple([j if j in live else None for j in inputs])
            if not live.isdisjoint(inputs):
                live.add(i)
        return paths

    # Names

    @cached_property
    def weighted_sums(self) -> dict[int, list[int]]:
        return weighted_sums(self.ops, self.inputs)

    @cached_property
    def neurons(self) -> dict[int, tuple[str, Place]]:
        """The place of each neuron's weighted sum, "z", and of its activation, "a"."""
        found = {}
        for bias, sums in self.weighted_sums.items():
            if place := place_of(self.nodes[bias]):
                for i in sums:
                    found[i] = ("z", place)
                    if place.activated and len(self.consumers[i]) == 1:
                        found[self.consumers[i][0]] = ("a", place)
        return dict(sorted(found.items()))

    def own_label(self, i: int) -> str:
        return str(self.nodes[i].label)

    def groups(self, i: int) -> tuple[str, ...]:
        """The names of the `group` blocks that the node was made in, from the outside in."""
        return getattr(self.nodes[i], "_groups", ())

    def label(self, i: int) -> str:
        """The node's own label, or for a neuron's nodes a name such as z2[0]."""
        return self.own_label(i) or (neuron_name(*self.neurons[i]) if i in self.neurons else "")

    def symbol(self, i: int) -> str:
        """The op as micrograd's `_op` spells it, or as the user did."""
        return get_symbol(self.nodes[i])

    def op_name(self, i: int) -> str:
        op = self.ops[i]
        return "leaf" if op is None else (op is CLOSURE and self.symbol(i)) or op.name

    def name(self, i: int) -> str:
        """The label, or failing that something to know the node by."""
        return self.label(i) or f"{self.op_name(i)}#{i}"

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.nodes, [self.label(i) for i in range(len(self))])


def _reached(neighbours: Sequence[Sequence[int | None]], starts: Iterable[int | None]) -> set[int]:
    reached = {i for i in starts if i is not None}
    stack = list(reached)
    while stack:
        for j in neighbours[stack.pop()]:
            if j is not None and j not in reached:
                reached.add(j)
                stack.append(j)
    return reached
