"""Connects device models to the bus: their handlers, their screens and their interrupt lines."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from vpuemu.machine.device import Device, Write
from vpuemu.machine.registers import LiveRegister, Registers
from vpuemu.native.core import lib
from vpuemu.regmap.model import RegisterMap

if TYPE_CHECKING:
    from vpuemu.machine.machine import Machine


class _Handler(NamedTuple):
    method: Callable[..., Any]
    lsb: int
    mask: int


def _declared_handlers(model: type[Device]) -> tuple[tuple[str, str, str], ...]:
    """Return (method, kind, path) in order of definition, base classes first. An override keeps its base's paths."""
    found: dict[str, list[tuple[str, str]]] = {}
    for base in reversed(model.__mro__):
        found |= {name: member.handles for name, member in vars(base).items() if hasattr(member, "handles")}
    return tuple((name, kind, path) for name, handles in found.items() for kind, path in handles)


class Wiring:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._c = machine.core.c
        self._bus = machine.bus
        self.devices: list[Device] = []
        self.lines: list[bool] = []
        self._handlers: dict[str, dict[int, list[_Handler]]] = {"read": {}, "write": {}}
        self._live: dict[int, LiveRegister] = {}
        # The registers that models have read, and those that an interrupt line or a screen was computed from.
        self._reads: set[int] = set()
        self._watched: set[int] = set()
        self._bus.listen(lib.NOTICE_READ, self._on_read)
        self._bus.listen(lib.NOTICE_SCREEN, self._on_screen)
        self._bus.listen(lib.NOTICE_CHANGED, self._on_changed)

    def add(self, model: type[Device], name: str, regmap: RegisterMap, indices: Mapping[str, int]) -> Device:
        """``indices`` has the bus's number for each path of the device's own map."""
        device = model(self._machine, name, len(self.devices), Registers(self._bus, indices, self._reads))
        self.devices.append(device)
        self.lines.append(False)
        for method, kind, path in _declared_handlers(model):
            register, field = regmap.find(path)
            index = indices[register.path]
            lsb, mask = (field.lsb, field.mask) if field else (0, (1 << register.size) - 1)
            self._handlers[kind].setdefault(index, []).append(_Handler(getattr(device, method), lsb, mask))
            self._c.registers[index].calls |= lib.CALLS_ON_READ if kind == "read" else lib.CALLS_ON_CHANGE
        return device

    def live(self, index: int) -> LiveRegister:
        if index not in self._live:
            self._live[index] = LiveRegister(self._bus, index, self._reads)
        return self._live[index]

    def settle(self, number: int, *, quietly: bool = False) -> None:
        """Recompute what a device derives from its registers and state, after any of its code has run."""
        device = self.devices[number]
        self._reads.clear()
        line = bool(device.interrupt_line())
        self._c.screens[number] = (lib.SCREENS_READS if device.screens_reads() else 0) | (
            lib.SCREENS_WRITES if device.screens_writes() else 0
        )
        if not self._reads <= self._watched:
            # A write to any of these must now come back to Python, even with no handler.
            self._watched |= self._reads
            for index in self._reads:
                self._c.registers[index].calls |= lib.CALLS_ON_CHANGE
        if line != self.lines[number]:
            self.lines[number] = line
            self._c.irq = any(self.lines)
            self._c.attention_at = 0
            if not quietly:
                device.log("irq", "interrupt raised" if line else "interrupt lowered")

    def _on_screen(self, a: int, b: int) -> bool:
        access = self._bus.access
        index = access.index
        number = self._bus.owners[index]
        changes = lib.bus_value_after(self._c, index, access.value, access.lanes) != access.previous
        accepted = bool(self.devices[number].accept_write(Write(self.live(index), access.value, changes)))
        self.settle(number)
        return accepted

    def _on_changed(self, a: int, b: int) -> None:
        access = self._bus.access
        index, value, lanes = access.index, access.value, access.lanes
        if access.write:
            for handler in self._handlers["write"].get(index, ()):
                if handler.mask & lanes:
                    handler.method((value & handler.mask) >> handler.lsb)
        self.settle(self._bus.owners[index])

    def _on_read(self, a: int, b: int) -> int:
        machine, access = self._machine, self._bus.access
        index, lanes = access.index, access.lanes
        number = self._bus.owners[index]
        device = self.devices[number]
        # A read that depends on the time, or changes anything, may give another value next time.
        before = None if self._c.progress else machine.fingerprint(device)

        replaced, replacement = 0, 0
        for handler in self._handlers["read"].get(index, ()):
            if handler.mask & lanes and (result := handler.method()) is not None:
                replaced |= handler.mask
                replacement = replacement & ~handler.mask | result << handler.lsb & handler.mask
        value: int = self._bus.states[index].value & self._c.registers[index].readable & ~replaced | replacement
        if self._c.screens[number] & lib.SCREENS_READS:
            value = device.replace_read(self.live(index), value) & (1 << self._bus.registers[index].size) - 1
        self.settle(number)
        if before is not None and before != machine.fingerprint(device):
            self._c.progress = 1
        return value
