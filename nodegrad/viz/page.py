"""The step-through page, and the same steps as numbered SVG frames."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from importlib import resources
from string import Template
from xml.etree.ElementTree import Element, SubElement

from nodegrad.viz import style, svg
from nodegrad.viz.steps import Step

_LINE_HEIGHT = 17


def prepare(root: Element, steps: list[Step]) -> dict[str, Element]:
    """Name the parts that steps edit, and ring each step's box. Returns the elements by id."""
    for group in list(root.iter("g")):
        name, texts = group.get("id", ""), group.findall("text")
        shapes = [e for e in group if e.tag in ("path", "polygon")]
        if group.get("class") == "node" and name.startswith("n"):
            parts = {"shape": shapes[0], "value": texts[-2], "grad": texts[-1]}
            ring = Element(shapes[0].tag, shapes[0].attrib, id=f"{name}-ring", opacity="0")
            ring.attrib |= {"stroke": "#F0E442", "stroke-width": "12", "stroke-linejoin": "round"}
            group.insert(0, ring)
        elif group.get("class") == "edge":
            parts = dict(zip(("shape", "head", "slope"), shapes[:2] + texts, strict=False))
        else:
            continue
        for part, element in parts.items():
            element.set("id", f"{name}-{part}")
    elements = {e.attrib["id"]: e for e in root.iter() if "id" in e.attrib}
    ringed = ""
    for step in steps:
        rings = [(f"{ringed}-ring", "opacity", "0"), (f"{step.focus}-ring", "opacity", "1")]
        step.edits = [edit for edit in step.edits + rings if edit[0] in elements]
        ringed = step.focus
    return elements


def html(root: Element, steps: list[Step]) -> str:
    prepare(root, steps)
    template = Template(resources.files("nodegrad.viz").joinpath("page.html").read_text("utf-8"))
    # With no "<" left, no label can close the script element.
    data = json.dumps([asdict(step) for step in steps]).replace("<", "\\u003c")
    return template.substitute(svg=svg.write(root), steps=data)


def frames(root: Element, steps: list[Step]) -> Iterator[str]:
    """One SVG for each step, all of one size, with the caption above the graph."""
    elements = prepare(root, steps)
    width, height = map(float, root.attrib["viewBox"].split()[2:])
    captions = [[step.title, *step.lines] for step in steps]
    top = _LINE_HEIGHT * (max(map(len, captions)) + 1)
    width = max(width, 40 + 6.6 * max(len(line) for lines in captions for line in lines))
    size = {"width": f"{width:.0f}", "height": f"{height + top:.0f}"}
    root.attrib |= {key: f"{length}pt" for key, length in size.items()}
    root.set("viewBox", f"0 {-top} {size['width']} {size['height']}")
    root.insert(0, Element("rect", size, y=str(-top), fill="white"))
    font = {"font-family": svg.FONTS, "font-size": "13", "fill": style.INK}
    caption = SubElement(root, "g", font)
    for step, lines in zip(steps, captions, strict=True):
        for name, attribute, value in step.edits:
            if attribute == "text":
                elements[name].text = value
            else:
                elements[name].set(attribute, value)
        del caption[:]
        for row, line in enumerate(lines):
            place = {"x": "18", "y": str(_LINE_HEIGHT * (row + 1.5) - top)}
            SubElement(
                caption, "text", place | {"font-weight": "normal" if row else "bold"}
            ).text = line
        yield svg.write(root)
