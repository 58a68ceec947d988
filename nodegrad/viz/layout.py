"""Running Graphviz, with or without a `dot` binary, in a child process with a time limit.

A layout can run for minutes, ignores signals, and can crash. A child keeps all that from the user.
"""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import graphviz

from nodegrad.support.files import PathLike, write_whole

TIMEOUT = 30.0

# The formats whose letters Graphviz draws itself. An SVG leaves that to its viewer.
_NEEDS_FONTS = re.compile(r"png|pdf|jpe?g|jpe|gif|bmp|tiff?|webp|ico|cairo")
_INSTALL = (
    "run `sudo apt-get install graphviz`, `brew install graphviz` or `winget install graphviz`"
)
_NO_GRAPHVIZ = 77
_CHILD = f"""
import sys
sys.path += sys.argv[3:]
try:
    import pygraphviz
except ImportError as error:
    print(error, file=sys.stderr)
    sys.exit({_NO_GRAPHVIZ})
graph = pygraphviz.AGraph()
graph.from_string(sys.stdin.buffer.read())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog=sys.argv[2]))
"""


class LayoutError(RuntimeError):
    """Graphviz is missing, failed, or ran out of time."""


def lay_out(
    source: str | bytes, format: str, engine: str = "dot", timeout: float = TIMEOUT
) -> bytes:
    output = _run(source.encode() if isinstance(source, str) else source, format, engine, timeout)
    if _NEEDS_FONTS.search(format):
        _require_fonts(frozenset(os.environ.items()))
    if format == "pdf":  # older versions ignore SOURCE_DATE_EPOCH, and write the time as plain text
        return re.sub(rb"(/CreationDate \(D:)\d{14}", rb"\g<1>19700101000000", output)
    return output


def _command(format: str, engine: str) -> list[str]:
    if dot := shutil.which("dot"):
        return [dot, f"-T{format}", f"-K{engine}"]
    # In a frozen app, or a program that embeds Python, sys.executable would start that app again.
    program = Path(sys.executable or "").name.lower()
    if getattr(sys, "frozen", False) or not program.startswith(("python", "pypy")):
        raise LayoutError(
            "a frozen or embedded Python cannot start a second one for pygraphviz, so drawing "
            f"needs `dot` on the PATH: {_INSTALL}"
        )
    # The child looks in our sys.path last, and -P keeps the current folder from coming first,
    # so that it finds what we would find, but the user's own files shadow none of its imports.
    return [sys.executable, "-P", "-c", _CHILD, format, engine, *map(str, sys.path)]


def _run(source: bytes, format: str, engine: str, timeout: float) -> bytes:
    if sys.platform in ("emscripten", "wasi"):
        raise LayoutError(
            f"Graphviz runs in a child process, and Python on {sys.platform} (as in Pyodide) has "
            "none: save as .dot, and lay that out elsewhere"
        )
    command = _command(format, engine)
    environment = {"SOURCE_DATE_EPOCH": "0", **os.environ}  # or a PDF would hold the time of day
    try:
        run = subprocess.run(
            command, input=source, capture_output=True, timeout=timeout, env=environment
        )
    except subprocess.TimeoutExpired:
        raise LayoutError(
            f"Graphviz did not finish in {timeout:g} s: show less, with depth= or focus=, or "
            "allow more with timeout="
        ) from None
    except OSError as error:
        raise LayoutError(f"cannot start a child process for Graphviz: {error}") from error
    complaint = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if run.returncode == _NO_GRAPHVIZ:
        raise LayoutError(
            f"drawing needs Graphviz: {_INSTALL} (pygraphviz did not load: {complaint})"
        )
    if run.returncode or not run.stdout:
        raise LayoutError(f"Graphviz failed with exit code {run.returncode}: {complaint}")
    return run.stdout


@functools.cache
def _require_fonts(environment: object) -> None:
    """With no font, Graphviz reports success and draws every letter as the same box.

    The environment picks the Graphviz and its fonts, so a success is remembered for each one.
    """
    narrow, wide = (
        _run(b"graph { %b [fontname=Arial] }" % letter, "png", "dot", TIMEOUT)
        for letter in (b"i", b"W")
    )
    if narrow == wide:
        raise LayoutError(
            "Graphviz finds no fonts, so every letter would be a box: save as .svg or .html, or "
            "install one, as with `sudo apt-get install fontconfig fonts-liberation`"
        )


class Digraph(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that also renders and displays where there is no `dot` binary.

    Graphviz's warnings are never printed, so `quiet` changes nothing.
    """

    def pipe(
        self,
        format: str | None = None,
        renderer: str | None = None,
        formatter: str | None = None,
        neato_no_op: int | None = None,
        quiet: bool = False,
        *,
        engine: str | None = None,
        encoding: str | None = None,
    ) -> Any:
        variant = ":".join(self._variant(format, renderer, formatter))
        engine = graphviz.Source("", engine=engine or self.engine).engine  # refuses unknown ones
        if neato_no_op and engine == "neato":  # `neato -n` is also an engine, by these names
            engine = "nop" if neato_no_op == 1 else "nop2"
        output = lay_out(self.source.encode(self.encoding), variant, engine)
        return output.decode(encoding) if encoding else output

    def render(
        self,
        filename: PathLike | None = None,
        directory: PathLike | None = None,
        view: bool = False,
        cleanup: bool = False,
        format: str | None = None,
        renderer: str | None = None,
        formatter: str | None = None,
        neato_no_op: int | None = None,
        quiet: bool = False,
        quiet_view: bool = False,
        *,
        outfile: PathLike | None = None,
        engine: str | None = None,
        raise_if_result_exists: bool = False,
        overwrite_source: bool = False,
    ) -> str:
        if raise_if_result_exists and overwrite_source:
            raise ValueError("overwrite_source cannot be combined with raise_if_result_exists")
        if outfile is not None:
            format = format or Path(outfile).suffix[1:]
            if not format:
                raise graphviz.RequiredArgumentError(f"{outfile} has no suffix: give format=")
            filename = filename or Path(outfile).with_suffix(".gv")
            outfile = Path(self.directory if directory is None else "", outfile)
        suffix = ".".join(reversed(self._variant(format, renderer, formatter)))
        source = Path(self.save(filename, directory=directory))
        path = Path(outfile or f"{source}.{suffix}")
        replaces_source = path.resolve() == source.resolve()
        if replaces_source and not overwrite_source:
            raise ValueError(f"{path} is also the source file: pass overwrite_source=True")
        if raise_if_result_exists and path.exists():
            raise graphviz.FileExistsError(f"output file exists: {str(path)!r}")
        path = write_whole(path, self.pipe(format, renderer, formatter, neato_no_op, engine=engine))
        if cleanup and not replaces_source:
            source.unlink()
        if view or quiet_view:
            graphviz.view(path, quiet=quiet_view)
        return str(path)

    def _variant(
        self, format: str | None, renderer: str | None, formatter: str | None
    ) -> list[str]:
        """Such as ["png", "cairo"]. Making a `Source` has `graphviz` refuse unknown names."""
        chosen = graphviz.Source(
            "",
            format=format or self.format,
            renderer=renderer or self.renderer,
            formatter=formatter or self.formatter,
        )
        if chosen.formatter and not chosen.renderer:
            raise graphviz.RequiredArgumentError("formatter given without renderer")
        return [name for name in (chosen.format, chosen.renderer, chosen.formatter) if name]
