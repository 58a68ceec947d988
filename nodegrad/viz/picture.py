"""`draw`, and the picture that it returns."""

from __future__ import annotations

import html
import sys
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import graphviz

from nodegrad.engine import Value
from nodegrad.graph.foreign import is_node
from nodegrad.nn import Module
from nodegrad.support.files import PathLike, write_whole
from nodegrad.viz import page, svg
from nodegrad.viz.chain import chain_dot
from nodegrad.viz.graph import to_dot
from nodegrad.viz.layout import TIMEOUT, Digraph, lay_out
from nodegrad.viz.network import network_dot
from nodegrad.viz.scene import Scene
from nodegrad.viz.steps import Step, Story

FORMATS = ("svg", "png", "pdf", "dot", "html")
_MOST_PIXELS = 16_000  # along one side of a PNG, well inside what Cairo can make


def draw(
    subject: Any,
    path: PathLike | None = None,
    *,
    depth: int | None = None,
    focus: Any = None,
    full: bool = False,
    steps: bool = False,
    loss: Value | None = None,
    sample: int = 0,
    rankdir: str = "LR",
    timeout: float = TIMEOUT,
) -> Picture:
    """Draw a root node, a report, a model or a `graphviz` graph. The suffix picks the format.

    A large graph folds by itself. To choose instead:
    depth:  show the nodes within this many steps of the root, or of the focus
    focus:  a node or label, or a list of them, to centre on
    full:   show every node

    steps:  in a notebook, show the step-through page that the suffix .html writes
    loss:   for a model, show z, a and δ of this loss's sample number `sample`
    """
    steps |= path is not None and format_of(path) == "html"
    if isinstance(subject, Module):
        picture = Picture(network_dot(subject, loss, sample), None, steps, timeout)
    elif isinstance(subject, (graphviz.Digraph, graphviz.Graph, graphviz.Source)):
        picture = Picture(subject, None, steps, timeout)
    elif _is_report(subject) and subject.finding:
        picture = Picture(chain_dot(subject, rankdir), None, steps, timeout)
    else:
        scene = _scene(subject, depth, focus, full)
        picture = Picture(_graph(scene, rankdir), scene, steps, timeout)
    if path is not None:
        picture.save(path)
    return picture


def draw_dot(root: Any, format: str = "svg", rankdir: str = "LR") -> Digraph:
    """micrograd's way to draw a graph. It needs no `dot` binary to render or display."""
    graph = _graph(Scene(root), rankdir)
    graph.format = format
    return graph


def format_of(path: PathLike) -> str:
    suffix = Path(path).suffix[1:].lower()
    if suffix not in FORMATS:
        raise ValueError(
            f"cannot tell the format of {str(path)!r}: end it in .{', .'.join(FORMATS)}"
        )
    return suffix


def _is_report(subject: Any) -> bool:
    check = sys.modules.get("nodegrad.check")  # no report exists unless it is loaded
    return check is not None and isinstance(subject, check.Report)


def _scene(subject: Any, depth: int | None, focus: Any, full: bool) -> Scene:
    if is_node(subject):
        return Scene(subject, None, depth, focus, full)
    if not _is_report(subject):
        raise TypeError(f"draw takes one Value, a report or a model, not {type(subject).__name__}")
    if subject.root is None:
        raise ValueError("this report has no graph to draw, and no faulty line: print it instead")
    return Scene(subject.root, subject, depth, focus, full)


def _graph(scene: Scene, rankdir: str) -> Digraph:
    if rankdir not in ("LR", "TB", "RL", "BT"):
        raise ValueError(f"rankdir is LR, TB, RL or BT, not {rankdir!r}")
    return to_dot(scene, scene.grads if scene.has_grads else None, rankdir)


class Picture:
    """A drawing as of the call to `draw`. It shows itself in a notebook."""

    def __init__(self, graph: Any, scene: Scene | None, steps: bool, timeout: float) -> None:
        self.source: str = graph.source
        self.path: Path | None = None
        self._engine, self._rankdir = graph.engine, getattr(graph, "graph_attr", {}).get("rankdir")
        self._scene, self._steps, self._timeout = scene, steps, timeout

    @cached_property
    def svg(self) -> str:
        return self._svg_of(self.source)

    @cached_property
    def html(self) -> str:
        """The step-through page."""
        return page.html(*deepcopy(self._story))

    def save(self, path: PathLike) -> Path:
        """Write exactly this file. If drawing fails, a file already there is left as it was."""
        format = format_of(path)
        if format in ("png", "pdf"):
            source = self._at_print_size() if format == "png" else self.source
            content = lay_out(source, format, self._engine, self._timeout)
        else:
            content = getattr(self, "source" if format == "dot" else format).encode()
        self.path = write_whole(path, content)
        return self.path

    def save_frames(self, folder: PathLike) -> list[Path]:
        """Write the page's steps for slides, as step-000.svg, step-001.svg and so on."""
        frames = enumerate(page.frames(*deepcopy(self._story)))
        return [write_whole(Path(folder, f"step-{k:03}.svg"), text.encode()) for k, text in frames]

    def _at_print_size(self) -> str:
        inches = _MOST_PIXELS // 144
        return f'{self.source.rstrip()[:-1]}graph [dpi=144 size="{inches},{inches}"]}}'

    def _svg_of(self, source: str) -> str:
        scene = self._scene
        tooltips = {f"n{b}": scene.details(b) for b in range(len(scene.boxes))} if scene else {}
        return svg.finish(lay_out(source, "svg", self._engine, self._timeout), tooltips)

    @cached_property
    def _story(self) -> tuple[Element, list[Step]]:
        if self._scene is None:
            raise ValueError("only a graph has steps: draw the model's loss to step through it")
        scene = self._scene.without_report()
        story = Story(scene)
        source = to_dot(scene, story.final, self._rankdir or "LR").source
        return svg.parse(self._svg_of(source)), story.steps

    def _repr_svg_(self) -> str | None:
        return None if self._steps else self.svg

    def _repr_html_(self) -> str | None:
        if not self._steps:
            return None
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" '
            'style="width:100%;height:560px;border:1px solid #D1D5DB"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Picture at {self.path}>" if self.path else "<Picture: save(path) writes it>"
