"""The VPU's settings and faults."""

from __future__ import annotations

from vpuemu.errors import InputError
from vpuemu.machine.faults import Fault
from vpuemu.machine.settings import Setting, one_of
from vpuemu.units import parse_int, parse_time


def _box_count(text: str) -> int:
    count = parse_int(text)
    if not -(2**31) <= count < 2**32:
        raise InputError(f"{text} does not fit in the output's 32-bit count")
    return count


SETTINGS = (
    Setting("handoff", "cold", "cold: in reset; warm: ready, as a boot loader leaves it", one_of("cold", "warm")),
    Setting("flush_bit", "both", "the bit of CORE.START that flushes: 24, 28 or both", one_of("24", "28", "both")),
)

FAULTS = (
    Fault("hang", "the job never ends, until reset", per_job=True),
    Fault("error", "the job ends with ERROR", per_job=True),
    Fault("slow", "the job takes this long", parse=parse_time, example="100ms", per_job=True),
    Fault("bad-count", "the output's box count is this", parse=_box_count, example="-1", per_job=True),
    Fault("no-firmware", "every register reads 0xdeadbeef and ignores writes"),
)
