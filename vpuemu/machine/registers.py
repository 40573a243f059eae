"""A device's own view of its registers: the hardware's side, which makes no bus access and has no side effect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from vpuemu.errors import unknown_name
from vpuemu.machine.findings import Cause, Mark
from vpuemu.regmap.model import Register

if TYPE_CHECKING:
    from vpuemu.machine.bus import Bus


class Seat(NamedTuple):
    """Where a register is kept: in the bus's register of this number, ``shift`` bits up if it is a narrow alternate."""

    number: int
    shift: int
    declaration: Register


class LiveRegister:
    """``value`` is the whole register, and each field is an attribute or an item."""

    __slots__ = ("_bus", "_fields", "_index", "_reads", "_shift", "_state", "declaration")
    _bus: Bus
    _fields: dict[str, tuple[int, int]]
    _index: int
    _reads: set[int]
    _shift: int
    _state: Any
    declaration: Register
    value: int

    def __init__(self, bus: Bus, seat: Seat, reads: set[int]) -> None:
        index, shift, register = seat
        fields = {"value": (shift, (1 << register.size) - 1 << shift)}
        values = (bus, fields, index, reads, shift, bus.states[index], register)
        for name, value in zip(self.__slots__, values, strict=True):
            object.__setattr__(self, name, value)

    def _place(self, name: str) -> tuple[int, int]:
        if name.startswith("__"):
            raise AttributeError(name)
        field = self.declaration.field(name)
        place = self._fields[name] = field.lsb + self._shift, field.mask << self._shift
        return place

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

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            raise TypeError(f"{self.path} is a register, not a number: use its .value, or one of its fields")
        return isinstance(other, LiveRegister) and other._index == self._index

    def __hash__(self) -> int:
        return self._index

    def __bool__(self) -> bool:
        raise TypeError(f"{self.path} is a register, and has no truth value: use its .value, or one of its fields")

    def __repr__(self) -> str:
        return f"<{self.path} = {self._state.value:#x}>"


class Registers:
    """Reach a register as ``regs.BLOCK.NAME`` or ``regs["BLOCK.NAME"]``, and an array's as ``regs.NAME[2]``."""

    def __init__(self, bus: Bus, seats: Mapping[str, Seat], reads: set[int], prefix: str = "") -> None:
        """Every register that is read is added to ``reads``."""
        self.__dict__.update(_bus=bus, _seats=seats, _reads=reads, _prefix=prefix)

    def __getitem__(self, name: str | int) -> Any:
        key = f"[{name}]" if isinstance(name, int) else name
        if key not in self.__dict__:
            path = self._prefix + (key if key.startswith("[") or not self._prefix else f".{key}")
            if path in self._seats:
                self.__dict__[key] = LiveRegister(self._bus, self._seats[path], self._reads)
            elif any(known.startswith((f"{path}.", f"{path}[")) for known in self._seats):
                self.__dict__[key] = Registers(self._bus, self._seats, self._reads, path)
            else:
                raise unknown_name("register", path, self._seats)
        return self.__dict__[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: int) -> None:
        self[name].value = value

    def __setitem__(self, name: str | int, value: int) -> None:
        self[name].value = value
