"""A typed address in a loaded program."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from vpuemu.cpu.cpu import Cpu
from vpuemu.cpu.pages import BadAddress
from vpuemu.errors import InputError
from vpuemu.guests.c_calls.c_types import Array, CType, PointerTo, Record

_LONGEST_STRING = 1 << 20
_STEP = re.compile(r"\s*(?:(?:\.|->|^)\s*([A-Za-z_]\w*)|\[\s*(0[xX][0-9a-fA-F]{1,16}|\d{1,18})\s*\])\s*")


class GuestMemory:
    """Reads trip no rule. A write is a store by the CPU, so a driver must still clean it from the cache."""

    def __init__(self, cpu: Cpu) -> None:
        self._cpu = cpu
        self.closed_because = ""

    def require_open(self) -> None:
        if self.closed_because:
            raise InputError(self.closed_because)

    @contextmanager
    def _checked(self, what: str) -> Iterator[None]:
        self.require_open()
        try:
            yield
        except BadAddress as error:
            raise InputError(f"{error.address:#x} is not memory that the program can {what}") from None

    def read(self, address: int, size: int) -> bytes:
        with self._checked("read"):
            return self._cpu.read(address, size, quietly=True)

    def write(self, address: int, data: bytes) -> None:
        with self._checked("write"):
            self._cpu.write(address, data)

    def pointer(self, address: int, target: CType) -> Pointer:
        return Pointer(address, target, self)


class Pointer(int):
    """An address, which knows the type that is there. Index it with a number, or with a path: ``"boxes[0].x1"``."""

    _target: CType
    _memory: GuestMemory

    def __new__(cls, address: int, target: CType, memory: GuestMemory) -> Self:
        pointer = super().__new__(cls, address)
        pointer._target, pointer._memory = target, memory
        return pointer

    def __repr__(self) -> str:
        return f"<Pointer to {self._target.name} at {self:#x}>"

    def __iter__(self) -> Iterator[Any]:
        """Python would otherwise index it for ever."""
        if not isinstance(self._target, Array):
            raise TypeError(f"{self!r} does not point to an array of known length")
        return (self[index] for index in range(self._target.count or 0))

    @property
    def value(self) -> Any:
        """All that it points to: a number, a ``Pointer``, a dict, a list or, for an array of bytes, ``bytes``."""
        if isinstance(self._target, Array) and self._target.count is None:
            raise InputError(f"the length of {self._target.name} is not known: index it, or use read()")
        return self._target.unpack(self.read(), self._memory.pointer)

    @value.setter
    def value(self, value: Any) -> None:
        self.write(self._target.pack(value, self.read()))

    def __getitem__(self, key: int | str) -> Any:
        return self._at(key).value

    def __setitem__(self, key: int | str, value: Any) -> None:
        self._at(key).value = value

    def read(self, size: int | None = None) -> bytes:
        """Return ``size`` bytes, or by default those of its type."""
        return self._memory.read(int(self), self._target.size if size is None else size)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        data = bytes(memoryview(data))
        if isinstance(self._target, Array) and self._target.count is not None and len(data) > self._target.size:
            raise InputError(f"{len(data)} bytes do not fit in {self._target.name}")
        self._memory.write(int(self), data)

    def string(self) -> str:
        """Return the text up to the first NUL."""
        limit = (isinstance(self._target, Array) and self._target.size) or _LONGEST_STRING
        data = bytearray()
        while len(data) < limit and b"\0" not in data[-256:]:
            at = self + len(data)
            data += self._memory.read(at, 256 - at % 256)
        return data[:limit].partition(b"\0")[0].decode(errors="replace")

    def _at(self, key: int | str) -> Pointer:
        if isinstance(key, int):
            return self._element(key)
        if not isinstance(key, str):
            raise InputError(f"a pointer's index is a number or a member's name, not {key!r}")
        return follow(self, key, is_object=False)

    def _element(self, index: int) -> Pointer:
        element = self._target
        if isinstance(element, Array):
            if index < 0 or (element.count and index >= element.count):
                raise InputError(f"{element.name} has no element {index}")
            element = element.element
        return self._memory.pointer(self + index * element.size, element)


def follow(start: Pointer, path: str, *, is_object: bool) -> Pointer:
    """Walk members and indices. With ``is_object``, the path starts from what ``start`` points to, as in C."""
    place, position = start, 0
    while position < len(path):
        step = _STEP.match(path, position)
        if step is None:
            raise InputError(f"{path!r} is not a path of members and indices, such as 'boxes[0].x1'")
        if isinstance(place._target, PointerTo) and is_object:
            target = place._target.target
            place = place.value
            if isinstance(target, Array):
                place = place._memory.pointer(place, Array.of(target, None))
        elif step[2] and is_object and not isinstance(place._target, Array):
            raise InputError(f"{place._target.name} is not an array or a pointer")
        if step[2]:
            place = place._element(int(step[2], 16 if "x" in step[2].lower() else 10))
        elif isinstance(place._target, Record):
            offset, type = place._target.member(step[1])
            place = place._memory.pointer(place + offset, type)
        else:
            raise InputError(f"{place._target.name} has no members")
        position, is_object = step.end(), True
    return place
