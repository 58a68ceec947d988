"""What a node is called, and finding it again by that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nodegrad.graph.neurons import Place
from nodegrad.support.words import element_name, listing


def neuron_name(role: str, place: Place) -> str:
    """As in z2[0], for the role "z", "a" or "b"."""
    return f"{role}{place.layer}[{place.position}]"


def weight_name(place: Place, source: int) -> str:
    return f"w{place.layer}[{place.position},{source}]"


def path_label(name: str, path: Sequence[Any]) -> str:
    """The name of an item in a nested argument. A dict's key replaces what comes before it."""
    for key in path:
        name = element_name(name, [key]) if isinstance(key, int) else str(key)
    return name


class LookupFailed(KeyError):
    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the whole message in quotes


class ByIdentity(Mapping[Any, int]):
    """The position of each node. Someone else's may be unhashable, or equal to another."""

    def __init__(self, nodes: Sequence[Any]) -> None:
        self.nodes = nodes
        self.positions = {id(node): i for i, node in enumerate(nodes)}

    def __getitem__(self, node: Any) -> int:
        return self.positions[id(node)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.positions)


class Directory:
    def __init__(self, nodes: Sequence[Any], labels: Sequence[str]) -> None:
        self.nodes = nodes
        self.positions: Mapping[Any, int] = ByIdentity(nodes)
        if nodes and isinstance(nodes[0], (int, tuple, str)):  # indices into an array
            self.positions = {node: i for i, node in enumerate(nodes)}
        self.labelled: dict[str, list[int]] = {}
        for i, label in enumerate(labels):
            if label:
                self.labelled.setdefault(label, []).append(i)

    def find(self, key: Any) -> int:
        """The position of the one node that `key` means. An error lists the candidates."""
        if not isinstance(key, str):
            if key not in self.positions:
                raise LookupFailed(f"{key!r} is not a node of this graph")
            return self.positions[key]
        matches = self.labelled.get(key, [])
        if not matches:
            raise LookupFailed(f"no node is labelled {key!r}; {self._suggest(key)}")
        if len(matches) > 1:
            found = listing([f"[{i}] {self.nodes[i]!r}" for i in matches], 6)
            raise LookupFailed(
                f"{len(matches)} nodes are labelled {key!r}, so pass the one you mean. "
                f"In nodes(root), or in a report's rows, they are at {found}"
            )
        return matches[0]

    def _suggest(self, key: str) -> str:
        from difflib import get_close_matches

        if not self.labelled:
            return "this graph has no labels: write Value(1.0, label='x') or set v.label"
        labels = dict.fromkeys([*get_close_matches(key, self.labelled), *self.labelled])
        return "the labels are " + listing([repr(label) for label in labels])
