"""Timing two or more contenders side by side, and printing the ratios."""

import gc
import statistics
import time
from collections.abc import Callable


def seconds(*contenders: Callable[[], object], rounds: int = 7, span: float = 0.1) -> list[float]:
    """The median time of one call to each contender. They take turns, so noise hits all alike.

    Garbage collection stays on. A round ends with a collection that is timed too, so that each
    contender pays for its own garbage, less the cost of a collection with nothing to free.
    """
    repeats = []
    for contender in contenders:
        contender()
        repeats.append(max(1, int(span / _timed(contender, 1))))
    gc.collect()
    gc.freeze()  # what the imports left behind is nobody's garbage
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, count, found in zip(contenders, repeats, times, strict=True):
            spent = _timed(contender, count) + _timed(gc.collect, 1) - _timed(gc.collect, 1)
            found.append(spent / count)
    gc.unfreeze()
    return [statistics.median(found) for found in times]


def _timed(work: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        work()
    return time.perf_counter() - start


def duration(time: float) -> str:
    size, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "µs")) if time >= pair[0])
    return f"{time / (size or 1e-6):.3g} {unit}"


def heading(title: str) -> None:
    print(
        f"\n## {title}\n\n| Work | nodegrad | Peer | Peer's | Ratio | Goal |\n" + "|---" * 6 + "|"
    )


def row(
    work: str,
    ours: float,
    peer: str,
    theirs: float,
    goal: float | None = None,
    show: Callable[[float], str] = duration,
) -> None:
    ratio = theirs / ours
    verdict = "" if goal is None else f"{goal:g}x" + ("" if ratio >= goal else ", missed")
    print(
        f"| {work} | {show(ours)} | {peer} | {show(theirs)} | {ratio:.1f}x | {verdict} |",
        flush=True,
    )
