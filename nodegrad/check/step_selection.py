"""Choosing ladders: a short one that settles most slopes, and a long one for the rest."""

from __future__ import annotations

import numpy as np

from nodegrad.check.finite_differences import EPS, SHORT, Array, Evaluate, Ladder, Slopes
from nodegrad.check.precision import is_deliberate

# Two numbers agree if they differ by the measurement's bound plus this share of their size.
RELATIVE = 1e-7
_CELLS = 200_000  # rungs × lanes in one ladder, which keeps its arrays in the cache


def measure(
    evaluate: Evaluate,
    x: Array,
    scale: Array,
    claims: Array,
    one_op: bool = True,
    floor: float = 0.0,
) -> Slopes:
    """The slope at `x` in each lane. `scale` is the size of the numbers that `x` is used with.

    `claims` never enter a measurement. They only earn one that disagrees a second, closer look.
    `floor` is rounding that the function is known to have, from the type of its result.
    """
    found = Slopes.unknown(len(x))
    settled = np.zeros(len(x), dtype=bool)
    tight = 1e-8 if one_op else 1e-5  # a whole function is dear to run, and rounds more
    scale = np.maximum(scale, 1.0)
    with np.errstate(all="ignore"):
        for lanes in _batches(np.arange(len(x)), SHORT):
            ladder = Ladder(evaluate, lanes, x[lanes], scale[lanes] * 2.0**-13, SHORT)
            quick = ladder.read(floor)
            found.put(lanes, quick)
            is_tight = (ladder.level & (not floor)) | (quick.bound <= tight * abs(quick.slope))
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
                found.put(lanes, _read_long(evaluate, lanes, x[lanes], ladder, one_op, floor))
    return found


def agree(claim: Array, slope: Array, bound: Array) -> Array:
    near = np.isfinite(slope) & (abs(claim - slope) <= bound + RELATIVE * abs(slope))
    return np.asarray(near | (claim == slope))


def near_slopes(claim: Array, left: Array, right: Array, bound: Array, gaps: float = 0.5) -> Array:
    """Whether a claim at a kink lies between the two slopes, give or take some of their gap."""
    room = gaps * abs(left - right) + bound
    low, high = np.minimum(left, right), np.maximum(left, right)
    return np.asarray(~np.isnan(claim) & ~(claim < low - room) & ~(claim > high + room))


def _batches(lanes: Array, rungs: int) -> list[Array]:
    size = max(1, _CELLS // rungs)
    return [lanes[start : start + size] for start in range(0, len(lanes), size)]


def _within(evaluate: Evaluate, scale: Array) -> Evaluate:
    """Lanes share a count of rungs, so spare the function those that one of them overshoots."""

    def bounded(lanes: Array, points: Array) -> Array:
        return evaluate(lanes, np.where(abs(points) <= scale[lanes] * 2.0**13, points, np.nan))

    return bounded


def _read_long(
    evaluate: Evaluate, lanes: Array, x: Array, ladder: Ladder, smooth: bool, floor: float
) -> Slopes:
    found = ladder.read(_hidden_noise(evaluate, lanes, x, ladder, floor), smooth)
    # The flat side of a ReLU is level too, and has no kink however close by the next one is.
    flat_side = np.minimum(abs(found.left), abs(found.right)) <= found.bound
    if (level := found.kink & ladder.level & flat_side).any():
        found.put(level, ladder.read(floor, smooth).take(level))
    return found


def _hidden_noise(
    evaluate: Evaluate, lanes: Array, x: Array, ladder: Ladder, floor: float
) -> Array:
    """The rounding that a formula hides when it loses digits, as log(1 + exp(x)) does at -15.

    Such a function is a staircase, whose treads would pass for its slope. So wherever the ladder
    had to stop, look at what stopped it. A small jump is rounding, unless it is a deliberate
    step: allow for it and climb on.
    """
    sizes = abs(ladder.changes)
    smallest = np.where(sizes > 0, sizes, np.inf).min(axis=(0, 1))
    noise = np.where(ladder.level, np.minimum(smallest, EPS), 0.0) + floor
    plausible = 5e-4 + 4e-3 * abs(ladder.centre) + 30 * floor  # as coarse as float16

    unsure = np.arange(len(lanes))
    for _ in range(4):
        before = noise.copy()
        stops = np.where(ladder.exists, ladder.one_sided(noise)[2], len(ladder.steps) - 5)[
            :, unsure
        ]
        direction = np.where(stops[0] < stops[1], -1, 1)
        width = direction * ladder.steps[stops.min(axis=0) + 4, unsure]
        jump, start, end = _jump(evaluate, lanes[unsure], x[unsure], width)
        # Float64's own rounding needs no second look, and nor does that of a known narrow type.
        least = 1e4 * EPS * (1 + abs(ladder.centre[unsure])) + 30 * floor
        if (k := np.flatnonzero((jump > least) & (abs(width) > 1e4 * EPS * abs(x[unsure])))).size:
            jump[k] *= ~is_deliberate(evaluate, lanes[unsure[k]], start[k], end[k])
        noise[unsure] = np.maximum(noise[unsure], np.where(jump < plausible[unsure], jump, 0))
        unsure = np.flatnonzero(noise > 2 * np.maximum(before, EPS * abs(ladder.centre)))
        if not len(unsure):
            break
    return noise


def _jump(
    evaluate: Evaluate, lanes: Array, start: Array, width: Array
) -> tuple[Array, Array, Array]:
    """The size of a break in the function between `start` and `start + width` or 0, and its ends.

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
    return np.where(last > roughness[-4] / 5, last / 2, 0.0), start, start + width
