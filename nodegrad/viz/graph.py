"""A scene as DOT: cards for nodes, circles for ops, and arrows for the gradient's way back."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from nodegrad.viz import style
from nodegrad.viz.layout import Digraph
from nodegrad.viz.scene import Link, Scene
from nodegrad.viz.style import dot_label, number

_VERDICT_COLOURS = {"ok": style.GREEN, "wrong": style.ALARM, "kink": style.YELLOW}


def to_dot(scene: Scene, grads: Sequence[float] | None, rankdir: str = "LR") -> Digraph:
    """Box b is the node `n{b}`, its op circle `o{b}`, and link k the edge `e{k}`.

    With no `grads`, the gradients are left blank.
    """
    graph = style.blank_graph(
        _legend(scene, grads), rankdir=rankdir, ranksep="0.25", nodesep="0.25"
    )
    if not scene.detailed:
        # Placing nodes takes long where one is used often, and a rough placing reads as well.
        graph.attr(ranksep="0.45", nslimit="0.2" if len(scene.boxes) > 60 else "5")
    if len(scene.links) > 600:
        graph.attr(splines="line", mclimit="0.2", nslimit="0.05", nslimit1="0.2")
        graph.node_attr["style"] = "filled"  # at this size, nobody sees the corners
    graph.node_attr["width"] = "1.15"
    scale = style.largest(grads or ())
    for b in range(len(scene.boxes)):
        _add_box(graph, scene, b, grads, scale)
    flows = [scene.flow(link, grads) if grads else 0.0 for link in scene.links]
    widest = style.largest(flows)
    for k, link in enumerate(scene.links):
        look = arrow_look(flows[k], widest) if scene.report is None else {}
        _add_link(graph, scene, k, link, look)
    return graph


def has_circle(scene: Scene, b: int) -> bool:
    box = scene.boxes[b]
    return scene.detailed and not box.title and scene.tape.ops[box.members[0]] is not None


def grad_text(scene: Scene, b: int, grads: Sequence[float]) -> str:
    box = scene.boxes[b]
    if box.title:
        return f"|grad| ≤ {number(max(abs(grads[i]) for i in box.members))}"
    return f"grad {number(grads[box.members[0]], signed=True)}"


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
        lines, count = box.title.split("\n"), f"{len(box.members):,}"
        lines += [f"{count} nodes"] * (count not in box.title.split())
        look |= {"shape": "box3d", "style": "filled", "margin": "0.16,0.12"}
    else:
        label = scene.label(i)
        lines = [f"{label} = " * bool(label) + number(scene.values[i])]
        if scene.tape.ops[i] and not scene.detailed:
            lines.insert(0, scene.op_text(i))
        if i == len(scene.tape) - 1:
            look["penwidth"] = "2.5"
    if scene.report is not None:
        verdict_lines, verdict_look = _verdict(scene, b)
        lines, look = lines + verdict_lines, look | verdict_look
    elif grads:
        lines.append(grad_text(scene, b, grads))
        look["fillcolor"], look["color"] = box_colours(scene, b, grads, scale)
    graph.node(f"n{b}", dot_label(lines), id=f"n{b}", **look)
    if has_circle(scene, b):
        _add_circle(graph, scene, b)


def _add_circle(graph: Digraph, scene: Scene, b: int) -> None:
    (i,) = scene.boxes[b].members
    bad_rule = i in scene.culprits and i in scene.rows and scene.rows[i].fault == "rule"
    text, colour = scene.op_text(i), style.ALARM if bad_rule else style.DARK
    look = {"fillcolor": colour, "color": colour, "fontcolor": "white", "margin": "0.02"}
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
        look = look | {"label": dot_label([f" ∂ {number(scene.partials(i)[position])} "])}
    if len(scene.tape.inputs[i]) == 1:
        look = look | {"weight": "4"}  # keeps an activation level with its sum
    if scene.detailed and graph.graph_attr["rankdir"] == "LR":
        look = look | {"tailport": "e"}  # a rounded corner would leave a gap
    graph.edge(f"n{link.source}", target, id=f"e{k}", **look)


def _verdict(scene: Scene, b: int) -> tuple[list[str], dict[str, str]]:
    """A checked box's last lines, and its look. The words alone tell all that the colours do."""
    box = scene.boxes[b]
    rows = [scene.rows[i] for i in box.members if i in scene.rows]
    culprits = len(scene.culprits.intersection(box.members))
    counts = {
        v: sum(row.verdict == v for row in rows) for v in ("wrong", "unresolved", "kink", "ok")
    }
    worst = next((verdict for verdict, count in counts.items() if count), "")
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
        lines = [f"grad {number(row.analytic, signed=True)}", said[row.verdict]]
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
    elif grads:
        lines = ["Orange: positive gradient.  Blue: negative.  Darker fill, thicker edge: larger."]
    else:
        lines = ["No backward pass yet, so no gradients."]
    if scene.detailed and scene.links:
        lines.append("∂ is the local derivative: the result’s grad × ∂ flows back along that edge.")
    if scene.hidden:
        lines.append(
            f"{scene.hidden:,} of {len(scene.tape):,} nodes are folded into the square boxes."
        )
    return lines
