"""What a step says, as on a blackboard: in symbols, and then in numbers."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nodegrad.engine.ops import DOT, NEG, SUM, split_dot
from nodegrad.viz.scene import Scene
from nodegrad.viz.steps.ledger import Book, Ledger
from nodegrad.viz.style import clean, glyph, number

MOST_SHOWN = 3  # of a node's inputs
_INFIX = ("+", "−", "×", "÷", "^")

# Words, or a slot and its form: "plain", "signed", or "factor", which is part of a calculation.
Part = str | tuple[int, str]


class Text(NamedTuple):
    """If `terms` holds slots, their `sum` of products, `−` or `÷` is the last number shown."""

    parts: Sequence[Part]
    terms: Sequence[Sequence[int]] = ()
    kind: str = "sum"

    def render(self, numbers: Sequence[float]) -> str:
        """Factors get as many digits as it takes for the line to add up."""
        digits = next((d for d in range(3, 17) if self._adds_up(numbers, d)), 3)
        return "".join(_written(part, numbers, digits) for part in self.parts)

    def _adds_up(self, numbers: Sequence[float], digits: int) -> bool:
        if not self.terms:
            return True
        xs = [math.prod(_as_shown(numbers[k], digits) for k in term) for term in self.terms]
        if self.kind == "sum":
            found = sum(xs)
        else:
            found = xs[0] - xs[1] if self.kind == "−" else xs[0] / (xs[1] or math.nan)
        return number(found) == number(numbers[int(self.parts[-1][0])])


def _as_shown(x: float, digits: int) -> float:
    return float(number(x, figures=digits).replace("−", "-").replace("∞", "inf"))


def _written(part: Part, numbers: Sequence[float], digits: int) -> str:
    if isinstance(part, str):
        return part
    x, form = numbers[part[0]], part[1]
    text = number(x, form == "signed", digits if form == "factor" else 3)
    return f"({text})" if form == "factor" and x < 0 else text


def _joined(terms: Sequence[Sequence[int]], between: str) -> list[Part]:
    parts: list[Part] = []
    for term in terms:
        for k, slot in enumerate(term):
            parts += [" × " if k else between, (slot, "factor")]
    return parts[1:]


class Captions:
    def __init__(self, scene: Scene, ledger: Ledger, values: Sequence[int]) -> None:
        self.scene, self.tape, self.ledger, self.values = scene, scene.tape, ledger, values
        roots = self.tape.roots
        is_labelled = len(roots) == 1 and self.tape.label(roots[0])
        free = next((name for name in "LJEC" if name not in self.tape.directory.labelled), "root")
        self.loss = self.name(roots[0]) if is_labelled else free

    def name(self, i: int) -> str:
        """A label such as a+b needs brackets inside a formula."""
        label = self.scene.label(i)
        return f"({label})" if re.search(r"[-+−*×·/÷^ ]", label) else label

    def derivative(self, i: int) -> str:
        return f"∂{self.loss}/∂{self.name(i)}"

    def start(self) -> Text:
        names = " + ".join(map(self.name, self.tape.roots[:6]))
        names += " + …" * (len(self.tape.roots) > 6)
        if names == self.loss:
            return Text([f"Backpropagation starts at {names}: ∂{names}/∂{names} = 1."])
        loss = self.loss
        return Text([f"Backpropagation starts at {loss} = {names}: ∂{loss}/∂{loss} = 1."])

    def forward(self, i: int) -> Text:
        op, count = self.tape.ops[i], len(self.tape.inputs[i])
        assert op is not None
        symbol = glyph(op.symbol)
        xs = [self._slot(Book.operand, i, k) for k in range(count if count < 14 else 4)]
        if symbol in _INFIX and count == 1 and op is not NEG:  # x * x, of a class that keeps a set
            xs, count = xs * 2, 2
        start, end = self.scene.value_prefix(i), (" = ", (self.values[i], "plain"))
        terms: list[Sequence[int]] = [[x] for x in xs]
        if op is DOT and len(xs) == count:
            weights, inputs, bias = split_dot(xs)
            terms = [*zip(weights, inputs, strict=True), *([b] for b in bias)]
        if op in (DOT, SUM) and len(xs) == count:
            return Text([start, *_joined(terms, " + "), *end], terms)
        if symbol in _INFIX and count == 2:
            checked = [xs] if symbol == "×" else [] if symbol == "^" else terms
            kind = symbol if symbol in "−÷" else "sum"
            return Text([start, *_joined(terms, f" {symbol} "), *end], checked, kind)
        shown: list[Part] = [part for x in xs for part in (", ", (x, "plain"))][1:]
        name, more = clean(self.tape.symbol(i) or "?"), ", …" * (len(xs) < count)
        return Text([f"{start}{name}(", *shown, f"{more})", *end])

    def backward(self, i: int) -> list[Text]:
        """Takes node i's step of the backward pass, and tells it."""
        used = [(k, j) for k, j in enumerate(self.tape.inputs[i]) if j is not None]
        shown = used[:MOST_SHOWN] if len(used) <= MOST_SHOWN else used[:2]
        arriving = self._slot(Book.grad, i)
        held = {j: self._slot(Book.grad, j) for _, j in shown}
        self.ledger.visit([i])
        lines = []
        for k, j in shown:
            flow = self._slot(Book.flow, i, k)
            if i in self.tape.users_rules and not self._is_textbook(i, k, arriving, flow):
                lines.append(self.closure(j, held[j], self._slot(Book.grad, j)))
                continue
            total = self.ledger.total(held[j], flow)
            terms = [[held[j]], [flow]]
            running = Text(
                ["    running sum: ", *_joined(terms, " + "), " = ", (total, "plain")], terms
            )
            lines += [self._contribution(i, k, j, arriving, flow), running]
            held[j] = total
        if len(shown) < len(used):
            lines.append(Text([f"The same goes for its other {len(used) - len(shown):,} inputs."]))
        return lines

    def _is_textbook(self, i: int, k: int, arriving: int, flow: int) -> bool:
        """Whether the user's own code has added gradient × partial, and done nothing else."""
        numbers = self.ledger.numbers
        expected = numbers[arriving] * self.scene.partials(i)[k]
        return i not in self.tape.closures and math.isclose(numbers[flow], expected, abs_tol=1e-14)

    def closure(self, j: int, before: int, after: int) -> Text:
        words = f"Its closure takes {self.derivative(j)} from "
        return Text([words, (before, "plain"), " to ", (after, "plain")])

    def _contribution(self, i: int, k: int, j: int, arriving: int, flow: int) -> Text:
        upstream, partial = self.derivative(i), self._slot(Book.partial, i, k)
        sign = "+=" if len(self.tape.consumers[j]) > 1 else "="
        words = f"{self.derivative(j)} {sign} {upstream} · "
        words += f"∂{self.name(i)}/∂{self.name(j)} = "
        words += f"{upstream} · {rule} = " if (rule := self._rule(i, k)) else ""
        factors = [self.ledger.numbers[slot] for slot in (arriving, partial)]
        if math.isnan(math.prod(factors)) and not self.ledger.numbers[flow]:
            why = "this side is flat" if factors[0] else "nothing arrived"
            return Text([words, (flow, "plain"), f", since {why}" * (not self.ledger.live)])
        terms = [[arriving, partial]]
        return Text([words, *_joined(terms, ""), " = ", (flow, "plain")], terms)

    def _rule(self, i: int, position: int) -> str:
        """The op's written rule in the graph's names. Someone else's code may not follow it."""
        op, inputs = self.tape.ops[i], self.tape.inputs[i]
        if not op or not op.written or self.tape.is_foreign:
            return ""
        half = len(inputs) // 2
        if op is DOT and position == 2 * half:
            return "1"
        order = [position, (position + half) % max(2 * half, 1)] if op.gradient else range(3)
        names = {"r": self.name(i)}
        for letter, k in zip("xyz", order[: max(len(inputs), 1)], strict=False):
            j, constant = inputs[k], self.tape.operands[i][k]
            text = number(constant) if constant >= 0 else f"({number(constant)})"
            names[letter] = text if j is None else self.name(j)
        rule = op.written.split("; ")[0 if op.gradient else position]
        written = re.sub(r"(?<![a-z])[xyzr](?![a-z])", lambda match: names[match[0]], rule)
        return f"({written})" if re.search(r"^−| [−+] ", rule) else written

    def _slot(self, read: Callable[..., Any], *arguments: Any) -> int:
        return self.ledger.slot(lambda book: read(book, *arguments))
