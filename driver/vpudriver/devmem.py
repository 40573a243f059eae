"""The back end for a real board."""

from __future__ import annotations

import fcntl
import mmap
import os
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, cast

from vpudriver.errors import AccessError
from vpudriver.memory import Buffer, PhysicalMemory, Window

_WORD = 4


class DevMem(PhysicalMemory):
    """Physical memory through ``/dev/mem``, or a file that stands in for it.

    The file is opened with O_SYNC, so every mapping is uncached: Python cannot maintain caches.
    """

    def __init__(self, path: str | os.PathLike[str] = "/dev/mem", *, root: str | os.PathLike[str] = "/") -> None:
        """``root`` is where the board's other files are."""
        self._root = Path(root)
        self._mappings: list[_Mapping] = []
        try:
            self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_SYNC), "r+b", buffering=0)
        except OSError as error:
            raise AccessError(f"cannot open {os.fspath(path)}: {error.strerror}") from None

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def open_file(self, path: str, mode: str = "rb") -> BinaryIO:
        # Never created: a plain file in place of /dev/watchdog would pass for one that is being fed.
        descriptor = os.open(self._root / path.lstrip("/"), os.O_RDONLY if mode == "rb" else os.O_WRONLY)
        return cast("BinaryIO", os.fdopen(descriptor, mode, buffering=0))

    def has_file(self, path: str) -> bool:
        return (self._root / path.lstrip("/")).exists()

    def try_lock(self, name: str) -> AbstractContextManager[object] | None:
        # Opened anew each time, since a forked child would share the lock of an inherited descriptor.
        file = os.fdopen(os.open(self._root / f"run/lock/{name}.lock", os.O_RDONLY | os.O_CREAT, 0o666), "rb")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def close(self) -> None:
        while self._mappings:
            self._mappings.pop().close()
        self._file.close()

    def _map(self, address: int, size: int) -> Window:
        mapping = self._new_mapping(address, size)
        return Window(address, size, mapping.load, mapping.store)

    def _buffer(self, address: int, size: int, cached: bool) -> Buffer:
        return _UncachedBuffer(address, size, self._new_mapping(address, size))

    def _new_mapping(self, address: int, size: int) -> _Mapping:
        try:
            mapping = _Mapping(self._file.fileno(), address, size)
        except (OSError, ValueError, OverflowError) as error:
            raise AccessError(f"cannot map {size:#x} bytes at {address:#x}: {error}") from None
        self._mappings.append(mapping)
        return mapping


class _Mapping:
    """Pages of the file, reached only through typed views.

    Indexing a typed view is one load or store of its width. Slices, ``struct.pack_into`` and ctypes all
    go through ``memset`` or ``memcpy``, which may store twice, or unaligned.
    """

    def __init__(self, descriptor: int, address: int, size: int) -> None:
        self._start = address - address % mmap.ALLOCATIONGRANULARITY
        self._pages = mmap.mmap(descriptor, address + size - self._start, offset=self._start)
        length = len(self._pages)
        with memoryview(self._pages) as whole:
            self._views = {
                1: whole.cast("B"),
                2: whole[: length - length % 2].cast("H"),
                4: whole[: length - length % 4].cast("I"),
                8: whole[: length - length % 8].cast("Q"),
            }

    def load(self, address: int, size: int) -> int:
        return self._view(size)[(address - self._start) // size]

    def store(self, address: int, size: int, value: int) -> None:
        self._view(size)[(address - self._start) // size] = value

    def span(self, address: int, size: int) -> memoryview:
        return self._view(1)[address - self._start :][:size]

    def close(self) -> None:
        while self._views:
            self._views.popitem()[1].release()
        self._pages.close()

    def _view(self, size: int) -> memoryview:
        if not self._views:
            raise AccessError("the mapping is closed")
        return self._views[size]


class _UncachedBuffer(Buffer):
    def __init__(self, address: int, size: int, mapping: _Mapping) -> None:
        super().__init__(address, size)
        self._mapping = mapping

    def _copy_out(self, address: int, size: int) -> bytes:
        data = bytearray(size)
        with self._mapping.span(address, size) as source:
            _copy_aligned(memoryview(data), source, address)
        return bytes(data)

    def _copy_in(self, address: int, data: bytes) -> None:
        with self._mapping.span(address, len(data)) as target:
            _copy_aligned(target, memoryview(data), address)

    def _clean(self, address: int, size: int) -> None:
        # Uncached accesses still need ordering, and Python has no barrier instruction. The scheduler runs one.
        os.sched_yield()

    _invalidate = _clean


def _copy_aligned(target: memoryview, source: memoryview, address: int) -> None:
    """Copy so that every access on the side that starts at ``address`` is aligned: Device memory faults otherwise."""
    import numpy

    first = min(-address % _WORD, len(source))
    last = first + (len(source) - first) // _WORD * _WORD
    for index in (*range(first), *range(last, len(source))):
        target[index] = source[index]
    target_words, source_words = (numpy.frombuffer(side[first:last], numpy.uint32) for side in (target, source))
    # With a stride NumPy moves one word at a time. A contiguous copy would go to memcpy.
    target_words[0::2] = source_words[0::2]
    target_words[1::2] = source_words[1::2]
