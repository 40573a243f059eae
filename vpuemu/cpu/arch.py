"""The two architectures, and the names of their system registers."""

from __future__ import annotations

from typing import NamedTuple

from vpuemu.errors import unknown_name


class Arch(NamedTuple):
    name: str
    pointer_size: int


AARCH64 = Arch("aarch64", 8)
ARM = Arch("arm", 4)

_BY_NAME = {"aarch64": AARCH64, "arm64": AARCH64, "arm": ARM, "arm32": ARM}


def arch_named(name: str) -> Arch:
    if name.casefold() not in _BY_NAME:
        raise unknown_name("architecture", name, (AARCH64.name, ARM.name))
    return _BY_NAME[name.casefold()]


class Encoding(NamedTuple):
    """``space`` is op0 on AArch64 and the coprocessor on ARM32, where ``wide`` marks a 64-bit register."""

    space: int
    op1: int
    crn: int
    crm: int
    op2: int
    wide: bool = False


SYSTEM_REGISTERS = {
    # AArch64
    "SCTLR_EL1": Encoding(3, 0, 1, 0, 0),
    "CPACR_EL1": Encoding(3, 0, 1, 0, 2),
    "TTBR0_EL1": Encoding(3, 0, 2, 0, 0),
    "TTBR1_EL1": Encoding(3, 0, 2, 0, 1),
    "TCR_EL1": Encoding(3, 0, 2, 0, 2),
    "SPSR_EL1": Encoding(3, 0, 4, 0, 0),
    "ELR_EL1": Encoding(3, 0, 4, 0, 1),
    "SP_EL0": Encoding(3, 0, 4, 1, 0),
    "SP_EL1": Encoding(3, 4, 4, 1, 0),
    "ESR_EL1": Encoding(3, 0, 5, 2, 0),
    "FAR_EL1": Encoding(3, 0, 6, 0, 0),
    "MAIR_EL1": Encoding(3, 0, 10, 2, 0),
    "VBAR_EL1": Encoding(3, 0, 12, 0, 0),
    "TPIDR_EL0": Encoding(3, 3, 13, 0, 2),
    "CNTKCTL_EL1": Encoding(3, 0, 14, 1, 0),
    "SCR_EL3": Encoding(3, 6, 1, 1, 0),
    # ARM32
    "SCTLR": Encoding(15, 0, 1, 0, 0),
    "CPACR": Encoding(15, 0, 1, 0, 2),
    "NSACR": Encoding(15, 0, 1, 1, 2),
    "TTBR0": Encoding(15, 0, 0, 2, 0, wide=True),
    "TTBR1": Encoding(15, 1, 0, 2, 0, wide=True),
    "TTBCR": Encoding(15, 0, 2, 0, 2),
    "DACR": Encoding(15, 0, 3, 0, 0),
    "DFSR": Encoding(15, 0, 5, 0, 0),
    "IFSR": Encoding(15, 0, 5, 0, 1),
    "DFAR": Encoding(15, 0, 6, 0, 0),
    "IFAR": Encoding(15, 0, 6, 0, 2),
    "MAIR0": Encoding(15, 0, 10, 2, 0),
    "MAIR1": Encoding(15, 0, 10, 2, 1),
    "PRRR": Encoding(15, 0, 10, 2, 0),
    "NMRR": Encoding(15, 0, 10, 2, 1),
    "VBAR": Encoding(15, 0, 12, 0, 0),
    "TPIDRURO": Encoding(15, 0, 13, 0, 3),
    "CNTKCTL": Encoding(15, 0, 14, 1, 0),
}
