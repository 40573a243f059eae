"""Room in the program's memory for what a test passes to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from vpuemu.cpu.pages import BadAddress
from vpuemu.errors import InputError
from vpuemu.guests.c_calls.c_types import Array, CType, Integer
from vpuemu.guests.c_calls.guests import PausingGuest
from vpuemu.guests.c_calls.pointer import GuestMemory, Pointer

# No two buffers share a cache line.
_LINE = 64
_GUARD = bytes(range(0x80, 0x80 + _LINE))
_BYTE = Integer("uint8_t", 1)

CopyBack = Callable[[], None]


class _Block(NamedTuple):
    address: int
    type: CType
    kept: bool


class Buffers:
    """Grows down, with a guard on each side of a buffer. Those of a call are freed when it returns."""

    def __init__(self, guest: PausingGuest, memory: GuestMemory) -> None:
        self._guest = guest
        self._memory = memory
        self._room = guest.set_aside_memory()
        self._blocks: list[_Block] = []

    def keep(self, type: CType) -> Pointer:
        return self._allocate(type, kept=True)

    def temporary(self, type: CType) -> Pointer:
        return self._allocate(type, kept=False)

    @contextmanager
    def for_one_call(self) -> Iterator[list[CopyBack]]:
        earlier = len(self._blocks)
        copies: list[CopyBack] = []
        try:
            yield copies
            for copy_back in copies:
                copy_back()
        finally:
            self._blocks[earlier:] = [block for block in self._blocks[earlier:] if block.kept]

    def lend(self, value: Any, target: CType, copies: list[CopyBack]) -> int | None:
        """Return the address of a copy of the value. An address, or None, stands for itself."""
        if value is None or isinstance(value, int) or getattr(value, "ndim", None) == 0:
            return value  # type: ignore[no-any-return]
        if isinstance(value, Mapping | list | tuple):
            if not target.size:
                raise InputError(f"the size of {target.name} is not known: pass bytes, or use firmware.new()")
            type = target if isinstance(value, Mapping) else Array.of(target, len(value))
            pointer = self._copy(type, type.pack(value))
            if isinstance(value, dict):
                copies.append(lambda: value.update(pointer.value))
            elif isinstance(value, list):
                copies.append(lambda: value.__setitem__(slice(None), pointer.value))
            return pointer
        try:
            view = memoryview(value.encode() + b"\0" if isinstance(value, str) else value)
        except TypeError:
            raise InputError(f"{value!r:.60} is not an address, a buffer, a string, a list or a dict") from None
        if not view.readonly and not view.c_contiguous:
            raise InputError("a buffer that the function may write must be contiguous")
        pointer = self._copy(Array.of(_BYTE, view.nbytes), view.tobytes())
        if not view.readonly and view.nbytes:
            copies.append(lambda: view.cast("B").__setitem__(slice(None), pointer.read()))
        return pointer

    def find_overrun(self) -> str | None:
        """Describe a guard that has changed, and mend it."""
        for address, type, _ in self._blocks:
            for at, side in ((address + type.size, "past the end"), (address - _LINE, "before the start")):
                if self._memory.read(at, _LINE) != _GUARD:
                    self._guest.fill(at, _GUARD)
                    return f"{side} of the test's {type.name} at {address:#x}"
        return None

    def _copy(self, type: CType, data: bytes) -> Pointer:
        pointer = self.temporary(type)
        if any(data):
            pointer.write(data)
        return pointer

    def _allocate(self, type: CType, *, kept: bool) -> Pointer:
        top = self._blocks[-1].address - _LINE if self._blocks else self._room.stop
        address = (top - _LINE - type.size) & -_LINE
        if address - _LINE < self._room.start:
            raise InputError(f"there is no room for {type.name}: {max(top - self._room.start, 0)} bytes are free")
        try:
            self._guest.fill(address - _LINE, _GUARD + bytes(type.size) + _GUARD)
        except BadAddress:
            raise InputError(
                f"the firmware does not map {address:#x}, where a test's buffers go: "
                "pass firmware.pointer() to one of its globals instead"
            ) from None
        self._blocks.append(_Block(address, type, kept))
        return self._memory.pointer(address, type)
