"""A scene as DOT: cards for nodes, circles for ops, and arrows for the gradient's way back."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import graphviz

from nodegrad.support.words import plural
from nodegrad.viz import style
from nodegrad.viz.digraph import Digraph
from nodegrad.viz.rows import rows_for_a_slide
from nodegrad.viz.scene import Link, Scene
from nodegrad.viz.style import dot_label, number

_BLANK = "______"
_VERDICT_COLOURS = {"ok": style.GREEN, "wrong": style.ALARM, "kink": style.YELLOW}


def to_dot(scene: Scene, grads: Sequence[float] | None, legend: bool = True) -> Digraph:
    """Box b is the node `n{b}`, its op circle `o{b}`, and link k the edge `e{k}`.

    With no `grads`, the gradients are left out.
    """
    lines = _legend(scene, grads) if legend else []
    graph = style.blank_graph(lines, rankdir=scene.view.rankdir, ranksep="0.25", nodesep="0.25")
    if not scene.detailed:
        # Placing nodes takes long where one is used often, and a rough placing reads as well.
        graph.attr(ranksep="0.35", nslimit="0.2" if len(scene.boxes) > 60 else "5")
    if len(scene.links) > 600:
        graph.attr(splines="line", mclimit="0.2", nslimit="0.05", nslimit1="0.2")
        graph.node_attr["style"] = "filled"  # at this size, nobody sees the corners
    graph.node_attr["width"] = "1.15"
    scale = style.largest(grads or ())
    for b in range(len(scene.boxes)):
        _add_box(graph, scene, b, grads, scale)
    _add_frames(graph, scene, range(len(scene.boxes)), 0, count())
    flows = [scene.flow(link, grads) if grads else 0.0 for link in scene.links]
    widest, rows = style.largest(flows), rows_for_a_slide(scene)
    for k, link in enumerate(scene.links):
        look = arrow_look(flows[k], widest) if scene.report is None else {}
        if link.source is not None and rows[link.source] != rows[link.target]:
            look |= {"constraint": "false"}
        _add_link(graph, scene, k, link, look)
    return graph


def has_circle(scene: Scene, b: int) -> bool:
    box = scene.boxes[b]
    is_result = scene.tape.ops[box.members[0]] is not None
    return scene.detailed and is_result and not box.title and not box.weights


def weight_words(scene: Scene, i: int, position: int) -> tuple[int, str, str]:
    """A weight on its sum's card: its node, and the words before and after its number."""
    inputs, half = scene.tape.inputs[i], len(scene.tape.inputs[i]) // 2
    weight = inputs[position]
    assert weight is not None
    if position >= half:
        return weight, f"+ ({scene.value_prefix(weight)}", ")"
    j = inputs[position + half]
    weighed = scene.label(j) if j is not None else ""
    weighed = weighed or number(scene.tape.operands[i][position + half])
    return weight, f"{'+ ' * (position > 0)}({scene.value_prefix(weight)}", f") × {weighed}"


def _grad_text(scene: Scene, nodes: Sequence[int], grads: Sequence[float] | None) -> str:
    if scene.view.show == "values":
        return f"grad {_BLANK}"
    if not grads:
        return ""
    if len(nodes) > 1:
        return f"|grad| ≤ {number(max(abs(grads[i]) for i in nodes))}"
    return f"grad {number(grads[nodes[0]], signed=True)}"


def _add_frames(
    graph: Digraph, scene: Scene, boxes: Iterable[int], depth: int, numbers: Iterator[int]
) -> None:
    inner: dict[str, list[int]] = defaultdict(list)
    for b in boxes:
        if len(frame := scene.boxes[b].frame) > depth:
            inner[frame[depth]].append(b)
    for name, members in inner.items():
        look = {"style": "rounded,dashed", "color": style.GREY, "fontsize": "13"}
        cluster = Digraph(f"cluster{next(numbers)}", graph_attr=look)
        cluster.attr(label=dot_label([style.clean(name)]))
        for b in members:
            for part in "no"[: 1 + has_circle(scene, b)]:
                cluster.node(f"{part}{b}")
        _add_frames(cluster, scene, members, depth + 1, numbers)
        graph.subgraph(cluster)


def box_colours(scene: Scene, b: int, grads: Sequence[float], scale: float) -> tuple[str, str]:
    box = scene.boxes[b]
    if box.title:
        return style.PALE, style.DARK
    return style.card_colours(grads[box.members[0]], scale)


def arrow_look(flow: float, widest: float) -> dict[str, str]:
    width = 0.8 + 2 * style.share(flow, widest) ** 2
    return {"color": style.tint(style.sign_colour(flow), 0.8), "penwidth": f"{width:.2f}"}


def _add_box(
    graph: Digraph, scene: Scene, b: int, grads: Sequence[float] | None, scale: float
) -> None:
    box = scene.boxes[b]
    i = box.members[0]
    look: dict[str, str] = {}
    if box.title:
        lines, size = box.title.split("\n"), f"{len(box.members):,}"
        lines += [plural(len(box.members), "node")] * (size not in box.title.split())
        look |= {"shape": "box3d", "style": "filled", "margin": "0.16,0.12"}
    else:
        lines = [scene.value_prefix(i) + number(scene.values[i])]
        if scene.tape.ops[i] and not (scene.detailed or scene.is_partial or box.weights):
            lines.insert(0, scene.op_text(i))
        if i in scene.tape.roots:
            look["penwidth"] = "2.5"
    if scene.report is not None:
        verdict_lines, verdict_look = verdict(scene, b)
        lines, look = lines + verdict_lines, look | verdict_look
    elif grad := _grad_text(scene, box.members, grads):
        lines.append(grad)
    if scene.report is None and grads:
        look["fillcolor"], look["color"] = box_colours(scene, b, grads, scale)
    terms = []
    for j, before, after in (weight_words(scene, i, position) for position in box.weights):
        term = before + number(scene.values[j]) + after
        terms.append(",  ".join(filter(None, [term, _grad_text(scene, [j], grads)])))
    label = graphviz.nohtml(dot_label(terms, "\\l") + dot_label(lines))
    graph.node(f"n{b}", label, id=f"n{b}", **look)
    if has_circle(scene, b):
        _add_circle(graph, scene, b)


def _add_circle(graph: Digraph, scene: Scene, b: int) -> None:
    (i,) = scene.boxes[b].members
    bad_rule = i in scene.culprits and i in scene.rows and scene.rows[i].fault == "rule"
    text, colour = scene.op_text(i), style.ALARM if bad_rule else style.DARK
    look = {"fillcolor": colour, "color": colour, "fontcolor": style.WHITE, "margin": "0.02"}
    look |= {"shape": "circle" if len(text) <= 4 else "ellipse", "width": "0.33", "height": "0.33"}
    if len(scene.tape.inputs[i]) <= 3:  # a long sum has no order that is worth crossings
        look["ordering"] = "in"
    if len(text) <= 2:
        look |= {"fixedsize": "true", "fontsize": "13"}
    else:
        look["fontsize"] = "10.5"
    graph.node(f"o{b}", dot_label([text]), id=f"o{b}", **look)
    graph.edge(f"o{b}", f"n{b}", id=f"r{b}", weight="10")


def _add_link(graph: Digraph, scene: Scene, k: int, link: Link, look: dict[str, str]) -> None:
    i, position = link.uses[0]
    circle = has_circle(scene, link.target)
    target = f"{'o' if circle else 'n'}{link.target}"
    if link.source is None:
        text = dot_label([number(scene.tape.operands[i][position])])
        small = {"fontsize": "10", "height": "0.22", "width": "0.3", "margin": "0.06,0.02"}
        graph.node(f"c{k}", text, id=f"c{k}", fontcolor=style.GREY, color="#D1D5DB", **small)
        graph.edge(f"c{k}", target, id=f"e{k}", color="#B6BBC4")
        return
    if circle:
        slope = _BLANK if scene.view.show == "values" else number(scene.partials(i)[position])
        look = look | {"label": dot_label([f" ∂ {slope} "])}
    if len(scene.tape.inputs[i]) == 1:
        look = look | {"weight": "4"}  # keeps an activation level with its sum
    elif len(scene.tape.consumers[scene.boxes[link.source].members[0]]) < 3:
        look = look | {"weight": "2"}  # so that a much-used node does not pull its users to it
    if scene.boxes[link.target].weights and scene.view.rankdir == "LR":
        look = look | {"headport": "w", "minlen": "2"}
    if scene.detailed and scene.view.rankdir == "LR":
        look = look | {"tailport": "e"}  # a rounded corner would leave a gap
    graph.edge(f"n{link.source}", target, id=f"e{k}", **look)


def verdict(scene: Scene, b: int) -> tuple[list[str], dict[str, str]]:
    """A checked box's last lines, and its look. The words alone tell all that the colours do."""
    box = scene.boxes[b]
    rows = [scene.rows[i] for i in box.members if i in scene.rows]
    culprits = len(scene.culprits.intersection(box.members))
    counts = {
        v: sum(row.verdict == v for row in rows) for v in ("wrong", "unresolved", "kink", "ok")
    }
    worst = next((word for word, n in counts.items() if n), "")
    if box.title:
        lines = [f"{n:,} {v.upper() if v != 'ok' else v}" for v, n in counts.items() if n]
        lines += [f"{culprits:,} CULPRIT{'S' * (culprits > 1)}"] if culprits else []
    elif rows:
        row = rows[0]
        said = {
            "ok": "ok",
            "wrong": f"WRONG, should be {number(row.numeric, signed=True)}",
            "kink": f"KINK, {number(row.left)} or {number(row.right)}",
            "unresolved": "UNRESOLVED",
        }
        given = number(row.analytic, signed=True) if row.analytic == row.analytic else "?"
        lines = [f"grad {given}", said[row.verdict]]
        if culprits:
            lines[1:] = [said[worst]] * (worst != "ok") + ["CULPRIT", *textwrap.wrap(row.note, 30)]
    else:
        lines = ["CULPRIT"] * culprits
    colour = _VERDICT_COLOURS.get(worst, style.GREY)
    look = {"color": colour, "fillcolor": style.tint(colour, 0.12)}
    if worst in ("wrong", "unresolved") and not box.title:
        look |= {"style": "rounded,filled,dashed", "penwidth": "1.8"}
    if culprits:
        look = style.CULPRIT | {"penwidth": "1.5"}
    return lines, look


def _legend(scene: Scene, grads: Sequence[float] | None) -> list[str]:
    if scene.report is not None:
        lines = [scene.report.headline]
        for remark in scene.report.remarks[:2]:
            lines += textwrap.wrap(remark, 110, max_lines=4)
    elif scene.view.show == "values":
        lines = ["Fill in the blanks, starting from the result."]
    elif grads:
        lines = ["Orange: positive gradient.  Blue: negative.  Darker fill, thicker edge: larger."]
    else:
        lines = ["No backward pass yet, so no gradients."]
    if scene.detailed and scene.links:
        lines.append("∂ is the local derivative: the result’s grad × ∂ flows back along that edge.")
    if scene.is_partial:
        lines.append("Only labelled nodes are shown. An arrow stands for all paths between two.")
    if scene.hidden:
        lines.append(
            f"{scene.hidden:,} of {len(scene.tape):,} nodes are folded into the square boxes."
        )
    return lines
