"""The tape of a graph that is made of someone else's micrograd-style nodes.

Such a node has `data` and `grad`, and holds its inputs in some attribute. Nothing of it is changed.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from nodegrad.engine.closures import CLOSURE
from nodegrad.engine.node import Node
from nodegrad.engine.numbers import is_number
from nodegrad.graph.names import ByIdentity
from nodegrad.graph.recognition import recognise
from nodegrad.graph.tape import Tape
from nodegrad.support.atomic import assignment, undoing

_CONTAINERS = (set, frozenset, tuple, list)
_INPUTS = ("_prev", "_children", "children", "prev", "parents", "_parents", "inputs", "_inputs")
_RULES = ("_backward", "_backward_fn", "backward_fn", "grad_fn", "_grad_fn", "_back")
_SYMBOLS = ("_op", "op", "operation", "_operation", "operator", "_operator")


def is_foreign(x: Any) -> bool:
    if isinstance(x, (Node, type)) or not hasattr(x, "grad") or hasattr(x, "requires_grad_"):
        return False
    return is_number(getattr(x, "data", None))


def is_node(x: Any) -> bool:
    return isinstance(x, Node) or is_foreign(x)


def tape_of(*roots: Any) -> Tape:
    if not any(map(is_foreign, roots)):
        return Tape(*roots)
    if len(roots) > 1:
        raise TypeError("of a class other than nodegrad's Value, give one root at a time")
    return ForeignTape(roots[0])


def _attributes(node: Any) -> list[str]:
    slots = (name for kind in type(node).__mro__ for name in vars(kind).get("__slots__", ()))
    return [*getattr(node, "__dict__", ()), *slots]


def _nodes_in(held: Any) -> list[Any]:
    """Some classes keep each input in a pair with its slope."""
    if isinstance(held, _CONTAINERS):
        return [node for item in held for node in _nodes_in(item)]
    return [held] if is_foreign(held) else []


def _replaced(held: Any, nodes: Mapping[int, Any]) -> Any:
    if isinstance(held, _CONTAINERS):
        return getattr(held, "_make", type(held))(_replaced(item, nodes) for item in held)
    return nodes.get(id(held), held)


def inputs_attribute(root: Any) -> str:
    """A root has inputs and no users, which tells the one list of nodes from the other."""
    names = _attributes(root)
    for name in (*(name for name in _INPUTS if name in names), *names):
        held = getattr(root, name, None)
        if isinstance(held, _CONTAINERS) and _nodes_in(held):
            return name
    return next((name for name in _INPUTS if name in names), "")


class ForeignTape(Tape):
    """Each op is recognised from its numbers. Its partials are those that the user's code gives."""

    is_foreign = True

    def __init__(self, root: Any, leaves: Sequence[Any] = ()) -> None:
        """Those of `leaves` that the root does not hold come first."""
        self.attribute = inputs_attribute(root)
        order = self._in_order(root)
        held = set(map(id, order))
        self.nodes = [*(leaf for leaf in leaves if id(leaf) not in held), *order]
        self.index = ByIdentity(self.nodes)
        self.roots, self.values = [len(self.nodes) - 1], [float(x.data) for x in self.nodes]
        self.ops, self.inputs = [None] * len(self.nodes), [()] * len(self.nodes)
        self.operands = [()] * len(self.nodes)
        self.labels: dict[int, str] = {}  # for nodes that have no room for one
        self._slopes: dict[int, dict[int, float]] = {}
        before, restore = self.grads(), undoing(self.nodes, "grad")
        try:
            for i, node in enumerate(self.nodes):
                if inputs := self._inputs_of(node):
                    self._read(i, inputs)
            # A closure that goes on to call its inputs' closures is not safe to try again.
            self._is_local = repr(self.grads()) == repr(before)
        finally:
            restore()

    def _read(self, i: int, inputs: list[Any]) -> None:
        sources = [self.index[x] for x in inputs]
        slopes = self._local_slopes(i, sources)
        self._slopes[i] = dict(zip(sources, slopes, strict=True))
        reading = recognise(self.nodes[i], inputs, self.symbol(i), self._rule(i), slopes)
        self.ops[i], self.operands[i] = reading.op, reading.operands
        self.inputs[i] = tuple(None if k is None else sources[k] for k in reading.places)

    def _inputs_of(self, node: Any) -> list[Any]:
        """Each once. A set's order changes from run to run, so it is sorted."""
        held = getattr(node, self.attribute, None) or ()
        found = list({id(x): x for x in _nodes_in(held)}.values())
        if isinstance(held, (set, frozenset)):
            found.sort(key=lambda x: (str(getattr(x, "label", "")), float(x.data)))
        return found

    def _in_order(self, root: Any) -> list[Any]:
        """The engine's sort marks its nodes, which these have no room for."""
        order, seen, stack = [], {id(root)}, [(root, iter(self._inputs_of(root)))]
        while stack:
            x = next((x for x in stack[-1][1] if id(x) not in seen), None)
            if x is None:
                order.append(stack.pop()[0])
            else:
                seen.add(id(x))
                stack.append((x, iter(self._inputs_of(x))))
        return order

    def _rule(self, i: int) -> Callable[[], Any] | None:
        """The node's own step of the backward pass, if it has one that takes no arguments."""
        for name in _RULES:
            rule = getattr(self.nodes[i], name, None)
            code, bound = getattr(rule, "__code__", None), hasattr(rule, "__self__")
            if code and code.co_argcount - bound <= len(getattr(rule, "__defaults__", None) or ()):
                return rule
        return None

    def _local_slopes(self, i: int, sources: Sequence[int]) -> list[float]:
        try:
            if self._rule(i):
                return self._call(i, sources, [1.0] + [0.0] * len(sources))[1:]
            return self._pass_over_a_copy(self.nodes[i], [self.nodes[j] for j in sources])
        except Exception:  # the user's code is what is being checked
            return [math.nan] * len(sources)

    def _call(self, i: int, sources: Iterable[int], grads: Sequence[float]) -> list[float]:
        involved, rule = [self.nodes[j] for j in (i, *sources)], self._rule(i)
        restore = undoing(involved, "grad")
        try:
            assignment(involved, "grad", grads)()
            rule() if rule else None
            return [float(x.grad) for x in involved]
        finally:
            restore()

    def _pass_over_a_copy(self, node: Any, inputs: list[Any]) -> list[float]:
        """With no closure that we know, run the class's `backward` on this node over fresh leaves.

        One that we do not know still reads the node itself, and writes to its true inputs.
        """
        leaves = {id(x): type(x)(x.data) for x in inputs}
        twin, restore = copy.copy(node), undoing([node, *inputs], "grad")
        setattr(twin, self.attribute, _replaced(getattr(node, self.attribute), leaves))
        try:
            assignment([node, twin, *inputs], "grad", [1.0] + [0.0] * (len(inputs) + 1))()
            twin.backward()
            return [float(x.grad) + float(leaves[id(x)].grad or 0.0) for x in inputs]
        finally:
            restore()

    def grads(self) -> list[float]:
        return [float(node.grad or 0.0) for node in self.nodes]

    def partials(self, i: int) -> Sequence[float]:
        return [0.0 if j is None else self._slopes[i][j] for j in self.inputs[i]]

    @cached_property
    def closures(self) -> dict[int, Any]:
        return {i: rule for i, rule in self.users_rules.items() if self.ops[i] is CLOSURE}

    @cached_property
    def users_rules(self) -> dict[int, Any]:
        return {i: rule for i in self._slopes if self._is_local and (rule := self._rule(i))}

    def try_closure(self, i: int, grads: Sequence[float]) -> list[float]:
        """A constant among the inputs is given back what it was given."""
        places = [-1, *(k for k, j in enumerate(self.inputs[i]) if j is not None)]
        sources = [j for j in self.inputs[i] if j is not None]
        found = dict(
            zip(places, self._call(i, sources, [grads[k + 1] for k in places]), strict=True)
        )
        return [found.get(k, grad) for k, grad in enumerate(grads, -1)]

    @cached_property
    def neurons(self) -> dict[int, Any]:
        return {}

    def own_label(self, i: int) -> str:
        node = self.nodes[i]
        return self.labels.get(i) or str(
            getattr(node, "label", "") or getattr(node, "name", "") or ""
        )

    def symbol(self, i: int) -> str:
        found = next(filter(None, (getattr(self.nodes[i], name, None) for name in _SYMBOLS)), "")
        return str(getattr(found, "__name__", getattr(found, "name", found)))
