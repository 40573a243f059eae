"""The CPU's registers by name, and the states in which guests start."""

from __future__ import annotations

from typing import Any

from vpuemu.cpu.arch import AARCH64, SYSTEM_REGISTERS, Arch
from vpuemu.native.core import ffi, lib

THUMB_BIT = 0x20

_SCR_NEXT_LEVEL_IS_64BIT = 1 << 10
_EL0, _EL1_MASKED = 0x0, 0x3C5
_USER, _SUPERVISOR_MASKED = 0x10, 0x1D3
# As Linux sets them: user code may wait, zero and maintain cache lines, and read the cache type and the counter.
_SCTLR_USER_MAY_WAIT = 1 << 16 | 1 << 18
_SCTLR_USER_CACHE_ACCESS = 1 << 14 | 1 << 15 | 1 << 26
_SCTLR_CP15_BARRIERS = 1 << 5
_CNTKCTL_USER_COUNTER = 0x2


class CpuRegisters:
    def __init__(self, c: Any, arch: Arch) -> None:
        self._c = c
        self.arch = arch
        self._wide = wide = arch is AARCH64
        self._mask = (1 << 8 * arch.pointer_size) - 1
        if wide:
            self._ids = [*range(lib.UC_ARM64_REG_X0, lib.UC_ARM64_REG_X0 + 29), lib.UC_ARM64_REG_X29]
            self._ids += [lib.UC_ARM64_REG_X30, lib.UC_ARM64_REG_SP]
        else:
            self._ids = [*range(lib.UC_ARM_REG_R0, lib.UC_ARM_REG_R0 + 13), lib.UC_ARM_REG_SP, lib.UC_ARM_REG_LR]
        self._sp, self._lr = (31, 30) if wide else (13, 14)
        self._pc = lib.UC_ARM64_REG_PC if wide else lib.UC_ARM_REG_PC
        self._status = lib.UC_ARM64_REG_PSTATE if wide else lib.UC_ARM_REG_CPSR
        self._tls = "TPIDR_EL0" if wide else "TPIDRURO"

    def _start_in(self, *, user_mode: bool) -> None:
        if self._wide:
            self.set_system("SCR_EL3", _SCR_NEXT_LEVEL_IS_64BIT)
            if user_mode:
                self.set_system("SCTLR_EL1", self.system("SCTLR_EL1") | _SCTLR_USER_MAY_WAIT | _SCTLR_USER_CACHE_ACCESS)
                self.set_system("CPACR_EL1", 3 << 20)
                self.set_system("CNTKCTL_EL1", _CNTKCTL_USER_COUNTER)
            self.status = _EL0 if user_mode else _EL1_MASKED
            return
        self.set_system("NSACR", 3 << 10)
        self.set_system("SCTLR", self.system("SCTLR") | _SCTLR_USER_MAY_WAIT | _SCTLR_CP15_BARRIERS)
        if user_mode:
            self.set_system("CPACR", 0xF << 20)
            self.set_system("CNTKCTL", _CNTKCTL_USER_COUNTER)
            lib.cpu_set(self._c, lib.UC_ARM_REG_FPEXC, 1 << 30)
        self.status = _USER if user_mode else _SUPERVISOR_MASKED

    def reg(self, number: int) -> int:
        value: int = lib.cpu_get(self._c, self._ids[number])
        return value

    def set_reg(self, number: int, value: int) -> None:
        lib.cpu_set(self._c, self._ids[number], value & self._mask)

    def args(self, count: int) -> list[int]:
        return [self.reg(number) for number in range(count)]

    @property
    def pc(self) -> int:
        """Reads without the Thumb bit. On ARM32, bit 0 of what is written chooses Thumb."""
        value: int = lib.cpu_get(self._c, self._pc)
        return value

    @pc.setter
    def pc(self, address: int) -> None:
        lib.cpu_jump(self._c, address & self._mask)

    @property
    def sp(self) -> int:
        return self.reg(self._sp)

    @sp.setter
    def sp(self, value: int) -> None:
        self.set_reg(self._sp, value)

    @property
    def lr(self) -> int:
        return self.reg(self._lr)

    @lr.setter
    def lr(self, value: int) -> None:
        self.set_reg(self._lr, value)

    @property
    def status(self) -> int:
        """PSTATE, or CPSR."""
        value: int = lib.cpu_get(self._c, self._status)
        return value

    @status.setter
    def status(self, value: int) -> None:
        lib.cpu_set(self._c, self._status, value)
        if self._wide:
            # Only a write to a system register makes Unicorn notice a new exception level.
            self.tls = self.tls

    @property
    def thumb(self) -> bool:
        return not self._wide and bool(self.status & THUMB_BIT)

    @property
    def floating_point_on(self) -> bool:
        """Unicorn heeds FPEXC, but not CPACR."""
        return self._wide or bool(lib.cpu_get(self._c, lib.UC_ARM_REG_FPEXC) >> 30 & 1)

    @property
    def tls(self) -> int:
        return self.system(self._tls)

    @tls.setter
    def tls(self, value: int) -> None:
        self.set_system(self._tls, value & self._mask)

    def system(self, name: str) -> int:
        return self._transfer(name, 0, write=False)

    def set_system(self, name: str, value: int) -> None:
        self._transfer(name, value, write=True)

    def _transfer(self, name: str, value: int, *, write: bool) -> int:
        cell = ffi.new("uint64_t *", value)
        if not lib.cpu_system(self._c, SYSTEM_REGISTERS[name], cell, write):
            raise KeyError(f"{self.arch.name} has no system register {name}")
        result: int = cell[0]
        return result

    def enter_exception(self, vector: int, return_address: int, *, mode: int = 0) -> None:
        """Save the status and enter a handler, as the CPU does. ``vector`` is an offset; ``mode`` is for ARM32."""
        interrupted, status = self.pc, self.status
        if self._wide:
            on_own_stack = status & 1
            if not on_own_stack:
                self.set_system("SP_EL0", self.sp)
                self.sp = self.system("SP_EL1")
            self.set_system("ELR_EL1", return_address)
            self.set_system("SPSR_EL1", status)
            self.status = _EL1_MASKED
            group = 0x200 if on_own_stack else 0 if status & 0xC else 0x400
            self.pc = self.system("VBAR_EL1") + group + vector
        else:
            control = self.system("SCTLR")
            base = 0xFFFF0000 if control & 1 << 13 else self.system("VBAR")
            kept = 0xF80F0140  # the flags, and the FIQ and abort masks
            self.status = status & kept | 0x80 | mode
            lib.cpu_set(self._c, lib.UC_ARM_REG_SPSR, status)
            self.lr = return_address
            self.pc = base + vector | control >> 30 & 1
        lib.cpu_enter_handler(self._c, interrupted)
