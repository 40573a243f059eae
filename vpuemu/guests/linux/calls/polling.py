"""Waiting for descriptors: poll, select and epoll, each of which also serves as a sleep."""

from __future__ import annotations

import errno
from collections.abc import Iterable

from vpuemu.errors import NotModelled
from vpuemu.guests.linux import limits
from vpuemu.guests.linux.abi import O_CLOEXEC, O_RDWR, POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, POLLPRI, refusal
from vpuemu.guests.linux.calls.clocks import read_time, write_time
from vpuemu.guests.linux.calls.table import system_call
from vpuemu.guests.linux.channels import EpollSet, Interest
from vpuemu.guests.linux.kernel import Kernel
from vpuemu.guests.linux.open_files import OpenDirectory, OpenFile, OpenRegularFile
from vpuemu.guests.linux.process import Wait
from vpuemu.units import MS, US

_SELECT_EVENTS = (POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI)
_EPOLL_ADD, _EPOLL_DELETE, _EPOLL_MODIFY = 1, 2, 3
_EPOLLONESHOT, _EPOLLET = 1 << 30, 1 << 31


def _wait(kernel: Kernel, files: list[OpenFile], timeout_ns: int | None) -> Wait | None:
    """How to wait while nothing is ready, or None once the timeout has passed."""
    deadline = None if timeout_ns is None else kernel.thread.call_started_ns + timeout_ns
    if deadline is not None and deadline <= kernel.now:
        return None
    times: Iterable[int | None] = (deadline, *(file.ready_at() for file in files))
    until = min((time for time in times if time is not None and time > kernel.now), default=None)
    return Wait("an event on a descriptor" if files else "a signal", until)


def _effect_of_watching(kernel: Kernel, files: list[OpenFile]) -> None:
    """With no descriptor these calls are sleeps, and a loop around one can be endless."""
    if files:
        kernel.cpu.made_progress()


@system_call("poll", "pui", effect="pause")
def poll(kernel: Kernel, address: int, count: int, milliseconds: int) -> int | Wait:
    return _poll(kernel, address, count, None if milliseconds < 0 else milliseconds * MS)


@system_call("ppoll ppoll_time64", "pup", effect="pause")
def ppoll(kernel: Kernel, address: int, count: int, timeout: int) -> int | Wait:
    return _poll(kernel, address, count, read_time(kernel, timeout) if timeout else None)


def _poll(kernel: Kernel, address: int, count: int, timeout_ns: int | None) -> int | Wait:
    if count > limits.DESCRIPTORS:
        raise refusal(errno.EINVAL)
    files, ready = [], 0
    for entry in range(address, address + 8 * count, 8):
        descriptor, wanted = kernel.memory.unpack("iH", entry)
        events = 0 if descriptor < 0 else POLLNVAL
        if descriptor in kernel.process.descriptors:
            files.append(kernel.file(descriptor))
            events = files[-1].poll(kernel) & (wanted | POLLERR | POLLHUP)
        kernel.memory.pack("H", entry + 6, events)
        ready += bool(events)
    _effect_of_watching(kernel, files)
    return ready or _wait(kernel, files, timeout_ns) or 0


@system_call("_newselect", "ipppp", effect="pause", unit=US)
@system_call("pselect6 pselect6_time64", "ipppp", effect="pause", unit=1)
def select(kernel: Kernel, count: int, reads: int, writes: int, errors: int, timeout: int, unit: int) -> int | Wait:
    if count < 0:
        raise refusal(errno.EINVAL)
    count = min(count, limits.DESCRIPTORS)
    size = -(-count // 32) * 4
    timeout_ns = read_time(kernel, timeout, unit) if timeout else None
    files: list[OpenFile] = []
    results = {}
    for address, events in zip((reads, writes, errors), _SELECT_EVENTS, strict=True):
        if address:
            bits = int.from_bytes(kernel.memory.read(address, size), "little")
            watched = {number: kernel.file(number) for number in range(count) if bits >> number & 1}
            results[address] = sum(1 << number for number, file in watched.items() if file.poll(kernel) & events)
            files += watched.values()
    _effect_of_watching(kernel, files)
    ready = sum(bits.bit_count() for bits in results.values())
    if not ready and (wait := _wait(kernel, files, timeout_ns)):
        return wait
    for address, bits in results.items():
        kernel.memory.write(address, bits.to_bytes(size, "little"))
    if timeout_ns:
        write_time(kernel, timeout, max(0, kernel.thread.call_started_ns + timeout_ns - kernel.now), unit)
    return ready


@system_call("epoll_create")
@system_call("epoll_create1", "i")
def epoll_create(kernel: Kernel, flags: int = 0) -> int:
    return kernel.install(EpollSet(flags=O_RDWR), close_on_exec=bool(flags & O_CLOEXEC))


def _epoll_set(kernel: Kernel, descriptor: int) -> EpollSet:
    file = kernel.file(descriptor)
    if not isinstance(file, EpollSet):
        raise refusal(errno.EINVAL)
    return file


@system_call("epoll_ctl", "iiip")
def epoll_ctl(kernel: Kernel, epoll: int, operation: int, descriptor: int, address: int) -> int:
    interests, file = _epoll_set(kernel, epoll).interests, kernel.file(descriptor)
    if isinstance(file, OpenRegularFile | OpenDirectory):
        raise refusal(errno.EPERM)
    if operation not in (_EPOLL_ADD, _EPOLL_DELETE, _EPOLL_MODIFY):
        raise refusal(errno.EINVAL)
    known = descriptor in interests and interests[descriptor].file is file
    if known == (operation == _EPOLL_ADD):
        raise refusal(errno.EEXIST if known else errno.ENOENT)
    if operation == _EPOLL_DELETE:
        del interests[descriptor]
        return 0
    events, data = kernel.memory.unpack("I4xQ", address)
    if isinstance(file, EpollSet):
        raise NotModelled(f"one epoll set inside another{kernel.place()} is not modelled")
    interests[descriptor] = Interest(file, events | POLLERR | POLLHUP, data)
    return 0


@system_call("epoll_wait epoll_pwait", "ipii")
def epoll_wait(kernel: Kernel, epoll: int, address: int, most: int, milliseconds: int) -> int | Wait:
    watched = _epoll_set(kernel, epoll)
    if most <= 0:
        raise refusal(errno.EINVAL)
    ready = list(watched.ready(kernel).items())[:most]
    for index, (descriptor, events) in enumerate(ready):
        interest = watched.interests.pop(descriptor)  # It goes to the back, so that none is starved.
        if interest.events & _EPOLLET:
            interest = interest._replace(given=events, given_at=interest.file.wake_ups(kernel))
        kernel.memory.pack("I4xQ", address + 16 * index, events, interest.data)
        watched.interests[descriptor] = interest._replace(events=0) if interest.events & _EPOLLONESHOT else interest
    return len(ready) or _wait(kernel, [watched], None if milliseconds < 0 else milliseconds * MS) or 0
