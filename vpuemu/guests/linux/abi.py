"""What differs between Linux on AArch64 and on ARM32, and the constants that they share."""

from __future__ import annotations

import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from vpuemu.cpu.pages import PAGE_SIZE
from vpuemu.guests.linux.call_numbers import AARCH64_CALLS, ARM_CALLS

O_ACCMODE, O_RDONLY, O_WRONLY, O_RDWR = 3, 0, 1, 2
O_CREAT, O_EXCL, O_TRUNC, O_APPEND, O_NONBLOCK, O_DSYNC = 0o100, 0o200, 0o1000, 0o2000, 0o4000, 0o10000
O_DIRECTORY, O_NOFOLLOW, O_CLOEXEC, O_TMPFILE = 0o40000, 0o100000, 0o2000000, 0o20000000
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_EMPTY_PATH = -100, 0x100, 0x200, 0x1000
MAP_SHARED, MAP_PRIVATE, MAP_FIXED, MAP_ANONYMOUS, MAP_FIXED_NOREPLACE = 1, 2, 0x10, 0x20, 0x100000
POLLIN, POLLPRI, POLLOUT, POLLERR, POLLHUP, POLLNVAL = 1, 2, 4, 8, 0x10, 0x20

STACK_SIZE = 8 << 20
BOOT_DATE = 1_735_689_600  # 2025-01-01 00:00 UTC: what the wall clock shows at virtual time 0.


def refusal(code: int) -> OSError:
    """The exception that makes a system call fail with an ``errno`` code."""
    return OSError(code, os.strerror(code))


def page_floor(address: int) -> int:
    return address & -PAGE_SIZE


def page_ceiling(address: int) -> int:
    return page_floor(address + PAGE_SIZE - 1)


@dataclass(frozen=True)
class Abi:
    """The calling convention and the address layout.

    No address has its low 32 bits in 0x80000000-0x90000000, where a pointer written to a DMA register by mistake would
    pass for a buffer in the reserved range.
    """

    word_size: int
    call_names: Mapping[int, str]
    number_register: int
    machine_name: str
    platform: str
    sysroots: tuple[str, ...]
    sysroot_package: str
    program_base: int
    mapping_windows: tuple[tuple[int, int], ...]
    stack_top: int
    address_limit: int

    def __deepcopy__(self, memo: object) -> Abi:
        return self

    @property
    def word_mask(self) -> int:
        return (1 << 8 * self.word_size) - 1

    def layout(self, fields: str) -> str:
        """Turn a ``struct`` format whose ``l`` and ``L`` are the guest's ``long`` into a plain one."""
        return "<" + (fields if self.word_size == 4 else fields.replace("l", "q").replace("L", "Q"))

    def pack(self, fields: str, *values: int | bytes) -> bytes:
        return struct.pack(self.layout(fields), *values)


ABIS = {
    "aarch64": Abi(
        word_size=8,
        call_names=AARCH64_CALLS,
        number_register=8,
        machine_name="aarch64",
        platform="aarch64",
        sysroots=("/usr/aarch64-linux-gnu",),
        sysroot_package="libc6-arm64-cross",
        program_base=0x55_1555_0000,
        mapping_windows=(
            (0x7F_9000_0000, 0x7F_F800_0000),
            *(((high << 32) - 0x7000_0000, (high << 32) + 0x7000_0000) for high in range(0x7F, 0x70, -1)),
        ),
        stack_top=0x7F_FE00_0000,
        address_limit=0x80_0000_0000,
    ),
    "arm": Abi(
        word_size=4,
        call_names=ARM_CALLS,
        number_register=7,
        machine_name="armv7l",
        platform="v7l",
        sysroots=("/usr/arm-linux-gnueabihf", "/usr/arm-linux-gnueabi"),
        sysroot_package="libc6-armhf-cross",
        program_base=0x40_0000,
        mapping_windows=((0x9000_0000, 0xB700_0000), (0x4000_0000, 0x7FFF_0000)),
        stack_top=0xBEFF_F000,
        address_limit=0xBF00_0000,
    ),
}
