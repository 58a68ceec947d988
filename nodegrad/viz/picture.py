"""`draw`, and the picture that it returns."""

from __future__ import annotations

import base64
import html
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element

import graphviz

from nodegrad.engine import Value
from nodegrad.graph.foreign import is_node
from nodegrad.nn import Module
from nodegrad.support.files import PathLike, write_whole
from nodegrad.viz import svg
from nodegrad.viz.chain import chain_dot
from nodegrad.viz.digraph import Digraph
from nodegrad.viz.graph import to_dot
from nodegrad.viz.layout import TIMEOUT, lay_out
from nodegrad.viz.network import network_dot
from nodegrad.viz.scene import Scene, View
from nodegrad.viz.style import dark_dot

# The steps load NumPy, which a still picture does not need, so they are imported where used.
if TYPE_CHECKING:
    from nodegrad.viz.steps.story import Story

FORMATS = ("svg", "png", "pdf", "dot", "html")
_MOST_PIXELS = 16_000  # along one side of a PNG, well inside what Cairo can make


def draw(
    subject: Any,
    path: PathLike | None = None,
    *,
    depth: int | None = None,
    focus: Any = None,
    full: bool = False,
    show: str = "all",
    theme: str = "light",
    steps: bool = False,
    quiz: bool = False,
    loss: Value | None = None,
    sample: int = 0,
    rankdir: str = "LR",
    timeout: float = TIMEOUT,
) -> Picture:
    """Draw a root node or several, a report, a model or a `graphviz` graph.

    The suffix picks the format. A large graph folds by itself. To choose instead:
    depth:  show the nodes within this many steps of the root, or of the focus
    focus:  a node or label, or a list of them, to centre on
    full:   show every node
    show:   "labelled" for the labelled nodes alone, or "values" for a worksheet

    theme:  "light" or "dark"
    steps:  in a notebook, show the step-through page that the suffix .html writes
    quiz:   the page asks for each gradient before it shows it
    loss:   for a model, show z, a and δ of this loss's sample number `sample`
    """
    if theme not in ("light", "dark"):
        raise ValueError(f'theme is "light" or "dark", not {theme!r}')
    view, scene = View(depth, focus, full, show, rankdir), None
    if isinstance(subject, Module):
        graph = network_dot(subject, loss, sample)
    elif isinstance(subject, (graphviz.Digraph, graphviz.Graph, graphviz.Source)):
        graph = subject
    elif _is_report(subject) and subject.finding:
        graph = chain_dot(subject, rankdir)
    else:
        scene = _scene(subject, view)
        graph = _graph(scene)
    steps |= quiz or (path is not None and format_of(path) == "html")
    picture = Picture(graph, scene, steps, quiz, theme == "dark", timeout)
    if path is not None:
        picture.save(path)
    return picture


def draw_dot(root: Any, format: str = "svg", rankdir: str = "LR") -> Digraph:
    """micrograd's way to draw a graph. It needs no `dot` binary to render or display."""
    graph = _graph(_scene(root, View(rankdir=rankdir)))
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


def _scene(subject: Any, view: View) -> Scene:
    roots = list(subject) if isinstance(subject, (list, tuple)) or hasattr(subject, "flat") else []
    if is_node(subject) or (roots and all(map(is_node, roots))):
        return Scene(roots or [subject], None, view)
    if not _is_report(subject):
        raise TypeError(
            f"draw takes a Value, a list of them, a report or a model, not {type(subject).__name__}"
        )
    if subject.root is None:
        raise ValueError("this report has no graph to draw, and no faulty line: print it instead")
    return Scene([subject.root], subject, view)


def _graph(scene: Scene) -> Digraph:
    return to_dot(scene, scene.grads if scene.has_grads and scene.view.show != "values" else None)


class Picture:
    """A drawing as of the call to `draw`. It shows itself in a notebook."""

    def __init__(
        self, graph: Any, scene: Scene | None, steps: bool, quiz: bool, dark: bool, timeout: float
    ) -> None:
        self.source: str = dark_dot(graph.source) if dark else graph.source
        self.path: Path | None = None
        self._engine, self._scene, self._timeout = graph.engine, scene, timeout
        self._steps, self._quiz, self._dark = steps, quiz, dark

    @cached_property
    def svg(self) -> str:
        scene = self._scene
        tooltips = {f"n{b}": scene.details(b) for b in range(len(scene.boxes))} if scene else {}
        return self._svg_of(self.source, tooltips if scene and scene.view.show != "values" else {})

    @cached_property
    def html(self) -> str:
        """The step-through page."""
        from nodegrad.viz.steps import page

        return page.html(*self._story(is_page=True), self._quiz, self._dark)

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
        """Write the page's steps as step-000.svg and on, or to a name in .pdf as one deck."""
        from nodegrad.viz.steps import frames

        slides = list(frames.frames(*self._story(is_page=False), self._dark))
        if Path(folder).suffix.lower() == ".pdf":
            return [write_whole(folder, frames.as_pdf(slides))]
        return frames.save_numbered(slides, Path(folder).expanduser())

    def _at_print_size(self) -> str:
        inches = _MOST_PIXELS // 144
        return f'{self.source.rstrip()[:-1]}graph [dpi=144 size="{inches},{inches}"]}}'

    def _svg_of(self, source: str, tooltips: Mapping[str, str]) -> str:
        return svg.finish(lay_out(source, "svg", self._engine, self._timeout), tooltips)

    def _story(self, is_page: bool) -> tuple[Element, Story]:
        from nodegrad.viz.steps.story import Story

        if self._scene is None:
            raise ValueError("only a graph has steps: draw the model's loss to step through it")
        if self._scene.view.show == "values":
            raise ValueError("a worksheet has no steps: for a page that asks, pass quiz=True")
        scene = self._scene.as_it_ran()
        story = Story(scene, may_be_live=is_page and not self._quiz)
        if self._quiz and scene.tape.is_foreign and not story.is_by_the_book():
            raise ValueError("your class gives wrong gradients, so it cannot set a quiz: check it")
        # A report's legend would tell the end of the story first.
        source = to_dot(scene, story.final, legend=scene.report is None).source
        return svg.parse(self._svg_of(source, {})), story

    def _repr_svg_(self) -> str:
        return self._still().replace("<svg ", '<svg style="max-width:100%;height:auto" ', 1)

    def _repr_html_(self) -> str | None:
        """A notebook that is not trusted drops the frame, which uncovers the still picture."""
        if not self._steps:
            return None
        still = base64.b64encode(self._still().encode()).decode()
        return (
            '<div style="position:relative;height:620px"><img alt="The graph" '
            f'style="max-width:100%;max-height:100%" src="data:image/svg+xml;base64,{still}">'
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" style="position:'
            'absolute;inset:0;width:100%;height:100%;border:0"></iframe></div>'
        )

    def _still(self) -> str:
        if self._quiz and self._scene:  # which must not give the answers away
            return self._svg_of(to_dot(self._scene, None).source, {})
        return self.svg

    def __repr__(self) -> str:
        return f"<Picture at {self.path}>" if self.path else "<Picture: save(path) writes it>"
