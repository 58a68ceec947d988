import math
import os
import pickle
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import graphviz
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import image
from reference import AWKWARD_LABELS, awkward_graph, elements, textbook_net, texts

import nodegrad as ng
from nodegrad import Value as V
from nodegrad import nn
from nodegrad.viz import LayoutError, draw_dot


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


def test_a_model_that_is_no_stack_of_layers_is_refused():
    class Convolution(nn.Module):
        def __init__(self):
            self.kernels, self.head = [nn.Neuron(2), nn.Neuron(2)], nn.Layer(6, 1)

    with pytest.raises(ValueError, match="draw its loss"):
        ng.draw(Convolution())


def recurrence(steps=6):
    w, u, h = V(0.5, label="w"), V(-0.8, label="u"), V(0.1, label="h0")
    for t in range(1, steps + 1):
        h = (w * h + u * V(t / 3, label=f"x{t}")).tanh()
        h.label = f"h{t}"
    return done(h)


def demo_loss():
    loss = nn.cross_entropy(nn.MLP(4, [3, 3], "tanh", seed=0)([0.3, -1.1, 0.5, 0.25]), 1)
    loss.label = "loss"
    return done(loss)


@pytest.mark.parametrize("build", [recurrence, demo_loss])
@pytest.mark.parametrize(("show", "least"), [("all", 8), ("labelled", 12)])
def test_pictures_fit_a_slide(back_end, build, show, least):
    svg = ng.draw(build(), show=show).svg
    width, height = map(float, ElementTree.fromstring(svg).get("viewBox").split()[2:])
    smallest = min(float(text.get("font-size")) for text in elements(svg, "text"))
    assert smallest * min(1280 / width, 720 / height) >= least


def test_labelled_nodes_alone_and_the_paths_between_them():
    svg = ng.draw(recurrence(3), show="labelled").svg
    assert count(svg, "node") == 9 and count(svg, "edge") == 12  # w, u, h and x lead to each h


def test_folding_keeps_the_labels_that_it_has_room_for():
    shown = {text.partition(" = ")[0] for text in texts(ng.draw(labelled_chain()).svg)}
    assert {f"y{k}" for k in range(20)} <= shown


def labelled_chain():
    y = V(0.5)
    for k in range(20):
        for _ in range(50):
            y = y.sin()
        y.label = f"y{k}"
    return y


def test_a_weighted_sum_lists_each_weight_with_its_input():
    model = textbook_net()
    shown = texts(ng.draw(model([1, 0.5])).svg)
    start = shown.index("(w1[0,0] = 0.5) × 1")
    assert shown[start + 1 : start + 3] == ["+ (w1[0,1] = −0.3) × 0.5", "+ (b1[0] = 0.1)"]
    assert "0.5" not in shown


def grouped(size, name="attention"):
    x = V(0.5, label="x")
    with ng.group(name):
        with ng.group("heads"):
            y = ng.sum([(x * k).sin() for k in range(size)])
        y = y.tanh()
    return done(y * 2)


def test_groups_are_frames_or_named_boxes():
    small, large = ng.draw(grouped(2)).svg, ng.draw(grouped(500)).svg
    assert count(small, "cluster") == 2 and {"attention", "heads"} <= set(texts(small))
    assert {"attention", "heads", "1,001 nodes"} <= set(texts(large))
    assert "heads" in texts(ng.draw(pickle.loads(pickle.dumps(grouped(2)))).svg)


@pytest.mark.parametrize("name", AWKWARD_LABELS[:-2])
def test_a_groups_name_stays_text(name):
    assert name in texts(ng.draw(grouped(2, name)).svg)


def test_a_group_ends_with_its_block_and_does_not_stop_compiling():
    class Grouped(nn.Module):
        def __init__(self):
            self.net = nn.MLP(1, [4, 1], seed=0)

        def __call__(self, x):
            with ng.group("net"):
                return self.net(x)

    assert nn.fit(Grouped(), [0, 1, 2, 3], [1, 0, 1, 0], epochs=20_000).compiled
    with pytest.raises(ZeroDivisionError), ng.group("failed"):
        V(1.0) / 0
    assert count(ng.draw(V(1.0) * 2).svg, "cluster") == 0


def test_several_roots_share_their_nodes():
    x = V(2.0, label="x")
    shown = texts(ng.draw([x.exp(), x * 3]).svg)
    assert shown.count("x = 2") == 1 and {"7.39", "6"} <= set(shown)


def test_a_worksheet_gives_no_gradient_away():
    svg = ng.draw(done(V(1.5, label="x") ** 3), show="values").svg
    assert "6.75" not in svg and "power#1 = 3.38" in texts(svg) and svg.count("______") == 3


def test_the_dark_theme(tmp_path):
    for theme, is_dark in (("light", False), ("dark", True)):
        path = ng.draw(demo_loss(), tmp_path / "graph.png", theme=theme).path
        assert (image.imread(path)[..., :3].mean() < 0.3) == is_dark


def test_softmax_adds_no_leaf():
    logits = [V(1.0), V(2.0)]
    assert set(logits) == {x for x in ng.nodes(ng.softmax(logits)[0]) if not x._prev}


def test_in_a_notebook_a_still_picture_lies_under_the_page():
    picture = ng.draw(recurrence(), steps=True)
    assert picture._repr_html_().index("<img") < picture._repr_html_().index("<iframe")
    assert "max-width:100%" in picture._repr_svg_()


def test_draw_dot(tmp_path, back_end):
    dot = draw_dot(done(V(2.0, label="x") * 3), rankdir="TB")
    assert isinstance(dot, graphviz.Digraph) and dot.format == "svg"
    assert "x = 2" in texts(dot._repr_mimebundle_()["image/svg+xml"])
    assert dot.pipe(format="png").startswith(b"\x89PNG")
    assert Path(dot.render(tmp_path / "gout", cleanup=True)) == tmp_path / "gout.svg"
    assert [path.name for path in tmp_path.iterdir()] == ["gout.svg"]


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
        ng.draw([1.0])
    for wrong in ({"show": "labels"}, {"theme": "black"}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            ng.draw(V(1.0), **wrong)
