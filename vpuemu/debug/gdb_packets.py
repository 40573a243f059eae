"""The framing of GDB's remote protocol, over a pair of file descriptors."""

from __future__ import annotations

import os
import re
import select

LONGEST_PACKET = 0x4000
_INTERRUPT = b"\x03"
_FRAME = re.compile(rb"\$([^$#]*)#([^$]{2})")


class Disconnected(Exception):
    """The debugger has gone."""


class Connection:
    def __init__(self, reading: int, writing: int) -> None:
        self._reading, self._writing = reading, writing
        self._buffer = self._last_sent = b""
        self.acknowledges = True

    def receive(self) -> bytes:
        """Return the next sound packet. A damaged or overlong one is refused with ``-``."""
        while True:
            if frame := _FRAME.search(self._buffer):
                self._buffer = self._buffer[frame.end() :]
                is_sound = frame[2].lower() == _checksum(frame[1]) and len(frame[1]) <= LONGEST_PACKET
                if self.acknowledges or not is_sound:
                    self._write(b"+" if is_sound else b"-")
                if is_sound:
                    return frame[1]
                continue
            between, start, unfinished = (
                self._buffer.rpartition(b"$") if b"$" in self._buffer else (self._buffer, b"", b"")
            )
            if between.endswith(b"-") and self.acknowledges:
                self._write(self._last_sent)
            if len(unfinished) > LONGEST_PACKET + 3:
                self._write(b"-")
                start = unfinished = b""
            self._buffer = start + unfinished
            self._fill()

    def send(self, data: bytes) -> None:
        escaped = re.sub(rb"[}#$*]", lambda special: bytes((0x7D, special[0][0] ^ 0x20)), data)
        self._last_sent = b"$%b#%b" % (escaped, _checksum(escaped))
        self._write(self._last_sent)

    def was_interrupted(self) -> bool:
        if len(self._buffer) < LONGEST_PACKET and select.select([self._reading], [], [], 0)[0]:
            self._fill()
        found = _INTERRUPT in self._buffer
        self._buffer = self._buffer.replace(_INTERRUPT, b"")
        return found

    def _fill(self) -> None:
        try:
            more = os.read(self._reading, LONGEST_PACKET)
        except ConnectionError:
            more = b""
        if not more:
            raise Disconnected
        self._buffer += more

    def _write(self, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(self._writing, data) :]
        except ConnectionError:
            raise Disconnected from None


def _checksum(data: bytes) -> bytes:
    return b"%02x" % (sum(data) & 0xFF)
