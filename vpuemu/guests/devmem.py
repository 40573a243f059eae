"""The Python driver's back end on an emulated machine."""

from __future__ import annotations

import math
from typing import cast

from vpudriver.errors import AccessError
from vpudriver.memory import Buffer, PhysicalMemory, Window
from vpuemu.errors import RunEnded
from vpuemu.guests.base import GuestOptions
from vpuemu.guests.python_loops import LoopProbe
from vpuemu.guests.python_sites import PythonSites
from vpuemu.machine.machine import Machine
from vpuemu.units import LONGEST_TIME, SECOND, format_time

__all__ = ["EmulatedDevMem"]

_MOST_POLLED_ADDRESSES = 6
# A multiple of 1 to 6, so that every check finds a loop of so many reads at the same one.
_FIRST_CHECK = 240


class EmulatedDevMem(PhysicalMemory):
    """``/dev/mem`` and a clock, both virtual. Findings name the caller's lines.

    A poll that can never end raises ``RunEnded``. So does using more than ``max_time_ns`` of virtual time, or making
    ``max_idle_reads`` reads in a row that nothing can change. Both limits may be set at any time.
    """

    def __init__(self, machine: Machine) -> None:
        self.max_time_ns: int = GuestOptions.max_time_ns
        self.max_idle_reads = 10_000_000
        self._machine = machine
        self._bus_read, self._bus_write = machine.bus.read, machine.bus.write
        self._site = PythonSites(machine.sites).current
        self._opened_ns = machine.clock.now
        self._closed = False
        # A poll is a run of reads that repeat their values, with no write or clock read between.
        self._polled: dict[int, object] = {}
        self._poll_length = 0
        self._next_check = _FIRST_CHECK
        self._probe: LoopProbe | None = None

    def monotonic(self) -> float:
        self._check_open()
        now = self._machine.clock.read(self._time_setting("syscall_time"))
        self._end_poll()
        return now / SECOND

    def sleep(self, seconds: float) -> None:
        if not seconds >= 0:
            raise ValueError("sleep length must be non-negative")
        self._check_open()
        clock = self._machine.clock
        # Rounded first, or 0.0011 s would be 1100001 ns.
        duration = math.ceil(round(min(seconds * SECOND, LONGEST_TIME), 3))
        time_left = self._opened_ns + self.max_time_ns - clock.now
        clock.sleep_until(clock.now + max(1, min(duration, time_left + 1)))
        self._check_time()

    def close(self) -> None:
        self._closed = True
        self._drop_probe()

    def _map(self, address: int, size: int) -> Window:
        self._check_mapping(address, size)
        return Window(address, size, self._load, self._store)

    def _buffer(self, address: int, size: int, cached: bool) -> Buffer:
        self._check_mapping(address, size)
        if self._machine.memory.region_at(address, size) is None:
            raise AccessError(f"cannot map a buffer of {size:#x} bytes at {address:#x}: it is not wholly in RAM")
        return _EmulatedBuffer(address, size, self, cached)

    def _load(self, address: int, size: int) -> int:
        if self._closed:
            self._check_open()
        site = self._site()
        value = self._bus_read(address, size, site)
        self._note_read(address, value, site)
        return value

    def _store(self, address: int, size: int, value: int) -> None:
        if self._closed:
            self._check_open()
        self._bus_write(address, size, value, self._site())
        self._end_poll()

    def _begin_buffer_access(self) -> int:
        """Takes time, so that a loop on a buffer meets the device's next event. Returns the site."""
        self._check_open()
        self._machine.clock.advance(self._time_setting("access_time"))
        return self._site()

    def _note_read(self, address: int, value: object, site: int) -> None:
        polled = self._polled
        if polled.get(address) == value:
            self._poll_length += 1
            if self._poll_length >= self._next_check:
                self._check_poll(address, site)
            return
        if address in polled or len(polled) == _MOST_POLLED_ADDRESSES:
            self._end_poll()
        polled[address] = value

    def _end_poll(self) -> None:
        self._polled.clear()
        if self._poll_length:
            self._restart_poll()
        self._check_time()

    def _restart_poll(self) -> None:
        self._poll_length, self._next_check = 0, _FIRST_CHECK
        self._drop_probe()

    def _check_poll(self, address: int, site: int) -> None:
        machine = self._machine
        self._check_time()
        if machine.clock.next_event is not None:
            self._restart_poll()
        elif (register := machine.bus.register_at(address)) and self._probe and self._probe.found_endless():
            self._restart_poll()
            raise machine.polls.endless(register.path, site)
        elif self._poll_length >= self.max_idle_reads:
            self._restart_poll()
            raise self._over_budget(f"{self.max_idle_reads} reads in a row that nothing could change")
        else:
            self._drop_probe()
            self._probe = LoopProbe(EmulatedDevMem._note_read.__code__)
            self._next_check = min(2 * self._poll_length, self.max_idle_reads)

    def _drop_probe(self) -> None:
        if self._probe:
            self._probe.stop()
            self._probe = None

    def _check_time(self) -> None:
        if self._machine.clock.now - self._opened_ns > self.max_time_ns:
            raise self._over_budget(f"{format_time(self.max_time_ns)} of virtual time (max_time_ns)")

    def _over_budget(self, limit: str) -> RunEnded:
        polling = self._machine.polls.describe()
        return RunEnded("budget", f"stopped after {limit}" + (f", {polling}" if polling else ""))

    def _check_open(self) -> None:
        if self._closed:
            raise AccessError("the mapping is closed")

    def _check_mapping(self, address: int, size: int) -> None:
        self._check_open()
        for region in self._machine.memory.regions if self._machine.under_linux else ():
            if region.system and address < region.base + region.size and region.base < address + size:
                raise AccessError(f"cannot map {size:#x} bytes at {address:#x}: {region.name} belongs to the kernel")

    def _time_setting(self, name: str) -> int:
        return cast(int, self._machine.settings[name])


class _EmulatedBuffer(Buffer):
    def __init__(self, address: int, size: int, owner: EmulatedDevMem, cached: bool) -> None:
        super().__init__(address, size)
        self._owner = owner
        self._memory = owner._machine.memory
        self._cached = cached

    def _copy_out(self, address: int, size: int) -> bytes:
        site = self._owner._begin_buffer_access()
        data = self._memory.read(address, size, cached=self._cached, site=site)
        self._owner._note_read(address, data, site)
        return data

    def _copy_in(self, address: int, data: bytes) -> None:
        self._memory.write(address, data, cached=self._cached, site=self._owner._begin_buffer_access())
        self._owner._end_poll()

    def _clean(self, address: int, size: int) -> None:
        self._owner._begin_buffer_access()
        if self._cached:
            self._memory.clean(address, size)
        self._memory.barrier()

    def _invalidate(self, address: int, size: int) -> None:
        # Like DC CIVAC, the only invalidation that a process may use.
        self._clean(address, size)
        if self._cached:
            self._memory.invalidate(address, size)
