"""The C core answers a wait's usual calls, and nothing but the speed may show it."""

import pytest

from tests.guests.linux.support import assert_clean, compiled, each_arch, run
from vpuemu import Board
from vpuemu.cpu.cpu import Cpu
from vpuemu.guests.linux import guest

SLEEPING_POLL = """
#include <time.h>
#include <unistd.h>
int main(void) { for (time_t start = time(NULL); time(NULL) < start + 2;) usleep(100); }
"""


@each_arch
@pytest.mark.parametrize("toolchain", ["static", "musl"])
@pytest.mark.parametrize("options", [{}, {"fast": True}, {"max_time": "1001ms"}], ids=str)
def test_the_core_answers_as_the_kernel_does(arch, toolchain, options, monkeypatch):
    def observe():
        with Board() as board:
            result = board.run(compiled("waits.c", arch, toolchain), **options)
            return result.stdout, result.message, result.virtual_ns, result.findings, board.machine.trace.recent(1000)

    quick = observe()
    monkeypatch.setattr(Cpu, "answer_time_calls", lambda cpu, calls: None)
    assert quick == observe()
    assert "virtual time" in quick[1] if "max_time" in options else "1 alarm after 9 sleeps\njob 0" in quick[0]


@each_arch
@pytest.mark.parametrize("toolchain", ["static", "musl"])
def test_a_sleeping_poll_stays_in_the_core(arch, toolchain, monkeypatch):
    calls, begin_call = [], guest.begin_call
    monkeypatch.setattr(guest, "begin_call", lambda kernel: calls.append(begin_call(kernel)))
    result = run(compiled(SLEEPING_POLL, arch, toolchain))
    assert_clean(result)
    assert result.virtual_ns >= 2e9 and 0 < len(calls) < 30
