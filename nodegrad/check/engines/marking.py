"""`check_engine`: the order of the trials, and which method each failure is blamed on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from nodegrad.check.engines import wording
from nodegrad.check.engines.cases import (
    COMPANY,
    DIAMONDS,
    NAMES,
    POINTS,
    cases,
    expressions,
    is_known,
    method_names,
    missing_operators,
)
from nodegrad.check.engines.suspects import Suspects
from nodegrad.check.engines.trials import Trial
from nodegrad.check.report import Report, Row
from nodegrad.graph.foreign import is_node
from nodegrad.support.origins import Place, quoted, short

_NO_START = "no op gets its gradient, so see that the root's is set to 1 and each node is visited"
_TOO_EARLY = "a node passes its gradient on before it has it, so go from the root to the leaves"
_TWICE = "two inputs that are one node, or that are equal, must each get their share"
_NO_SORT = (
    "a node that is used twice passes its gradient on too early or too often, so visit each once, "
    "in reverse topological order"
)


def check_engine(kind: type) -> Report:
    """Check a whole class in micrograd's style: each operator and usual method, and `backward`.

    Values are held to floats and gradients to finite differences. `report.locations` has the lines
    at fault. A missing operator, or a limit that micrograd shares, is a remark and no failure.
    """
    is_engine = isinstance(kind, type) and hasattr(kind, "backward") and is_node(kind(1.0))
    if not is_engine or not expressions(kind):
        raise TypeError(
            "check_engine takes a class such as micrograd's Value: made from one number, with "
            "data, grad, backward() and some operators"
        )
    marking = _Marking(kind)
    marking.mark()
    ranks = ([p for places in marking.places for p in places[k : k + 1]] for k in range(3))
    remarks = [*marking.remarks, *dict.fromkeys(marking.limits)]
    locations = (place for rank in ranks for place in rank)
    return Report(marking.rows, remarks, locations=locations, style="remarks")


class _Marking:
    """A method that uses one that is `blamed` only inherits the fault, and is left alone."""

    def __init__(self, kind: type) -> None:
        self.kind, self.texts = kind, expressions(kind)
        self.rows: list[Row] = []
        self.remarks: list[str] = []
        self.places: list[list[Place]] = []
        self.blamed: set[str] = set()
        missing = missing_operators(kind)
        self.limits = [f"It has no {', '.join(missing)}."] if missing else []
        self.alone = {name: self._trials(texts) for name, texts in self.texts.items()}
        self.alone = {name: trials for name, trials in self.alone.items() if trials}
        self.texts = {name: [trials[0].text] for name, trials in self.alone.items()}
        if untried := [name for name in method_names(kind) if name not in self.alone]:
            self.limits.append(f"Not tried, so give gradcheck a graph with {', '.join(untried)}.")
        self.basic = {name: ts for name, ts in self.alone.items() if len(self._used(ts[:1])) <= 1}
        self.suspects = Suspects(kind, self.basic)

    def mark(self) -> None:
        """The basic ops and `backward` come first, since the other ops are written with them."""
        names = sorted(self.texts, key=lambda name: len(self._used(self.alone[name])))
        self._mark_the_start()
        self._mark_alone(self.basic)
        self._mark_in_company(list(self.basic))
        self._mark_the_order()
        self._mark_alone(name for name in names if name not in self.basic)
        if self._can_combine() and not self.blamed:
            self.limits += wording.limits(self.kind)

    def _trials(self, texts: Sequence[str], points: Sequence[Any] = POINTS) -> list[Trial]:
        """An op that we do not know may refuse a point, whose domain only it knows."""
        trials = (Trial(self.kind, *case) for case in cases(texts, points))
        return [t for t in trials if is_known(t.text) or math.isfinite(t.value)]

    def _used(self, trials: Iterable[Trial]) -> set[str]:
        return {name for trial in trials for name in trial.forward.values()} & self.texts.keys()

    def _is_excused(self, trials: Iterable[Trial]) -> bool:
        return not self.blamed.isdisjoint({"backward", "__init__", *self._used(trials)})

    def _can_combine(self) -> bool:
        trials = [t for name in ("__add__", "__mul__") for t in self.alone.get(name, [])[:1]]
        return len(trials) == 2 and not self._is_excused(trials)

    def _mark_the_start(self) -> None:
        """If no op at all gets a gradient right, that is none of theirs."""
        trials = [
            t for ts in self.alone.values() for t in ts if t.is_built and any(t.slopes or [1])
        ]
        failed = [trial for trial in trials if trial.error or trial.wrong]
        if failed and self.kind(1.0).grad:
            places = self.suspects.in_method("__init__", "grad")
            self._blame("__init__", failed[0], "a new node's grad must start at 0", places)
        elif len(self._used(failed)) > 1 and len(failed) == len(trials):
            places = [*failed[0].error_places, *self.suspects.for_order(failed[0], r"grad *=")]
            self._blame("backward", failed[0], _NO_START * (not failed[0].error), places)

    def _mark_alone(self, names: Iterable[str]) -> None:
        for name, trial in ((n, t) for n in names for t in self.alone[n]):
            if self._is_excused([trial]) or name in self.blamed:
                continue
            if not trial.is_built and (why := self._refusal(trial)):
                self.limits.append(why)
            elif trial.has_wrong_value:
                places = self.suspects.for_value(name, trial)
                self._blame(name, trial, wording.value_cause(trial), places)
            elif trial.error:
                likely = "backward" if trial.is_built else ""
                own = self.suspects.in_method(name, likely)
                # What every op's `__init__` chokes on is the fault of the line that called it.
                inner = sorted(trial.error_places, key=self.suspects.of_init.__contains__)
                places = [*own[:1] * trial.is_built, *inner, *own]
                self._blame(name, trial, "", places)
            elif trial.wrong:
                cause = wording.gradient_cause(trial, self.alone[name])
                self._blame(name, trial, cause, self.suspects.for_gradient(name, trial))
            else:
                self._note(trial)

    def _refusal(self, trial: Trial) -> str:
        trials = (t for name in ("__add__", "__mul__") for t in self.alone.get(name, []))
        return wording.refusal(self.kind, trial, any(t.is_built and "3" in t.text for t in trials))

    def _mark_in_company(self, names: list[str]) -> None:
        """One op's faults that show only in a larger graph."""
        for pattern, cause in COMPANY.items():
            if not self._can_combine():
                return
            working = [n for n in names if n != "__iadd__" and self.alone[n][0].is_built]
            working = [n for n in working if not self._is_excused(self.alone[n][:1])]
            found = {n: self._trials([pattern.format(self.texts[n][0])]) for n in working}
            failed = {n: t for n in working for t in reversed(found[n]) if t.fails}
            if len(working) > 1 and all(self._lets_down(found[n]) for n in working):
                return self._blame_all(next(iter(failed.values())), cause)
            # Every trial here uses `*` or `+`, so a fault of theirs would show in the others' too.
            for name in sorted(failed, key=lambda name: len(self._used([failed[name]]))):
                if not self._is_excused([trial := failed[name]]):
                    places = self.suspects.for_gradient(name, trial)
                    if "children" in cause:
                        places = self.suspects.in_method(name, self.kind.__name__ + r"\(")
                    self._blame(name, trial, cause, places)
            for trial in (t for name in working if name not in failed for t in found[name]):
                self._note(trial)

    def _lets_down(self, trials: list[Trial]) -> bool:
        """Whether these fail, and in no line that belongs to one op."""
        writers = [place for trial in trials for place in self.suspects.writers(trial)]
        is_silent = all(not t.grads[k] for t in trials for k in t.wrong if k < 2)
        is_shared = all(self.suspects.sharers[place] > 1 for place in writers)
        return any(t.fails for t in trials) and (is_silent or is_shared)

    def _blame_all(self, trial: Trial, cause: str) -> None:
        if any(trial.grads[k] for k in trial.wrong if k < 2):
            return self._blame("backward", trial, cause, self.suspects.writers(trial))
        places = [
            *trial.error_places,
            *self.suspects.for_order(trial, r"for .*(topo|order)|insert"),
        ]
        self._blame("backward", trial, _TOO_EARLY, places)

    def _mark_the_order(self) -> None:
        if not self._can_combine():
            return
        twice = self._trials(["a + a", "a * a"], POINTS[:1])
        equal = self._trials(["a * b", "a * c + b * c"], [(1.5, 1.5, 0.7)])
        for trial in twice + equal + self._trials(DIAMONDS, POINTS * 4):
            if not trial.fails:
                self._note(trial)
            elif trial in twice and not all(t.fails for t in twice):
                name = "__add__" if trial is twice[0] else "__mul__"
                return self._blame(name, trial, _TWICE, self.suspects.for_gradient(name, trial))
            elif trial in twice + equal:
                places = self.suspects.for_order(trial, r"set\(|zip|seen|visited")
                return self._blame("backward", trial, _TWICE, places)
            else:
                places = self.suspects.for_order(trial, r"not in|\.add\(|append|backward\(.")
                return self._blame("backward", trial, _NO_SORT, places)

    def _blame(self, name: str, trial: Trial, cause: str, places: list[Place]) -> None:
        subject, found, expected, words = wording.symptom(trial)
        places = list(dict.fromkeys([*places, *self.suspects.in_method(name, "")]))
        where = f"{self.kind.__name__}.{name} ({short(places[0])})"
        self.remarks += [f"{where}: {trial} {words}{': ' * bool(cause)}{cause}.", quoted(places[0])]
        self.places.append(places)
        self.blamed.add(name)
        numbers = found, expected, 0.0
        row = Row(name, f"{subject} in {trial.text}", *numbers, "wrong", expected, expected)
        row.culprit, row.fault, row.note = True, "rule", cause
        self.rows.append(row)

    def _note(self, trial: Trial) -> None:
        for name, grad, slope in zip(NAMES, trial.grads, trial.slopes, strict=False):
            if slope == slope:
                label = f"{name} in {trial.text}"
                self.rows.append(Row(str(trial), label, grad, slope, 0.0, "ok", slope, slope))
