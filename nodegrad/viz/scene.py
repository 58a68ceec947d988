"""What a picture of a graph shows: its boxes and links, with the numbers as they are now."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nodegrad.engine.closures import CLOSURE
from nodegrad.graph.foreign import is_node, tape_of
from nodegrad.graph.sweep import FloatSweep
from nodegrad.viz import fold
from nodegrad.viz.style import clean, glyph, largest, number

if TYPE_CHECKING:
    from nodegrad.check import Report

_DETAILED_NODES, _DETAILED_INPUTS, _DETAILED_SPAN = 40, 90, 250
_MOST_IN_FULL, _MOST_SPAN_IN_FULL = 20_000, 1_000_000  # Graphviz would take hours, and gigabytes
_MOST_CULPRITS = 40


@dataclass
class Link:
    """An arrow between two boxes, for one or many uses. A source of None is a constant."""

    source: int | None
    target: int
    uses: list[tuple[int, int]] = field(default_factory=list)  # (node, position of the input)


class Scene:
    def __init__(
        self,
        root: Any,
        report: Report | None = None,
        depth: int | None = None,
        focus: Any = None,
        full: bool = False,
    ) -> None:
        self.tape = tape = tape_of(root)
        self.report = report
        self.values, self.grads = tape.values, tape.grads()
        # A leaf may hold a gradient from some other graph, so only results tell.
        self.has_grads = any(g for g, op in zip(self.grads, tape.ops, strict=True) if op)
        self.has_grads |= bool(self.grads[-1])
        self.scale = largest(self.grads)
        rows = report.rows if report is not None else []
        self.rows = {tape.index[row.node]: row for row in rows if row.node in tape.index}
        blamed = report.culprits if report is not None else []
        self.culprits = {tape.index[node] for node in blamed if node in tape.index}

        self.boxes = self._choose_boxes(depth, focus, full)
        self.box_of = {i: b for b, box in enumerate(self.boxes) for i in box.members}
        singles = [box.members[0] for box in self.boxes if not box.title]
        self.hidden = len(tape) - len(singles)
        inputs = sum(len(tape.inputs[i]) for i in singles)
        self.detailed = len(singles) <= _DETAILED_NODES and inputs <= _DETAILED_INPUTS
        if self.hidden:
            self.detailed &= depth is not None or focus is not None
        elif self.detailed:
            self.detailed = sum(fold.arrow_lengths(tape)) <= _DETAILED_SPAN
        self.links = self._link()
        self._partials: dict[int, Sequence[float]] = {}
        self._steps: dict[tuple[int, float], FloatSweep] = {}

    def _choose_boxes(self, depth: int | None, focus: Any, full: bool) -> list[fold.Box]:
        tape = self.tape
        if depth is not None and (not isinstance(depth, int) or depth < 0):
            raise ValueError(f"depth is a number of steps from 0 up, not {depth!r}")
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
            return fold.around(tape, [len(tape) - 1], depth, keep)
        return fold.every_node(tape) if full or fold.is_small(tape) else fold.fold(tape, keep)

    def _link(self) -> list[Link]:
        """Each input gets its own arrow, in order, unless it is one of many between two boxes."""
        links: dict[Any, Link] = {}
        for i, inputs in enumerate(self.tape.inputs):
            target = self.box_of[i]
            single = not self.boxes[target].title
            apart = single and (self.detailed or len(inputs) <= 3)
            for position, j in enumerate(inputs):
                source = None if j is None else self.box_of[j]
                if source == target or (j is None and not (single and self.detailed)):
                    continue
                key = (source, target, position if apart else None)
                if key not in links:
                    links[key] = Link(source, target)
                links[key].uses.append((i, position))
        return list(links.values())

    def without_report(self) -> Scene:
        """The same boxes, drawn with gradients in place of verdicts."""
        plain = copy.copy(self)
        plain.report, plain.culprits = None, set()
        return plain

    def partials(self, i: int) -> Sequence[float]:
        if i not in self._partials:
            self._partials[i] = self.tape.partials(i)
        return self._partials[i]

    def flow(self, link: Link, grads: Sequence[float]) -> float:
        """The gradient that goes back along a link, or 0 for a bundle, which has no one sign."""
        (i, position), *others = link.uses
        if others or link.source is None or not grads[i]:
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
        return clean(self.tape.label(i))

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
