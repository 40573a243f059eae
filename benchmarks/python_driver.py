"""A Python driver writes and reads a register through its typed accessors (wall time).

The peer is QEMU's qtest over a pipe, one request at a time, as a driver that acts on each answer must use it.
"""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable, Iterator

from benchmarks.comparison import Comparison, best_of, find_peer, seconds_of
from vpudriver import Vpu
from vpuemu import Board

PAIRS = 20_000
QTEST_PAIRS = 1_000
PL031_MATCH = 0x0901_0004


def _seconds_an_access(write: Callable[[int], object], read: Callable[[], int], pairs: int) -> float:
    def work() -> None:
        for value in range(pairs):
            write(value)
            if read() != value:
                raise RuntimeError("the register did not keep its value")

    return seconds_of(work, time.perf_counter) / (2 * pairs)


def measure() -> Iterator[Comparison]:
    command = [find_peer("qemu-system-aarch64", "qemu-system-arm"), "-M", "virt", "-accel", "tcg", "-S", "-nodefaults"]
    command += ["-display", "none", "-qtest", "stdio", "-qtest-log", "none"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu, Board() as board:

        def ask(request: bytes) -> bytes:
            assert qemu.stdin and qemu.stdout
            qemu.stdin.write(request)
            qemu.stdin.flush()
            return qemu.stdout.readline()

        vpu = Vpu(board.devmem())
        vpu.power_up()
        register = vpu.regs.DMA.SRC_ADDR
        try:
            ours, theirs = best_of(
                15,
                lambda: _seconds_an_access(register.write, register.read, PAIRS),
                lambda: _seconds_an_access(
                    lambda value: ask(b"writel %#x %d\n" % (PL031_MATCH, value)),
                    lambda: int(ask(b"readl %#x\n" % PL031_MATCH)[3:], 16),
                    QTEST_PAIRS,
                ),
            )
        finally:
            qemu.kill()
    yield Comparison("QEMU's qtest", 1e-6 / ours, 1e-6 / theirs, "M accesses/s", at_least=10)
