"""The guest's standard streams."""

from __future__ import annotations

from vpuemu.errors import RunEnded
from vpuemu.guests.base import GuestOptions
from vpuemu.guests.linux import limits
from vpuemu.guests.linux.process import KernelState


class Terminal:
    def __init__(self, options: GuestOptions) -> None:
        self._options = options
        self._input = bytearray()  # Kept, so that a restored guest reads the same again.

    def read(self, state: KernelState, size: int) -> bytes:
        """Give a line at a time, so that a run does not depend on how the host cut its input into pieces."""
        start = state.input_offset
        if start == len(self._input) and size:
            if start >= limits.INPUT_BYTES:
                raise RunEnded("budget", f"the program read more than the limit of {limits.INPUT_BYTES >> 20} MiB")
            self._input += self._options.stdin.readline(size)
        line_end = self._input.find(b"\n", start, start + size) + 1
        data = bytes(self._input[start : line_end or start + size])
        state.input_offset += len(data)
        return data

    def write(self, state: KernelState, number: int, data: bytes) -> None:
        stream = self._options.stdout if number == 1 else self._options.stderr
        stream.write(data[: max(0, limits.OUTPUT_BYTES - state.output_bytes)])
        stream.flush()
        state.output_bytes += len(data)
        if state.output_bytes > limits.OUTPUT_BYTES:
            raise RunEnded("budget", f"the program printed more than the limit of {limits.OUTPUT_BYTES >> 20} MiB")
