"""Imports point one way, and adding an op is one edit."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nodegrad

PACKAGE = Path(nodegrad.__file__).parent
MAY_USE = {
    "support": set(),
    "engine": set(),
    "check": {"engine"},
    "jit": {"engine"},
    "nn": {"engine", "jit"},
    "viz": {"engine", "check", "nn"},
    "derivatives": {"engine", "jit"},
    "testing": {"engine", "check", "viz"},
    "expression": {"engine"},
    "cli": {"expression", "check", "viz"},
    "__main__": {"cli"},
}


def parts_imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            assert not getattr(node, "level", 0), "relative imports would slip past this test"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, _, rest = (prefix + alias.name).partition(".")
                if top == "nodegrad" and rest != "__version__":
                    yield rest.partition(".")[0]


@pytest.mark.parametrize(
    "path", sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}), ids=lambda p: p.stem
)
def test_imports_point_one_way(path):
    part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    assert set(parts_imported(path)) <= {part, "support", *MAY_USE[part]}


NEW_OP = 'op("cbrt", lambda m, x: m.cbrt(x), lambda m, x: m.cbrt(x) ** -2 / 3)\n'
USES = """
import nodegrad as ng, pytest
from nodegrad import cli, nn
assert ng.Value(8).cbrt().data == pytest.approx(2) and ng.check_op(ng.cbrt)
assert ng.hessian(ng.cbrt)(1.0) == ng.hessian(ng.cbrt, jit=True)(1.0) == pytest.approx(-2 / 9)
assert nn.fit(nn.MLP(1, [2, 1], "cbrt"), [1, 2], [1, 2], epochs=1, jit=True).compiled
assert cli.main(["cbrt(x)", "x=8", "-o", "graph.html"]) == 0
"""


def test_one_line_in_the_table_adds_an_op_everywhere(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "nodegrad")
    with (tmp_path / "nodegrad/engine/ops.py").open("a") as table:
        table.write(NEW_OP)
    subprocess.run([sys.executable, "-c", USES], cwd=tmp_path, check=True)
    assert "cbrt" in (tmp_path / "graph.html").read_text("utf-8")
