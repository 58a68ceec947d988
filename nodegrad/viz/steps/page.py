"""The step-through page: one file with the picture, the steps and the program in it."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from importlib import resources
from string import Template
from typing import Any
from xml.etree.ElementTree import Element

from nodegrad.viz import graph, style, svg
from nodegrad.viz.scene import Scene
from nodegrad.viz.steps.story import Story

_SCRIPTS = ("numbers.js", "program.js", "view.js", "panels.js", "page.js")
_RING = {"stroke": "#F0E442", "stroke-width": "12", "stroke-linejoin": "round", "opacity": "0"}


def name_parts(root: Element, scene: Scene) -> dict[str, Element]:
    """Name the parts that steps edit, and give each box a ring. Returns the elements by id."""
    for group in list(root.iter("g")):
        name, texts = group.get("id", ""), group.findall("text")
        shapes = [e for e in group if e.tag in ("path", "polygon", "polyline")]
        if group.get("class") == "node" and name.startswith("n"):
            parts = _card_parts(scene, int(name[1:]), shapes, texts)
            ring = shapes[0].attrib | _RING | {"id": f"{name}-ring", "stroke-dasharray": "none"}
            ring.pop("data-before")
            group.insert(0, Element(shapes[0].tag, ring))
        elif group.get("class") == "node" and name.startswith("o"):  # a culprit's is red
            parts = {"shape": group.findall("ellipse")[0]}
            parts["shape"].set("data-before", f"fill:{style.DARK};stroke:{style.DARK}")
        elif group.get("class") == "edge":
            parts = dict(zip(("shape", "head", "slope"), shapes[:2] + texts, strict=False))
        else:
            continue
        for part, element in parts.items():
            element.set("id", f"{name}-{part}")
    return {e.attrib["id"]: e for e in root.iter() if "id" in e.attrib}


def _card_parts(
    scene: Scene, b: int, shapes: list[Element], texts: list[Element]
) -> dict[str, Element]:
    """`data-before` holds how a part looks until the backward pass has reached its box."""
    late = len(graph.verdict(scene, b)[0]) if scene.report is not None else 1
    early, later = texts[: len(texts) - late], texts[len(texts) - late :]
    for shape in shapes:
        fill = "none" if shape.get("fill") == "none" else style.PALE
        shape.set("data-before", f"fill:{fill};stroke:{style.GREY};stroke-dasharray:none")
    if b in {scene.box_of[i] for i in scene.culprits} and not scene.boxes[b].title:
        shapes[1].set("data-before", "visibility:hidden")  # its second outline
    for text in texts:
        text.set("data-before", "visibility:hidden" if text in later else f"fill:{style.INK}")
    parts = {f"part{k}": element for k, element in enumerate([*shapes, *texts])}
    named = {"shape": shapes[0], "value": early[-1]} | ({"grad": texts[-1]} if later else {})
    named |= {f"w{k}": texts[k] for k in range(len(scene.boxes[b].weights))}
    return parts | named


def html(root: Element, story: Story, quiz: bool, dark: bool) -> str:
    name_parts(root, story.scene)
    folder = resources.files("nodegrad.viz.steps")

    def read(name: str) -> str:
        return folder.joinpath(name).read_text("utf-8")

    # With no "<" left, no label can close the script element.
    data = json.dumps(_data(story, quiz), separators=(",", ":")).replace("<", "\\u003c")
    return Template(read("page.html")).substitute(
        theme="dark" if dark else "light",
        style=read("page.css"),
        svg=svg.write(root),
        data=data,
        script="\n".join(map(read, _SCRIPTS)),
    )


def _data(story: Story, quiz: bool) -> dict[str, Any]:
    scene, ledger, nodes = story.scene, story.ledger, range(len(story.tape))
    program = ledger.live and {
        "instructions": ledger.live.m.instructions,
        "constants": list(zip(ledger.live.m.shared, _json(ledger.live.m.shared.values()))),  # noqa: B905
        "leaves": ledger.leaves,
        "slots": ledger.instructions,
    }
    return {
        "steps": [vars(step) for step in story.steps],
        "numbers": _json(ledger.numbers),
        "names": [scene.label(i) for i in nodes],
        "boxOf": [scene.box_of.get(i, -1) for i in nodes],
        "firstValue": story.values.start,
        "firstGrad": story.grads.start,
        "computed": story.computed,
        "reached": story.reached,
        "flows": story.flows,
        "roots": list(dict.fromkeys(story.tape.roots)),
        "loss": story.captions.loss,
        "quiz": quiz,
        "program": program,
        "whyStill": ledger.why_still,
    }


def _json(numbers: Iterable[float]) -> list[float | str]:
    """JSON has no infinity and no NaN, but JavaScript's `Number` reads their names."""
    return [x if math.isfinite(x) else json.dumps(x) for x in numbers]
