"""The examples in the docs run, and give what the docs say."""

import doctest
import importlib
import re
import runpy
import shlex
import textwrap
from pathlib import Path

import nbformat
import pytest
from matplotlib import pyplot
from nbclient import NotebookClient

from nodegrad import cli
from nodegrad.engine.op import TABLE

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path, monkeypatch, capsys):
    """Blocks marked `py` are fragments, or need PyTorch, and are not run.

    A block that starts with a file's name is run from that file.
    """
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "example"}
    for kind, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if kind == "python":
            if saved := re.match(r"# (\w+\.py)\n", code):
                (tmp_path / saved[1]).write_text(code, "utf-8")
            capsys.readouterr()
            exec(compile(code, tmp_path / saved[1] if saved else page, "exec"), names)
        elif kind == "output":
            printed = capsys.readouterr().out
            assert doctest.OutputChecker().check_output(code, printed, doctest.ELLIPSIS), printed
        elif kind == "pycon":
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert not runner.run(test, clear_globs=False).failed
            names = test.globs
        for command in re.findall(r"^nodegrad (.*)", code, re.MULTILINE):
            assert cli.main(shlex.split(command)) == 0
    pyplot.close("all")
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists()


def test_the_derivation_quotes_the_source_as_it_is():
    page = (ROOT / "docs/backpropagation.md").read_text("utf-8")
    quotations = re.findall(r"^```py\n# (\S+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert len(quotations) == page.count("```py\n") > 3
    for path, quoted in quotations:
        source = (ROOT / path).read_text("utf-8")
        assert any(textwrap.indent(quoted, " " * width) in source for width in range(0, 20, 4))


@pytest.mark.parametrize("module", ["", ".check", ".nn", ".testing", ".viz"])
def test_the_api_page_lists_every_public_name(module):
    listed = set(re.findall(r"[`.](\w+)", (ROOT / "docs/api.md").read_text("utf-8")))
    listed |= set(TABLE)  # adding an op must stay one edit
    assert set(importlib.import_module(f"nodegrad{module}").__all__) <= listed


def test_the_script_makes_every_picture(tmp_path):
    runpy.run_path(ROOT / "docs/make_pictures.py")["main"](tmp_path)
    drawn = {path.name for path in ROOT.glob("docs/pictures/*.svg")}
    assert {path.name for path in tmp_path.iterdir()} == drawn


def test_the_lesson_shows_pictures_and_reports_inline(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(ROOT / "demos/lesson.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    pages = "".join(data.get("text/html", "") for data in shown)
    assert sum("image/svg+xml" in data for data in shown) >= 3
    assert sum("image/png" in data for data in shown) >= 2
    assert "<iframe" in pages and "check passed" in pages and "CULPRIT" in pages
    assert "MyValue.__mul__" in pages and ":12: dz = da" in shown[-1]["image/svg+xml"]
