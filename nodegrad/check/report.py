"""What a check found, as rows, as text and as HTML."""

from __future__ import annotations

import html
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nodegrad.check.causes import FaultKind
from nodegrad.check.lines.finding import Finding
from nodegrad.graph.names import Directory
from nodegrad.support.origins import Place
from nodegrad.support.words import plural

Verdict = Literal["ok", "wrong", "kink", "unresolved"]

_SEVERITY = {"wrong": 0, "unresolved": 1, "kink": 2, "ok": 3}
_MOST_ROWS = 12
_MOST_REMARKS = 5
_CELL = "text-align:left;padding:2px 10px;"
_HEADINGS = ("node", "analytic", "numeric", "error bound", "verdict", "")


@dataclass(slots=True)
class Row:
    """One gradient beside its measurement. For `check_gradient`, `node` is an index into `x`."""

    node: Any
    name: str
    analytic: float
    numeric: float
    error_bound: float
    verdict: Verdict
    left: float  # the one-sided slopes, which differ at a kink
    right: float
    loose: bool = False  # the bound is as tight as float64 allows here, but not tight
    culprit: bool = False
    note: str = ""
    fault: FaultKind | None = None  # for a culprit

    @property
    def relative_error(self) -> float:
        size = abs(self.analytic) + abs(self.numeric)
        return abs(self.analytic - self.numeric) / size if 0 < size < math.inf else 0.0

    def cells(self) -> tuple[str, ...]:
        numeric = f"{self.numeric + 0.0:.8g}"
        if self.verdict == "kink":
            numeric = f"left {self.left + 0.0:.4g}, right {self.right + 0.0:.4g}"
        bound = f"{self.error_bound if self.error_bound > 1e-300 else 0:.1g}"
        if self.verdict == "unresolved":
            numeric = bound = "?"
        name = self.name if len(self.name) <= 40 else self.name[:39] + "…"
        note = ": ".join(filter(None, ["CULPRIT" * self.culprit, self.note]))
        verdict = "wrong rule" if self.fault == "rule" else self.verdict
        return name, f"{self.analytic + 0.0:.8g}", numeric, bound, verdict, note


class Report:
    """The outcome of a check. It is falsy if it has a culprit or a wrong or unresolved row.

    `report[node]` and `report["label"]` give a row. `remarks` say what is at fault and why, and
    `locations` where in the user's code, as (file, line), likeliest first.
    """

    def __init__(
        self,
        rows: list[Row],
        remarks: Sequence[str] = (),
        root: Any = None,
        labels: Sequence[str] | None = None,
        culprits: Sequence[Any] | None = None,
        footnotes: Sequence[str] = (),
        locations: Iterable[Place] = (),
        style: str = "table",  # "marked" adds the score, and "remarks" leaves the table out
    ) -> None:
        self.rows = rows
        self.remarks = list(remarks)
        self.root = root
        self.culprits = [r.node for r in rows if r.culprit] if culprits is None else list(culprits)
        self.footnotes = list(footnotes)
        self.locations = list(dict.fromkeys(locations))
        self.finding: Finding | None = None  # the arrays of a hand-written backward pass
        self._style = style
        self._labels = [row.name for row in rows] if labels is None else labels

    def __bool__(self) -> bool:
        return not self.culprits and all(row.verdict in ("ok", "kink") for row in self.rows)

    def __getitem__(self, key: Any) -> Row:
        return self.rows[self._directory.find(key)]

    def __iter__(self) -> Any:
        return iter(self.rows)

    @cached_property
    def _directory(self) -> Directory:
        return Directory([row.node for row in self.rows], self._labels)

    @property
    def distance(self) -> float:
        """‖a − n‖ / (‖a‖ + ‖n‖), over the rows that have a finite derivative to compare."""
        pairs = [
            (row.analytic, row.numeric)
            for row in self.rows
            if row.verdict in ("ok", "wrong") and math.isfinite(row.analytic - row.numeric)
        ]
        size = math.hypot(*(a for a, _ in pairs)) + math.hypot(*(n for _, n in pairs))
        return math.hypot(*(a - n for a, n in pairs)) / size if size else 0.0

    @property
    def score(self) -> float:
        """The share of the rows that are right, from 0 to 1."""
        return self._right_count() / max(len(self.rows), 1)

    def _right_count(self) -> int:
        return sum(row.verdict in ("ok", "kink") for row in self.rows)

    @property
    def headline(self) -> str:
        counts = Counter(row.verdict for row in self.rows)
        tally = ", ".join(f"{counts[v]:,} {v}" for v in _SEVERITY if counts[v])  # type: ignore[index]
        culprits = f"; {plural(len(self.culprits), 'culprit')}" if self.culprits else ""
        if self.culprits and not counts["wrong"] and not counts["unresolved"]:
            return f"Gradient check FAILED: {culprits[2:]}, though no gradient here shows it."
        outcome = "passed" if self else "FAILED"
        return (
            f"Gradient check {outcome}: {tally} of {plural(len(self.rows), 'gradient')}{culprits}."
        )

    def _worst_rows(self) -> list[Row]:
        def rank(row: Row) -> tuple[bool, int, float]:
            error = row.relative_error if row.verdict == "wrong" or not row.loose else 0.0
            return not row.culprit, _SEVERITY[row.verdict], -round(error, 6) or -error

        most = _MOST_ROWS if not self or len(self.rows) <= _MOST_ROWS else 5
        return sorted(self.rows, key=rank)[:most]

    def _opening(self) -> list[str]:
        if self._style == "remarks":
            return [self.headline, *self.remarks]
        more = len(self.remarks) - _MOST_REMARKS
        tail = [f"{more:,} more in report.remarks."] if more > 0 else []
        score = [f"Score: {self._right_count():,} of {len(self.rows):,}."] * (
            self._style == "marked"
        )
        return [self.headline, *score, *self.remarks[:_MOST_REMARKS], *tail]

    def _closing(self, shown: int) -> list[str]:
        lines = []
        if shown < len(self.rows):
            lines.append(f"{len(self.rows) - shown:,} more, none worse, are in report.rows.")
        if loose := sum(row.loose and row.verdict == "ok" for row in self.rows):
            lines.append(f"{loose:,} of the ok agree only as closely as rounding can tell there.")
        # The textbook's thresholds know nothing of rounding, so they are shown only if they agree.
        agrees = self.distance < 1e-7 if self else self.distance > 1e-3
        distance = f"Distance {self.distance:.2g} (under 1e-7 reads as right, over 1e-3 as wrong)."
        return [*lines, *self.footnotes, *[distance] * agrees]

    def __repr__(self) -> str:
        if self._style == "remarks":
            return "\n".join(self._opening())
        rows = self._worst_rows()
        table = text_table([_HEADINGS, *(row.cells() for row in rows)])
        return "\n".join([*self._opening(), "", table, "", *self._closing(len(rows))])

    def _repr_html_(self) -> str:
        def tags(tag: str, texts: Sequence[str], style: str = "") -> str:
            return "".join(f'<{tag} style="{style}">{html.escape(t)}</{tag}>' for t in texts)

        rows = self._worst_rows()
        headline, *remarks = self._opening()
        body = "".join(
            f"<tr>{tags('td', row.cells(), _CELL + _html_style(row))}</tr>" for row in rows
        )
        table = f"<table><tr>{tags('th', _HEADINGS, _CELL)}</tr>{body}</table>"
        table += tags("div", self._closing(len(rows)), "opacity:.7")
        # The classes keep a notebook from reading a label's $ signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{tags('p', [headline], 'font-weight:bold')}"
            f"{tags('p', remarks)}{table * (self._style != 'remarks')}</div>"
        )


def make_rows(places: Sequence[tuple[Any, str]], *columns: Any) -> list[Row]:
    """A row for each (node, name), from arrays with an entry for each."""
    analytic, numeric, bound, left, right, wrong, kink = columns
    verdict = np.select([wrong, kink, np.isnan(numeric)], ["wrong", "kink", "unresolved"], "ok")
    # A bound is loose if it cannot vouch for four digits. One that only underflowed is not.
    loose = bound > 1e-4 * abs(numeric) + 1e-300
    cells = (c.tolist() for c in (analytic, numeric, bound, verdict, left, right, loose))
    return [Row(*place, *row) for place, *row in zip(places, *cells, strict=True)]


def _html_style(row: Row) -> str:
    if row.culprit:
        return "background:#D55E00;color:white;font-weight:bold"
    return "" if row.verdict in ("ok", "kink") else "background:#FBE3D0;color:black"


def text_table(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(("  " + "  ".join(map(str.ljust, line, widths))).rstrip() for line in lines)
