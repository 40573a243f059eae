"""The firmware's vector table: whether it has one, and entering it with the syndrome that a core would give."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from vpuemu.cpu.arch import AARCH64
from vpuemu.cpu.cpu import Cpu
from vpuemu.cpu.pages import EXECUTE, WRITE, BadAddress
from vpuemu.cpu.stops import Stop, StopKind
from vpuemu.guests.bare.firmware import Firmware
from vpuemu.guests.bare.page_tables import FaultKind, MmuFault

_SUPERVISOR, _ABORT, _UNDEFINED = 0x13, 0x17, 0x1B
_HIGH_VECTORS = 1 << 13
_A64_PADDING = (0, 0xD503201F, 0xD69F03E0)  # zeros, nop, eret


class _Vector(NamedTuple):
    """AArch64's exception class, and ARM32's offset, mode and what it adds to the instruction's address for LR."""

    syndrome_class: int
    offset: int
    mode: int
    link: int | None


class Kind(Enum):
    SVC = _Vector(0x15, 0x08, _SUPERVISOR, None)
    UNDEFINED = _Vector(0x00, 0x04, _UNDEFINED, None)
    BREAKPOINT = _Vector(0x3C, 0x0C, _ABORT, 4)
    PREFETCH_ABORT = _Vector(0x20, 0x0C, _ABORT, 4)
    DATA_ABORT = _Vector(0x24, 0x10, _ABORT, 8)
    IRQ = _Vector(0, 0x18, 0x12, 4)


class _Status(NamedTuple):
    """A fault's code in the long format, to which its level is added, and in the short one for levels 1 and 2."""

    long: int
    short: tuple[int, int]


_EXTERNAL = _Status(0x10, (0x8, 0x8))
_ALIGNMENT = _Status(0x21, (0x1, 0x1))
_DEBUG = _Status(0x22, (0x2, 0x2))
_MMU_STATUS = {
    FaultKind.TRANSLATION: _Status(0x04, (0x5, 0x7)),
    FaultKind.ACCESS_FLAG: _Status(0x08, (0x3, 0x6)),
    FaultKind.PERMISSION: _Status(0x0C, (0xD, 0xF)),
    FaultKind.DOMAIN: _Status(0x3C, (0x9, 0xB)),
    FaultKind.TABLE_OUTSIDE_RAM: _Status(0x14, (0xC, 0xE)),
}


class Vectors:
    def __init__(self, cpu: Cpu, firmware: Firmware) -> None:
        self._cpu = cpu
        self._firmware = firmware
        self._wide = cpu.arch is AARCH64

    def handles(self, kind: Kind) -> bool:
        """VBAR resets to 0, where there is either a table or ordinary code, and only the bytes can tell which."""
        cpu = self._cpu
        if cpu.system("VBAR_EL1" if self._wide else "VBAR") or (not self._wide and cpu.system("SCTLR") & _HIGH_VECTORS):
            return True
        try:
            if not self._wide:
                return self._is_arm_entry(kind.value.offset)
            group = 0x200 if cpu.status & 1 else 0 if cpu.status & 0xC else 0x400
            return self._is_aarch64_entry(group + (0x80 if kind is Kind.IRQ else 0))
        except BadAddress:
            return False

    def enter(self, kind: Kind, stop: Stop, fault: MmuFault | None = None, *, long_format: bool = False) -> None:
        """Take a synchronous exception for the instruction that made the CPU stop."""
        cpu, vector = self._cpu, kind.value
        address = stop.address if kind is Kind.PREFETCH_ABORT else cpu.last_pc
        status = _MMU_STATUS[fault.kind] if fault else _EXTERNAL
        status = {StopKind.MISALIGNED: _ALIGNMENT, StopKind.TRAP: _DEBUG}.get(stop.kind, status)
        level = fault.level if fault else 0
        is_abort, writes = kind in (Kind.PREFETCH_ABORT, Kind.DATA_ABORT), stop.access == WRITE
        if self._wide:
            syndrome_class, detail = vector.syndrome_class, 0
            if is_abort:
                syndrome_class += cpu.status & 0xC != 0
                detail = writes << 6 | status.long + level
                cpu.set_system("FAR_EL1", stop.address)
            elif kind in (Kind.SVC, Kind.BREAKPOINT):
                detail = cpu.last_opcode >> 5 & 0xFFFF
            cpu.set_system("ESR_EL1", syndrome_class << 26 | 1 << 25 | detail)
            cpu.enter_exception(0, cpu.pc if kind is Kind.SVC else address)
            return
        if vector.mode == _ABORT:
            side = "D" if kind is Kind.DATA_ABORT else "I"
            code = 1 << 9 | status.long + level if long_format else status.short[level == 2]
            cpu.set_system(f"{side}FSR", writes << 11 | code)
            cpu.set_system(f"{side}FAR", stop.address)
        cpu.enter_exception(vector.offset, address + (vector.link or (2 if cpu.thumb else 4)), mode=vector.mode)

    def _word(self, address: int) -> int:
        return int.from_bytes(self._cpu.read(address, 4, quietly=True, access=EXECUTE), "little")

    def _is_arm_entry(self, offset: int) -> bool:
        """The reset entry and this one are each a ``b`` or an ``ldr pc``. The last may hold its handler in place."""
        offsets = (0, 4) if offset == Kind.IRQ.value.offset else (0, offset)
        jumps = [word >> 24 == 0xEA or word & 0xFF7FF000 == 0xE51FF000 for word in map(self._word, (*offsets, offset))]
        return jumps[0] and any(jumps[1:])

    def _is_aarch64_entry(self, address: int) -> bool:
        """An entry starts where the one before it has ended, and never in the middle of a function."""
        before = self._word(address - 4) if address else None
        follows_an_end = before is not None and (before in _A64_PADDING or before >> 26 == 0x05)
        return follows_an_end and self._word(address) != 0 and not self._firmware.is_inside_function(address)
