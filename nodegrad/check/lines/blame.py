"""Choosing the line: the first array that is no true gradient, and explains all that is wrong."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nodegrad.check.lines.backward import Made, ancestors
from nodegrad.check.lines.forward import ForwardRun, Truth
from nodegrad.check.lines.matching import Truths, is_near
from nodegrad.check.lines.tracer import projected
from nodegrad.support.origins import Place

MOST_LINES = 3


class Blame:
    """feeding:   the arrays that feed a wrong result, in order
    values:    those that are only values of the forward run
    cleared:   those that also feed a right result
    gradients: those that carry a gradient, as against helpers such as masks and derivatives
    culprit:   the first that is wrong
    places:    the lines that remain, likeliest first
    """

    def __init__(
        self, forward: ForwardRun, made: Sequence[Made], wrong: list[Made], right: list[Made]
    ) -> None:
        self.forward, self.made, self.right = forward, made, right
        self.counts = {n for spot in forward.spots for n in _counts(spot.values.shape)}
        self.feeding = sorted(ancestors(wrong), key=lambda m: m.order)
        self.turns: dict[Any, list[Made]] = defaultdict(list)
        for m in self.feeding:
            self.turns[m.place, m.size].append(m)
        seeds = [m for m in made if not m.place[1]]
        self.values = {
            m for m in self.feeding if m.place[1] and forward.has_computed(m.size, m.along)
        }
        unknown = [m for m in self.feeding if m not in self.values and m.along.any()]
        self.truths = Truths(forward.truths({m.size for m in unknown}))
        for m in unknown:
            self.truths.judge(m)
        for m in [m for m in self.feeding if m in self.values and not m.is_move and m.size > 1]:
            # Under half a squared error, the residual is a value and a gradient at once.
            if self.truths.match(m.size, m.along)[1] == 1:
                self.truths.judge(m)
                self.values.remove(m)
                unknown.append(m)
        self.claimed = Counter(m.truth for m in unknown)
        self.result_of = {m: result for result in wrong for m in _sources(_renamed(result))}
        self.wrong = list(self.result_of)
        self.cleared = ancestors([*seeds, *(m for m in right if m.along.any())]) - {*self.wrong}
        self.gradients = self.descendants(
            [*seeds, *(m for m in unknown if m.truth and not m.is_mask)]
        )
        self.reach = Counter(
            p for result in self.wrong for p in {m.place for m in ancestors([result])}
        )
        tainted = ancestors(self.wrong, through=lambda m: not _is_right(m))
        self.suspects = [m for m in self.feeding if m in tainted and self._is_suspect(m)]
        self.culprit = self._culprit()
        self.places = list(dict.fromkeys(self._places()))[:MOST_LINES]

    def descendants(self, starts: Iterable[Made]) -> set[Made]:
        found = set(starts)
        for m in self.feeding:
            if not found.isdisjoint(m.parents):
                found.add(m)
        return found

    def gradient_parents(self, made: Made) -> list[Made]:
        """The nearest arrays upstream that are multiples of a true gradient."""
        between = ancestors([made], through=lambda m: not m.truth and m.place[1])
        found = {p for m in between for p in m.parents if p.truth or not p.place[1]}
        return sorted(found, key=lambda m: -m.order)

    def unclaimed(self, made: Made) -> list[Truth]:
        """The arrays of the forward run whose gradient this one might be meant as."""
        alike = self.truths.shaped_like(made)
        return [t for t in alike if self.claimed[t] <= (t is made.truth) and not t.is_partial]

    def _is_suspect(self, m: Made) -> bool:
        if m in self.wrong:
            return True
        if m in self.cleared or m in self.values or _is_blank(m):
            return False
        if m.truth:
            return self._has_changed(m)
        is_running_total = m.adds and {child.place for child in m.children} == {m.place}
        if is_running_total or self._needs_no_match(m):
            return False
        return m in self.gradients or not (m.is_mask or m.size == 1 or self._joins_a_gradient(m))

    def _needs_no_match(self, m: Made) -> bool:
        """A slice has no counterpart, and a turn of a loop may not have been measured."""
        first_turns = self.turns[m.place, m.size][:3]
        if m.is_move:
            return m.size == 1 or any(x.truth for x in first_turns) or not self.unclaimed(m)
        return self.forward.is_thinned and all(x.truth for x in first_turns)

    def _joins_a_gradient(self, m: Made) -> bool:
        """Whether an array is only a helper, such as an activation's derivative."""
        users = self.descendants([m])
        return any(not (self.gradients - users).isdisjoint(x.parents) for x in users)

    def _has_changed(self, m: Made) -> bool:
        """People put the 1/m, and even the sign, in different places. So only a change counts."""
        parents = self.gradient_parents(m)
        if m.is_transposed:
            return not any(parent.is_transposed for parent in parents)
        if m.factor == 1 or any(is_near(m.factor, parent.factor or 1.0) for parent in parents):
            return False
        if any(is_near(result.factor, m.factor) for result in self.wrong):
            return True
        return bool(parents) or not any(is_near(m.factor, n) for n in self.counts)

    def _culprit(self) -> Made:
        """One fault that explains all is likelier than several."""
        common = [m for m in self.suspects if self.reach[m.place] == len(self.wrong)]
        first = (common or self.suspects)[0]
        after = self.descendants(m for m in self.suspects if m.place == first.place)
        apart = [
            m for m in self.suspects if m not in after and (m in self.wrong or self.unclaimed(m))
        ]
        if apart and (not common or first in self.wrong or self.unclaimed(first)):
            return self._shared_input([first, apart[0]]) or (first if common else self.suspects[0])
        return self._short_parent(first) or self._idle_parent(first) or first

    def _idle_parent(self, made: Made) -> Made | None:
        """One that hands its gradient on as it got it, where the forward run took a step."""
        for parent in made.parents:
            is_repeat = any(p.truth is parent.truth for p in self.gradient_parents(parent))
            is_idle = is_repeat and parent.size > 1 and parent not in self.cleared
            is_carried = made.adds and parent.is_move and self.turns[made.place, made.size][0].truth
            if is_idle and parent.truth and is_carried:
                return parent
            if (
                is_idle
                and (not parent.is_move or made.size != parent.size)
                and self.skipped(parent)
            ):
                return parent
        return None

    def skipped(self, made: Made) -> Truth | None:
        """The array just before the one that this is the gradient of, if it has been given none."""
        if not made.truth:
            return None
        own, alike = made.truth, self.truths.shaped_like(made)
        same = [t for t in alike if np.allclose(t.along, own.along, 0, 4 * own.error)]
        spots = [spot for spot in self.forward.spots if spot.kind != "term" and spot.values.ndim]
        first = min((spots.index(t.spot) for t in same if t.spot in spots), default=0)
        before = spots[first - 1] if first else None
        return next((t for t in self.unclaimed(made) if t.spot is before), None)

    def _shared_input(self, pair: list[Made]) -> Made | None:
        """What two arrays that are wrong, each by itself, both use and no right one does."""
        inputs = [{p for m in self.turns[x.place, x.size] for p in m.parents} for x in pair]
        proven = {
            p.place for m in self.feeding if _is_right(m) and m not in self.wrong for p in m.parents
        }
        proven |= {m.place for m in self.cleared}
        shared = [m for m in inputs[0] if m.place in {other.place for other in inputs[1]}]
        shared = [m for m in shared if m.place not in proven and m not in self.values]

        def oddness(m: Made) -> Any:  # it repeats another's gradient, or is a helper, or neither
            is_short = bool(m.truth and m.truth.is_partial)
            repeats = m.size > 1 and m.truth and any(p.truth is m.truth for p in m.parents)
            return bool(repeats or is_short), m not in self.gradients, m.order

        return max(shared, key=oddness, default=None)

    def _short_parent(self, made: Made) -> Made | None:
        """One that lacks a use's share, which nothing adds in before it is passed on."""
        for parent in made.parents:
            first = self.turns[parent.place, parent.size][0].truth
            is_a_term = made.adds and not (first and not first.is_partial)
            if parent.truth and parent.truth.is_partial and parent.place[1] and not is_a_term:
                alike = [m.along for m in made.parents if m.size == parent.size and m.truth]
                whole, _ = self.truths.match(parent.size, np.sum(alike, axis=0))
                if not whole or whole.is_partial:
                    return parent
        return None

    def helpers(self) -> list[Made]:
        """What goes into the culprit that is no gradient, and is not known to be right."""
        proven = {m.place for m in self.cleared if m not in self.values}
        found = ancestors(
            [self.culprit], lambda m: m not in self.gradients and m not in self.cleared
        )
        inputs = [m for m in found if m.place != self.culprit.place]
        inputs = [m for m in inputs if m.along.any() or (m.size == 1 and m.parents)]
        inputs = [m for m in inputs if m not in self.values or m in self.culprit.parents]

        def doubt(m: Made) -> Any:
            return m in self.values, m.place in proven, m.is_move, m.size == 1, m.order

        return sorted(inputs, key=doubt)

    def _faulty_helper(self) -> Made | None:
        """If the culprit is a right gradient times a helper, its own line is the chain rule."""
        helpers = [
            m for m in self.helpers() if m not in self.values and not m.is_move and m.size > 1
        ]
        for helper in helpers:
            for gradient in self.gradient_parents(self.culprit):
                arrays: Any = gradient.values, helper.values, self.culprit.values
                with suppress(TypeError, ValueError):
                    if np.allclose(arrays[0] * arrays[1], arrays[2], 1e-9, 0):
                        return None if self._works_on_another(helper, gradient) else helper
        return None

    def _works_on_another(self, helper: Made, gradient: Made) -> bool:
        """Whether a helper function is right, and was only given the wrong array."""
        for spot in self.forward.spots:
            with suppress(Exception), np.errstate(all="ignore"):
                if spot.values.shape == helper.shape and helper.function:
                    product = gradient.values * helper.function(spot.values.copy())
                    truth, factor = self.truths.match(helper.size, projected(product))
                    if truth is not gradient.truth and is_near(factor, gradient.factor or 1.0):
                        return True
        return False

    def overwritten_total(self) -> Made | None:
        """A name that is assigned in each turn of a loop, where the turns' sum would be right."""
        for m in sorted(self.descendants([self.culprit]), key=lambda m: -m.order):
            turns = [x for x in self.made if (x.place, x.name, x.size) == (m.place, m.name, m.size)]
            if m.name and len(turns) > 1 and len(self.turns[m.place, m.size]) == 1:
                whole, factor = self.truths.match(m.size, np.sum([x.along for x in turns], axis=0))
                if whole and factor == 1 and not whole.is_partial:
                    return m
        return None

    def _proven_faults(self, helpers: list[Made]) -> Iterator[Made]:
        """Arrays beside the culprit that are likelier to be at fault than its own line is."""
        culprit, sources = self.culprit, self.forward.sources
        yield from filter(None, [self.overwritten_total(), self._faulty_helper()])
        for m in helpers:
            # An index that the forward run works out too, in another way.
            if m.is_mask and m.size == 1 and m.source not in sources.get(m.name, [m.source]):
                yield m
        is_total = culprit.adds and culprit in self.wrong
        for m in ancestors([culprit], lambda m: m.size == culprit.size) if is_total else ():
            rest, factor = self.truths.match(m.size, culprit.along - m.along)
            is_start = m.along.any() and not m.adds and m not in self.gradients
            if is_start and rest and factor == 1 and not rest.is_partial:
                yield m  # a total that does not start from zero
        if culprit.truth and culprit.truth.is_partial and self._has_unused_share():
            yield from (child for child in culprit.children[:1] if child.is_move)

    def _has_unused_share(self) -> bool:
        """Whether the share that the culprit lacks was computed on another line, and left out."""
        used = {m.place for m in (*self.feeding, *self.right)}
        unused = (m for m in self.made if m.place not in used and m.shape == self.culprit.shape)
        return any(self.truths.match(m.size, m.along)[0] for m in unused)

    def _places(self) -> Iterator[Place]:
        culprit, helpers = self.culprit, self.helpers()
        yield from (m.place for m in self._proven_faults(helpers))
        helpers = [m for m in helpers if m.source not in self.forward.sources.get(m.name, ())]
        # A line that was right when called from elsewhere is likely to have been called wrongly.
        callers = {m.called_from for m in self.cleared if m.place == culprit.place}
        if culprit.called_from and callers - {culprit.called_from}:
            yield culprit.called_from
        yield culprit.place
        others = [m for m in self.suspects if m.place != culprit.place]
        others = [m for m in others if self.reach[m.place] >= self.reach[culprit.place]] or others[
            :1
        ]
        is_sure = culprit in self.wrong or (culprit in self.suspects and self.unclaimed(culprit))
        later = list(dict.fromkeys(m.place for m in others))
        yield from later[: 0 if is_sure else 1]
        yield from (m.place for m in helpers if m not in self.values)
        doubted = self.gradients - self.cleared
        feeders = [m for m in culprit.parents if m in doubted and m.along.any()]
        yield from (m.place for m in feeders)
        yield from filter(None, [culprit.called_from if culprit.parents else None])
        yield from later[: 1 if is_sure else 2]
        yield from (m.place for m in helpers if m.is_move)
        yield from filter(None, [culprit.loop])


def _is_blank(m: Made) -> bool:
    """Whether an array is only the zeros that something starts from."""
    return not m.along.any() and (not m.parents or (m.is_move and all(map(_is_blank, m.parents))))


def _is_right(m: Made) -> bool:
    return m.factor == 1 and not m.is_transposed


def _renamed(result: Made) -> Made:
    """Of a result that is returned under a name, the line that gave another array that name."""
    is_named = _is_alias(result) and _is_alias(result.parents[0])
    return result.parents[0] if is_named else result


def _is_alias(m: Made) -> bool:
    return m.is_move and len(m.parents) == 1 and np.array_equal(m.parents[0].along, m.along)


def _sources(result: Made) -> Iterator[Made]:
    """Of a result that only gathers arrays, those among them that are wrong."""
    pieces = [m for m in result.parents if not m.is_mask or m.size > 1]
    bad = [m for m in pieces if not _is_right(m) or (m.truth and m.truth.is_partial)]
    is_alias = len(pieces) == 1 and np.array_equal(pieces[0].along, result.along, equal_nan=True)
    if result.is_move and bad and (is_alias or len(pieces) > 1):
        yield from (source for m in bad for source in _sources(m))
    else:
        yield result


def _counts(shape: tuple[int, ...]) -> Iterator[int]:
    """The numbers that a mean over some neighbouring axes would divide by."""
    for start in range(len(shape)):
        yield from np.cumprod(shape[start:]).tolist()
