"""A hand-written backward pass as DOT: its arrays with their verdicts, and a map of the error."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nodegrad.viz import style
from nodegrad.viz.digraph import Digraph
from nodegrad.viz.style import clean, dot_label, number

if TYPE_CHECKING:
    from nodegrad.check import Report

_WORDS = {"ok": "ok", "wrong": "wrong, inherited", "first": "FIRST WRONG"}
_LOOKS = {
    "ok": {"color": style.GREEN, "fillcolor": style.tint(style.GREEN, 0.12)},
    "wrong": {"color": style.ALARM, "fillcolor": style.tint(style.ALARM, 0.12)}
    | {"style": "rounded,filled,dashed"},
    "first": style.CULPRIT,
}


def chain_dot(report: Report, rankdir: str) -> Digraph:
    finding = report.finding
    assert finding is not None
    legend = [
        line for text in finding.remarks[:2] for line in textwrap.wrap(text, 110, max_lines=4)
    ]
    graph = style.blank_graph([report.headline, *legend], rankdir=rankdir, ranksep="0.35")
    for k, link in enumerate(finding.chain):
        lines = [clean(link.name or "the result", 32), f"line {link.line}", _WORDS[link.verdict]]
        graph.node(f"n{k}", dot_label(lines), **_LOOKS[link.verdict])
        for fed in link.feeds:
            graph.edge(f"n{k}", f"n{fed}")
        if link.verdict == "first" and (errors := finding.errors()) is not None:
            graph.node("map", _heat_map(errors.tolist(), link.line), shape="plain", style="")
            graph.edge(f"n{k}", "map", style="dashed", arrowhead="none")
    return graph


def _heat_map(rows: Sequence[Sequence[float]], line: int) -> str:
    """A table that holds none of the user's text."""
    scale = style.largest(x for row in rows for x in row)
    side = max(5, min(18, 200 // max(len(rows), len(rows[0]))))

    def cell(x: float) -> str:
        colour = style.tint(style.sign_colour(x), style.share(x, scale) if x else 0.08)
        return f'<td bgcolor="{colour}" width="{side}" height="{side}" fixedsize="true"></td>'

    cells = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    grid = f'<table border="0" cellspacing="1" cellpadding="0">{cells}</table>'
    key = f"orange too high, blue too low,<br/>grey right; at most {number(scale)}"
    return (
        f'<<table border="0"><tr><td>the error at line {line}</td></tr>'
        f'<tr><td><table border="0"><tr><td></td><td>{grid}</td><td></td></tr></table></td></tr>'
        f'<tr><td><font point-size="10">{key}</font></td></tr></table>>'
    )
