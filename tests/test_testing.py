import math
import subprocess
import sys

import pytest

import nodegrad as ng
from nodegrad.testing import assert_gradcheck, assert_grads, assert_op


def test_assert_grads(tmp_path):
    x = ng.Value(3.0, label="x")
    y = x * x * 1e-12
    y.backward()
    assert_grads(y, {"x": 6e-12, y: 1})
    assert_grads(y, {x: 0}, abs=1e-9)
    with pytest.raises(AssertionError, match=r"x +6e-12 +-6e-12"):
        assert_grads(y, {"x": -6e-12}, save=tmp_path / "failed.svg")
    assert "WRONG" in (tmp_path / "failed.svg").read_text("utf-8")
    with pytest.raises(KeyError, match="the labels are 'x'"):
        assert_grads(y, {"y": 1})


def test_assert_gradcheck(tmp_path):
    assert_op(ng.sin)
    with pytest.raises(AssertionError, match="fails at 14 of 14"):
        assert_op(ng.define_op("bad", math.sin, math.sin))
    assert_gradcheck(ng.sin, 1.0, save=tmp_path / "fine.svg")
    with pytest.raises(AssertionError, match="gradient missing"):
        assert_gradcheck(ng.define_op("bad", math.sin, lambda x: 0), 1.0, save=tmp_path / "bad.svg")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.svg"]


def test_pytest_shows_the_users_line_and_the_table(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "from nodegrad.testing import assert_gradcheck\n"
        "def test_it():\n"
        "    assert_gradcheck(lambda x: x * x, 3.0, claimed={'x': -6})\n"
    )
    run = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ">       assert_gradcheck(lambda x" in run.stdout and "sign flipped" in run.stdout
    assert "testing.py" not in run.stdout
