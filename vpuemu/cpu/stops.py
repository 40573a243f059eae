"""Why the CPU hands control back to its guest."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class StopKind(Enum):
    TIME = auto()  # the time that was asked for
    SVC = auto()  # the PC is after it
    UNDEFINED = auto()  # the PC is at it; HLT too, and a privileged instruction in user mode
    TRAP = auto()  # BRK or BKPT; the PC is at it
    BREAKPOINT = auto()  # one of ours; running again passes it
    FAULT = auto()  # with no finding yet
    MISALIGNED = auto()  # with its finding, if the access was to a register
    WAIT = auto()  # WFI; the PC is after it
    INTERRUPT = auto()  # pending and unmasked
    IDLE = auto()  # the state repeats, and no event is pending


class Stop(NamedTuple):
    kind: StopKind
    address: int = 0
    access: int = 0
