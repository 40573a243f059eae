"""The typed register map that every reader produces and every consumer takes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from vpuemu.errors import unknown_name

WriteEffect = Literal[
    "store", "one-clears", "one-sets", "one-toggles", "zero-clears", "zero-sets", "zero-toggles", "clears", "sets"
]
ReadEffect = Literal["none", "clears", "sets"]


class EnumValue(NamedTuple):
    name: str
    value: int
    description: str = ""


class Field(NamedTuple):
    """A run of bits. ``readable`` and ``writable`` are software's rights."""

    name: str
    lsb: int
    width: int
    reset: int = 0
    readable: bool = True
    writable: bool = True
    on_write: WriteEffect = "store"
    on_read: ReadEffect = "none"
    write_once: bool = False
    single_pulse: bool = False
    values: tuple[EnumValue, ...] = ()
    description: str = ""

    @property
    def mask(self) -> int:
        return ((1 << self.width) - 1) << self.lsb

    def extract(self, register_value: int) -> int:
        return (register_value & self.mask) >> self.lsb


class Register(NamedTuple):
    """``path`` is dotted, such as ``CORE.RSTN``. ``size`` and ``access_sizes`` are in bits."""

    path: str
    address: int
    size: int
    reset: int
    fields: tuple[Field, ...]
    access_sizes: tuple[int, ...]
    description: str = ""
    provenance: str = ""

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def field(self, name: str) -> Field:
        """Find a field, in any letter case."""
        matches = [field for field in self.fields if field.name.casefold() == name.casefold()]
        if not matches:
            raise unknown_name("field", f"{self.path}.{name}", (f"{self.path}.{field.name}" for field in self.fields))
        return next((field for field in matches if field.name == name), matches[0])

    def decode(self, value: int) -> str:
        """Name the fields of a value that are not zero, or whose zero has a name: ``TYPE=CNN``."""
        parts = []
        for field in self.fields:
            number = field.extract(value)
            label = next((choice.name for choice in field.values if choice.value == number), None)
            if label or number:
                parts.append(f"{field.name}={label or (number if number < 10 else hex(number))}")
        return " ".join(parts)


class Block(NamedTuple):
    """A range of addresses that a device decodes, whether or not each has a register. ``size`` is in bytes."""

    name: str
    address: int
    size: int
    description: str = ""


class Unmodelled(NamedTuple):
    """A property that the map states and the machine does not act on, and the path of its first use."""

    name: str
    uses: int
    first: str


class CompileOptions(NamedTuple):
    """For SystemRDL. A parameter's value is an expression, and ``perl`` lets the sources run embedded Perl."""

    defines: tuple[tuple[str, str], ...] = ()
    parameters: tuple[tuple[str, str], ...] = ()
    include_folders: tuple[str, ...] = ()
    top: str | None = None
    perl: bool = False


@dataclass(frozen=True)
class RegisterMap:
    """Registers and blocks, each in order of address. Every register lies in a block.

    Alternates share addresses, so both may overlap. ``buffers`` are memories inside the blocks.
    """

    name: str
    registers: tuple[Register, ...]
    blocks: tuple[Block, ...]
    description: str = ""
    buffers: tuple[Block, ...] = ()
    unmodelled: tuple[Unmodelled, ...] = ()

    @cached_property
    def _by_path(self) -> dict[str, Register]:
        folded = {register.path.casefold(): register for register in self.registers}
        return folded | {register.path: register for register in self.registers}

    def find(self, path: str) -> tuple[Register, Field | None]:
        """Resolve ``BLOCK.REGISTER`` or ``BLOCK.REGISTER.FIELD``, in any letter case."""
        if register := self._lookup(path):
            return register, None
        parent, _, name = path.rpartition(".")
        if register := self._lookup(parent):
            return register, register.field(name)
        raise unknown_name("register", path, (register.path for register in self.registers))

    def _lookup(self, path: str) -> Register | None:
        return self._by_path.get(path) or self._by_path.get(path.casefold())
