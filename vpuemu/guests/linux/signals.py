"""Sending signals, and their default actions."""

from __future__ import annotations

from vpuemu.errors import NotModelled
from vpuemu.guests.base import Ending
from vpuemu.guests.linux.kernel import Kernel
from vpuemu.guests.linux.process import Process

SIGABRT, SIGKILL, SIGPIPE, SIGALRM, SIGCHLD, SIGSTOP = 6, 9, 13, 14, 17, 19
LAST_SIGNAL = 64
SIG_DFL, SIG_IGN = 0, 1

_NAMES = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG "
    "XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_IGNORED_BY_DEFAULT = ("SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH")
_STOPPING = ("SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU")


def signal_name(number: int) -> str:
    names = _NAMES.split()
    return f"SIG{names[number - 1]}" if number <= len(names) else f"signal {number}"


def send(process: Process, number: int) -> None:
    if number not in process.pending_signals and process.wait_status is None:
        process.pending_signals.append(number)


def deliver_signals(kernel: Kernel) -> None:
    """Fire the alarms that are due, and act on each pending signal that some thread does not block."""
    for process in kernel.state.processes.values():
        if process.alarm and process.alarm.expirations(kernel.now):
            process.alarm = process.alarm.after_expiring(kernel.now)
            send(process, SIGALRM)
        for number in tuple(process.pending_signals):
            threads = [thread for thread in kernel.state.threads.values() if thread.process is process]
            if any(not thread.blocked_signals >> (number - 1) & 1 for thread in threads):
                process.pending_signals.remove(number)
                _act(kernel, process, number)


def _act(kernel: Kernel, process: Process, number: int) -> None:
    name = signal_name(number)
    handler = int.from_bytes(process.signal_actions.get(number, b"")[: kernel.abi.word_size], "little")
    if handler == SIG_IGN or (handler == SIG_DFL and name in _IGNORED_BY_DEFAULT):
        return
    if handler != SIG_DFL:
        raise NotModelled(f"running the program's handler for {name} is not modelled")
    if name in _STOPPING:
        raise NotModelled(f"stopping a process with {name} is not modelled")
    what = "aborted" if number == SIGABRT else f"was killed by {name}"
    place = kernel.place() if process is kernel.process else ""
    kernel.end_process(process, number, Ending("crash", message=f"the program {what}{place}"))
