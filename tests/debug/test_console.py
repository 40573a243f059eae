import os
import pty
import shutil
import subprocess

import pytest

from tests.support import CONFIGURE, POWER_UP, START, VPUEMU, Finished
from vpuemu import Board
from vpuemu.debug.console import Console


def console(text, *options):
    done = subprocess.run(
        [*VPUEMU, "console", *options], input=text.encode(errors="surrogateescape"), capture_output=True
    )
    return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())


FOREIGN = "mww 0xff670004 1\ndevmem 0xff670008 32 1\nsleep 0.001\nmww phys 0x80000000 0x1234abcd 2\n"
FOREIGN += "mdw 0xff670000 12\nMDH 0x80000000 3\ndevmem 0x80000000\nbusybox devmem 020000000001 b\n"
PRINTED = """\
0xff670000: 00000001 00000001 00000001 00000000 00000000 00000000 00000000 00000000\x20
0xff670020: 00000000 00000000 00000001 00000000\x20
0x80000000: abcd 1234 abcd\x20
0x1234ABCD
0xAB
"""


def test_each_tools_lines_print_as_that_tool_does(cli, sequence):
    assert console(FOREIGN) == (0, PRINTED, "")
    assert cli("run", sequence(FOREIGN), "--strict")[:2] == (0, PRINTED)


def test_a_finding_is_told_at_once_and_a_bad_line_changes_nothing():
    finished = console("write CORE.CLK_EN 1\nread 0xf0000000\nregs CLK\n")
    assert finished.status == 1 and "<console>:1: error" in finished.stderr and "CORE.CLK_EN" in finished.stdout
    bad = [
        "mww 0xff670004",
        "devmem 0xff670004 7 1",
        "write CORE.RSTN 1 2",
        "\udcff\0",
        "sleep 1",
        "mdw 0 0xffffffff",
        "x" * (5 << 20),
    ]
    finished = console("\n".join((*bad, "time")))
    assert (finished.status, finished.stdout, finished.stderr.count("vpuemu: line")) == (2, "0 ns\n", len(bad))


def test_the_prompt_completes_and_keeps_a_history(tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path), "TERM": "dumb"}
    with subprocess.Popen([*VPUEMU, "console"], stdin=theirs, stdout=theirs, env=environment) as prompt:
        os.read(ours, 100)
        os.write(ours, b"read core.gl\t\nquit\n")
    assert prompt.returncode == 0 and b"CORE.GLB_CTRL = 0x00000001" in os.read(ours, 1000)
    assert "read CORE.GLB_CTRL" in (tmp_path / "vpuemu/history").read_text()
    with Board() as board:
        complete = Console(board, print, print, colour=False).completions
        assert complete("write CORE.TASK_CFG.TYPE c", "c") == ["CNN"] and complete("fault ha", "ha") == ["hang"]


def test_qtest_replies_as_qemu_does():
    qemu = shutil.which("qemu-system-aarch64") or pytest.skip("qemu-system-aarch64 is not installed")
    at = "0x41000000"  # RAM on both.
    requests = [
        f"writel {at} 0x11223344",
        f"read {at} 4",
        f"b64read {at} 4",
        f"writeb {at} 0x1ff",
        "writeq 0x41000008 010",
    ]
    requests += [f"read{size} {at}" for size in "bwlq"] + [
        f"write {at} 4 0xaabb",
        "b64write 0x41000004 2 AQI=",
        "memset 0x4100000a 3 7",
    ]
    requests += [f"read {at} 16", "endianness", "readl 0xe0000000", "nonsense 1", "irq_intercept_in /nothing"]
    command = [
        qemu,
        "-M",
        "virt",
        "-accel",
        "tcg",
        "-S",
        "-qtest",
        "stdio",
        "-qtest-log",
        "none",
        "-display",
        "none",
        "-nodefaults",
    ]
    text = "".join(f"{line}\n" for line in requests)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        peer.stdin.write(text)
        peer.stdin.flush()
        theirs = [peer.stdout.readline() for _ in requests]
        peer.kill()
    assert console(text, "--qtest").stdout.splitlines(keepends=True) == theirs


def test_qtest_has_a_clock_and_interrupts():
    writes = [(0x0004, 1), (0x0008, 1), None, (0x2004, 3), (0x0020, 9), (0x0024, 1), None, (0x2000, 2)]
    lines = [
        "clock_step",
        "irq_intercept_out /machine/vpu",
        *(f"writel {0xFF670000 + each[0]} {each[1]}" if each else "clock_step" for each in writes),
    ]
    replies = console("\n".join((*lines, "readl", "read 0 0x10000000", "clock_set 5")), "--qtest").stdout.splitlines()
    assert [reply.split()[0] for reply in replies] == [
        "FAIL",
        "OK",
        "OK",
        "OK",
        "OK",
        "OK",
        "OK",
        "OK",
        "IRQ",
        "OK",
        "IRQ",
        "OK",
        "FAIL",
        "FAIL",
        "FAIL",
    ]
    assert (replies[4], replies[8], replies[10]) == ("OK 1000200", "IRQ raise 0", "IRQ lower 0")


def test_a_job_started_in_one_console_has_ended_in_the_next(tmp_path):
    assert console(POWER_UP + CONFIGURE + START, "--state", tmp_path / "s").status == 0
    assert console("expect INT.STATUS.DONE 1", "--state", tmp_path / "s")[::2] == (0, "")
