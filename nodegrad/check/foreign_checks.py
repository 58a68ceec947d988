"""`gradcheck` on a function of someone else's nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nodegrad.check.array_function import ArrayFunction
from nodegrad.check.claims import Claims
from nodegrad.check.finite_differences import Array, Slopes
from nodegrad.check.layout import Layout
from nodegrad.check.report import Report
from nodegrad.check.tape_checks import check_tape
from nodegrad.graph.foreign import ForeignTape, is_foreign
from nodegrad.graph.names import path_label
from nodegrad.support.atomic import assignment, undoing
from nodegrad.support.nesting import flatten, unflatten


def check_foreign_function(
    f: Callable[..., Any],
    named: Mapping[str, Any],
    claimed: Mapping[Any, Any] | None,
    decimals: int | None,
) -> Report:
    """The function gets fresh leaves in place of its arguments' nodes. Numbers stay numbers."""
    found, structure = flatten(named)
    given = [(path, x) for path, x in found if is_foreign(x)]

    def build(numbers: Array) -> tuple[Any, list[Any]]:
        fresh = {path: type(x)(y) for (path, x), y in zip(given, numbers.tolist(), strict=True)}
        root = f(*unflatten(structure, (fresh.get(path, x) for path, x in found)).values())
        if not is_foreign(root):
            raise TypeError(f"the function must return one node, not {type(root).__name__}")
        return root, list(fresh.values())

    layout = Layout([float(x.data) for _, x in given])
    root, leaves = build(layout.point)
    tape = ForeignTape(root, leaves)
    arguments = [tape.index[leaf] for leaf in leaves]
    for i, ((name, *path), x) in zip(arguments, given, strict=True):
        tape.labels[i] = str(getattr(x, "label", "") or path_label(name, path))

    def by_arguments(claims: Array) -> tuple[Sequence[int], Slopes]:
        function = ArrayFunction(lambda x: build(x)[0].data, layout)
        return arguments, function.slopes(layout.point, np.arange(len(leaves)), claims[arguments])

    # The function may use nodes that the user owns, such as a model's weights.
    made = tape.downstream(arguments)
    older = [node for i, node in enumerate(tape.nodes) if i not in made]
    restore = undoing(older, "grad")
    try:
        assignment(older, "grad", [0.0] * len(older))()
        if claimed is None:
            root.backward()
        with np.errstate(all="ignore"):
            return check_tape(tape, Claims(tape, claimed, decimals), by_arguments=by_arguments)
    finally:
        restore()
