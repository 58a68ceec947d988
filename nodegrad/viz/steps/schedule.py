"""The order in which a picture's boxes take their turns in the forward pass."""

from __future__ import annotations

import heapq
from collections import Counter
from typing import NamedTuple

from nodegrad.viz.scene import Scene


class Turn(NamedTuple):
    box: int
    nodes: list[int]


def turns(scene: Scene) -> list[Turn]:
    """No node comes before its inputs. Folded boxes that wait for each other share a turn."""
    tape, owner = scene.tape, _owners(scene)
    left: dict[int, list[int]] = {}
    for i, op in enumerate(tape.ops):
        if op:
            left.setdefault(owner[i], []).append(i)
    done = [op is None for op in tape.ops]
    waiting = Counter(
        b for b, nodes in left.items() for i in nodes for j in tape.inputs[i]
        if j is not None and not done[j] and owner[j] != b
    )  # fmt: skip
    ready = sorted((nodes[-1], b) for b, nodes in left.items() if not waiting[b])
    found = []
    while left:
        if ready:
            b = heapq.heappop(ready)[1]
            nodes = left.pop(b)
        else:
            nodes = _possible(scene, left, done)
            b = Counter(owner[i] for i in nodes).most_common(1)[0][0]
        for i in nodes:
            done[i] = True
            for other in (owner[user] for user in tape.consumers[i] if owner[user] != owner[i]):
                waiting[other] -= 1
                if not waiting[other] and other in left:
                    heapq.heappush(ready, (left[other][-1], other))
        found.append(Turn(b, nodes))
    return found


def _owners(scene: Scene) -> list[int]:
    """Each node's box. One that is not shown goes with the first that uses it."""
    owner = [scene.box_of.get(i, -1) for i in range(len(scene.tape))]
    for i in reversed(range(len(owner))):
        if owner[i] < 0:
            users = (owner[user] for user in scene.tape.consumers[i])
            owner[i] = min(users, key=lambda b: scene.boxes[b].members[-1])
    return owner


def _possible(scene: Scene, left: dict[int, list[int]], done: list[bool]) -> list[int]:
    """Take out of `left` all that the folded boxes can compute by now."""
    folded = [b for b in left if scene.boxes[b].title]
    found = []
    for i in sorted(i for b in folded for i in left[b]):
        if all(j is None or done[j] for j in scene.tape.inputs[i]):
            done[i] = True
            found.append(i)
    for b in folded:
        left[b] = [i for i in left[b] if not done[i]]
        if not left[b]:
            del left[b]
    return found
