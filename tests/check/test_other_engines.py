"""Other people's micrograd-style classes: their graphs, and the classes themselves."""

import ast
import math
import runpy

import planted
import pytest
from micrograd import engine, nn

import nodegrad as ng
from nodegrad.testing import assert_engine, assert_gradcheck, assert_grads

PROGRAMS = planted.programs("engines")
each_class = pytest.mark.parametrize(
    "Value",
    [*(runpy.run_path(str(path), run_name="own")["Value"] for path in PROGRAMS), engine.Value],
    ids=[*(path.stem for path in PROGRAMS), "micrograd"],
)


def with_bug(faulty, tmp_path):
    source = next(s for path in PROGRAMS for _, line, s in planted.bugs(path) if line == faulty)
    (tmp_path / "own.py").write_text(source, "utf-8")
    return runpy.run_path(str(tmp_path / "own.py"), run_name="own")["Value"]


@each_class
def test_a_right_class_passes(Value):
    assert len(assert_engine(Value).rows) > 100


def test_every_bug_is_caught_and_nine_in_ten_in_the_right_function(tmp_path):
    hits = []
    for path in PROGRAMS:
        for k, (line, faulty, source) in enumerate(planted.bugs(path)):
            report = planted.checked(source, tmp_path / f"{path.stem}_{k}.py")
            assert not report, faulty
            functions = [x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.FunctionDef)]
            spans = [range(f.lineno, f.end_lineno + 1) for f in functions]
            hits.append(any(line in span and report.locations[0][1] in span for span in spans))
    assert len(hits) >= 40 and sum(hits) >= 0.9 * len(hits)


def test_a_fault_is_told_with_the_expression_both_numbers_and_the_cause(tmp_path):
    report = ng.check_engine(with_bug("return self + -lhs", tmp_path))
    assert report.culprits == ["__rsub__"]
    words = "`3 - a` at a = 1.7 has the value -1.3, but on floats it is 1.3: its operands are swap"
    assert words in report.remarks[0] and report.remarks[1].endswith("return self + -lhs")


@each_class
def test_a_graph_is_checked_drawn_and_left_as_it_was(Value, tmp_path):
    a, b = Value(1.5), Value(-0.5)
    h = a * b + a
    root = h * h + (a + a) * b
    root.backward()
    assert len(assert_gradcheck(root).rows) == 8
    if Value.__hash__:
        assert_grads(root, {a: 2 * 0.75 * 0.5 - 1, b: 2 * 0.75 * 1.5 + 3})
    assert "grad +5.25" in ng.draw(root, tmp_path / "page.html").svg
    assert "grad +5.25" in ng.viz.draw_dot(root).source and ng.draw(root, focus=h).svg
    assert (a.data, a.grad, root.grad) == (1.5, -0.25, 1.0)
    h.grad += 1
    assert ng.gradcheck(root)[h].culprit and "CULPRIT" in ng.draw(ng.gradcheck(root)).svg


@each_class
def test_a_function_is_rerun_so_that_a_cut_path_shows(Value):
    a, b = Value(2.0), Value(3.0)
    assert ng.gradcheck(lambda a, b: a * b + a, a, b)["a"].numeric == pytest.approx(4)
    report = ng.gradcheck(lambda a, b: a * Value(b.data), a, b)
    assert not report and report["b"].fault == "path" and not a.grad


def test_a_micrograd_network():
    model = nn.MLP(2, [4, 4, 1])
    loss = sum((model([x, 1 - x]) - x) ** 2 for x in (0.3, -0.8, 1.4)) / 3
    loss.backward()
    assert ng.gradcheck(loss) and ng.draw(loss).svg


@pytest.mark.parametrize(
    "faulty, cause",
    [
        ("self.grad += (1 - t) * squashed.grad", "tanh("),
        ("self.grad += s * gated.grad", "swish("),
        ("rhs.grad = self.data * product.grad", "write +="),
        ("self.grad += n * self.data ** (n - 1)", "out.grad"),
    ],
)
def test_the_culprit_in_a_graph_is_named_with_its_closure(faulty, cause, tmp_path):
    Value = with_bug(faulty, tmp_path)
    report = ng.gradcheck(lambda a, b: (a * b).tanh().swish() ** 3 + b, Value(0.4), Value(1.3))
    assert len(report.culprits) == 1 and cause in report.remarks[0]
    path, line = report.locations[0]
    assert path == str(tmp_path / "own.py")
    assert faulty in "".join((tmp_path / "own.py").read_text("utf-8").splitlines()[line : line + 4])


def test_an_op_of_two_inputs_and_a_setting_that_the_table_lacks():
    class Value(engine.Value):
        def blend(self, other, share):
            out = Value(share * self.data + math.sin(other.data), (self, other), "blend")

            def step():
                self.grad += share * out.grad
                other.grad += math.cos(other.data) * out.grad

            out._backward = step
            return out

    root = Value(0.5).blend(Value(2.0), 0.3)
    root.backward()
    assert ng.gradcheck(root)


class Paired:
    """Each input is kept with its slope, and the gradient is handed down by recursion."""

    def __init__(self, data, links=()):
        self.data, self.grad, self.links = data, 0, links

    def __mul__(self, other):
        return Paired(self.data * other.data, [(self, other.data), (other, self.data)])

    def backward(self, grad=1):
        self.grad += grad
        for node, slope in self.links:
            node.backward(grad * slope)


def test_inputs_in_pairs_with_their_slopes():
    a, b = Paired(2.0), Paired(3.0)
    root = a * b * a
    root.backward()
    assert len(assert_gradcheck(root).rows) == 4 and (a.grad, b.grad) == (12, 4)
    with pytest.raises(ValueError, match="has no graph"):
        ng.gradcheck(a)


def test_what_is_no_engine_is_refused():
    with pytest.raises(TypeError, match="takes a class"):
        ng.check_engine(engine.Value(1.0))
