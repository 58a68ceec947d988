"""Running Graphviz, with or without a `dot` binary, in a child process with a time limit.

A layout can run for minutes, ignores signals, and can crash. A child keeps all that from the user.
"""

from __future__ import annotations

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

_NO_GRAPHVIZ = 77
_CHILD = f"""
import sys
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


def lay_out(source: str, format: str, engine: str = "dot", timeout: float = TIMEOUT) -> bytes:
    if dot := shutil.which("dot"):
        command = [dot, f"-T{format}", f"-K{engine}"]
    else:  # -P keeps the user's own files from shadowing the child's imports
        command = [sys.executable, "-P", "-c", _CHILD, format, engine]
    environment = {"SOURCE_DATE_EPOCH": "0", **os.environ}  # or a PDF would hold the time of day
    try:
        run = subprocess.run(
            command, input=source.encode(), capture_output=True, timeout=timeout, env=environment
        )
    except subprocess.TimeoutExpired:
        raise LayoutError(
            f"Graphviz did not finish in {timeout:g} s: show less, with depth= or focus=, or "
            "allow more with timeout="
        ) from None
    complaint = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if run.returncode == _NO_GRAPHVIZ:
        raise LayoutError(
            "drawing needs Graphviz: run `sudo apt-get install graphviz`, `brew install graphviz` "
            f"or `winget install graphviz` (pygraphviz did not load: {complaint})"
        )
    if run.returncode or not run.stdout:
        raise LayoutError(f"Graphviz failed with exit code {run.returncode}: {complaint}")
    if format == "pdf":  # older versions ignore the setting above, and write the time as plain text
        return re.sub(rb"(/CreationDate \(D:)\d{14}", rb"\g<1>19700101000000", run.stdout)
    return run.stdout


class Digraph(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that also renders and displays where there is no `dot` binary."""

    def pipe(
        self,
        format: str | None = None,
        renderer: str | None = None,
        formatter: str | None = None,
        *,
        quiet: bool = False,
        engine: str | None = None,
        encoding: str | None = None,
    ) -> Any:
        variant = (format or self.format, renderer or self.renderer, formatter or self.formatter)
        output = lay_out(self.source, ":".join(filter(None, variant)), engine or self.engine)
        return output.decode(self.encoding) if encoding else output

    def render(
        self,
        filename: PathLike | None = None,
        directory: PathLike | None = None,
        view: bool = False,
        cleanup: bool = False,
        format: str | None = None,
        *,
        outfile: PathLike | None = None,
        quiet_view: bool = False,
        **options: Any,
    ) -> str:
        if outfile is not None:
            format = format or Path(outfile).suffix[1:]
            filename = filename or Path(outfile).with_suffix(".gv")
        image = self.pipe(format, **options)
        source_path = self.save(filename, directory=directory)
        path = str(write_whole(outfile or f"{source_path}.{format or self.format}", image))
        if cleanup:
            Path(source_path).unlink()
        if view or quiet_view:
            graphviz.view(path, quiet=quiet_view)
        return path
