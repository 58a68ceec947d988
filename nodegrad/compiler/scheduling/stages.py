"""Ordering a program's instructions into stages, so that many alike become one loop."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from nodegrad.graph.program import SHORT, Program

_LOOP = 6  # this many like instructions are worth a loop
_MATRIX = 12  # and this many products a matrix kernel
_LONGEST = 250  # LLVM takes more than linear time over a long function


@dataclass
class Stage:
    """Columns of instructions, run in order.

    line:   each column is one instruction
    loop:   the columns are equally long, and turn k of the loop runs the k-th of each
    matrix: one column, of rows that share their inputs
    """

    kind: Literal["line", "loop", "matrix"]
    columns: list[list[int]]


def schedule(program: Program, results: Iterable[int]) -> list[Stage]:
    columns, matrices = _columns(program, _needed(program, results))
    owner = {i: c for c, column in enumerate(columns) for i in column}
    waiting, followers = [], defaultdict(list)
    for c, column in enumerate(columns):
        before = {owner[j] for i in column for j in program.instructions[i][1] if j in owner}
        waiting.append(len(before))
        for b in before:
            followers[b].append(c)

    singles: list[int] = []
    groups: list[int] = []

    def offer(c: int) -> None:
        heapq.heappush(singles if len(columns[c]) == 1 and c not in matrices else groups, c)

    def take(c: int) -> list[int]:
        for follower in followers[c]:
            waiting[follower] -= 1
            if not waiting[follower]:
                offer(follower)
        return columns[c]

    for c in range(len(columns)):
        if not waiting[c]:
            offer(c)
    stages = []
    while singles or groups:
        if singles:
            stage = Stage("line", [])
            while singles and len(stage.columns) < _LONGEST:
                stage.columns.append(take(heapq.heappop(singles)))
        else:
            first = heapq.heappop(groups)
            stage = Stage("matrix" if first in matrices else "loop", [take(first)])
            while stage.kind == "loop" and len(stage.columns) < _LONGEST:
                ready = (c for c in groups[:50] if c not in matrices)
                joiner = next((c for c in ready if _can_join(program, stage, columns[c])), None)
                if joiner is None:
                    break
                groups.remove(joiner)
                heapq.heapify(groups)
                stage.columns.append(take(joiner))
        stages.append(stage)
    return stages


def _needed(program: Program, results: Iterable[int]) -> list[int]:
    """The instructions that the results depend on, less the inputs."""
    needed = set(results)
    for i in range(len(program.instructions) - 1, -1, -1):
        if i in needed:
            needed.update(program.instructions[i][1])
    return [i for i in sorted(needed) if program.instructions[i][1]]


def _columns(program: Program, needed: list[int]) -> tuple[list[list[int]], Collection[int]]:
    """Group instructions of one form and depth, which cannot depend on each other."""
    depth: dict[int, int] = defaultdict(int)
    alike: dict[object, list[int]] = defaultdict(list)
    for i in needed:
        name, operands = program.instructions[i]
        depth[i] = 1 + max(map(depth.__getitem__, operands))
        if name == "row":
            alike[operands[len(operands) // 2 :]].append(i)
        else:
            alike[name, depth[i], *(j in program.shared for j in operands)].append(i)

    found: list[tuple[list[int], bool]] = []
    for members in alike.values():
        name, operands = program.instructions[members[0]]
        length = len(operands) // 2
        if name == "row" and (length > SHORT or length * len(members) >= _MATRIX):
            found.append((members, True))
        elif len(members) >= _LOOP:
            found.append((members, False))
        else:
            found += [([i], False) for i in members]
    found.sort()
    return [column for column, _ in found], {c for c, (_, matrix) in enumerate(found) if matrix}


def operand_columns(program: Program, column: list[int]) -> list[tuple[int, ...]]:
    return list(zip(*(program.instructions[i][1] for i in column), strict=True))


def _can_join(program: Program, loop: Stage, column: list[int]) -> bool:
    """Whether a column shares values with a loop, and each turn needs only that turn's."""
    if len(column) != len(loop.columns[0]):
        return False
    made = {tuple(c) for c in loop.columns}
    read = {source for c in loop.columns for source in operand_columns(program, c)}
    inside = {i for c in loop.columns for i in c}
    sources = operand_columns(program, column)
    return all(s in made or inside.isdisjoint(s) for s in sources) and any(
        s in made or (s in read and s[0] not in program.shared) for s in sources
    )
