"""The steps as still pictures: numbered SVG files, or the pages of one PDF."""

from __future__ import annotations

import re
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from nodegrad.support.files import write_whole
from nodegrad.viz import graph, style, svg
from nodegrad.viz.steps.page import name_parts
from nodegrad.viz.steps.story import Edit, Story

_LINE_HEIGHT, _LETTER_WIDTH = 17, 6.8


def frames(root: Element, story: Story, dark: bool) -> Iterator[str]:
    """One SVG for each step, all of one size, with the caption above the graph."""
    canvas, numbers = _Canvas(root, story), story.ledger.numbers
    width, height = map(float, root.attrib["viewBox"].split()[2:])
    width = max(width, 720)
    wrap = textwrap.TextWrapper(int((width - 36) / _LETTER_WIDTH)).wrap
    captions = [
        [step.title, *(row for line in step.lines for row in wrap(line.render(numbers)))]
        for step in story.steps
    ]
    top = _LINE_HEIGHT * (max(map(len, captions)) + 1)
    size = {"width": f"{width:.0f}", "height": f"{height + top:.0f}"}
    root.attrib |= {key: f"{length}pt" for key, length in size.items()}
    root.set("viewBox", f"0 {-top} {size['width']} {size['height']}")
    root.insert(0, Element("rect", size, y=str(-top), fill=style.WHITE))
    caption = SubElement(root, "g", {"font-family": svg.FONTS, "font-size": "13"}, fill=style.INK)
    for step, lines in zip(story.steps, captions, strict=True):
        for edit in step.edits:
            canvas.make(edit)
        del caption[:]
        for row, line in enumerate(lines):
            place = {"x": "18", "y": str(_LINE_HEIGHT * (row + 1.5) - top)}
            weight = {"font-weight": "normal" if row else "bold"}
            SubElement(caption, "text", place | weight).text = line
        canvas.set(f"n{step.focus}-ring", opacity="1")
        yield svg.write(_darkened(root) if dark else root)
        canvas.set(f"n{step.focus}-ring", opacity="0")


class _Canvas:
    """Makes a step's edits, as page.js does."""

    def __init__(self, root: Element, story: Story) -> None:
        self.elements, self.numbers = name_parts(root, story.scene), story.ledger.numbers
        self.scale = style.largest(story.final)
        self.widest = style.largest(self.numbers[slot] for slot in story.flows)
        self.drawn = {name: dict(element.attrib) for name, element in self.elements.items()}

    def set(self, name: str, **attributes: str) -> None:
        if name in self.elements:
            self.elements[name].attrib |= {k.replace("_", "-"): v for k, v in attributes.items()}

    def make(self, edit: Edit) -> None:
        name, what, value = edit
        if name not in self.elements:
            return
        if what == "text":
            self.elements[name].text = value.render(self.numbers)
            self.set(name, visibility="visible")
        elif what == "card":
            fill, stroke = style.card_colours(self.numbers[value], self.scale)
            self.set(f"{name}-shape", fill=fill, stroke=stroke)
        elif what == "arrow":
            flow = 0.0 if value is None else self.numbers[value]
            colour, width = graph.arrow_look(flow, self.widest).values()
            self.set(f"{name}-shape", stroke=colour, stroke_width=width)
            self.set(f"{name}-head", stroke=colour, fill=colour)
        elif what == "verdict":
            self._show_verdict(self.elements[name], value)
        else:
            self.set(name, **{what: value})

    def _show_verdict(self, box: Element, is_shown: bool) -> None:
        for part in box:
            if "data-before" in part.attrib:
                part.attrib = dict(self.drawn[part.attrib["id"]], opacity=part.get("opacity", "1"))
                before = (pair.split(":") for pair in part.attrib["data-before"].split(";"))
                part.attrib |= {} if is_shown else dict(before)


def _darkened(root: Element) -> Element:
    root = deepcopy(root)
    for element in root.iter():
        for key in ("fill", "stroke"):
            if element.get(key, "").startswith("#"):
                element.set(key, style.darkened(element.attrib[key]))
    return root


def save_numbered(slides: Sequence[str], folder: Path) -> list[Path]:
    """The frames of an older, longer deck go, so that two decks never mix. Nothing else does."""
    older = [p for p in folder.glob("step-*.svg") if re.fullmatch(r"step-\d{3,}\.svg", p.name)]
    for path in older:
        if b'id="n0-ring"' not in path.read_bytes():
            raise FileExistsError(
                f"{path} is not a frame of nodegrad's: move it, or save elsewhere"
            )
    paths = [write_whole(folder / f"step-{k:03}.svg", s.encode()) for k, s in enumerate(slides)]
    for path in set(older) - set(paths):
        path.unlink()
    return paths


def as_pdf(slides: Sequence[str]) -> bytes:
    try:
        import typst
    except ImportError as error:
        raise ImportError("a deck as one PDF needs typst: run `pip install typst`") from error
    with tempfile.TemporaryDirectory() as folder:
        for k, slide in enumerate(slides):
            Path(folder, f"{k}.svg").write_text(slide, "utf-8")
        deck = Path(folder, "deck.typ")
        pages = f'#for k in range({len(slides)}) {{ page(image(str(k) + ".svg")) }}'
        settings = "#set document(date: none)\n#set page(width: auto, height: auto, margin: 0pt)"
        deck.write_text(f"{settings}\n{pages}", "utf-8")
        return bytes(typst.compile(str(deck)))
