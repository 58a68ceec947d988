"""Which of a class's lines to blame for a failed trial, likeliest first.

A line that one op alone runs belongs to that op, wherever in the file it stands.
"""

from __future__ import annotations

import linecache
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from nodegrad.check.engines.trials import Trial
from nodegrad.support.origins import Place


class Suspects:
    def __init__(self, kind: type, basic: Mapping[str, list[Trial]]) -> None:
        """`basic` has the trials of each op that is not written in terms of others."""
        self.kind, self.basic = kind, basic
        # `__radd__ = __add__` is one op with two names.
        ops = {getattr(kind, name): trials for name, trials in reversed(list(basic.items()))}
        lines = ({p for t in trials for p in t.forward | t.backward} for trials in ops.values())
        self.of_init = set(self.in_method("__init__", ""))
        self.sharers = Counter(place for own in lines for place in own)

    def in_method(self, name: str, likely: str) -> list[Place]:
        """A method's lines, with those that match a pattern first."""
        code = getattr(getattr(self.kind, name), "__code__", None)
        if code is None:
            return [("<unknown>", 0)]
        codes = [code, *(x for x in code.co_consts if hasattr(x, "co_lines"))]
        numbers = sorted({line for c in codes for _, _, line in c.co_lines() if line})
        return _ranked([(code.co_filename, line) for line in numbers[1:] or numbers], likely)

    def for_value(self, name: str, trial: Trial) -> list[Place]:
        own = [*self._own(name, trial.forward), *self.in_method(name, "")]
        return _ranked(own, r"[-+*/] *\w|math\.|np\.|\b(max|min|abs)\(| if ")

    def for_gradient(self, name: str, trial: Trial) -> list[Place]:
        """The op's own lines in the backward pass, or with none those that store its slopes."""
        own = self._own(name, [*self.writers(trial), *reversed(trial.backward)])
        return [*_ranked(own, ""), *self.in_method(name, r"grad|\(.*\(.*,.*\)|return")]

    def writers(self, trial: Trial) -> list[Place]:
        """The lines that wrote a wrong gradient, the last first."""
        return [place for k in trial.wrong for place in reversed(trial.writers[k])]

    def for_order(self, trial: Trial, likely: str) -> list[Place]:
        shared = [place for place in trial.backward if self.sharers[place] > 1]
        own = self.in_method("backward", "")
        return _ranked(
            [*(place for place in sorted(shared) if place not in self.of_init), *own], likely
        )

    def _own(self, name: str, places: Iterable[Place]) -> list[Place]:
        return [place for place in places if self.sharers[place] == 1 and name in self.basic]


def _ranked(places: list[Place], likely: str) -> list[Place]:
    def is_unlikely(place: Place) -> bool:
        text = linecache.getline(*place)
        is_plumbing = re.search(r"isinstance|lambda: *None|^ *(assert|def|elif) |^ *if .*==", text)
        return bool(is_plumbing) or not re.search(likely, text)

    return sorted(dict.fromkeys(places), key=is_unlikely)
