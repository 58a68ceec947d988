"""Chaining the measured local slopes into a gradient for every node, with its error bound.

This is the chain rule written again on purpose: the checker shares none of the engine's.
"""

from __future__ import annotations

import numpy as np

from nodegrad.check.finite_differences import EPS, Array
from nodegrad.check.local_derivatives import Edges
from nodegrad.graph.tape import Tape


class Chained:
    """For each node, what the local measurements say of its gradient.

    left, right: the slopes for a nudge down and up. They differ only behind a kink.
    bent:        the node reaches the root through a kink.
    reach:       the largest nudge that keeps every op downstream close to a polynomial.
    noise:       the rounding error of the root's value.
    """

    def __init__(self, tape: Tape, edges: Edges, leeway: Array) -> None:
        count, measured = len(tape), edges.measured
        left, right, bound = [0.0] * count, [0.0] * count, [0.0] * count
        bent = [False] * count
        reach = [max(abs(value), 1.0) * 2.0**-8 for value in tape.values]
        left[-1] = right[-1] = 1.0
        columns = (measured.left, measured.right, measured.bound + leeway, measured.reach)
        lanes = zip(
            edges.user[::-1], edges.source[::-1], *(c[::-1].tolist() for c in columns), strict=True
        )
        for i, j, down, up, error, limit in lanes:
            steepest = max(abs(down), abs(up))
            if left[i] == right[i] == bound[i] == 0:  # the root does not move with node i
                if steepest > 0:
                    reach[j] = min(reach[j], limit, reach[i] / steepest)
                continue
            if steepest != 0:
                # A negative slope turns a nudge up into a nudge down.
                left[j] += times(down, left[i] if down > 0 else right[i])
                right[j] += times(up, right[i] if up > 0 else left[i])
                bent[j] = bent[j] or bent[i] or down < up or down > up
                limit = min(limit, reach[i] / steepest)
                bound[j] += 5e-324  # the product may underflow
            gradient = max(abs(left[i]), abs(right[i]))
            bound[j] += times(gradient, error) + times(bound[i], steepest + error)
            reach[j] = min(reach[j], limit)

        self.left, self.right, self.bound = np.array(left), np.array(right), np.array(bound)
        self.bound[np.isnan(self.bound)] = np.inf
        self.slope = (self.left + self.right) / 2
        self.bent, self.reach = np.array(bent), np.array(reach)
        self.noise = self._root_noise(tape, edges)

    def _root_noise(self, tape: Tape, edges: Edges) -> float:
        """Every op rounds, and the root feels each rounding times that node's gradient."""
        weight = np.maximum(abs(self.left), abs(self.right))
        values = abs(np.array(tape.values))
        terms = EPS * abs(edges.measured.slope) * values[edges.source] + edges.measured.noise
        felt = np.concatenate([EPS * weight * values, weight[edges.user] * terms])
        return float(felt[np.isfinite(felt)].sum())


def times(a: float, b: float) -> float:
    """A product in which an exact 0 wins over an infinity or an unknown."""
    return a * b if a and b else 0.0
