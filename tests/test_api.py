"""What editors and type checkers see is what is there."""

import ast
import inspect
import pickle
from pathlib import Path

import pytest

import nodegrad as ng
from nodegrad import Value
from nodegrad.engine import declarations, methods
from nodegrad.engine.op_function import FUNCTIONS
from nodegrad.engine.primitives import ARRAYS, FLOATS, Math


def declared(module):
    tree = ast.parse(inspect.getsource(module))
    return {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_op_is_declared_as_the_table_has_it(name):
    op = FUNCTIONS[name].op
    assert name in declared(declarations) and (name in ng.__all__ or name in ("abs", "round"))
    assert name in declared(methods) or name == "where"
    for function in filter(None, (getattr(ng, name), getattr(Value, name, None))):
        parameters = inspect.signature(function).parameters.values()
        assert len(parameters) == len(op.rules) and function.__doc__
        assert function.__name__ == name and pickle.loads(pickle.dumps(function)) is function
        optional = {p.name: p.default for p in parameters if p.default is not p.empty}
        assert optional.keys() == op.defaults.keys()
        assert all(default in (None, op.defaults[key]) for key, default in optional.items())


def test_nothing_else_is_declared():
    assert {name for name in vars(methods.OpMethods) if name[0] != "_"} <= FUNCTIONS.keys()
    for module in (ng, ng.nn, ng.viz, ng.check, ng.testing):
        assert all(getattr(module, name).__doc__ for name in module.__all__)


@pytest.mark.parametrize("m", [FLOATS, ARRAYS])
def test_each_m_has_what_the_protocol_promises(m):
    assert all(callable(getattr(m, name)) for name in vars(Math) if name[0] != "_")


PROGRAM = """
import nodegrad as ng
from nodegrad import Value, exp, nn
from nodegrad import Valeu  # wrong
x = Value(1.0, label="x")
y: Value = exp(2 * x.tanh() - x**2).clip(max=1) / ng.relu(x)
z: float = ng.exp(1.0) + y.data + y.grad
model = nn.MLP(2, [1])
x.backwards()  # wrong
x.lable = "y"  # wrong
ng.exp(x).tnah()  # wrong
ng.expp(x)  # wrong
x.clip(low=1)  # wrong
nn.Adamm  # wrong
"""


def test_a_type_checker_finds_each_slip_and_nothing_else(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.setenv("MYPYPATH", str(Path(ng.__file__).parent.parent))
    options = ["--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path}"]
    found = mypy.run([*options, "-c", PROGRAM])[0].splitlines()
    lines = {int(line.split(":")[1]) for line in found if ": error:" in line}
    assert lines == {k for k, line in enumerate(PROGRAM.split("\n"), 1) if "# wrong" in line}
