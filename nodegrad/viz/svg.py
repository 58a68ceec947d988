"""Finishing Graphviz's SVG, and turning it into a tree that steps can edit."""

from __future__ import annotations

import html
import re
from collections.abc import Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from nodegrad.viz.style import FONT

FONTS = f"{FONT}, Helvetica, Liberation Sans, sans-serif"

# Graphviz escapes every "<" in text, so these can only match its own markup.
_TITLED = re.compile(r'(<g id="([^"]*)"[^>]*>)\s*<title>[^<]*</title>')
_FONT = re.compile(f'(<text [^>]*?font-family=)"{FONT}"')


def finish(output: bytes, tooltips: Mapping[str, str]) -> str:
    """Graphviz titles each shape with its internal name. Put the tooltips there instead."""

    def retitle(match: re.Match[str]) -> str:
        tooltip = tooltips.get(match[2])
        return f"{match[1]}<title>{html.escape(tooltip)}</title>" if tooltip else match[1]

    svg = output[output.index(b"<svg") :].decode()
    return _FONT.sub(f'\\1"{FONTS}"', _TITLED.sub(retitle, svg))


def parse(svg: str) -> Element:
    """With plain tag names, which is how HTML wants them."""
    root = ElementTree.fromstring(svg)
    root.set("xmlns", root.tag[1:].partition("}")[0])
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def write(root: Element) -> str:
    return ElementTree.tostring(root, encoding="unicode")
