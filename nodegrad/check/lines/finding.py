"""`find_lines`: the whole search, and what it says."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nodegrad.check.lines.backward import BackwardRun, Made
from nodegrad.check.lines.blame import Blame
from nodegrad.check.lines.forward import Array, Cost, ForwardRun, Spot, Truth
from nodegrad.check.lines.matching import is_near
from nodegrad.check.lines.tracer import projected
from nodegrad.support.origins import Place, quoted

MOST_MAPPED = 1600  # elements in a heat map


class Link(NamedTuple):
    """An array in the picture. `feeds` has the positions of those that are computed from it."""

    name: str
    line: int
    verdict: str  # "ok", "first" or "wrong"
    feeds: list[int]


@dataclass
class Finding:
    """`errors` measures the error of the first wrong array, as a matrix."""

    locations: list[Place]
    remarks: list[str]
    chain: list[Link]
    errors: Callable[[], Array | None]


def find_lines(
    cost: Cost,
    backward: Callable[[], Sequence[Array]],
    inputs: Sequence[Array],
    verdicts: Sequence[bool],
    upstream: Array | None,
    home: str,
) -> Finding | None:
    """`backward` gives the gradient of each input, and `verdicts` whether that is right."""
    run = BackwardRun(home, upstream)
    results = [run.with_value(array) for array in run.run(backward)]
    wrong, right = (
        [made for made, verdict in zip(results, verdicts, strict=True) if made and verdict is side]
        for side in (False, True)
    )
    if not wrong:
        return None
    blame = Blame(ForwardRun(cost, home), run.made, wrong, [m for m in right if m not in wrong])
    result = blame.result_of.get(blame.culprit)
    triples = zip(inputs, results, verdicts, strict=True)
    own = next(
        (x for x, made, is_right in triples if result and made is result and not is_right), None
    )
    meant = _meant_for(blame, own)
    remarks = [_statement(blame, meant), quoted(blame.places[0])]
    if others := blame.places[1:]:
        remarks.append(f"If that line is as you meant it, look at {'; '.join(map(quoted, others))}")
    return Finding(blame.places, remarks, _chain(blame), partial(_errors, blame, meant))


def _meant_for(blame: Blame, own_input: Array | None) -> Truth | None:
    """The array whose gradient the culprit should be, where that can be told."""
    culprit = blame.culprit
    order = defaultdict(int, {spot: k for k, spot in enumerate(blame.forward.spots)})
    alike = [t for t in blame.truths.shaped_like(culprit) if not t.is_partial]
    if own_input is not None and own_input.size == culprit.size:
        same = (t for t in alike if np.array_equal(t.spot.values.ravel(), own_input.ravel()))
        return min(same, key=lambda t: (t.spot.kind == "term", -order[t.spot]), default=None)
    parents = [m.truth for m in blame.gradient_parents(culprit) if m.truth]
    if culprit.truth and culprit.truth not in parents:
        return blame.truths.whole(culprit.truth)
    if skipped := blame.skipped(culprit):
        return skipped
    taken = {_site(m.truth) for m in blame.feeding if m.truth and m.place != culprit.place}
    own = {_site(m.truth) for m in blame.turns[culprit.place, culprit.size] if m.truth} - taken
    last = max((order[truth.spot] for truth in parents), default=len(order))
    fitting = [t for t in alike if order[t.spot] < last and _site(t) not in taken]
    # The backward pass goes in reverse, so the latest comes first. A name only picks the wording.
    fitting = (
        sorted(fitting, key=lambda t: -order[t.spot])
        if culprit in blame.gradients or not parents
        else []
    )
    stem = re.sub(r"^(d|grad_?|delta_?)|_?grad$", "", culprit.name).lower()
    known = [t for t in fitting if _site(t) in own or t.spot.name.lower() == stem]
    if known or not fitting:
        return known[0] if known else None
    fitting = [t for t in fitting if t.spot.kind != "term"] or fitting
    is_only = all(np.allclose(t.along, fitting[0].along, 0, 4 * t.error) for t in fitting)
    return fitting[0] if is_only else None


def _site(truth: Truth) -> tuple[int, str]:
    return truth.spot.line, truth.spot.name


def _called(x: Made | Spot) -> str:
    name = x.name if len(x.name) < 50 else x.name[:49] + "…"
    line = x.place[1] if isinstance(x, Made) else x.line
    return f"`{name}` (line {line})" if name else f"the result of line {line}"


def _said_of(parent: Made) -> str:
    if parent.truth and parent.truth.is_partial:
        return f"{_called(parent)} holds only a share of a gradient, so see that none is left out. "
    return f"{_called(parent)} is right. "


def _statement(blame: Blame, meant: Truth | None) -> str:
    culprit = blame.culprit
    if total := blame.overwritten_total():
        return f"{_called(total)} keeps only the last turn of the loop: add them up, as with +=."
    parents = [
        m for m in blame.gradient_parents(culprit) if m.place[1] and m.place != culprit.place
    ]
    text = _said_of(max(parents, key=lambda m: m.order)) if parents else ""
    if culprit not in blame.gradients and culprit.is_mask:
        return f"Every wrong result goes back to {_called(culprit)}."
    if not meant and culprit not in blame.wrong and not culprit.truth:
        last = max(parents, key=lambda m: m.order).truth if parents else None
        where = f" It is on the way back from {_called(last.spot)}." if last else ""
        return f"{text}{_called(culprit)} is the first that matches no true gradient.{where}"
    text += f"{_called(culprit)} is the first that is wrong"
    text += f": it should be the gradient of {_called(meant.spot)}." if meant else "."
    return " ".join([text, *list(_patterns(blame, meant))[:1]])


def _patterns(blame: Blame, meant: Truth | None) -> Iterator[str]:
    culprit, truth = blame.culprit, blame.culprit.truth
    before = [m.factor for m in blame.gradient_parents(culprit) if m.truth]
    is_final = any(is_near(result.factor, culprit.factor) for result in blame.wrong)
    factor = culprit.factor / (1.0 if is_final or not before else before[0])
    if culprit.is_transposed and truth and not truth.is_partial:
        yield "It is transposed."
    elif truth and is_near(factor, -1):
        yield "Its sign is flipped."
    elif truth and not is_near(factor, 1):
        yield _factor(blame, factor)
    elif truth and truth.is_partial and not culprit.is_transposed:
        yield "It holds only some of the shares from that array's uses: add them up, as with +=."
    if meant and culprit.values is not None:
        for words, mended in _mendings(blame, culprit.values):
            found, factor = blame.truths.match(culprit.size, projected(mended))
            if found and found.spot is meant.spot and any(is_near(factor, f) for f in [1, *before]):
                yield words
    turns = [m for m in blame.feeding if m.place == culprit.place and m.size == culprit.size]
    if (
        len(turns) > 2
        and meant
        and turns[0].truth
        and _site(turns[0].truth) == _site(meant)
        and not any(m.truth for m in turns[2:])
    ):
        yield "It is right only in the first turn of the loop, which is the last time step."


def _factor(blame: Blame, factor: float) -> str:
    size = max(abs(factor), 1 / abs(factor))
    words = f"It is {size:.4g} times too {'large' if abs(factor) > 1 else 'small'}"
    is_size = size > 2.5 and any(is_near(size, n) for n in blame.counts)
    reason = f", and {size:.0f} is the size of an axis, such as the batch's" if is_size else ""
    return f"{words}{reason}{'; its sign is flipped too' * (factor < 0)}."


def _mendings(blame: Blame, values: Array) -> Iterator[tuple[str, Array]]:
    for axis in range(values.ndim):
        for shift in (1, -1):
            yield f"It is shifted by one along axis {axis}.", np.roll(values, shift, axis)
    for spot in blame.forward.spots:
        if spot.values.shape == values.shape:
            words = f"It is wrong only where {_called(spot)} is not above 0: a mask is missing."
            yield words, values * (spot.values > 0)


def _chain(blame: Blame, most: int = 24) -> list[Link]:
    """One link for each line that makes a gradient, at its first wrong turn if it has one."""
    after = blame.descendants([blame.culprit])
    shown: dict[Any, Made] = {}
    for m in blame.made:
        is_gradient = m.truth or m in blame.wrong or m in blame.right or m is blame.culprit
        if (
            (is_gradient or m in after)
            and m.place[1]
            and (not m.is_move or m in blame.wrong or m is blame.culprit)
        ):
            key = m.place, m.name
            if key not in shown or (m in after and shown[key] not in after):
                shown[key] = m
    nearest = sorted(shown, key=lambda key: abs(shown[key].order - blame.culprit.order))[:most]
    keys = sorted(nearest, key=lambda key: shown[key].order)
    links = []
    for made in (shown[key] for key in keys):
        verdict = "first" if made is blame.culprit else "wrong" if made in after else "ok"
        links.append(Link(made.name, made.place[1], verdict, sorted(set(_fed(made, keys)))))
    return links


def _fed(made: Made, keys: list[Any]) -> Iterator[int]:
    stack, seen = list(made.children), {made}
    while stack:
        child = stack.pop()
        if (child.place, child.name) in keys and child.place != made.place:
            yield keys.index((child.place, child.name))
        elif child not in seen:
            seen.add(child)
            stack += child.children


def _errors(blame: Blame, meant: Truth | None) -> Array | None:
    """It takes two runs for each element, so it waits until a picture is asked for."""
    culprit = blame.culprit
    if (
        not meant
        or culprit.values is None
        or meant.spot.values.squeeze().shape != culprit.values.squeeze().shape
    ):
        return None
    factors = [m.factor for m in blame.gradient_parents(culprit) if m.truth]
    factor = factors[0] if factors and culprit not in blame.wrong else 1.0
    positions = np.arange(culprit.size).reshape(
        -1, culprit.values.squeeze().shape[-1:][0] if culprit.size > 1 else 1
    )
    side = int(MOST_MAPPED**0.5)
    positions = positions[:side, :side]
    true = [
        blame.forward.slope(meant.spot, np.eye(1, culprit.size, int(k)))[0] for k in positions.flat
    ]
    given = culprit.values.ravel()[positions]
    errors = given - factor * np.reshape(true, positions.shape)
    return np.where(abs(errors) > 1e-5 * abs(given).max(), errors, 0.0)
