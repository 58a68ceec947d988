"""The forward and backward passes as steps, each a caption and some edits to the picture."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

from nodegrad.engine.ops import DOT, split_dot
from nodegrad.graph.gradients import float_sweep
from nodegrad.viz import graph, style
from nodegrad.viz.scene import Scene
from nodegrad.viz.style import number

_FAINT = "0.18"
_MOST_LINES = 6
_INFIX = ("+", "−", "×", "÷", "^")

# An element's id, an attribute or "text", and the new value. A box n3 has the parts n3-shape,
# n3-value and n3-grad; an edge e3 has e3-shape, e3-head and e3-slope.
Edit = tuple[str, str, str]


@dataclass
class Step:
    title: str
    lines: list[str]
    focus: str = ""  # the id of the box to ring
    edits: list[Edit] = field(default_factory=list)


class Story:
    """The steps for one scene. `final` holds the gradients that the last step shows."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.tape = scene, scene.tape
        self.sweep = float_sweep(self.tape)
        self.fresh = [self.sweep.totals.get(i, 0.0) for i in range(len(self.tape))]
        # A leaf adds this pass to what it held before, so the story starts it from there.
        self.running = [0.0] * len(self.tape)
        self.final = self.fresh
        if scene.grads[-1] == 1:
            self.final = scene.grads
            for i, op in enumerate(self.tape.ops):
                earlier = scene.grads[i] - self.fresh[i]
                if op is None and abs(earlier) > 1e-9 * scene.scale:
                    self.running[i] = earlier
        self.scale = style.largest(self.final)
        self.arrivals: dict[int, list[int]] = defaultdict(list)
        self.flows = [scene.flow(link, self.fresh) for link in scene.links]
        for k, link in enumerate(scene.links):
            self.arrivals[link.target].append(k)
        self.widest = style.largest(self.flows)
        boxes = [
            b for b, box in enumerate(scene.boxes) if any(self.tape.ops[i] for i in box.members)
        ]
        self.order = sorted(boxes, key=lambda b: scene.boxes[b].members[-1])
        self.steps = [
            self._start(),
            *map(self._forward, self.order),
            *self._backward(),
            self._end(),
        ]

    def _start(self) -> Step:
        step = Step("Start", ["The leaves hold their values. Nothing has been computed yet."])
        for b in range(len(self.scene.boxes)):
            step.edits += [(f"n{b}-grad", "text", ""), *_paint(f"n{b}", style.PALE, style.GREY)]
        for k, link in enumerate(self.scene.links):
            if link.source is not None:
                step.edits += [(f"e{k}-slope", "opacity", "0"), *_stroke(k, style.GREY, "1")]
        for b in self.order:
            step.edits += self._reveal(b, _FAINT, "0")
        return step

    def _reveal(self, b: int, opacity: str, value_opacity: str) -> list[Edit]:
        parts = [f"n{b}", f"o{b}", f"r{b}", *(f"e{k}" for k in self.arrivals[b])]
        edits = [(part, "opacity", opacity) for part in parts]
        return edits + [(f"n{b}-value", "opacity", value_opacity)] * (not self.scene.boxes[b].title)

    def _forward(self, b: int) -> Step:
        box = self.scene.boxes[b]
        line = self.scene.details(b) if box.title else self._formula(box.members[0])
        return Step("Forward", [line], f"n{b}", self._reveal(b, "1", "1"))

    def _formula(self, i: int) -> str:
        op, operands = self.tape.ops[i], self.tape.operands[i]
        assert op is not None
        symbol = style.glyph(op.symbol)
        if symbol in _INFIX and len(operands) == 2:
            work = f"{_factor(operands[0])} {symbol} {_factor(operands[1])}"
        elif op is DOT:
            weights, inputs, bias = split_dot(operands)
            pairs = zip(weights[:4], inputs, strict=False)
            terms = [f"{_factor(w)} × {_factor(x)}" for w, x in pairs] + ["…"] * (len(weights) > 4)
            work = " + ".join([*terms, *map(_factor, bias)])
        else:
            shown = [*map(number, operands[:6]), *["…"] * (len(operands) > 6)]
            work = f"{style.clean(self.tape.symbol(i))}({', '.join(shown)})"
        label = self.scene.label(i)
        return f"{label} = " * bool(label) + f"{work} = {number(self.scene.values[i])}"

    def _name(self, i: int) -> str:
        return self.scene.label(i) or f"the node holding {number(self.scene.values[i])}"

    def _backward(self) -> list[Step]:
        root = len(self.tape) - 1
        self.running[root] += 1.0
        line = f"Backpropagation starts at {self._name(root)}: its derivative by itself is 1."
        held = {self.scene.box_of[i] for i, grad in enumerate(self.running) if grad}
        seed = Step("Backward", [line], f"n{self.scene.box_of[root]}")
        seed.edits = [edit for b in sorted(held) for edit in self._show_grad(b, self.running)]
        if len(held) > 1:
            seed.lines.append("Some leaves still hold gradients from an earlier pass.")
        return [seed, *map(self._pass_back, reversed(self.order))]

    def _pass_back(self, b: int) -> Step:
        scene, box = self.scene, self.scene.boxes[b]
        source = scene.details(b) if box.title else self._name(box.members[0])
        step = Step(f"Backward from {source}", [], f"n{b}")
        for i in reversed(box.members):
            for position, j in enumerate(self.tape.inputs[i]):
                if j is not None:
                    self._add_flow(i, position, j, step.lines if not box.title else None)
        if box.title:
            step.lines = [
                "Each node here passes its gradient × its local derivative to its inputs."
            ]
        if len(step.lines) > _MOST_LINES:
            step.lines[_MOST_LINES - 1 :] = [
                f"and {len(step.lines) - _MOST_LINES + 1} more inputs."
            ]
        step.edits = self._show_grad(b, self.running)
        for k in self.arrivals[b]:
            if (before := scene.links[k].source) is not None:
                look = graph.arrow_look(self.flows[k], self.widest)
                step.edits += [(f"e{k}-slope", "opacity", "1"), *_stroke(k, *look.values())]
                step.edits += self._show_grad(before, self.running)
        return step

    def _add_flow(self, i: int, position: int, j: int, lines: list[str] | None) -> None:
        had, flow = self.running[j], self.sweep.flows.get((i, position), 0.0)
        self.running[j] += flow
        if lines is not None:
            arriving, partial = self.fresh[i], self.scene.partials(i)[position]
            work = f"{_factor(arriving)} arriving  ×  {_factor(partial)} local"
            if i in self.tape.closures:
                work = f"{_factor(flow)} from the _backward closure"
            elif (i, position) not in self.sweep.flows and not math.isfinite(arriving + partial):
                work = "nothing, since " + ("this side is flat" if arriving else "nothing arrived")
            total = number(self.running[j], signed=True)
            lines.append(f"grad of {self._name(j)}:  {number(had)} so far  +  {work}  =  {total}")

    def _end(self) -> Step:
        step = Step("Done", ["Every node now holds the root’s derivative with respect to it."])
        for b in range(len(self.scene.boxes)):
            step.edits += self._show_grad(b, self.final)
        return step

    def _show_grad(self, b: int, grads: list[float]) -> list[Edit]:
        text = graph.grad_text(self.scene, b, grads)
        colours = graph.box_colours(self.scene, b, grads, self.scale)
        return [(f"n{b}-grad", "text", text), *_paint(f"n{b}", *colours)]


def _paint(box: str, fill: str, outline: str) -> list[Edit]:
    return [(f"{box}-shape", "fill", fill), (f"{box}-shape", "stroke", outline)]


def _stroke(k: int, colour: str, width: str) -> list[Edit]:
    line = [(f"e{k}-shape", "stroke", colour), (f"e{k}-shape", "stroke-width", width)]
    return [*line, (f"e{k}-head", "fill", colour), (f"e{k}-head", "stroke", colour)]


def _factor(x: float) -> str:
    return f"({number(x)})" if x < 0 else number(x)
