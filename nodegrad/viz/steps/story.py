"""The forward and backward passes as steps, each a caption and some edits to the picture."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nodegrad.engine.op import TABLE
from nodegrad.graph.sweep import Sweep
from nodegrad.support.words import listing, plural
from nodegrad.viz import graph, style
from nodegrad.viz.scene import Scene
from nodegrad.viz.steps.captions import Captions, Part, Text
from nodegrad.viz.steps.ledger import Book, Ledger
from nodegrad.viz.steps.schedule import Turn, turns

_FAINT = "0.18"


class Edit(NamedTuple):
    """A box n3 has the parts n3-shape, n3-value, n3-grad and n3-w0; an edge e3 has e3-slope.

    `what` is an attribute with its value, "text" with a `Text`, or "card" or "arrow" with the slot
    of the gradient that colours it. A report's "verdict" is shown if the value is True.
    """

    element: str
    what: str
    value: Any


def _verdict(b: int, is_shown: bool) -> list[Edit]:
    return [Edit(f"{part}{b}", "verdict", is_shown) for part in "no"]


@dataclass
class Step:
    title: str
    lines: list[Text]
    focus: int  # a box
    edits: list[Edit] = field(default_factory=list)
    questions: list[tuple[str, int, int]] = field(default_factory=list)  # words, slot and box


class Story:
    """The steps for one scene. They tell one fresh pass, whatever the `.grad` fields hold.

    For each node, `values` and `grads` have its slots, and `computed` and `reached` the steps from
    which they are known.
    """

    def __init__(self, scene: Scene, may_be_live: bool) -> None:
        self.scene, self.tape = scene, scene.tape
        self.ledger, count = Ledger(scene, may_be_live), len(scene.tape)
        self.values = self.ledger.slots(lambda book, i: book.values[i], count)
        self.captions = Captions(scene, self.ledger, self.values)
        self.computed, self.reached = [0] * count, [0] * count
        self.uses_left = [len(users) for users in self.tape.consumers]
        self.arrivals: dict[int, list[int]] = defaultdict(list)
        for k, link in enumerate(scene.links):
            self.arrivals[link.target].append(k)
        self.flows: list[int] = []
        order = turns(scene)
        self.steps = [self._start(order)]
        for turn in order:
            self.steps.append(self._forward(turn))
        self._backward(order)
        self.grads = self.ledger.slots(Book.grad, count)
        self.final = [self.ledger.numbers[slot] for slot in self.grads]
        self.steps.append(self._end())
        self.reached = [min(step, len(self.steps) - 1) for step in self.reached]

    def _start(self, order: list[Turn]) -> Step:
        scene, first = self.scene, order[0].nodes[0] if order else 0
        leaf = next((j for j in self.tape.inputs[first] if j in scene.box_of), self.tape.roots[0])
        step = Step("Start", [Text(["The leaves hold their values."])], scene.box_of[leaf or 0])
        if any(a != b and a == a for a, b in zip(scene.values, self.tape.values, strict=True)):
            step.lines.append(
                Text(["These are the numbers that the pass used. Some have changed."])
            )
        for b, box in enumerate(scene.boxes):
            if not box.title:
                i = box.members[0]
                value = Text([scene.value_prefix(i), (self.values[i], "plain")])
                step.edits.append(Edit(f"n{b}-value", "text", value))
            step.edits += [*_verdict(b, is_shown=False), *self._terms(b, with_grads=False)]
        for k, link in enumerate(scene.links):
            if link.source is not None:
                step.edits += [Edit(f"e{k}-slope", "opacity", "0"), Edit(f"e{k}", "arrow", None)]
        for b in {scene.box_of[i] for turn in order for i in turn.nodes if i in scene.box_of}:
            step.edits += self._reveal(b, _FAINT, "0")
        return step

    def _terms(self, b: int, with_grads: bool) -> list[Edit]:
        """The lines of a weighted sum's card."""
        box, edits = self.scene.boxes[b], []
        for k, position in enumerate(box.weights):
            j, before, after = graph.weight_words(self.scene, box.members[0], position)
            parts: list[Part] = [before, (self.values[j], "plain"), after]
            parts += [",  grad ", (self._grad(j), "signed")] if with_grads else []
            edits.append(Edit(f"n{b}-w{k}", "text", Text(parts)))
        return edits

    def _reveal(self, b: int, opacity: str, value_opacity: str) -> list[Edit]:
        parts = [f"n{b}", f"o{b}", f"r{b}", *(f"e{k}" for k in self.arrivals[b])]
        value = [] if self.scene.boxes[b].title else [Edit(f"n{b}-value", "opacity", value_opacity)]
        return [*(Edit(part, "opacity", opacity) for part in parts), *value]

    def _boxes_of(self, nodes: Iterable[int | None]) -> list[int]:
        return sorted({self.scene.box_of[i] for i in nodes if i in self.scene.box_of})

    def _is_single(self, turn: Turn) -> bool:
        return len(turn.nodes) == 1 and not self.scene.boxes[turn.box].title

    def _name(self, turn: Turn) -> str:
        boxes = (self.scene.boxes[b] for b in self._boxes_of(turn.nodes) or [turn.box])
        names = [style.clean(x.title, 200) or self.scene.label(x.members[0]) for x in boxes]
        return listing(names, 3)

    def _forward(self, turn: Turn) -> Step:
        words = f"{self._name(turn)}: {plural(len(turn.nodes), 'node')} computed."
        line = self.captions.forward(turn.nodes[0]) if self._is_single(turn) else Text([words])
        for i in turn.nodes:
            self.computed[i] = len(self.steps)
        edits = [edit for b in self._boxes_of(turn.nodes) for edit in self._reveal(b, "1", "1")]
        return Step("Forward", [line], turn.box, edits)

    def _backward(self, order: list[Turn]) -> None:
        roots = list(dict.fromkeys(self.tape.roots))
        for root in roots:
            self.ledger.seed(root)
        seed = Step("Backward", [self.captions.start()], self.scene.box_of[roots[0]])
        complete = [root for root in roots if not self.uses_left[root]]
        self._show(seed, roots, complete)
        seed.questions.clear()
        self.steps.append(seed)
        self.culprit = next((i for i in complete if self._is_stray(i)), None)
        for turn in reversed(order):
            step = self._pass_back(turn)
            if self.culprit is None:  # from there on, the pass is run and not told
                self.steps.append(step)
                found = (i for i in turn.nodes[::-1] if i in self.scene.culprits)
                strays = (j for i in turn.nodes for j in self.tape.inputs[i] if self._is_stray(j))
                self.culprit = next(found, next(strays, None)) if self.scene.culprits else None
        for i in self.tape.closures:
            if not self.tape.ops[i]:
                self._mask(i)

    def _mask(self, i: int) -> None:
        """A leaf has nothing to pass back, but its closure may change its own gradient."""
        before = self._grad(i)
        self.ledger.visit([i])
        after, numbers = self._grad(i), self.ledger.numbers
        if numbers[before] != numbers[after] and i in self.scene.box_of and self.culprit is None:
            line = self.captions.closure(i, before, after)
            self.steps.append(step := Step("Backward", [line], self.scene.box_of[i]))
            self._show(step, [i], [])

    def is_by_the_book(self) -> bool:
        """Whether the gradients are those of the ops' own rules, as far as the table has them."""
        tape = self.tape

        def partials(i: int) -> Sequence[float]:
            op = tape.ops[i]
            is_known = op and i not in tape.closures and op.name in TABLE
            return op.float_partials(tape.operands[i], tape.inputs[i]) if op and is_known else ()

        known = Sweep(tape.inputs, lambda i: partials(i) or tape.partials(i))
        true = known.run((root, 1.0) for root in tape.roots)
        return all(math.isclose(true.get(i, 0), x, abs_tol=1e-12) for i, x in enumerate(self.final))

    def _is_stray(self, i: int | None) -> bool:
        """Whether a culprit's gradient is complete, and is itself what is wrong."""
        if i is None or i not in self.scene.culprits or self.uses_left[i]:
            return False
        return i not in self.scene.rows or self.scene.rows[i].fault != "rule"

    def _pass_back(self, turn: Turn) -> Step:
        if self._is_single(turn):
            lines = self.captions.backward(turn.nodes[0])
        else:
            self.ledger.visit(turn.nodes)
            lines = [Text(["Each node here passes back its gradient × its local derivative."])]
        step = Step(f"Backward from {self._name(turn)}", lines, turn.box)
        inputs = [j for i in turn.nodes for j in self.tape.inputs[i] if j is not None]
        for j in inputs:
            self.uses_left[j] -= 1
        self._show(step, inputs, [j for j in dict.fromkeys(inputs) if not self.uses_left[j]])
        for k in (k for b in self._boxes_of(turn.nodes) for k in self.arrivals[b]):
            step.edits += self._arrow(k)
        return step

    def _arrow(self, k: int) -> list[Edit]:
        link = self.scene.links[k]
        if link.source is None or len(link.uses) > 1 or self.scene.is_partial:
            return []
        slope = Text([" ∂ ", (self.ledger.slot(lambda b: b.partial(*link.uses[0])), "plain"), " "])
        self.flows.append(self.ledger.slot(lambda book: book.flow(*link.uses[0])))
        shown = [Edit(f"e{k}-slope", "text", slope), Edit(f"e{k}-slope", "opacity", "1")]
        return [*shown, Edit(f"e{k}", "arrow", self.flows[-1])]

    def _show(self, step: Step, changed: list[int], complete: list[int]) -> None:
        """Put new gradients on their cards. A report's come with their verdicts, once complete."""
        scene = self.scene
        for i in complete:
            self.reached[i] = len(self.steps)
            if i in scene.box_of and not scene.boxes[b := scene.box_of[i]].title:
                step.questions.append((self.captions.derivative(i), self._grad(i), b))
        if scene.report is not None:
            for b in self._boxes_of(complete):
                if not any(self.uses_left[i] for i in scene.boxes[b].members):
                    step.edits += _verdict(b, is_shown=True)
            rows = [i for i in complete if i in scene.rows]
            verdicts = "; ".join(map(self._finding, rows[:4]))
            step.lines += [Text([f"The check finds: {verdicts}."])] if 0 < len(rows) <= 4 else []
            return
        for b in self._boxes_of(changed):
            step.edits += self._card(b)

    def _finding(self, i: int) -> str:
        row = self.scene.rows[i]
        words = f"{self.scene.label(i)} has {style.number(row.analytic)}, {row.verdict}"
        return words + ", but its rule is at fault" * (row.fault == "rule")

    def _card(self, b: int) -> list[Edit]:
        box = self.scene.boxes[b]
        if box.title:
            slot = self.ledger.slot(lambda book: book.largest(box.members))
            return [Edit(f"n{b}-grad", "text", Text(["|grad| ≤ ", (slot, "plain")]))]
        slot, is_passed = self._grad(box.members[0]), bool(box.weights)
        is_passed = is_passed and not self.uses_left[self.scene.held(b)[-1]]
        edits = [Edit(f"n{b}-grad", "text", Text(["grad ", (slot, "signed")]))]
        return [*edits, Edit(f"n{b}", "card", slot), *self._terms(b, with_grads=is_passed)]

    def _grad(self, i: int) -> int:
        return self.ledger.slot(lambda book: book.grad(i))

    def _end(self) -> Step:
        scene, report = self.scene, self.scene.report
        step = Step("Done", [], scene.box_of[self.tape.roots[0]])
        if report is not None:
            step.edits = [e for b in range(len(scene.boxes)) for e in _verdict(b, is_shown=True)]
            remarks = report.remarks
            if self.culprit is not None:
                step.title = f"The error comes in at {scene.label(self.culprit)}"
                step.focus = scene.box_of[self.culprit]
                name = self.tape.label(self.culprit) or self.tape.op_name(self.culprit)
                remarks = sorted(remarks, key=lambda remark: not remark.startswith(name))
            step.lines = [
                Text([style.clean(text, 320)]) for text in (report.headline, *remarks[:1])
            ]
            return step
        words = f"Every node now holds the derivative of {self.captions.loss} with respect to it."
        if any(map(math.isnan, self.final)):
            words = "Some gradients have no value here, as where 0 meets ∞."
        elif self.tape.closures or self.tape.is_foreign:
            words = "Every node now holds what your own code gives it. gradcheck can judge that."
        step.lines = [Text([words])]
        pairs = zip(scene.grads, self.final, strict=True)
        if scene.has_grads and not all(math.isclose(a, b, abs_tol=1e-12) for a, b in pairs):
            step.lines.append(Text(["That is one pass. Your nodes’ .grad held other numbers."]))
        return step
