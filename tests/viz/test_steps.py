"""What the steps say, and the frames that show them."""

import math
import random
import re
from statistics import NormalDist

import mpmath
import pytest
from micrograd import engine as micrograd
from reference import OPS, points, random_graph

import nodegrad as ng
from nodegrad import Value as V
from nodegrad.engine.ops import DOT
from nodegrad.viz.scene import Scene, View
from nodegrad.viz.steps.story import Story


def story_of(root, **view):
    return Story(Scene([root], None, View(**view)).as_it_ran(), may_be_live=False)


def lines(root):
    story = story_of(root)
    return [line.render(story.ledger.numbers) for step in story.steps for line in step.lines]


def as_python(mathematics):
    text = re.sub(r"(\w+)²\((\w)\)", r"\1(\2)²", mathematics)
    spellings = {"−": "-", "·": "*", "×": "*", "÷": "/", "²": "**2", "^": "**", "√": "sqrt"}
    spellings |= {
        "ψ": "psi",
        "′": "1",
        "[": "(",
        "]": ")",
        "=": "==",
        "≤": "<=",
        "≥": ">=",
        "≠": "!=",
    }
    return text.translate(str.maketrans(spellings))


NOTATION = vars(math) | {"Φ": NormalDist().cdf, "φ": NormalDist().pdf, "π": math.pi, "ties": 1}
NOTATION |= {"psi": mpmath.digamma, "psi1": lambda x: mpmath.psi(1, x)}
NOTATION |= {"σ": lambda x: 1 / (1 + math.exp(-x)), "sign": lambda x: math.copysign(1, x)}


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_each_written_rule_is_the_ops_slope(op):
    for point in points(op, (0.3, 0.7, 1.9)):
        rules, names = op.written.split("; "), NOTATION | {"r": op.value(point)}
        for k, slope in enumerate(op.float_partials(point, point)[: 2 if op is DOT else None]):
            inputs = (point[k], point[1 - k]) if op.gradient else point
            rule = as_python(rules[0 if op.gradient else k])
            assert eval(rule, names | dict(zip("xyz", inputs, strict=False))) == pytest.approx(
                slope
            )


def test_a_backward_step_reads_as_on_a_blackboard():
    z = V(0.5, label="z")
    a = z.tanh()
    a.label = "a"
    said = lines(a * 3)
    assert "∂L/∂z = ∂L/∂a · ∂a/∂z = ∂L/∂a · (1 − tanh²(z)) = 3 × 0.786 = 2.36" in said
    assert "    running sum: 0 + 2.36 = 2.36" in said and z.grad == 0


def awkward_sums():
    x = V(3.0)
    yield (x * x + x) * x.sin()
    yield V(1000.25) - V(999.75)
    for seed in range(10):
        rng = random.Random(seed)
        yield random_graph(rng, [V(rng.uniform(-2, 2)) for _ in range(3)], 15)


@pytest.mark.parametrize("root", list(awkward_sums()))
def test_every_line_adds_up_as_it_is_shown(root):
    sums = re.findall(r"[=:] ([\d.e ()−+×÷]+) = ([\d.e−]+)$", "\n".join(lines(root)), re.MULTILINE)
    assert sums
    for left, right in sums:
        assert eval(as_python(left)) == pytest.approx(eval(as_python(right)), rel=6e-3)


def test_the_steps_tell_one_pass_whatever_the_nodes_hold():
    x = V(3.0, label="x")
    y = x * x + x
    fresh = lines(y)
    y.backward()
    y.backward()
    assert lines(y) == [*fresh, "That is one pass. Your nodes’ .grad held other numbers."]
    x.data -= 1
    assert "multiply#1 = 3 × 3 = 9" in lines(y) and "Some have changed" in lines(y)[1]


def test_a_closure_that_overwrites_is_told_as_it_ran():
    x = V(3.0, label="x")
    double = V(6.0, (x,), "double")
    double._backward = lambda: setattr(x, "grad", 2 * double.grad)
    assert "Its closure takes ∂L/∂x from 1 to 2" in lines(double + x)


def test_someone_elses_rules_are_told_as_they_ran():
    class Overwriting(micrograd.Value):
        def double(self):
            out = Overwriting(2 * self.data, (self,), "double")
            out._backward = lambda: setattr(self, "grad", 2 * out.grad)
            return out

    x = Overwriting(3.0)
    root = x.double() + x
    assert "Its closure takes ∂L/∂leaf#0 from 1 to 2" in lines(root)
    assert "multiply#1 = 3 × 3 = 9" in lines(x * x) and ng.draw(x * x, quiz=True).html
    with pytest.raises(ValueError, match="cannot set a quiz"):
        ng.draw(root, quiz=True).html  # noqa: B018


def test_names_in_a_formula_cannot_be_misread():
    said = "\n".join(lines(V(2.0, label="L") / V(4.0, label="a+b") + V(1.0, label="L")))
    assert "∂J/∂L#0 = " in said and "1 / (a+b) = " in said


def test_a_picture_with_hidden_parts_plays_in_order():
    chain = [V(0.5)]
    for _ in range(30):
        chain.append(chain[-1].sin() + chain[0])
    story = story_of(chain[-1], focus=chain[15])
    for i, inputs in enumerate(story.tape.inputs):
        assert all(story.computed[j] <= story.computed[i] for j in inputs)
        assert all(story.reached[j] >= story.reached[i] for j in inputs)


def test_frames_never_mix_and_delete_nothing_else(tmp_path):
    x = V(3.0, label="x")
    (tmp_path / "notes.svg").write_text("mine")
    assert len(ng.draw(x * x + x).save_frames(tmp_path)) == 7
    frames = ng.draw(-x).save_frames(tmp_path)
    assert sorted(tmp_path.iterdir()) == [tmp_path / "notes.svg", *frames] and len(frames) == 5
    (tmp_path / "step-009.svg").write_text("mine")
    with pytest.raises(FileExistsError, match="step-009"):
        ng.draw(-x).save_frames(tmp_path)


def test_a_failed_reports_frames_end_at_the_culprit(tmp_path):
    bad = ng.define_op("bad", math.sin, math.sin)
    frames = ng.draw(ng.gradcheck(lambda x: bad(x * 2) + 1, 0.3)).save_frames(tmp_path)
    last = frames[-1].read_text("utf-8")
    assert "The error comes in at bad#2" in last and "Every node now" not in last


def test_a_deck_has_a_page_for_each_step(tmp_path):
    x = V(3.0, label='#read("x") $ <b>')
    (deck,) = ng.draw(x * x + x).save_frames(tmp_path / "deck.pdf")
    assert re.search(rb"/Count 7\b", deck.read_bytes())
