"""The CPU as a debugger sees it: its reads have no side effect, trip no rule and take no time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vpuemu.cpu.arch import AARCH64
from vpuemu.cpu.cpu import Cpu
from vpuemu.cpu.pages import PAGE_SIZE, READ, WRITE
from vpuemu.native.core import NEVER, ffi, lib


class CpuRegister(NamedTuple):
    name: str
    size: int
    number: int
    is_floating: bool = False


class Watchpoint(NamedTuple):
    address: int
    size: int
    reads: bool
    writes: bool


class DebugAccess:
    def __init__(self, cpu: Cpu) -> None:
        self._cpu, self._c, self._machine = cpu, cpu._c, cpu.machine
        size, wide = cpu.arch.pointer_size, cpu.arch is AARCH64
        names = [*(f"x{n}" for n in range(31)), "sp"] if wide else [*(f"r{n}" for n in range(13)), "sp", "lr"]
        self.registers = [CpuRegister(name, size, number) for name, number in zip(names, cpu._ids, strict=True)]
        self.registers += [CpuRegister("pc", size, cpu._pc), CpuRegister("cpsr", 4, cpu._status)]
        if wide:
            self.registers += [CpuRegister(f"v{n}", 16, lib.UC_ARM64_REG_Q0 + n, True) for n in range(32)]
            self.registers += [CpuRegister("fpsr", 4, lib.UC_ARM64_REG_FPSR, True)]
            self.registers += [CpuRegister("fpcr", 4, lib.UC_ARM64_REG_FPCR, True)]
        else:
            self.registers += [CpuRegister(f"d{n}", 8, lib.UC_ARM_REG_D0 + n, True) for n in range(32)]
            self.registers += [CpuRegister("fpscr", 4, lib.UC_ARM_REG_FPSCR, True)]

    def get(self, register: CpuRegister) -> bytes:
        cell = ffi.new("uint64_t[2]")
        lib.cpu_raw_register(self._c, register.number, cell, False)
        return bytes(ffi.buffer(cell, register.size))

    def set(self, register: CpuRegister, value: bytes) -> None:
        cpu, number = self._cpu, int.from_bytes(value, "little")
        if register.name == "pc":
            cpu.pc = number | cpu.thumb
        elif register.name == "cpsr":
            cpu.status = number
        else:
            lib.cpu_raw_register(self._c, register.number, ffi.new("uint64_t[2]", [number & NEVER, number >> 64]), True)

    def _pages(self, address: int, size: int, *accesses: int) -> Iterator[tuple[int, int, int]]:
        """Yield (where it is, size, the page's bits), up to the first page that is not there."""
        end = min(address + size, 1 << 8 * self._cpu.arch.pointer_size)
        while address < end:
            entry = next(filter(None, (lib.cpu_translate(self._c, address, access) for access in accesses)), 0)
            if self._machine.core.c.failed:
                self._machine.core.raise_failure()
            place, length = (
                (entry & -PAGE_SIZE) + address % PAGE_SIZE,
                min(end - address, PAGE_SIZE - address % PAGE_SIZE),
            )
            is_there = (
                entry & lib.PAGE_PRIVATE or self._machine.memory.region_at(place) or self._machine.bus.block_at(place)
            )
            if not entry or not is_there:
                return
            yield place, length, entry
            address += length

    def read(self, address: int, size: int) -> bytes:
        """Gives as many bytes as can be read."""
        machine, data = self._machine, b""
        for place, length, bits in self._pages(address, size, READ):
            if bits & lib.PAGE_PRIVATE:
                data += machine.memory.read_private(place, length)
            elif machine.memory.region_at(place):
                data += machine.memory.inspect(place, length, cached=bool(bits & lib.PAGE_CACHED))
            else:
                data += machine.bus.peek(place, length).to_bytes(length, "little")
        return data

    def write(self, address: int, data: bytes) -> bool:
        """Writes all or nothing. A write to a register is a real one."""
        machine, pages = self._machine, list(self._pages(address, len(data), WRITE, READ))
        if sum(length for _, length, _ in pages) < len(data):
            return False
        for place, length, bits in pages:
            part, data = data[:length], data[length:]
            if bits & lib.PAGE_PRIVATE:
                machine.memory.write_private(place, part)
            elif not machine.memory.region_at(place):
                machine.bus.write_bytes(place, part)
            elif not machine.memory.is_guarded(place, length):
                machine.memory.load(place, part)
        return True

    def stop_after(self, instructions: int | None) -> None:
        self._c.step_end = NEVER if instructions is None else self._c.instructions + instructions
        self._machine.core.c.attention_at = 0

    def set_watchpoints(self, watchpoints: Sequence[Watchpoint]) -> None:
        for index, (address, size, reads, writes) in enumerate(watchpoints):
            self._c.watchpoints[index] = (
                address,
                min(address + size, NEVER),
                reads * lib.WATCH_READS | writes * lib.WATCH_WRITES,
            )
        self._c.watchpoint_count = len(watchpoints)
        self._cpu.forget_pages()

    def take_watchpoint_hit(self) -> int | None:
        hit, self._c.watchpoint_hit = self._c.watchpoint_hit, 0
        return int(hit) - 1 if hit else None
