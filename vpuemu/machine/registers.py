"""A device's own view of its registers: the hardware's side, which makes no bus access and has no side effect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vpuemu.errors import unknown_name
from vpuemu.machine.findings import Cause, Mark
from vpuemu.regmap.model import Register

if TYPE_CHECKING:
    from vpuemu.machine.bus import Bus


class LiveRegister:
    """``value`` is the whole register, and each field is an attribute or an item."""

    __slots__ = ("_bus", "_fields", "_index", "_reads", "_state", "declaration")
    _bus: Bus
    _fields: dict[str, tuple[int, int]]
    _index: int
    _reads: set[int]
    _state: Any
    declaration: Register
    value: int

    def __init__(self, bus: Bus, index: int, reads: set[int]) -> None:
        register = bus.registers[index]
        fields = {"value": (0, (1 << register.size) - 1)} | {
            each.name: (each.lsb, each.mask) for each in register.fields
        }
        for name, value in zip(self.__slots__, (bus, fields, index, reads, bus.states[index], register), strict=True):
            object.__setattr__(self, name, value)

    def _place(self, name: str) -> tuple[int, int]:
        if name not in self._fields:
            field = self.declaration.field(name)
            self._fields[name] = field.lsb, field.mask
        return self._fields[name]

    def __getitem__(self, name: str) -> int:
        lsb, mask = self._fields.get(name) or self._place(name)
        self._reads.add(self._index)
        value: int = (self._state.value & mask) >> lsb
        return value

    def __setitem__(self, name: str, value: int) -> None:
        lsb, mask = self._fields.get(name) or self._place(name)
        if value < 0 or value << lsb & ~mask:
            raise ValueError(f"{value:#x} does not fit in {self.declaration.path}.{name}".removesuffix(".value"))
        self._state.value = self._state.value & ~mask | value << lsb

    __getattr__ = __getitem__
    __setattr__ = __setitem__

    @property
    def path(self) -> str:
        return self.declaration.path

    @property
    def written(self) -> bool:
        """Whether software has written it since reset."""
        return bool(self._state.written_bits)

    @property
    def mark(self) -> Mark:
        """The finding that lost a write to it. Pass it as ``because`` when its value trips a rule."""
        return self._bus.mark_of(self._index)

    @property
    def last_write(self) -> Cause | None:
        """Pass it as ``cause`` to show that write with a finding."""
        state = self._state
        return (
            Cause(f"wrote {self.path} = {state.value:#x}", state.write_site, state.written_at) if self.written else None
        )

    def spoil(self, mark: Mark) -> None:
        """Say that a write to it was lost. The mark stays until the next write or a reset."""
        self._state.mark = mark

    def __repr__(self) -> str:
        return f"<{self.path} = {self._state.value:#x}>"


class Registers:
    """Reach a register as ``regs.BLOCK.NAME`` or ``regs["BLOCK.NAME"]``, and an array's as ``regs.NAME[2]``."""

    def __init__(self, bus: Bus, indices: Mapping[str, int], reads: set[int], prefix: str = "") -> None:
        """``indices`` has the bus's number for each path. Every register that is read is added to ``reads``."""
        self.__dict__.update(_bus=bus, _indices=indices, _reads=reads, _prefix=prefix)

    def __getitem__(self, name: str | int) -> Any:
        key = f"[{name}]" if isinstance(name, int) else name
        if key not in self.__dict__:
            path = self._prefix + (key if key.startswith("[") or not self._prefix else f".{key}")
            if path in self._indices:
                self.__dict__[key] = LiveRegister(self._bus, self._indices[path], self._reads)
            elif any(known.startswith((f"{path}.", f"{path}[")) for known in self._indices):
                self.__dict__[key] = Registers(self._bus, self._indices, self._reads, path)
            else:
                raise unknown_name("register", path, self._indices)
        return self.__dict__[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: int) -> None:
        self[name].value = value
