"""A map as software reaches it: in accesses of at most 64 bits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from vpuemu.regmap.model import Block, Field, Register, RegisterMap

LARGEST_BUFFER = 256 << 10


def split_wide(regmap: RegisterMap) -> RegisterMap:
    """A register of more than 64 bits becomes ``NAME.WORD0``, ``NAME.WORD1`` and so on."""
    if all(register.size <= 64 for register in regmap.registers):
        return regmap
    words = (word for register in regmap.registers for word in _words(register))
    return replace(regmap, registers=tuple(sorted(words, key=lambda word: word.address)))


def with_buffers(regmap: RegisterMap) -> RegisterMap:
    """Give each small memory inside a device plain words, ``NAME[0]`` and so on, where it has no register."""
    if not regmap.buffers:
        return regmap
    taken = {at // 4 for each in regmap.registers for at in range(each.address, each.address + each.size // 8)}
    words = [word for buffer in regmap.buffers for word in _cells(buffer) if word.address // 4 not in taken]
    return replace(regmap, registers=tuple(sorted((*regmap.registers, *words), key=lambda word: word.address)))


def _cells(buffer: Block) -> Iterator[Register]:
    fields = (Field("VALUE", 0, 32),)
    for index in range(buffer.size // 4 if buffer.size <= LARGEST_BUFFER else 0):
        yield Register(f"{buffer.name}[{index}]", buffer.address + 4 * index, 32, 0, fields, (8, 16, 32))


def _words(register: Register) -> Iterator[Register]:
    if register.size <= 64:
        yield register
        return
    for index, low in enumerate(range(0, register.size, 64)):
        yield register._replace(
            path=f"{register.path}.WORD{index}",
            address=register.address + 8 * index,
            size=64,
            reset=register.reset >> low & (1 << 64) - 1,
            fields=tuple(part for field in register.fields if (part := _part(field, low))),
            access_sizes=register.access_sizes if min(register.access_sizes, default=64) < 64 else (32, 64),
        )


def _part(field: Field, low: int) -> Field | None:
    start, end = max(field.lsb, low), min(field.lsb + field.width, low + 64)
    if start >= end:
        return None
    reset = field.reset >> start - field.lsb & (1 << end - start) - 1
    values = field.values if end - start == field.width else ()
    return field._replace(lsb=start - low, width=end - start, reset=reset, values=values)
