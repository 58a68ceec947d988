"""Folding a large graph into few boxes: by neuron and layer, by repetition, then by distance."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

from nodegrad.engine.ops import ADD, DOT, MUL, SUB, SUM, split_dot
from nodegrad.graph.tape import Tape
from nodegrad.support.words import plural
from nodegrad.viz.style import glyph

MOST_NODES, _MOST_LINKS, _MOST_SPAN = 200, 500, 3000  # up to here a graph is drawn whole
_READABLE = 40  # a folded picture has about this many boxes at most
_ADDITIVE = (ADD, SUB, SUM, DOT)


@dataclass
class Box:
    """Nodes drawn as one. A box with no title is a single node, drawn in full."""

    members: list[int]
    title: str = ""


def every_node(tape: Tape) -> list[Box]:
    return [Box([i]) for i in range(len(tape))]


def is_small(tape: Tape) -> bool:
    """Whether the whole graph is readable, and quick to lay out."""
    if len(tape) > MOST_NODES:
        return False
    lengths = arrow_lengths(tape)
    return len(lengths) <= _MOST_LINKS and sum(lengths) <= _MOST_SPAN


def arrow_lengths(tape: Tape) -> list[int]:
    """How many columns each arrow crosses. Routing it through them is what takes Graphviz time."""
    column = [0] * len(tape)
    links = [(j, i) for i, inputs in enumerate(tape.inputs) for j in set(inputs) if j is not None]
    for j, i in reversed(links):
        column[j] = max(column[j], column[i] + 1)
    return [column[j] - column[i] for j, i in links]


def around(tape: Tape, centres: Sequence[int], depth: int, keep: Sequence[int]) -> list[Box]:
    """The nodes within `depth` steps of the centres. The rest are hidden."""
    return _cut(tape, every_node(tape), centres, keep, depth, MOST_NODES)


def fold(tape: Tape, keep: Sequence[int]) -> list[Box]:
    """Few enough boxes to read. The root and the nodes in `keep` get boxes of their own."""
    root = len(tape) - 1
    leaves = [i for i, op in enumerate(tape.ops) if op is None]
    named = [i for i in range(len(tape)) if tape.own_label(i)]
    context = [j for i in keep[:6] if len(tape.inputs[i]) < 3 for j in tape.inputs[i]]
    alone = {root, *keep, *(j for j in context if j is not None)}
    alone.update(leaves if len(leaves) <= 6 else (), named if len(named) <= 10 else ())
    boxes = _boxes(tape, alone)
    if len(boxes) <= 4 and not tape.neurons:  # there is room to show how it starts and ends
        results = [i for i, op in enumerate(tape.ops) if op is not None]
        boxes = _boxes(tape, {*alone, *results[:2], *results[-2:]})
    if len(boxes) <= _READABLE + len(keep):
        return boxes
    return _cut(tape, boxes, [root], sorted(alone), 4, _READABLE)


def _boxes(tape: Tape, alone: Collection[int]) -> list[Box]:
    keys, titles = _group(tape, alone)
    members: dict[Hashable, list[int]] = defaultdict(list)
    for i, key in enumerate(keys):
        members[("alone", i) if i in alone else key].append(i)
    return [Box(nodes, titles[key] if len(nodes) > 1 else "") for key, nodes in members.items()]


def _group(tape: Tape, alone: Collection[int]) -> tuple[list[Hashable], dict[Hashable, str]]:
    """For each node a key that it shares with the nodes that do the same job, and their titles."""
    places, titles = _network_groups(tape)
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
