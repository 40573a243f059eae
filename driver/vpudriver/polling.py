"""Waiting for hardware, on a back end's clock."""

from __future__ import annotations

from collections.abc import Iterator

from vpudriver.errors import AccessError
from vpudriver.memory import PhysicalMemory

_SHORTEST_PAUSE = 20e-6
# Pauses grow with the wait so far, so that a long timeout costs few reads and a short wait little delay.
_PAUSE_SHARE = 1 / 16


def attempts(memory: PhysicalMemory, timeout: float) -> Iterator[None]:
    """Yield at once, then after each pause. The last attempt comes after the deadline, however late we wake."""
    if not timeout >= 0:
        raise AccessError(f"a timeout is a number of seconds from 0 up, not {timeout}")
    start = memory.monotonic()
    elapsed = 0.0
    yield
    while elapsed < timeout:
        memory.sleep(min(max(_SHORTEST_PAUSE, elapsed * _PAUSE_SHARE), timeout - elapsed))
        elapsed = memory.monotonic() - start
        yield
