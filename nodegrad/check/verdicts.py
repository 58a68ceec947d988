"""Weighing a node's two measurements: one number for each node, and whether its claim fits."""

from __future__ import annotations

import numpy as np

from nodegrad.check.chain_rule import Chained
from nodegrad.check.claims import Claims
from nodegrad.check.finite_differences import Array, Slopes
from nodegrad.check.step_selection import agree, near_slopes

MARGIN = 10  # end-to-end bounds rest on an estimate of the root's rounding, so we widen them


class Verdicts:
    """Arrays with an entry for each node. `numeric` is NaN where nothing could be measured."""

    def __init__(self, claims: Claims, local: Chained, nudges: Slopes, by_rules: Array) -> None:
        self.bent = local.bent
        far_bound = MARGIN * nudges.bound
        far_kink = abs(nudges.left - nudges.right) > far_bound
        smooth = ~local.bent & ~nudges.kink

        # Chained one-sided slopes miss two inputs of one kink moving together. Nudges see that,
        # so behind a kink they decide, if they are sharp enough to tell.
        gap = np.maximum(abs(local.left - local.right), abs(claims.numbers - local.slope))
        use_far = local.bent & (far_kink | (far_bound < 0.01 * gap))
        use_far |= smooth & (far_bound < local.bound)
        use_far |= np.isnan(local.slope) & np.isfinite(nudges.slope)
        self.numeric = np.where(use_far, nudges.slope, local.slope)
        self.bound = np.where(use_far, far_bound, local.bound)
        self.left = np.where(use_far, nudges.left, local.left)
        self.right = np.where(use_far, nudges.right, local.right)

        fits = agree(claims.numbers, self.numeric, self.bound + claims.slack)
        split = abs(self.left - self.right) > self.bound
        self.kink = np.where(use_far, far_kink, local.bent & (split | ~fits))
        if not claims.stored:  # stored gradients are held to their rules instead
            room = self.bound + claims.slack
            fair = near_slopes(claims.numbers, self.left, self.right, room)
            self.kink &= np.isnan(claims.numbers) | fair | agree(claims.numbers, by_rules, room)
        # Even the looser measurement convicts a claim that lies far outside it.
        far_off = 100 * (far_bound + local.bound) + claims.slack
        refuted = smooth & np.isfinite(nudges.slope) & ~agree(claims.numbers, nudges.slope, far_off)
        self.wrong = ~self.kink & ~np.isnan(self.numeric) & (~fits | refuted)
        self.wrong[claims.unanswered], self.kink[claims.unanswered] = True, False
