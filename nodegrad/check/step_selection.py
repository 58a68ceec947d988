"""Choosing ladders: a short one that settles most slopes, and a long one for the rest."""

from __future__ import annotations

import numpy as np

from nodegrad.check.finite_differences import EPS, SHORT, Array, Evaluate, Ladder, Slopes

# Two numbers agree if they differ by the measurement's bound plus this share of their size.
RELATIVE = 1e-7
_CELLS = 200_000  # rungs × lanes in one ladder, which keeps its arrays in the cache


def measure(
    evaluate: Evaluate, x: Array, scale: Array, claims: Array, one_op: bool = True
) -> Slopes:
    """The slope at `x` in each lane. `scale` is the size of the numbers that `x` is used with.

    `claims` never enter a measurement. They only earn one that disagrees a second, closer look.
    """
    found = Slopes.unknown(len(x))
    settled = np.zeros(len(x), dtype=bool)
    tight = 1e-8 if one_op else 1e-5  # a whole function is dear to run, and rounds more
    scale = np.maximum(scale, 1.0)
    with np.errstate(all="ignore"):
        for lanes in _batches(np.arange(len(x)), SHORT):
            ladder = Ladder(evaluate, lanes, x[lanes], scale[lanes] * 2.0**-13, SHORT)
            quick = ladder.read()
            found.put(lanes, quick)
            is_tight = ladder.level | (quick.bound <= tight * abs(quick.slope))
            settled[lanes] = is_tight & ~quick.kink & agree(claims[lanes], quick.slope, quick.bound)

        # The long ladder starts at the last digit of x and ends far above its neighbours.
        lowest = 2 * np.spacing(np.where(x == 0, 2.0**-40, abs(x)))
        rungs = np.log2(scale) - np.log2(lowest) + 12
        rungs = np.where(np.isfinite(x) & ~settled, np.ceil(rungs / 32) * 32, 0)
        for count in sorted(set(rungs.tolist()) - {0}):
            for lanes in _batches(np.flatnonzero(rungs == count), int(count)):
                ladder = Ladder(
                    _within(evaluate, scale), lanes, x[lanes], lowest[lanes], int(count)
                )
                found.put(lanes, _read_long(evaluate, lanes, x[lanes], ladder, one_op))
    return found


def agree(claim: Array, slope: Array, bound: Array) -> Array:
    near = np.isfinite(slope) & (abs(claim - slope) <= bound + RELATIVE * abs(slope))
    return np.asarray(near | (claim == slope))


def absurd_at_kink(claim: Array, left: Array, right: Array) -> Array:
    """Conventions at several kinks can add up to a slope outside both sides, but not this far."""
    return np.asarray(~(abs(claim) <= 20 * np.maximum(abs(left), abs(right))))


def _batches(lanes: Array, rungs: int) -> list[Array]:
    size = max(1, _CELLS // rungs)
    return [lanes[start : start + size] for start in range(0, len(lanes), size)]


def _within(evaluate: Evaluate, scale: Array) -> Evaluate:
    """Lanes share a count of rungs, so spare the function those that one of them overshoots."""

    def bounded(lanes: Array, points: Array) -> Array:
        return evaluate(lanes, np.where(abs(points) <= scale[lanes] * 2.0**13, points, np.nan))

    return bounded


def _read_long(evaluate: Evaluate, lanes: Array, x: Array, ladder: Ladder, smooth: bool) -> Slopes:
    found = ladder.read(_hidden_noise(evaluate, lanes, x, ladder), smooth)
    # The flat side of a ReLU is level too, and has no kink however close by the next one is.
    flat_side = np.minimum(abs(found.left), abs(found.right)) <= found.bound
    if (level := found.kink & ladder.level & flat_side).any():
        found.put(level, ladder.read(0.0, smooth).take(level))
    return found


def _hidden_noise(evaluate: Evaluate, lanes: Array, x: Array, ladder: Ladder) -> Array:
    """The rounding that a formula hides when it loses digits, as log(1 + exp(x)) does at -15.

    Such a function is a staircase, whose treads would pass for its slope. So wherever the ladder
    had to stop, look at what stopped it. A small jump is rounding: allow for it and climb on.
    """
    sizes = abs(ladder.changes)
    smallest = np.where(sizes > 0, sizes, np.inf).min(axis=(0, 1))
    noise = np.where(ladder.level, np.minimum(smallest, EPS), 0.0)
    plausible = 5e-4 + 1e-6 * abs(ladder.centre)  # anything larger is a true step, as in floor

    unsure = np.arange(len(lanes))
    for _ in range(4):
        before = noise.copy()
        stops = np.where(ladder.exists, ladder.one_sided(noise)[2], len(ladder.steps) - 5)[
            :, unsure
        ]
        direction = np.where(stops[0] < stops[1], -1, 1)
        width = direction * ladder.steps[stops.min(axis=0) + 4, unsure]
        jump = _jump(evaluate, lanes[unsure], x[unsure], width)
        noise[unsure] = np.maximum(noise[unsure], np.where(jump < plausible[unsure], jump, 0))
        unsure = np.flatnonzero(noise > 2 * np.maximum(before, EPS * abs(ladder.centre)))
        if not len(unsure):
            break
    return noise


def _jump(evaluate: Evaluate, lanes: Array, start: Array, width: Array) -> Array:
    """The size of a break in the function between `start` and `start + width`, or 0.

    We zoom in on the roughest spot. Curves and kinks fade as we do, and a break does not.
    """
    grain = np.spacing(abs(start) + abs(width))
    start = np.round(start / grain) * grain
    roughness = []
    for _ in range(7):
        spacing = np.sign(width) * np.maximum(np.round(abs(width) / 12 / grain), 1) * grain
        values = evaluate(lanes, start + np.arange(13)[:, None] * spacing)
        bumps = np.nan_to_num(abs(np.diff(values, 4, axis=0)), posinf=0)
        bumps[bumps <= 8 * EPS * abs(values[2:-2])] = 0  # the result's own rounding is known
        roughness.append(bumps.max(axis=0))
        start, width = start + bumps.argmax(axis=0) * spacing, 4 * spacing
    last = np.maximum(roughness[-1], roughness[-2] / 3)
    return np.asarray(np.where(last > roughness[-4] / 5, last / 2, 0.0))
