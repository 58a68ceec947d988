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
