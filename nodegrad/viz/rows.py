"""Breaking a long, thin graph into rows, as a line of text is, so that it fits a slide."""

from __future__ import annotations

import math
from collections import Counter

from nodegrad.viz import fold
from nodegrad.viz.scene import Scene

_SLIDE = 16 / 9
_CARD_WIDTH, _CARD_HEIGHT = 110, 75  # in points, with the gaps between
_MOST_IN_A_ROW = 15


def rows_for_a_slide(scene: Scene) -> list[int]:
    """The row of each box. Arrows from one row to another have no say in the columns."""
    links = [(link.source, link.target) for link in scene.links if link.source is not None]
    columns = fold.columns(len(scene.boxes), links)
    count, tallest = max(columns) + 1, max(Counter(columns).values())
    # Frames and folded boxes may lead back to themselves, which no order of rows suits.
    is_plain = not any(box.frame or box.title for box in scene.boxes)
    if count <= _MOST_IN_A_ROW or not is_plain or scene.view.rankdir != "LR":
        return [0] * len(columns)
    is_leaf = [not scene.tape.ops[box.members[0]] for box in scene.boxes]
    crossing = Counter(c for a, b in links if not is_leaf[a] for c in range(columns[b], columns[a]))
    wanted = round(math.sqrt(count * _CARD_WIDTH / (tallest * _CARD_HEIGHT) / _SLIDE))
    # Each break moves a little, to where the fewest arrows cross it.
    evenly = (count * k // wanted for k in range(1, wanted))
    breaks = [min((c - 1, c, c - 2), key=crossing.__getitem__) for c in evenly]
    rows = [sum(column <= c for c in breaks) for column in columns]
    for source, target in reversed(links):  # a leaf is in the row of its first use
        rows[source] = rows[target] if is_leaf[source] else rows[source]
    return rows
