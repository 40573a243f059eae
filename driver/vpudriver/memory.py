"""Physical memory as a driver sees it. A back end supplies the accesses and the clock; the checks are here."""

from __future__ import annotations

import errno
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, BinaryIO, Self

from vpudriver.errors import AccessError

if TYPE_CHECKING:
    from typing_extensions import Buffer as BytesLike

Load = Callable[[int, int], int]
Store = Callable[[int, int, int], None]

_LARGEST_VALUE = {size: (1 << 8 * size) - 1 for size in (1, 2, 4, 8)}


class Window:
    """A range of registers. Each call is exactly one access, of the width that it names."""

    def __init__(self, address: int, size: int, load: Load, store: Store) -> None:
        """``load(address, size)`` and ``store(address, size, value)`` take physical addresses and sizes in bytes."""
        self.address = address
        self.size = size
        self._load = load
        self._store = store

    def __repr__(self) -> str:
        return f"<Window {self.address:#x}, {self.size:#x} bytes>"

    def read(self, offset: int, size: int = 4) -> int:
        """Load 1, 2, 4 or 8 bytes."""
        offset = operator.index(offset)  # A NumPy integer would overflow in the sum.
        address = self.address + offset
        if size not in _LARGEST_VALUE or address % size or not 0 <= offset <= self.size - size:
            raise self._refusal(offset, size)
        return self._load(address, size)

    def write(self, offset: int, value: int, size: int = 4) -> None:
        """Store 1, 2, 4 or 8 bytes. A value that does not fit is refused, never masked."""
        offset, value = operator.index(offset), operator.index(value)
        address = self.address + offset
        if size not in _LARGEST_VALUE or address % size or not 0 <= offset <= self.size - size:
            raise self._refusal(offset, size)
        if not 0 <= value <= _LARGEST_VALUE[size]:
            raise too_wide(value, size)
        self._store(address, size, value)

    def read8(self, offset: int) -> int:
        return self.read(offset, 1)

    def read16(self, offset: int) -> int:
        return self.read(offset, 2)

    def read64(self, offset: int) -> int:
        return self.read(offset, 8)

    def write8(self, offset: int, value: int) -> None:
        self.write(offset, value, 1)

    def write16(self, offset: int, value: int) -> None:
        self.write(offset, value, 2)

    def write64(self, offset: int, value: int) -> None:
        self.write(offset, value, 8)

    # The usual width is spared a second call.
    read32 = read
    write32 = write

    def _port(self, offset: int, size: int) -> tuple[Load, Store, int, int]:
        """Check an access once, for a caller that will make it often."""
        address = self.address + offset
        if size not in _LARGEST_VALUE or address % size or not 0 <= offset <= self.size - size:
            raise self._refusal(offset, size)
        return self._load, self._store, address, size

    def _refusal(self, offset: int, size: int) -> AccessError:
        if size not in _LARGEST_VALUE:
            return AccessError(f"an access takes 1, 2, 4 or 8 bytes, not {size}")
        if not 0 <= offset <= self.size - size:
            return _outside(offset, size, self)
        return AccessError(f"{self.address + offset:#x} (offset {offset:#x}) is not aligned to {size} bytes")


class Buffer(ABC):
    """Memory shared with a device. Nothing is synchronised until you ask."""

    def __init__(self, address: int, size: int) -> None:
        self.address = address
        self.size = size

    def __repr__(self) -> str:
        return f"<Buffer {self.address:#x}, {self.size:#x} bytes>"

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        """Copy bytes out, by default to the end."""
        return self._copy_out(*self._span(offset, size))

    def write(self, offset: int, data: BytesLike) -> None:
        """Copy in bytes, or a NumPy array's."""
        content = memoryview(data).tobytes()
        address, _ = self._span(offset, len(content))
        self._copy_in(address, content)

    def sync_for_device(self, offset: int = 0, size: int | None = None) -> None:
        """Call after the CPU's last write and before the device starts."""
        self._clean(*self._span(offset, size))

    def sync_for_cpu(self, offset: int = 0, size: int | None = None) -> None:
        """Call after the device has finished and before the CPU's first read."""
        self._invalidate(*self._span(offset, size))

    def _span(self, offset: int, size: int | None) -> tuple[int, int]:
        offset = operator.index(offset)
        size = max(self.size - offset, 0) if size is None else operator.index(size)
        if not 0 <= offset <= offset + size <= self.size:
            raise _outside(offset, size, self)
        return self.address + offset, size

    @abstractmethod
    def _copy_out(self, address: int, size: int) -> bytes: ...

    @abstractmethod
    def _copy_in(self, address: int, data: bytes) -> None: ...

    @abstractmethod
    def _clean(self, address: int, size: int) -> None: ...

    @abstractmethod
    def _invalidate(self, address: int, size: int) -> None: ...


class PhysicalMemory(ABC):
    """A back end: a board's ``/dev/mem`` or the emulator. Take time from it too, so that waits work on both."""

    def map(self, address: int, size: int) -> Window:
        """Map registers. The range need not be aligned to a page."""
        return self._map(*_checked_range(address, size))

    def buffer(self, address: int, size: int, *, cached: bool = False) -> Buffer:
        """Map memory for DMA. ``cached`` allows a cached mapping, where the back end can maintain one."""
        return self._buffer(*_checked_range(address, size), cached)

    @abstractmethod
    def monotonic(self) -> float:
        """Seconds, as from ``time.monotonic``."""

    @abstractmethod
    def sleep(self, seconds: float) -> None:
        """Wait at least this long."""

    @abstractmethod
    def close(self) -> None:
        """Unmap every window and buffer."""

    def open_file(self, path: str, mode: str = "rb") -> BinaryIO:
        """Open one of the board's files, such as ``/dev/watchdog``, unbuffered."""
        raise FileNotFoundError(errno.ENOENT, "this back end has no files", path)

    def has_file(self, path: str) -> bool:
        return False

    def try_lock(self, name: str) -> AbstractContextManager[object] | None:
        """Take a lock that all the board's processes share, or return None. A holder's death releases it."""
        return nullcontext()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def _map(self, address: int, size: int) -> Window: ...

    @abstractmethod
    def _buffer(self, address: int, size: int, cached: bool) -> Buffer: ...


def too_wide(value: int, size: int) -> AccessError:
    return AccessError(f"{value:#x} does not fit in an unsigned {8 * size}-bit write")


def _checked_range(address: int, size: int) -> tuple[int, int]:
    address, size = operator.index(address), operator.index(size)
    if not 0 <= address < address + size <= 1 << 63:
        raise AccessError(f"cannot map {size:#x} bytes at {address:#x}: that is no range of physical addresses")
    return address, size


def _outside(offset: int, size: int, mapping: Window | Buffer) -> AccessError:
    return AccessError(
        f"{size} bytes at offset {offset:#x} are outside the {mapping.size:#x} bytes mapped at {mapping.address:#x}"
    )
