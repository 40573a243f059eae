"""The board's vital signs, through its files: the watchdog, the alarm LED, the temperature and the ECC count."""

from __future__ import annotations

from vpudriver.memory import PhysicalMemory

_FEED_PERIOD = 0.1
_BLINK_HALF_PERIOD = 1.0


class Health:
    """Call ``tend`` at least every tenth of a second. A file that the board lacks reads as its harmless value."""

    def __init__(self, memory: PhysicalMemory, *, watchdog: bool) -> None:
        self._memory = memory
        present = watchdog and memory.has_file("/dev/watchdog")
        self._watchdog = memory.open_file("/dev/watchdog", "wb") if present else None
        self._next_feed = 0.0
        self._next_blink: float | None = None
        self._lit = False

    def read(self, path: str) -> bytes:
        if not self._memory.has_file(path):
            return b""
        with self._memory.open_file(path) as file:
            return file.read()

    @property
    def millidegrees(self) -> int:
        return int(self.read("/sys/class/thermal/thermal_zone0/temp") or 0)

    @property
    def ecc_errors(self) -> int:
        return int(self.read("/sys/devices/platform/ff660000.dmc/ecc_status") or b"0", 0)

    def tend(self) -> float:
        """Feed the watchdog and blink the alarm where due. Return the seconds until either is next."""
        now = self._memory.monotonic()
        if now >= self._next_feed:
            self._next_feed = now + _FEED_PERIOD
            if self._watchdog:
                self._watchdog.write(b"\0")
        if self._next_blink is not None and now >= self._next_blink:
            self._next_blink += _BLINK_HALF_PERIOD * (1 + (now - self._next_blink) // _BLINK_HALF_PERIOD)
            self._light(not self._lit)
        return min(self._next_feed, self._next_blink or self._next_feed) - now

    def sound_alarm(self, on: bool) -> None:
        self._next_blink = self._memory.monotonic() + _BLINK_HALF_PERIOD if on else None
        self._light(on)

    def close(self) -> None:
        if self._lit:
            self.sound_alarm(False)
        if self._watchdog:
            self._watchdog.write(b"V")
            self._watchdog.close()
            self._watchdog = None

    def _light(self, lit: bool) -> None:
        self._lit = lit
        if self._memory.has_file(path := "/sys/class/gpio/gpio12/value"):
            with self._memory.open_file(path, "wb") as pin:
                pin.write(b"0" if lit else b"1")
