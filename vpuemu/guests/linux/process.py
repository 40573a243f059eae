"""Processes, threads and what they wait for. All of it is plain data, which a snapshot copies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from vpuemu.guests.base import Ending
from vpuemu.guests.linux.address_space import AddressSpace
from vpuemu.guests.linux.page_pool import PagePool

if TYPE_CHECKING:
    from vpuemu.guests.linux.kernel import Kernel
    from vpuemu.guests.linux.open_files import OpenFile

FIRST_ID = 100


class FutexKey(NamedTuple):
    """A process and an address, or a shared file's number and an offset: the two are numbered from one sequence."""

    owner: int
    place: int


class Wait(NamedTuple):
    """What a system call returns to block its thread.

    With a ``result``, the call returns it at ``until_ns``, unless a wake on ``futex`` comes first. With none, the call
    is made again at ``until_ns`` and whenever anything may have changed.
    """

    waiting_for: str
    until_ns: int | None = None
    result: int | None = None
    futex: FutexKey | None = None
    futex_bits: int = 0
    on_signal: Callable[[Kernel], None] | None = None
    """Runs if a signal's handler ends the wait."""


class Timer(NamedTuple):
    deadline_ns: int
    interval_ns: int

    def expirations(self, now: int) -> int:
        if now < self.deadline_ns:
            return 0
        return 1 + (now - self.deadline_ns) // self.interval_ns if self.interval_ns else 1

    def after_expiring(self, now: int) -> Timer | None:
        if not self.interval_ns:
            return None
        return self._replace(deadline_ns=self.deadline_ns + self.expirations(now) * self.interval_ns)


class Signal(NamedTuple):
    """``source`` is the address of a fault, or the sender's id. With a ``thread``, no other may take it."""

    number: int
    code: int = 0
    source: int = 0
    value: int = 0
    thread: int = 0


class SignalTimer(NamedTuple):
    signal: Signal
    clock: int = 0
    timer: Timer | None = None


class HandlerFrame(NamedTuple):
    """What a handler interrupted. ``fault`` is the finding about the access that raised it, if any."""

    address: int
    registers: bytes
    context: bytes
    wait: Wait | None
    call_started_ns: int
    fault: int


class RecordLock(NamedTuple):
    file: tuple[int, int]
    start: int
    end: int
    exclusive: bool


class Descriptor(NamedTuple):
    file: OpenFile
    close_on_exec: bool = False


class FailedMapping(NamedTuple):
    """The last refused ``mmap``, in case the program uses MAP_FAILED as a pointer. ``mark`` is its finding's."""

    error: str
    offset: int
    mark: int = 0


@dataclass(eq=False)
class Process:
    id: int
    parent: int
    space: AddressSpace
    folder: str
    descriptors: dict[int, Descriptor] = field(default_factory=dict)
    umask: int = 0o022
    signal_actions: dict[int, bytes] = field(default_factory=dict)
    pending_signals: list[Signal] = field(default_factory=list)
    timers: dict[int, SignalTimer] = field(default_factory=dict)
    record_locks: list[RecordLock] = field(default_factory=list)
    group: int = FIRST_ID
    session: int = FIRST_ID
    failed_mapping: FailedMapping | None = None
    wait_status: int | None = None

    def is_meant(self, target: int, caller: Process) -> bool:
        """``kill`` and ``wait4`` name a process, the caller's group with 0, all with -1, or a group negated."""
        return target in (self.id, -1, -self.group) or (target == 0 and self.group == caller.group)

    @property
    def next_alarm(self) -> int | None:
        return min((each.timer.deadline_ns for each in self.timers.values() if each.timer), default=None)


@dataclass(eq=False)
class Thread:
    id: int
    process: Process
    registers: bytes = b""  # Stale while the thread is on the CPU.
    wait: Wait | None = None
    call_started_ns: int = 0
    changes_seen: int = 0
    blocked_signals: int = 0
    signal_stack: bytes = b""
    clear_id_address: int = 0
    robust_list: int = 0
    arriving: Signal | None = None
    """The signal whose handler it runs next."""
    handlers: list[HandlerFrame] = field(default_factory=list)
    mask_to_restore: int | None = None
    last_fault: tuple[int, int, int] = (0, 0, 0)
    """The PC, the address, and how often in a row a handler has let it happen again."""


@dataclass(eq=False)
class KernelState:
    """``changes`` counts whatever might end a wait. ``ending`` is the first process's, kept until the last is gone."""

    pool: PagePool
    processes: dict[int, Process] = field(default_factory=dict)
    threads: dict[int, Thread] = field(default_factory=dict)
    running: Thread | None = None
    slice_end_ns: int = 0
    changes: int = 0
    last_id: int = FIRST_ID - 1
    last_handle: int = 0
    idle_ns: int = 0
    input_offset: int = 0
    output_bytes: int = 0
    failed_open: tuple[str, int] = ("", 0)  # The path, and the jobs started by then.
    ending: Ending | None = None

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id
