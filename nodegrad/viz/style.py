"""The look that all pictures share: colours, numbers, and users' text kept as text."""

from __future__ import annotations

import colorsys
import math
import re
from collections.abc import Iterable

import graphviz

from nodegrad.viz.digraph import Digraph

FONT = "Arial"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
POSITIVE, NEGATIVE, GREEN, YELLOW, PURPLE = "#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7"
INK, DARK, GREY, PALE, ALARM = "#111827", "#374151", "#6B7280", "#F3F4F6", "#A3123A"
WHITE = "#FFFFFF"
CULPRIT = {"fillcolor": ALARM, "fontcolor": WHITE, "color": INK, "peripheries": "2"}

_GLYPHS = {"*": "×", "/": "÷", "-": "−", "neg": "−", "**": "^", "sum": "Σ", "dot": "Σ×"}
_GLYPHS |= {"sigmoid": "σ", "sqrt": "√", "maximum": "max", "minimum": "min"}
_SPACES = str.maketrans("\n\r\t", "   ")
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def glyph(symbol: str) -> str:
    return _GLYPHS.get(symbol, symbol)


def number(x: float, signed: bool = False, figures: int = 3) -> str:
    """With a true minus sign."""
    if x == 0:
        return "0"
    is_whole = 999.5 <= abs(x) < 1e4 and figures == 3
    text = format(x, "+" * signed + (".0f" if is_whole else f".{figures}g"))
    digits, _, power = text.partition("e")
    return (f"{digits}e{int(power)}" if power else text).replace("-", "−").replace("inf", "∞")


def clean(text: str, most: int = 48) -> str:
    """Users' text on one line, short, and with nothing that XML forbids."""
    text = _NOT_XML.sub("\ufffd", text.translate(_SPACES))
    return text if len(text) <= most else text[: most - 1] + "…"


def dot_label(lines: Iterable[str], end: str = "\\n") -> str:
    """Lines that Graphviz shows as they are. An empty first line would crash it."""
    escaped = (graphviz.escape(clean(line, 200).replace("&", "&amp;")) or " " for line in lines)
    return graphviz.nohtml("".join(line + end for line in escaped))  # type: ignore[no-any-return]


def sign_colour(x: float) -> str:
    return POSITIVE if x > 0 else NEGATIVE if x < 0 else GREY


def share(x: float, largest: float) -> float:
    """|x| on a scale from 0 to 1 that keeps small numbers visible."""
    return min(1.0, math.sqrt(abs(x) / largest)) if largest and x == x else 0.0


def largest(xs: Iterable[float]) -> float:
    return max((abs(x) for x in xs if math.isfinite(x)), default=0.0)


def tint(colour: str, strength: float) -> str:
    channels = bytes.fromhex(colour[1:])
    return "#" + bytes(round(255 - strength * (255 - c)) for c in channels).hex().upper()


def darkened(colour: str) -> str:
    """The same hue for a dark background: what was light is dark, and what was dark is light."""
    hue, lightness, saturation = colorsys.rgb_to_hls(*(c / 255 for c in bytes.fromhex(colour[1:])))
    channels = colorsys.hls_to_rgb(hue, 0.97 - 0.89 * lightness, saturation * 0.85)
    return "#" + bytes(round(255 * c) for c in channels).hex().upper()


def dark_dot(source: str) -> str:
    """A quote in a label is escaped, so only our own attributes can match."""
    return re.sub(r'(?<=color=")#[0-9A-F]{6}', lambda match: darkened(match[0]), source)


def card_colours(gradient: float, scale: float) -> tuple[str, str]:
    """The fill and the outline of a card."""
    colour = sign_colour(gradient)
    return tint(colour, 0.06 + 0.38 * share(gradient, scale)), colour


def blank_graph(legend: Iterable[str], **attributes: str) -> Digraph:
    text = {"fontname": FONT, "fontcolor": DARK}
    return Digraph(
        graph_attr={"bgcolor": WHITE, "pad": "0.25", "fontsize": "11", **text}
        | {"label": dot_label(["", *legend], "\\l"), "labeljust": "l", **attributes},
        node_attr={"shape": "box", "style": "rounded,filled", "fillcolor": PALE, "color": GREY}
        | {"fontname": FONT, "fontcolor": INK, "fontsize": "12", "margin": "0.14,0.07"},
        edge_attr={"color": GREY, "arrowsize": "0.65", "fontsize": "11", **text},
    )
