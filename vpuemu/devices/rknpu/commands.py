"""Command words: a target in bits 63:48, a value in 47:16 and a register's offset in 15:0."""

from __future__ import annotations

import struct
from typing import NamedTuple

ENABLE_OFFSET = 0xF008
_PC_ENABLE = 0x0008
_LIVE, _ENABLES_BLOCKS, _BLOCK_BITS = 0x0001, 0x0080, 0xFB00
# By the page of an offset.
TARGETS = {0: 0x0101, 1: 0x0201, 3: 0x0801, 4: 0x1001, 5: 0x2001, 6: 0x4001, 7: 0x8001}
_WORD = struct.Struct("<HIH")


class Command(NamedTuple):
    offset: int
    value: int
    target: int

    def __bytes__(self) -> bytes:
        return _WORD.pack(*self)

    @property
    def enables(self) -> bool:
        return self.target & (_LIVE | _ENABLES_BLOCKS) == _LIVE | _ENABLES_BLOCKS and self.offset == _PC_ENABLE

    @property
    def writes(self) -> bool:
        """Words of zeros, and the one that comes before the enable, write nothing."""
        return bool(self.target & _LIVE and self.target & _BLOCK_BITS)

    @property
    def is_well_aimed(self) -> bool:
        return bool(self.target & TARGETS.get(self.offset >> 12, 0) & _BLOCK_BITS)


def first_task(window: bytes) -> list[Command]:
    """The words up to the enable, or all of them if there is none. A fetch may reach past its task."""
    commands = []
    for fields in _WORD.iter_unpack(window[: len(window) & -_WORD.size]):
        commands.append(command := Command(*fields))
        if command.enables:
            break
    return commands
