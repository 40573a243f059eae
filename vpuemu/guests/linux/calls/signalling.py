"""Signal actions, masks and sending."""

from __future__ import annotations

import errno

from vpuemu.guests.linux.abi import refusal
from vpuemu.guests.linux.calls.table import system_call
from vpuemu.guests.linux.kernel import Kernel
from vpuemu.guests.linux.process import Process, Wait
from vpuemu.guests.linux.signals import LAST_SIGNAL, SIGKILL, SIGSTOP, send

_UNBLOCKABLE = 1 << SIGKILL - 1 | 1 << SIGSTOP - 1
_SS_DISABLE = 2


@system_call("rt_sigaction", "ipp")
def sigaction(kernel: Kernel, number: int, new: int, old: int) -> int:
    if not 1 <= number <= LAST_SIGNAL or (new and number in (SIGKILL, SIGSTOP)):
        raise refusal(errno.EINVAL)
    actions, size = kernel.process.signal_actions, 3 * kernel.abi.word_size + 8
    previous = actions.get(number, bytes(size))
    if new:
        actions[number] = kernel.memory.read(new, size)
    if old:
        kernel.memory.write(old, previous)
    return 0


@system_call("rt_sigprocmask", "ipp")
def sigprocmask(kernel: Kernel, how: int, new: int, old: int) -> int:
    previous = kernel.thread.blocked_signals
    if new:
        if how not in (0, 1, 2):
            raise refusal(errno.EINVAL)
        (given,) = kernel.memory.unpack("Q", new)
        kernel.thread.blocked_signals = (previous | given, previous & ~given, given)[how] & ~_UNBLOCKABLE
    if old:
        kernel.memory.pack("Q", old, previous)
    return 0


@system_call("rt_sigpending", "p")
def sigpending(kernel: Kernel, address: int) -> int:
    kernel.memory.pack("Q", address, sum(1 << number - 1 for number in kernel.process.pending_signals))
    return 0


@system_call("sigaltstack", "pp")
def sigaltstack(kernel: Kernel, new: int, old: int) -> int:
    previous = kernel.thread.signal_stack or kernel.abi.pack("3L", 0, _SS_DISABLE, 0)
    if new:
        kernel.thread.signal_stack = kernel.memory.read(new, len(previous))
    if old:
        kernel.memory.write(old, previous)
    return 0


@system_call("pause", effect="pause")
def pause(kernel: Kernel) -> Wait:
    return Wait("a signal", result=-errno.EINTR)


@system_call("kill", "ii")
def kill(kernel: Kernel, target: int, number: int) -> int:
    processes = [process for process in kernel.state.processes.values() if target <= 0 or target == process.id]
    return _signal(processes, number)


@system_call("tkill", "ii")
def tkill(kernel: Kernel, target: int, number: int) -> int:
    return _signal([thread.process for thread in kernel.state.threads.values() if thread.id == target], number)


@system_call("tgkill", "iii")
def tgkill(kernel: Kernel, _process: int, target: int, number: int) -> int:
    return tkill(kernel, target, number)


def _signal(processes: list[Process], number: int) -> int:
    if not 0 <= number <= LAST_SIGNAL:
        raise refusal(errno.EINVAL)
    if not processes:
        raise refusal(errno.ESRCH)
    for process in processes if number else ():
        send(process, number)
    return 0
