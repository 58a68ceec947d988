import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodegrad.cli import main
from nodegrad.expression import ExpressionError, build


def test_the_command_prints_each_node_and_draws(tmp_path):
    words = ["tanh(w*x + b)", "w=-3", "x=2", "b=6.9", "-o", "graph.svg"]
    out = subprocess.check_output(
        [sys.executable, "-m", "nodegrad", *words], cwd=tmp_path, text=True
    )
    assert ["w", "-3", f"{2 / math.cosh(0.9) ** 2:.6g}", "ok"] in [
        line.split() for line in out.splitlines()
    ]
    assert "6 ok" in out and "b = 6.9" in (tmp_path / "graph.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("z = 3*x + 1; a = sqrt(z + 2); (a - x)^2", 1),
        ("z = 3*x\r\n  z + 1;", 7),
        ("−x^2 × 3\u00a0+ 1\u200b", -11),
        ("x² · x⁻¹ ÷ 4", 0.5),
        ("x^2\n+ 3*x", 10),
        ("y = x^2  # first\r\n\r\n  - 3*x\r\n  / 2\ny + 1", 2),
        ("x^2 +\n3*x", 10),
        ("max(x\n, 5)", 5),
        ("z = 3*x\n-z", -6),
        ("2^x^3", 256),
        ("f(x) = np.exp(x) / eˣ  # one", 1),
        ("x₁ + ｘ", 7),
        ("max(x, 1, 3) + ln(e) + cos(pi)", 3),
        ("where(x > 1, x, 0)", 2),
        ("+".join(["x"] * 250), 500),
    ],
)
def test_expressions_as_people_type_them(text, value):
    assert build(text, {"x": 2.0, "x1": 5.0}).data == pytest.approx(value)


@pytest.mark.parametrize(
    "words", [["-x^2", "x=3"], ["-x^2", "x", "=", "3,"], ["-h*x", "h=6", "x=−1/2"]]
)
def test_values_as_people_type_them(words, capsys):
    assert main(words) == 0
    assert ["-6", "ok"] in [line.split()[2:] for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["δ × x + y", "δ=1", "x=1"], "column 9: y has no value"),
        (["x^2 + tnah(x)", "x=1"], "column 7: unknown function tnah (or did you mean tan"),
        (["a = x^2; a + * 2", "x=1"], "a + ▶* 2"),
        (["x^2\n3*x", "x=1"], "nothing uses this"),
        (["x^2; x", "x=1"], "nothing uses this"),
        (["x = 2*x\n- x", "x=1"], "may be new or not"),
        (["p = 2*x\nq = 1-p\n-log(p)", "x=1"], "may be new or not"),
        (["2x", "x=1"], "write * between factors"),
        (["1 + log(x)", "x=0"], "column 5: log(0.0)"),
        (["__import__('os').system('true')"], "only numbers"),
        (["x", "x=1,5"], "ambiguous"),
        (["x", "x=abc"], "not a number"),
        (["x", "+", "1"], "in quotes"),
        (["x", "x=1", "-o", "graph.jpg"], ".svg"),
        (["x+" * 6000 + "x"], "longer than 10,000"),
        (["(" * 400 + "1" + ")" * 400], "nested"),
        (["0+" + "-" * 9000 + "1"], "nested"),
        (["1+" * 4000 + "1"], "nested"),
        (["x²^3", "x=2"], "ambiguous"),
        (["sin²(x)", "x=2"], "as in sin(x)^2"),
        (["lambda * x"], "reserved"),
        (["9^9^9^9"], "power"),
        ([" ; "], "empty"),
    ],
)
def test_bad_input_gets_one_line(words, message, capsys):
    assert main(words) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and message in err


def test_what_has_no_part_in_the_result_is_reported(capsys):
    assert main(["a = 2*x; b = x*x; a = b; a + 1", "x=1", "y=2"]) == 0
    assert capsys.readouterr().err == "nodegrad: the result does not use y, a\n"
    assert main(["a = 2*x; b = a*a", "x=1"]) == 0 and not capsys.readouterr().err


PIECES = [*"xy12.e+-*/^()=;,<[]'\\ \n−×²\x00#", "tanh(", "max(", "1e999", "if", "lambda", "True"]


@settings(max_examples=2000)
@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.text())
def test_the_parser_gives_a_result_or_one_line(text):
    try:
        assert math.isfinite(build(text, {"x": 0.5}).data)
    except ExpressionError as error:
        assert len(str(error).splitlines()) == 1
