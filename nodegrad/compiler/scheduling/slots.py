"""Where the values that outlive their stage are kept."""

from __future__ import annotations

from nodegrad.compiler.scheduling.stages import Stage
from nodegrad.graph.program import Program


def assign_slots(program: Program, stages: list[Stage], results: set[int]) -> dict[int, int]:
    """Slots for the inputs and for what crosses stages. A slot is used again once it is dead."""
    last_use = {}
    for s, stage in enumerate(stages):
        for column in stage.columns:
            for i in column:
                last_use.update(dict.fromkeys(program.instructions[i][1], s))
    last_use.update(dict.fromkeys(results, len(stages)))
    slots = {i: slot for slot, i in enumerate(program.lanes)}
    count = len(slots)
    free: list[int] = []
    dying: list[list[int]] = [[] for _ in range(len(stages) + 1)]
    for s, stage in enumerate(stages):
        for column in stage.columns:
            if any(last_use[i] > s for i in column):
                for i in column:
                    if not free:
                        free.append(count)
                        count += 1
                    slots[i] = free.pop()
                    dying[last_use[i]].append(slots[i])
        free += dying[s]
    return slots
