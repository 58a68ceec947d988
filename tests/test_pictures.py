import math
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import graphviz
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import AWKWARD_LABELS, awkward_graph, textbook_net

import nodegrad as ng
from nodegrad import Value as V
from nodegrad import nn
from nodegrad.viz import LayoutError, draw_dot


def elements(svg, tag):
    return list(ElementTree.fromstring(svg).iterfind(f".//{{*}}{tag}"))


def texts(svg):
    return [element.text or "" for element in elements(svg, "text")]


def count(svg, kind):
    return sum(group.get("class") == kind for group in elements(svg, "g"))


def done(root):
    root.backward()
    return root


def chain(length, step=lambda y, x: y * x):
    y = x = V(0.999, label="x")
    for _ in range(length):
        y = step(y, x)
    return y


def test_a_small_graph_shows_values_gradients_and_slopes():
    x = V(3.0, label="x")
    root = x * x + x * 0.25
    assert not any(text.startswith("grad") for text in texts(ng.draw(root).svg))
    svg = ng.draw(done(root)).svg
    shown = [text.strip() for text in texts(svg)]
    assert {"x = 3", "grad +6.25", "×", "+", "0.25", "∂ 0.25"} <= set(shown)
    assert shown.count("∂ 3") == 2 and count(svg, "edge") == 9


@pytest.mark.parametrize(
    ("suffix", "start"),
    [
        ("svg", b"<svg"),
        ("PNG", b"\x89PNG"),
        ("pdf", b"%PDF"),
        ("dot", b"digraph"),
        ("html", b"<!DOC"),
    ],
)
def test_exactly_the_file_named_is_written(tmp_path, back_end, suffix, start):
    path = tmp_path / f"my graph.{suffix}"
    ng.draw(done(V(1.0).tanh()), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes().startswith(start)


def test_labels_show_as_typed(back_end):
    picture = ng.draw(awkward_graph())
    expected = {f"{label} = 1" if label else "1" for label in AWKWARD_LABELS}
    assert expected <= set(texts(picture.svg))
    assert "</svg><script>" not in picture.html


@settings(max_examples=15)
@given(
    st.lists(
        st.text(st.characters() | st.sampled_from('\\"<>&{}|\n\ud800')), min_size=12, max_size=12
    )
)
def test_any_text_stays_text(labels):
    def tags(labels):
        odd = ng.define_op(labels[0] + "padding", abs, abs)
        svg = ng.draw(done(odd(ng.sum([V(1.0, label=label) for label in labels])))).svg
        return sorted(element.tag for element in ElementTree.fromstring(svg).iter())

    assert tags(labels) == tags(["x"] * 12)


def test_the_same_graph_gives_the_same_bytes(tmp_path):
    code = (
        "import sys, nodegrad as ng; m = ng.nn.MLP(2, [3, 1], seed=0)\n"
        "for n in (1, 40):\n"
        "    y = sum(m([k, 1]) ** 2 for k in range(n)); y.backward(); p = ng.draw(y)\n"
        "    sys.stdout.buffer.write((p.svg + p.html).encode())\n"
        "    sys.stdout.buffer.write(p.save(sys.argv[1] + '/g.png').read_bytes())\n"
        "    sys.stdout.buffer.write(p.save(sys.argv[1] + '/g.pdf').read_bytes())"
    )
    code += "; import time; time.sleep(0.5)"  # so that the clock has moved on
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code, tmp_path], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


def network_loss(sizes, samples):
    model = nn.MLP(2, sizes, activation="tanh", seed=0)
    return ng.mean([model([k / 50, 1.0]) ** 2 for k in range(samples)])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: chain(3000), "in a row"),
        (lambda: chain(2000, lambda y, x: (y * x).sin() + y), "hidden, earlier"),
        (lambda: network_loss([16, 16, 1], 30), "16 neurons"),
        (lambda: network_loss([4, 1], 30), "neuron 3"),
        (lambda: ng.sum([V(k).sin().exp() for k in range(1000)]), "alike"),
    ],
)
def test_large_graphs_fold_and_say_so(build, words):
    svg = ng.draw(done(build())).svg
    shown = " ".join(texts(svg))
    assert count(svg, "node") <= 45 and words in shown and "nodes are folded" in shown


def test_depth_focus_and_full():
    root = done(chain(300, lambda y, x: y.sin()))
    middle = ng.nodes(root)[150]
    middle.label = "middle"
    assert "297 nodes" in texts(ng.draw(root, depth=3).svg)
    shown = texts(ng.draw(root, focus="middle", depth=2).svg)
    assert shown.count("148 nodes") == 2 and f"middle = {middle.data:.3g}" in shown
    assert count(ng.draw(root, full=True).svg, "node") == 301
    with pytest.raises(ValueError, match="20,000"):
        ng.draw(chain(20_001, lambda y, x: -y), full=True)
    with pytest.raises(ValueError, match="edges too long"):
        ng.draw(chain(5000), full=True)


@pytest.mark.parametrize("options", [{}, {"depth": 1}, {"focus": "x"}])
def test_a_drawn_report_keeps_its_culprit_in_view(options):
    bad = ng.define_op("bad", math.sin, lambda x: -math.cos(x))(chain(400))
    bad.label = "the one"
    for _ in range(400):
        bad = bad * 1.001
    shown = texts(ng.draw(ng.gradcheck(done(bad)), **options).svg)
    assert shown.count("CULPRIT") == 1 and any(text.startswith("the one = ") for text in shown)
    assert "its rule, sign flipped" in shown


def test_many_culprits_are_counted_in_their_box():
    bad = ng.define_op("bad", math.sin, math.sin)
    report = ng.gradcheck(lambda xs: ng.sum(map(bad, xs)), [0.3] * 500)
    assert "496 CULPRITS" in texts(ng.draw(report).svg)


def test_the_network_view(back_end):
    model = textbook_net()
    shown = texts(ng.draw(model, loss=-model([1, 0.5]).log()).svg)
    assert {"z = −0.211", "a = 0.448", "δ = −0.552", "δ = +0.0172", "−0.6"} <= set(shown)
    assert "391 more" in texts(ng.draw(nn.MLP(400, [25, 10])).svg)
    with pytest.raises(ValueError, match="not computed with this model"):
        ng.draw(model, loss=V(1.0))


def test_draw_dot(tmp_path, back_end):
    dot = draw_dot(done(V(2.0, label="x") * 3), rankdir="TB")
    assert isinstance(dot, graphviz.Digraph) and dot.format == "svg"
    assert "x = 2" in texts(dot._repr_mimebundle_()["image/svg+xml"])
    assert dot.pipe(format="png").startswith(b"\x89PNG")
    assert Path(dot.render(tmp_path / "gout", cleanup=True)) == tmp_path / "gout.svg"
    assert [path.name for path in tmp_path.iterdir()] == ["gout.svg"]


def test_frames_tell_the_chain_rule_in_numbers(tmp_path):
    x = V(3.0, label="x")
    frames = ng.draw(x * x + x).save_frames(tmp_path)
    assert [path.name for path in frames] == [f"step-00{k}.svg" for k in range(7)]
    assert "3 × 3 = 9" in texts(frames[1].read_text("utf-8"))
    said = " ".join(" ".join(texts(frames[5].read_text("utf-8"))).split())
    assert "grad of x: 4 so far + 1 arriving × 3 local = +7" in said
    assert x.grad == 0


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for dot is a shell script")
@pytest.mark.parametrize(
    ("script", "words"), [("kill -SEGV $$", "failed"), ("exec /bin/sleep 60", "did not finish")]
)
def test_a_failed_layout_is_an_error_and_spares_the_old_file(tmp_path, monkeypatch, script, words):
    (tmp_path / "dot").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (old := tmp_path / "graph.svg").write_text("old")
    with pytest.raises(LayoutError, match=words):
        ng.draw(V(1.0), old, timeout=0.3)
    assert old.read_text() == "old"


def test_with_no_graphviz_the_error_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libglib-2.0.so.0 is missing')")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(LayoutError, match=r"apt-get install graphviz.*libglib"):
        ng.draw(V(1.0), tmp_path / "graph.svg")


def test_what_cannot_be_drawn():
    with pytest.raises(ValueError, match=r"\.svg"):
        ng.draw(V(1.0), "graph")
    with pytest.raises(TypeError, match="not list"):
        ng.draw([V(1.0)])
