"""What a `Value` stores. It is plain data: no closure, and no cycle."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from nodegrad.engine.numbers import as_float, is_number
from nodegrad.engine.op import Op
from nodegrad.support.atomic import undoing
from nodegrad.support.nesting import flatten, is_plain

N = TypeVar("N", bound="Node")


class Seal(Protocol):
    """What a compiled function leaves on its result: see sealed.py."""

    has_hub: bool  # there are several results, and what links them is hidden

    def pass_back(self, node: Any) -> None: ...
    def open(self, node: Any) -> None: ...
    def whole_pass(self, node: Any) -> bool:
        """Do all of `node.backward()` if that needs no sort, and say whether it did."""


class Node:
    """The base of `Value`, so that the rest of the engine need not import that."""

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_left",
        "_left_data",
        "_mark",
        "_number",
        "_operation",
        "_right",
        "_right_data",
        "grad",
    )  # fmt: skip

    grad: float
    """How fast the result of the last backward pass changes with this node."""
    label: str = ""
    """The node's name in reports and pictures."""

    _number: float  # not `_data`, which NumPy's masked arrays would read, and cut the graph
    _operation: Op | None  # None on a leaf
    # The input nodes, with None for a constant, and their numbers as they were when the op ran.
    # A variadic op keeps a tuple of each on the left. Read them with `operands`.
    _left: Any
    _right: Any
    _left_data: Any
    _right_data: Any
    _mark: object  # belongs to the topological sort
    _closure: Callable[[], None] | None = None  # a `_backward` that the user has assigned
    _groups: tuple[str, ...] = ()  # the names of the `group` blocks that it was made in
    _seal: Seal | None = None
    _native_rounding = 0.0  # how far compiled code may have left `grad` from the sum of its shares
    _unrecorded = False  # a result that `no_grad` has cut from its inputs
    _backward: Any


def new_leaf(kind: type[N], number: float) -> N:
    leaf = object.__new__(kind)
    leaf._number, leaf.grad = number, 0.0
    leaf._operation = leaf._left = leaf._right = leaf._mark = None
    return leaf


def cut_off(leaf: N) -> N:
    leaf._unrecorded = True
    return leaf


def allow_rounding(node: Node, size: float) -> None:
    node._native_rounding = size


def take_names(node: N, like: Node) -> N:
    """Give a node the label and the groups of another, unless it has its own."""
    if (like.label and not node.label) or like._groups:
        node.label, node._groups = node.label or like.label, like._groups
    return node


def operands(node: Node) -> tuple[Sequence[Any], Sequence[float]]:
    """The input nodes in order, with None for a constant, and the numbers that they had."""
    if node._operation is None:
        return (), ()
    if node._operation.variadic:
        return node._left, node._left_data
    if node._right_data is None:
        return (node._left,), (node._left_data,)
    return (node._left, node._right), (node._left_data, node._right_data)


def is_leaf(node: Node) -> bool:
    return node._operation is None


def has_closure(nodes: Iterable[Node]) -> bool:
    return any(map(attrgetter("_closure"), nodes))


def holds_nodes(nest: Any) -> bool:
    """Whether there is a node among some nested containers and arrays."""
    for _, x in flatten(nest, is_plain)[0]:
        is_of_objects = hasattr(type(x), "__array__") and getattr(x, "dtype", None) == "O"
        if any(isinstance(y, Node) for y in (x.__array__().flat if is_of_objects else [x])):
            return True
    return False


# Our own tools read and write numbers with these. Using `.data` would tell a watcher that the
# user's program has looked at one.
number_of: Callable[[Node], float] = attrgetter("_number")


def numbers_of(xs: Iterable[Any]) -> list[float]:
    """Nodes and numbers, as floats."""
    xs = xs if type(xs) in (list, tuple) else list(xs)
    try:
        return [x._number for x in xs]
    except AttributeError:
        return [x._number if isinstance(x, Node) else _as_float(x) for x in xs]


def _as_float(x: Any) -> float:
    return float(x) if is_number(x) else as_float(x, "a result")  # which refuses, with advice


def set_number(node: Node, number: float) -> None:
    node._number = number


def set_numbers(nodes: Iterable[Node], numbers: Iterable[float]) -> None:
    """All of them or, on a Ctrl-C, none."""
    pairs = zip(nodes, numbers)  # noqa: B905
    try:
        for node, number in pairs:
            node._number = number
    finally:  # Python sees a Ctrl-C only between two turns, so the rest can follow
        for node, number in pairs:
            node._number = number


def add_to_grads(nodes: Iterable[Node], amounts: Iterable[float]) -> None:
    """Likewise."""
    pairs = zip(nodes, amounts)  # noqa: B905
    try:
        for node, amount in pairs:
            node.grad += amount
    finally:
        for node, amount in pairs:
            node.grad += amount


def keeping_numbers(nodes: Iterable[Node]) -> Callable[[], object]:
    """Call the result, once, to put back the numbers that the nodes hold now."""
    return undoing(nodes, "_number")
