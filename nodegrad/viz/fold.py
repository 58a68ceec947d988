"""Folding a large graph into few boxes: by group, layer, array, repetition, then distance."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nodegrad.engine.ops import ADD, DOT, MUL, SUB, SUM, split_dot
from nodegrad.graph.tape import Tape
from nodegrad.support.words import plural
from nodegrad.viz.style import clean, glyph

MOST_NODES, _MOST_LINKS, _MOST_SPAN = 200, 500, 3000  # up to here a graph is drawn whole
_READABLE = 40  # a folded picture has about this many boxes at most
_MOST_WEIGHTS = 12  # on one card
_ELEMENT = re.compile(r"(.+)\[[\d,]+\]").fullmatch
_ADDITIVE = (ADD, SUB, SUM, DOT)


@dataclass
class Box:
    """Nodes drawn as one. A box with no title is a single node, drawn in full.

    That of a weighted sum may also list its `weights`, as positions among its inputs.
    """

    members: list[int]
    title: str = ""
    frame: tuple[str, ...] = ()  # the groups that it is drawn inside
    weights: list[int] = field(default_factory=list)


def every_node(tape: Tape) -> list[Box]:
    return [Box([i], frame=tape.groups(i)) for i in range(len(tape))]


def with_weights_inside(tape: Tape, boxes: list[Box]) -> list[Box]:
    """Move each weight that one sum alone uses onto that sum's card, which spares an arrow."""
    singles = {box.members[0]: box for box in boxes if not box.title}
    moved: set[int | None] = set()
    for i, box in singles.items():
        weights, _, bias = split_dot(range(len(tape.inputs[i])))
        own: list[Any] = [tape.inputs[i][k] for k in (*weights, *bias)]
        free = [j for j in own if j in singles and not tape.ops[j] and tape.consumers[j] == [i]]
        if tape.ops[i] is DOT and len(weights) <= _MOST_WEIGHTS and free == own:
            box.weights = [*weights, *bias]
            moved.update(own)
    return [box for box in boxes if box.title or box.members[0] not in moved]


def labelled(tape: Tape, keep: Collection[int]) -> list[Box]:
    """The labelled nodes alone. The others belong to no box."""
    shown = sorted({*tape.roots, *keep, *(i for i in range(len(tape)) if tape.label(i))})
    if len(shown) > MOST_NODES:
        raise ValueError(
            f'show="labelled" draws up to {MOST_NODES} nodes, and {len(shown):,} have labels: '
            "choose a part with focus="
        )
    return [Box([i], frame=tape.groups(i)) for i in shown]


def is_small(tape: Tape) -> bool:
    """Whether the whole graph is readable, and quick to lay out."""
    if len(tape) > MOST_NODES:
        return False
    lengths = arrow_lengths(tape)
    return len(lengths) <= _MOST_LINKS and sum(lengths) <= _MOST_SPAN


def arrow_lengths(tape: Tape) -> list[int]:
    """How many columns each arrow crosses. Routing it through them is what takes Graphviz time."""
    arrows = _arrows(tape)
    column = columns(len(tape), arrows)
    return [column[j] - column[i] for j, i in arrows]


def _arrows(tape: Tape) -> list[tuple[int, int]]:
    return [(j, i) for i, inputs in enumerate(tape.inputs) for j in set(inputs) if j is not None]


def depth_of(tape: Tape) -> int:
    return max(columns(len(tape), _arrows(tape)))


def columns(count: int, arrows: Sequence[tuple[int, int]]) -> list[int]:
    """How far each of some boxes is from the results. `arrows` are in order of their heads."""
    column = [0] * count
    for j, i in reversed(arrows):
        column[j] = max(column[j], column[i] + 1)
    return column


def around(tape: Tape, centres: Sequence[int], depth: int, keep: Sequence[int]) -> list[Box]:
    """The nodes within `depth` steps of the centres. The rest are hidden."""
    return _cut(tape, every_node(tape), centres, keep, depth, MOST_NODES)


def fold(tape: Tape, keep: Sequence[int]) -> list[Box]:
    """Few enough boxes to read. The roots and the nodes in `keep` get boxes of their own."""
    leaves = [i for i, op in enumerate(tape.ops) if op is None]
    context = [j for i in keep[:6] if len(tape.inputs[i]) < 3 for j in tape.inputs[i]]
    alone = {*tape.roots, *keep, *(j for j in context if j is not None)}
    alone.update(leaves if len(leaves) <= 6 else ())
    for named in _labels_to_try(tape):
        boxes = _boxes(tape, {*alone, *named})
        if len(boxes) <= _READABLE + len(keep) + len(named):
            break
    alone.update(named)
    if len(boxes) <= 4 and not any(box.title for box in boxes if tape.groups(box.members[0])):
        results = [i for i, op in enumerate(tape.ops) if op is not None and not tape.neurons]
        boxes = _boxes(tape, {*alone, *results[:2], *results[-2:]})  # how it starts and ends
    if len(boxes) <= _READABLE + len(keep) + len(named):
        return boxes
    return _cut(tape, boxes, tape.roots, sorted(alone), 4, _READABLE)


def _labels_to_try(tape: Tape) -> list[list[int]]:
    """The labelled nodes to show, and fewer in case those take too much room."""
    in_layers = _network_groups(tape)[0] | _arrays(tape)
    named = [i for i in range(len(tape)) if tape.own_label(i) and i not in in_layers]
    if len(named) > _READABLE:
        named = [i for i in named if tape.ops[i]]
    ends = [*named[:5], *named[-5:]]
    return [named] if len(named) <= 10 else [named, ends] if len(named) <= _READABLE else [ends]


def _boxes(tape: Tape, alone: Collection[int]) -> list[Box]:
    groups = _users_groups(tape)
    keys, titles = _group(tape, alone, groups)
    members: dict[Hashable, list[int]] = defaultdict(list)
    for i, key in enumerate(keys):
        members[("alone", i) if i in alone else key].append(i)
    boxes: list[Box] = []
    for key, nodes in members.items():
        path = groups.get(nodes[0], ())
        is_one = len(nodes) == 1 and (not path or nodes[0] in alone)
        boxes.append(Box(nodes, "" if is_one else titles[key], path if is_one else path[:-1]))
    frames = {box.frame for box in boxes}
    for box in boxes:  # the rest of a group belongs in the frame around its parts
        if (path := groups.get(box.members[0], ())) in frames:
            box.frame = path
    return boxes


def _users_groups(tape: Tape) -> dict[int, tuple[str, ...]]:
    """Each grouped node's group, as deep as there is room for. Weights join those who use them."""
    paths = {i: path for i in range(len(tape)) if (path := tape.groups(i))}
    distinct, depth = set(paths.values()), max(map(len, paths.values()), default=0)
    while depth > 1 and len({path[:depth] for path in distinct}) > _READABLE:
        depth -= 1
    paths = {i: path[:depth] for i, path in paths.items()}
    for i, op in enumerate(tape.ops if paths else ()):
        if op is None and len(users := {paths.get(j, ()) for j in tape.consumers[i]}) == 1:
            paths[i] = users.pop()
    return {i: path for i, path in paths.items() if path}


def _group(
    tape: Tape, alone: Collection[int], groups: Mapping[int, tuple[str, ...]]
) -> tuple[list[Hashable], dict[Hashable, str]]:
    """For each node a key that it shares with the nodes that do the same job, and their titles."""
    arrays = _arrays(tape)
    places, titles = _network_groups(tape)
    places = {i: ("array", name) for i, name in arrays.items()} | places
    titles |= {("array", name): clean(name) for name in arrays.values()}
    places |= {i: ("group", path) for i, path in groups.items()}
    titles |= {("group", path): clean(path[-1]) for path in set(groups.values())}
    head = _runs(tape, {*alone, *places})
    runs: dict[int, list[int]] = defaultdict(list)
    for i, last in enumerate(head):
        runs[last].append(i)

    # Two runs do the same job if they apply the same ops to inputs that do the same jobs.
    keys: list[Hashable] = [places.get(i, "leaf") for i in range(len(tape))]
    jobs: dict[Hashable, int] = {}
    repeats: Counter[Hashable] = Counter()
    sample: dict[Hashable, list[int]] = {}
    for last, run in sorted(runs.items()):
        if tape.ops[last] is not None and last not in places:
            outside = {
                keys[j] for i in run for j in tape.inputs[i] if j is not None and head[j] != last
            }
            key = jobs.setdefault((_kind(tape, run), frozenset(outside)), len(jobs))
            repeats[key] += last not in alone
            sample[key] = run
            for i in run:
                keys[i] = key
    titles |= {job: _run_title(tape, run, repeats[job]) for job, run in sample.items()}

    for i, op in enumerate(tape.ops):
        if op is None and i not in places:
            keys[i] = frozenset(keys[user] for user in tape.consumers[i])
            titles[keys[i]] = "leaves"
    return keys, titles


def _arrays(tape: Tape) -> dict[int, Any]:
    """The name of the array, for each node that is labelled as one of several: W[0,1]."""
    found = {i: match[1] for i in range(len(tape)) if (match := _ELEMENT(tape.own_label(i)))}
    sizes = Counter(found.values())
    return {i: name for i, name in found.items() if sizes[name] > 1}


def _network_groups(tape: Tape) -> tuple[dict[int, Hashable], dict[Hashable, str]]:
    """The nodes that came from `nn`, with their weights: by neuron, or by layer if many."""
    uses = Counter(place for role, place in tape.neurons.values() if role == "z")
    widths = Counter(place.family for place in uses)
    numbers = {family: k for k, family in enumerate(widths, 1)}
    by_neuron = len(uses) <= 16
    keys: dict[int, Hashable] = {}
    titles: dict[Hashable, str] = {}
    for i, (role, place) in tape.neurons.items():
        key = keys[i] = place if by_neuron else place.family
        if key not in titles:
            what = (
                f"neuron {place.position}" if by_neuron else plural(widths[place.family], "neuron")
            )
            runs = f", run {uses[place]:,} times" if uses[place] > 1 else ""
            titles[key] = f"layer {numbers[place.family]}\n{what}{runs}"
        if role == "z":
            weights, _, bias = split_dot(tape.inputs[i])
            for j in (*weights, *bias):
                if j is not None and tape.ops[j] is None:
                    keys[j] = key
    return keys, titles


def _runs(tape: Tape, apart: Collection[int]) -> list[int]:
    """For each node the end of its run: a sum of products, or one op many times in a row."""
    head = list(range(len(tape)))
    for i in range(len(tape) - 2, -1, -1):
        op, users = tape.ops[i], tape.consumers[i]
        if op is None or len(users) != 1 or i in apart or users[0] in apart:
            continue
        (user,) = users
        is_term = tape.ops[user] in _ADDITIVE and (op is MUL or op in _ADDITIVE)
        if is_term or (tape.ops[user] is op and tape.symbol(user) == tape.symbol(i)):
            head[i] = head[user]
    return head


def _kind(tape: Tape, run: list[int]) -> str:
    ops = {tape.ops[i] for i in run}
    if len(run) > 1 and tape.ops[run[-1]] in _ADDITIVE:
        return "weighted sum" if MUL in ops or DOT in ops else "sum"
    return glyph(tape.symbol(run[-1])).replace("**", "^")


def _run_title(tape: Tape, run: list[int], repeats: int) -> str:
    kind = _kind(tape, run)
    if len(run) > 1 and not kind.endswith("sum"):
        kind = f"{kind}, {len(run):,} in a row"
    return kind + (f"\n{repeats:,} alike" if repeats > 1 else "")


def _cut(
    tape: Tape, boxes: list[Box], centres: Iterable[int], keep: Iterable[int], depth: int, most: int
) -> list[Box]:
    """Keep the boxes nearest the centres. The others become two: those before and those after."""
    box_of = {i: b for b, box in enumerate(boxes) for i in box.members}
    start = list(dict.fromkeys(box_of[i] for i in centres))
    shown = {*start, *(box_of[i] for i in keep)}
    after = tape.downstream(i for b in start for i in boxes[b].members)

    # Walk each way on its own. Turning round at a much-used leaf would lead everywhere.
    walks: list[tuple[Sequence[Sequence[int | None]], list[int]]]
    walks = [(tape.inputs, list(start)), (tape.consumers, list(start))]
    reached = set(start)
    for _ in range(min(depth, most)):
        for neighbours, frontier in walks:
            near = (j for b in frontier for i in boxes[b].members for j in neighbours[i])
            new = dict.fromkeys(box_of[j] for j in near if j is not None)
            frontier[:] = [b for b in new if b not in reached][: max(0, most - len(reached))]
            reached.update(frontier)
    shown |= reached

    hidden = [Box([], "hidden, earlier"), Box([], "hidden, later")]
    for i in range(len(tape)):
        if box_of[i] not in shown:
            hidden[i in after].members.append(i)
    return [boxes[b] for b in sorted(shown)] + [box for box in hidden if box.members]
