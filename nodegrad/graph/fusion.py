"""Finding the weighted sums that a program has spelled out, as in sum(w * x for ...)."""

from __future__ import annotations

import copy
from collections import Counter
from itertools import chain

from nodegrad.engine.ops import ADD, DOT, MUL, SUM
from nodegrad.graph.tape import Tape

Operand = tuple[int | None, float]

_FEWEST, _MOST_UNWEIGHTED = 3, 64  # products. A longer sum is a running total, and is best left so.


def with_weighted_sums(tape: Tape, leaves: int) -> Tape:
    """A copy with each such sum as one `dot`. Its parts stay, as constants that nothing uses."""
    uses = Counter(chain(tape.roots, *tape.inputs))
    fused = copy.copy(tape)
    fused.ops, fused.inputs, fused.operands = [*tape.ops], [*tape.inputs], [*tape.operands]
    for i in reversed(range(len(tape))):
        if fused.ops[i] is SUM or (fused.ops[i] is ADD and _goes_on(tape, i, uses)):
            _fuse(fused, i, uses, leaves)
    return fused


def _goes_on(tape: Tape, i: int, uses: Counter[int | None]) -> bool:
    a, b = tape.inputs[i]
    return (a is not None and tape.ops[a] is ADD and uses[a] == 1) or (
        b is not None and tape.ops[b] is ADD and uses[b] == 1
    )


def _operands(tape: Tape, i: int) -> list[Operand]:
    return list(zip(tape.inputs[i], tape.operands[i], strict=True))


def _fuse(tape: Tape, i: int, uses: Counter[int | None], leaves: int) -> None:
    parts, products, others = [], [], []
    pending = _operands(tape, i)[::-1]
    while pending:
        j, number = term = pending.pop()
        if j is None or uses[j] > 1 or tape.ops[j] not in (ADD, MUL):
            others += [term] if j is not None or number else []
        elif tape.ops[j] is ADD:
            parts.append(j)
            pending += _operands(tape, j)[::-1]
        else:
            parts.append(j)
            products.append(_operands(tape, j))
    weighted = sum(any(j is not None and j < leaves for j, _ in pair) for pair in products)
    is_short = _FEWEST <= len(products) <= _MOST_UNWEIGHTED
    if len(others) > 1 or not (is_short or weighted >= _FEWEST):
        uses.update(parts)  # so that the chain is not walked again from each of its links
        return
    weights, inputs = zip(*products, strict=True)
    tape.ops[i] = DOT
    tape.inputs[i], tape.operands[i] = zip(*weights, *inputs, *others, strict=True)
    for j in parts:
        tape.ops[j], tape.inputs[j], tape.operands[j] = None, (), ()
