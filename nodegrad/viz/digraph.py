"""The `graphviz` package's `Digraph`, on our way of running Graphviz."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import graphviz

from nodegrad.support.files import PathLike, write_whole
from nodegrad.viz.layout import lay_out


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
