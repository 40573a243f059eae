"""Walk a guest's stage 1 translation tables: AArch64's, and ARM32's long and short descriptors.

As on an RK3588's cores, only memory that is both inner and outer write-back goes through the data cache.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

from vpuemu.cpu.pages import EXECUTE, READ, WRITE

ReadTable = Callable[[int, int], int | None]
"""Takes a physical address and a size in bytes, and gives None where there is no RAM."""


class Translation(NamedTuple):
    physical: int
    permissions: int
    write_back: bool
    level: int


class FaultKind(Enum):
    TRANSLATION = "the translation tables do not map it"
    ACCESS_FLAG = "its descriptor's access flag is 0"
    DOMAIN = "DACR denies its domain"
    PERMISSION = "its descriptor's permissions forbid that"
    TABLE_OUTSIDE_RAM = "a translation table on the way to it is outside RAM"


class MmuFault(NamedTuple):
    kind: FaultKind
    level: int


class Tables(Protocol):
    def walk(self, address: int, *, user: bool) -> Translation | MmuFault: ...


def _bits(value: int, low: int, count: int = 1) -> int:
    return value >> low & (1 << count) - 1


def _is_write_back(attribute: int) -> bool:
    """For one byte of MAIR."""
    return all(half & 0b0100 and half != 0b0100 for half in (attribute & 0xF, attribute >> 4))


class _Root(NamedTuple):
    table: int
    address_bits: int
    granule_bits: int


@dataclass(frozen=True)
class LongTables:
    """64-bit descriptors. ``control`` is TCR_EL1 or TTBCR, which agree on the fields that both have."""

    read: ReadTable
    aarch64: bool
    control: int
    bases: tuple[int, int]
    attributes: int
    write_implies_execute_never: bool

    def walk(self, address: int, *, user: bool) -> Translation | MmuFault:
        root = self._aarch64_root(address) if self.aarch64 else self._arm_root(address)
        if root is None:
            return MmuFault(FaultKind.TRANSLATION, 0 if self.aarch64 else 1)
        address &= (1 << root.address_bits) - 1
        stride = root.granule_bits - 3
        level = 3 - (root.address_bits - root.granule_bits - 1) // stride
        table, limits = root.table, 0
        while True:
            shift = root.granule_bits + (3 - level) * stride
            descriptor = self.read(table + 8 * _bits(address, shift, stride), 8)
            if descriptor is None:
                return MmuFault(FaultKind.TABLE_OUTSIDE_RAM, level)
            output = descriptor & (1 << 48) - (1 << root.granule_bits)
            if descriptor & 3 != 3 or level == 3:
                break
            table, limits, level = output, limits | descriptor, level + 1
        blocks_from = 1 if root.granule_bits == 12 else 2
        if descriptor & 3 != (3 if level == 3 else 1) or level < blocks_from:
            return MmuFault(FaultKind.TRANSLATION, level)
        hardware_sets_flag = self.aarch64 and _bits(self.control, 39)
        if not _bits(descriptor, 10) and not hardware_sets_flag:
            return MmuFault(FaultKind.ACCESS_FLAG, level)
        return Translation(
            output >> shift << shift | _bits(address, 0, shift),
            self._permissions(descriptor, limits, user),
            _is_write_back(_bits(self.attributes, 8 * _bits(descriptor, 2, 3), 8)),
            level,
        )

    def _aarch64_root(self, address: int) -> _Root | None:
        upper = _bits(address, 55)
        fields = self.control >> 16 * upper
        address_bits = 64 - min(max(_bits(fields, 0, 6), 16), 39)
        checked_bits = (56 if _bits(self.control, 37 + upper) else 64) - address_bits
        if _bits(address, address_bits, checked_bits) != ((1 << checked_bits) - 1) * upper:
            return None
        granule_bits = ((12, 16, 14, 12), (12, 14, 12, 16))[upper][_bits(fields, 14, 2)]
        return self._root(upper, address_bits, granule_bits)

    def _arm_root(self, address: int) -> _Root | None:
        low_size, high_size = _bits(self.control, 0, 3), _bits(self.control, 16, 3)
        fits_low = address >> 32 - low_size == 0
        if address >> 32 - high_size == (1 << high_size) - 1 if high_size else not fits_low:
            return self._root(1, 32 - high_size, 12)
        return self._root(0, 32 - low_size, 12) if fits_low else None

    def _root(self, upper: int, address_bits: int, granule_bits: int) -> _Root | None:
        walks_disabled = _bits(self.control, 7 + 16 * upper)
        return None if walks_disabled else _Root(self.bases[upper] & (1 << 48) - 8, address_bits, granule_bits)

    def _permissions(self, descriptor: int, limits: int, user: bool) -> int:
        """``limits`` is every table descriptor on the way, ORed together."""
        for_user = _bits(descriptor, 6) and not _bits(limits, 61)
        hardware_marks_dirty = self.aarch64 and _bits(self.control, 39, 2) == 3 and _bits(descriptor, 51)
        writable = (hardware_marks_dirty or not _bits(descriptor, 7)) and not _bits(limits, 62)
        privileged_never = _bits(descriptor, 53) or _bits(limits, 59)
        never = _bits(descriptor, 54) or _bits(limits, 60)
        if user and not for_user:
            return EXECUTE if self.aarch64 and not never else 0
        if not user:
            never = privileged_never or (for_user and writable if self.aarch64 else never)
        executable = not never and not (writable and self.write_implies_execute_never)
        return READ | (WRITE if writable else 0) | (EXECUTE if executable else 0)


# By AP[2:0]: what privileged code may do, and what user code may.
_SHORT_ACCESS = (
    (0, 0),
    (READ | WRITE, 0),
    (READ | WRITE, READ),
    (READ | WRITE, READ | WRITE),
    (0, 0),
    (READ, 0),
    (READ, READ),
    (READ, READ),
)
_CLIENT, _MANAGER = 1, 3


class _ShortLeaf(NamedTuple):
    """Where one kind of descriptor keeps its fields."""

    level: int
    size_bits: int
    ap_low: int
    ap_high: int
    tex: int
    execute_never: int


_SECTION = _ShortLeaf(1, 20, 10, 15, 12, 4)
_SUPERSECTION = _SECTION._replace(size_bits=24)
_LARGE_PAGE = _ShortLeaf(2, 16, 4, 9, 12, 15)
_SMALL_PAGE = _ShortLeaf(2, 12, 4, 9, 6, 0)


@dataclass(frozen=True)
class ShortTables:
    """ARM32's 32-bit descriptors. ``remap`` is PRRR and NMRR, when SCTLR.TRE turns them on."""

    read: ReadTable
    control: int
    bases: tuple[int, int]
    domains: int
    remap: tuple[int, int] | None
    uses_access_flag: bool
    write_implies_execute_never: bool

    def walk(self, address: int, *, user: bool) -> Translation | MmuFault:
        split = _bits(self.control, 0, 3)
        upper = int(address >> 32 - split != 0)
        if _bits(self.control, 4 + upper):
            return MmuFault(FaultKind.TRANSLATION, 1)
        table = self.bases[upper] & (1 << 32) - (1 << 14 - (0 if upper else split))
        first = self.read(table + 4 * (address >> 20), 4)
        if first is None or first & 3 == 0:
            return MmuFault(FaultKind.TABLE_OUTSIDE_RAM if first is None else FaultKind.TRANSLATION, 1)
        if first & 2:
            leaf = _SUPERSECTION if _bits(first, 18) else _SECTION
            return self._translate(address, first, first, leaf, user)
        second = self.read((first & ~0x3FF) + 4 * _bits(address, 12, 8), 4)
        if second is None or second & 3 == 0:
            return MmuFault(FaultKind.TABLE_OUTSIDE_RAM if second is None else FaultKind.TRANSLATION, 2)
        return self._translate(address, first, second, _SMALL_PAGE if second & 2 else _LARGE_PAGE, user)

    def _translate(self, address: int, first: int, last: int, leaf: _ShortLeaf, user: bool) -> Translation | MmuFault:
        physical = last >> leaf.size_bits << leaf.size_bits | _bits(address, 0, leaf.size_bits)
        domain = _bits(first, 5, 4)
        if leaf is _SUPERSECTION:
            physical |= _bits(last, 20, 4) << 32 | domain << 36
            domain = 0
        access = _bits(last, leaf.ap_high) << 2 | _bits(last, leaf.ap_low, 2)
        if self.uses_access_flag and not access & 1:
            return MmuFault(FaultKind.ACCESS_FLAG, leaf.level)
        role = _bits(self.domains, 2 * domain, 2)
        if role not in (_CLIENT, _MANAGER):
            return MmuFault(FaultKind.DOMAIN, leaf.level)
        permissions = _SHORT_ACCESS[access][user]
        never = _bits(last, leaf.execute_never) or (not user and _bits(first, 0 if leaf.level == 1 else 2))
        if permissions and not never and not (permissions & WRITE and self.write_implies_execute_never):
            permissions |= EXECUTE
        if role == _MANAGER:
            permissions = READ | WRITE | EXECUTE
        write_back = self._is_write_back(_bits(last, leaf.tex, 3), _bits(last, 2, 2))
        return Translation(physical, permissions, write_back, leaf.level)

    def _is_write_back(self, tex: int, c_and_b: int) -> bool:
        """A policy of two bits is write-back when it is odd."""
        if self.remap is not None:
            primary, normal = self.remap
            at = 2 * ((tex & 1) << 2 | c_and_b)
            return _bits(primary, at, 2) == 2 and bool(_bits(normal, at) and _bits(normal, at + 16))
        return bool(tex & c_and_b & 1) if tex & 4 else tex <= 1 and c_and_b == 3
