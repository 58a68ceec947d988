"""What a picture of a graph shows: its boxes and links, with the numbers as they are now."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nodegrad.engine.closures import CLOSURE
from nodegrad.graph.foreign import is_node, tape_of
from nodegrad.graph.sweep import FloatSweep
from nodegrad.viz import fold
from nodegrad.viz.style import clean, glyph, number

if TYPE_CHECKING:
    from nodegrad.check import Report

_DETAILED_NODES, _DETAILED_INPUTS, _DETAILED_SPAN = 40, 90, 250
_DETAILED_DEPTH = 8  # any more columns of circles and cards would not fit a slide
_MOST_IN_FULL, _MOST_SPAN_IN_FULL = 20_000, 1_000_000  # Graphviz would take hours, and gigabytes
_MOST_CULPRITS = 40


@dataclass
class Link:
    """An arrow between two boxes, for one or many uses. A source of None is a constant."""

    source: int | None
    target: int
    uses: list[tuple[int, int]] = field(default_factory=list)  # (node, position of the input)


@dataclass(frozen=True)
class View:
    """What `draw` was asked to show, and how."""

    depth: int | None = None
    focus: Any = None
    full: bool = False
    show: str = "all"
    rankdir: str = "LR"

    def __post_init__(self) -> None:
        if self.depth is not None and (not isinstance(self.depth, int) or self.depth < 0):
            raise ValueError(f"depth is a number of steps from 0 up, not {self.depth!r}")
        if self.show not in ("all", "labelled", "values"):
            raise ValueError(f'show is "all", "labelled" or "values", not {self.show!r}')
        if self.rankdir not in ("LR", "TB", "RL", "BT"):
            raise ValueError(f"rankdir is LR, TB, RL or BT, not {self.rankdir!r}")

    @property
    def is_chosen(self) -> bool:
        return self.depth is not None or self.focus is not None


class Scene:
    def __init__(self, roots: Sequence[Any], report: Report | None, view: View) -> None:
        self.tape = tape = tape_of(*roots)
        self.report, self.view = report, view
        self.values, self.grads = tape.values, tape.grads()
        # A leaf may hold a gradient from some other graph, so only results tell.
        self.has_grads = any(g for g, op in zip(self.grads, tape.ops, strict=True) if op)
        self.has_grads |= any(self.grads[i] for i in tape.roots)
        # Where words or answers point to a node, its card has its name.
        self.names_all = report is not None or view.show == "values"
        self.tells_apart = False  # the nodes that share a label
        rows = report.rows if report is not None else []
        self.rows = {tape.index[row.node]: row for row in rows if row.node in tape.index}
        blamed = report.culprits if report is not None else []
        self.culprits = {tape.index[node] for node in blamed if node in tape.index}

        self.boxes = self._choose_boxes(view.depth, view.focus, view.full)
        if report is None and not view.is_chosen and not view.full:
            self.boxes = fold.with_weights_inside(tape, self.boxes)
        self.box_of = {i: b for b in range(len(self.boxes)) for i in self.held(b)}
        self.hidden = sum(len(box.members) for box in self.boxes if box.title)
        self.is_partial = len(self.box_of) < len(tape)
        self.detailed = self._has_room_for_detail()
        self.links = self._link()
        self._partials: dict[int, Sequence[float]] = {}
        self._steps: dict[tuple[int, float], FloatSweep] = {}

    def held(self, b: int) -> list[int]:
        """The nodes in a box, with the weights on its card."""
        box = self.boxes[b]
        weights = (self.tape.inputs[box.members[0]][k] for k in box.weights)
        return [*box.members, *(j for j in weights if j is not None)]

    def _has_room_for_detail(self) -> bool:
        singles = [box for box in self.boxes if not box.title]
        inputs = sum(len(self.tape.inputs[box.members[0]]) - len(box.weights) for box in singles)
        if len(singles) > _DETAILED_NODES or inputs > _DETAILED_INPUTS or self.is_partial:
            return False
        if self.hidden:
            return self.view.is_chosen
        is_short = fold.depth_of(self.tape) <= _DETAILED_DEPTH
        return is_short and sum(fold.arrow_lengths(self.tape)) <= _DETAILED_SPAN

    def _choose_boxes(self, depth: int | None, focus: Any, full: bool) -> list[fold.Box]:
        tape = self.tape
        if full and len(tape) > _MOST_IN_FULL:
            raise ValueError(
                f"full=True draws up to {_MOST_IN_FULL:,} nodes, and this graph has {len(tape):,}: "
                "let it fold, or choose a part with focus="
            )
        if full and sum(fold.arrow_lengths(tape)) > _MOST_SPAN_IN_FULL:
            raise ValueError("this graph has edges too long to draw in full: let it fold")
        keep = sorted(self.culprits, reverse=True)
        if len(keep) > _MOST_CULPRITS:
            keep = keep[:4]  # the boxes that hold the others say so
        if focus is not None:
            keys = [focus] if isinstance(focus, str) or is_node(focus) else list(focus)
            centres = [tape.directory.find(key) for key in keys]
            if not 0 < len(centres) <= fold.MOST_NODES:
                raise ValueError(f"focus takes 1 to {fold.MOST_NODES} nodes, not {len(centres)}")
            return fold.around(tape, centres, 1 if depth is None else depth, keep)
        if depth is not None:
            return fold.around(tape, tape.roots, depth, keep)
        if self.view.show == "labelled":
            return fold.labelled(tape, keep)
        return fold.every_node(tape) if full or fold.is_small(tape) else fold.fold(tape, keep)

    def _link(self) -> list[Link]:
        """Each input gets its own arrow, in order, unless it is one of many between two boxes."""
        links: dict[Any, Link] = {}
        behind: dict[int, dict[int, None]] = {}  # for a node in no box, the boxes that lead to it

        def sources(j: int) -> Collection[int]:
            return (self.box_of[j],) if j in self.box_of else behind[j]

        for i, inputs in enumerate(self.tape.inputs):
            if i not in self.box_of:
                behind[i] = {b: None for j in inputs if j is not None for b in sources(j)}
                continue
            target = self.box_of[i]
            box = self.boxes[target]
            apart = not box.title and not self.is_partial and (self.detailed or len(inputs) <= 3)
            constant = [None] if self.detailed and not box.title and not box.weights else []
            for position, j in enumerate(inputs):
                for source in constant if j is None else sources(j):
                    if source != target:
                        key = (source, target, position if apart else None)
                        link = links.get(key) or links.setdefault(key, Link(source, target))
                        link.uses.append((i, position))
        return list(links.values())

    def as_it_ran(self) -> Scene:
        """For the page: each node has a name, and the number that the forward pass used."""
        scene = copy.copy(self)
        scene.names_all, scene.tells_apart, scene.values = True, True, self.values.copy()
        for inputs, operands in zip(self.tape.inputs, self.tape.operands, strict=True):
            for j, used in zip(inputs, operands, strict=True):
                if j is not None:
                    scene.values[j] = used
        return scene

    def partials(self, i: int) -> Sequence[float]:
        if i not in self._partials:
            self._partials[i] = self.tape.partials(i)
        return self._partials[i]

    def flow(self, link: Link, grads: Sequence[float]) -> float:
        """The gradient that goes back along a link, or 0 for a bundle, which has no one sign."""
        (i, position), *others = link.uses
        if others or link.source is None or not grads[i] or self.is_partial:
            return 0.0
        if (i, grads[i]) not in self._steps:
            sweep = self._steps[i, grads[i]] = FloatSweep(self.tape)
            sweep.add(i, grads[i])
            sweep.visit(i)
        return self._steps[i, grads[i]].flows.get((i, position), 0.0)

    def op_text(self, i: int) -> str:
        """The op's symbol. Where constants get no arrows, it shows them too."""
        op, inputs, operands = self.tape.ops[i], self.tape.inputs[i], self.tape.operands[i]
        assert op is not None
        symbol = glyph(clean((self.tape.symbol(i) or "?") if op is CLOSURE else op.symbol, 24))
        if self.detailed or len(inputs) != 2 or None not in inputs:
            return symbol
        constant = number(operands[inputs.index(None)])
        return f"{constant} {symbol}" if inputs[0] is None else f"{symbol} {constant}"

    def label(self, i: int) -> str:
        label = self.tape.label(i)
        if self.tells_apart and label and len(self.tape.directory.labelled[label]) > 1:
            return f"{clean(label)}#{i}"
        return clean(self.tape.name(i) if self.names_all else label)

    def value_prefix(self, i: int) -> str:
        return f"{label} = " if (label := self.label(i)) else ""

    def details(self, b: int) -> str:
        """What a pointer resting on box b is told."""
        box = self.boxes[b]
        if box.title:
            return f"{clean(box.title, 200)}: {len(box.members):,} nodes"
        i = box.members[0]
        op = self.tape.ops[i]
        lines = [clean(self.tape.name(i), 200), f"value {self.values[i]!r}"]
        lines += [f"grad {self.grads[i]!r}"] if self.has_grads else []
        lines += [clean(op.describe(self.tape.operands[i], ".6g"), 200)] if op else []
        return "\n".join(lines)
