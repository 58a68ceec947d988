"""A graph as flat lists, for the tools that read it: the checker, the pictures, derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from nodegrad.engine.backward import nodes
from nodegrad.engine.closures import CLOSURE, probe
from nodegrad.engine.directory import Directory
from nodegrad.engine.ops import DOT

if TYPE_CHECKING:
    from nodegrad.engine.value import Value


class Place(NamedTuple):
    """Where a neuron sits. It is written on the bias, once, so running the neuron costs no more."""

    layer: int
    position: int
    activated: bool
    family: object  # the same for the neurons of one layer, since layer numbers can repeat


class Tape:
    """Nodes numbered so that inputs come before results. The root is the last.

    For node i, `inputs[i]` has the numbers of its input nodes, with None for a constant, and
    `operands[i]` the floats that its op was given. `ops[i]` is None on a leaf.
    """

    def __init__(self, root: Value) -> None:
        self.nodes = nodes(root)
        self.index: dict[Any, int] = {node: i for i, node in enumerate(self.nodes)}
        self.ops = [node._rule for node in self.nodes]
        self.inputs: list[tuple[int | None, ...]] = []
        self.operands: list[Sequence[float]] = []
        for node in self.nodes:
            inputs, operands = node._operands()
            self.inputs.append(tuple(map(self.index.get, inputs)))
            self.operands.append(operands)

    def __len__(self) -> int:
        return len(self.nodes)

    def slopes(self, i: int) -> Sequence[float]:
        """Node i's local derivatives, by its op's rules or its closure."""
        op = self.ops[i]
        if op is CLOSURE:
            return probe(self.nodes[i])
        return op.float_slopes(self.operands[i], self.inputs[i]) if op else ()

    @cached_property
    def consumers(self) -> list[list[int]]:
        """For each node, the nodes that use it, once for each use."""
        users: list[list[int]] = [[] for _ in self.nodes]
        for i, inputs in enumerate(self.inputs):
            for j in inputs:
                if j is not None:
                    users[j].append(i)
        return users

    @cached_property
    def neurons(self) -> dict[int, tuple[str, Place]]:
        """The place of each neuron's weighted sum, "z", and of its activation, "a"."""
        found = {}
        for i, op in enumerate(self.ops):
            if op is DOT and self.inputs[i]:
                place = getattr(self.nodes[i]._left[-1], "_neuron", None)
                if place:
                    found[i] = ("z", place)
                    if place.activated and len(self.consumers[i]) == 1:
                        found[self.consumers[i][0]] = ("a", place)
        return found

    def label(self, i: int) -> str:
        """The node's own label, or for a neuron's nodes a name such as z2[0]."""
        if self.nodes[i].label == "" and i in self.neurons:
            role, place = self.neurons[i]
            return f"{role}{place.layer}[{place.position}]"
        return str(self.nodes[i].label)

    def name(self, i: int) -> str:
        """The label, or failing that something to know the node by."""
        op = self.ops[i]
        kind = "leaf" if op is None else self.nodes[i]._op if op is CLOSURE else op.name
        return self.label(i) or f"{kind or 'closure'}#{i}"

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.nodes, [self.label(i) for i in range(len(self))])
