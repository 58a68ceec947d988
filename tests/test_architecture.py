"""Imports point one way, and adding an op is one edit."""

import ast
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import nodegrad
from nodegrad.engine.node import Node

PACKAGE = Path(nodegrad.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}
CORE = {"engine", "graph", "arrays"}
MAY_USE = {
    "support": set(),
    "engine": set(),
    "graph": {"engine"},
    "arrays": {"engine"},
    "check": CORE,
    "compiler": CORE,
    "nn": {*CORE, "compiler"},
    "viz": {*CORE, "check", "compiler", "nn"},
    "derivatives": {*CORE, "compiler"},
    "decorator": {*CORE, "compiler"},
    "testing": {*CORE, "check", "viz"},
    "migrations": CORE,
    "expression": {"engine"},
    "cli": {"expression", "check", "viz"},
    "__main__": {"cli"},
}


def tree(module):
    return ast.walk(ast.parse(FILES[module].read_text("utf-8")))


def imports(module):
    """The modules of ours that one imports anywhere, in functions and for type checkers too."""
    for node in tree(module):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            assert not getattr(node, "level", 0), "relative imports would slip past this test"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                found = name if name in FILES else name.rpartition(".")[0]
                if found in FILES and name != "nodegrad.__version__":
                    yield found


@pytest.mark.parametrize("module", sorted(FILES.keys() - {"nodegrad"}))
def test_imports_point_one_way(module):
    part = module.split(".")[1]
    assert {f"{name}.".split(".")[1] for name in imports(module)} <= {
        part,
        "support",
        *MAY_USE[part],
    }


def test_no_files_import_each_other_in_a_circle():
    TopologicalSorter({module: set(imports(module)) for module in FILES}).prepare()


def test_only_the_engine_and_the_tape_know_a_nodes_fields():
    private = {name for name in vars(Node) if name[0] == "_" and name[1] != "_"} | {"_op", "_prev"}
    for module in FILES:
        if not module.startswith(
            ("nodegrad.engine", "nodegrad.graph.tape", "nodegrad.graph.foreign")
        ):
            words = {getattr(node, "attr", getattr(node, "value", None)) for node in tree(module)}
            assert not words & private, module


NEW_OP = 'op("root3", lambda m, x: m.cbrt(x), lambda m, x: m.cbrt(x) ** -2 / 3)\n'
USES = """
import nodegrad as ng, pytest
from nodegrad import cli, nn
assert ng.Value(8).root3().data == pytest.approx(2) and ng.check_op(ng.root3)
assert ng.hessian(ng.root3)(1.0) == ng.hessian(ng.root3, jit=True)(1.0) == pytest.approx(-2 / 9)
assert nn.fit(nn.MLP(1, [2, 1], "root3"), [1, 2], [1, 2], epochs=1, jit=True).compiled
assert cli.main(["root3(x)", "x=8", "-o", "graph.html"]) == 0
"""


def test_one_line_in_the_table_adds_an_op_everywhere(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "nodegrad")
    with (tmp_path / "nodegrad/engine/ops.py").open("a") as table:
        table.write(NEW_OP)
    subprocess.run([sys.executable, "-c", USES], cwd=tmp_path, check=True)
    assert "root3" in (tmp_path / "graph.html").read_text("utf-8")
