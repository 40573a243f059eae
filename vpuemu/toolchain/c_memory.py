"""Places a network's buffers in one arena, so that those which are never needed together share their bytes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

ALIGNMENT = 16


@dataclass(frozen=True)
class Buffer:
    """``size`` bytes that are needed from step ``first`` to step ``last``, both included."""

    size: int
    first: int
    last: int


@dataclass(frozen=True)
class Arena:
    offsets: dict[int, int]
    size: int


def plan_arena(buffers: Mapping[int, Buffer]) -> Arena:
    """Give each buffer, largest first, the lowest offset that is free for its whole life."""
    offsets: dict[int, int] = {}
    taken_at_step: dict[int, list[tuple[int, int]]] = {}
    size = 0
    for key, buffer in sorted(buffers.items(), key=lambda item: -item[1].size):
        length = -(-buffer.size // ALIGNMENT) * ALIGNMENT
        life = [taken_at_step.setdefault(step, []) for step in range(buffer.first, buffer.last + 1)]
        offset = 0
        for start, end in sorted(set().union(*life)):
            if offset + length <= start:
                break
            offset = max(offset, end)
        for taken in life:
            taken.append((offset, offset + length))
        offsets[key] = offset
        size = max(size, offset + length)
    return Arena(offsets, size)
