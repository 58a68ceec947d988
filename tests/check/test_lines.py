"""A failed check of a hand-written backward pass names the faulty line."""

import sys

import nbformat
import numpy as np
import planted
import pytest
from nbclient import NotebookClient

import nodegrad as ng
from nodegrad.testing import assert_layer

PROGRAMS = planted.programs("backprops")


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_right_backward_pass_raises_no_alarm(path, tmp_path):
    report = planted.checked(path.read_text("utf-8"), tmp_path / "right.py")
    assert report and not report.locations


def test_the_right_line_is_first_for_nine_bugs_in_ten_and_always_among_three(tmp_path):
    firsts = []
    for path in PROGRAMS:
        for k, (line, faulty, source) in enumerate(planted.bugs(path)):
            saved = tmp_path / f"{path.stem}_{k}.py"
            report = planted.checked(source, saved)
            assert not report and (str(saved), line) in report.locations[:3], faulty
            firsts.append(report.locations[0][1] == line)
    assert len(firsts) >= 80 and np.mean(firsts) >= 0.9


def forward(x, w):
    z = x @ w
    a = np.maximum(z, 0)
    out = np.tanh(a)
    return out, (x, w, z, out)


def backward_with(slip):
    def backward(dout, cache):
        x, w, z, out = cache
        da = dout * (1 - out**2)
        dz = slip(da * (z > 0), da)
        return dz @ w.T, x.T @ dz

    return backward


def point():
    rng = np.random.default_rng(0)
    return rng.normal(size=(5, 3)), rng.normal(size=(3, 5))


@pytest.mark.parametrize(
    "slip, words",
    [
        (lambda dz, da: -dz, "sign is flipped"),
        (lambda dz, da: dz / 5, "5 times too small"),
        (lambda dz, da: dz.T, "transposed"),
        (lambda dz, da: np.roll(dz, 1, 0), "shifted by one along axis 0"),
        (lambda dz, da: da + 0, "mask is missing"),
    ],
)
def test_the_pattern_is_named(slip, words):
    assert words in " ".join(ng.check_layer(forward, backward_with(slip), *point()).remarks[:3])


def test_a_debuggers_tracer_is_put_back_and_the_inputs_stay():
    def tracer(*_):
        return None

    inputs, before = point(), sys.gettrace()
    sys.settrace(tracer)
    try:
        assert ng.check_layer(forward, backward_with(lambda dz, da: -dz), *inputs).locations
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)
    np.testing.assert_array_equal(inputs[0], point()[0])


def test_the_picture_has_the_chain_and_a_heat_map(tmp_path):
    with pytest.raises(AssertionError, match="first that is wrong"):
        backward = backward_with(lambda dz, da: da + 0)
        assert_layer(forward, backward, *point(), save=tmp_path / "chain.svg")
    picture = (tmp_path / "chain.svg").read_text("utf-8")
    assert "FIRST WRONG" in picture and "inherited" in picture and "the error at" in picture


def test_lines_are_found_in_notebook_cells(tmp_path):
    cells = [
        "import numpy as np, nodegrad as ng",
        "def f(w):\n    h = np.tanh(w)\n    return (h * h).sum()",
        "def g(w):\n    h = np.tanh(w)\n    dh = 2 * h\n    dw = dh * (1 - h)\n    return dw",
        "print(ng.check_gradient(f, g, np.array([0.3, -0.7, 1.1])))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    said = notebook.cells[-1].outputs[-1].text
    assert "`dh` (line 3) is right" in said and ":4: dw = dh * (1 - h)" in said


def test_a_total_that_is_overwritten_with_a_helpers_result():
    def run(w, xs):
        h = np.zeros(3)
        for x in xs:
            h = h + np.sin(w * x)
        return h

    def step_back(dh, w, x):
        return dh * np.cos(w * x) * x

    def back(dh, w, xs):
        dw = np.zeros(3)
        for x in xs:
            share = step_back(dh, w, x)
            dw = share
        return dw

    w, *xs = np.random.default_rng(0).normal(size=(4, 3))
    report = ng.check_layer(lambda w: run(w, xs), lambda dh, w: back(dh, w, xs), w)
    assert "keeps only the last turn" in str(report) and "dw = share" in str(report).split("\n")[2]
