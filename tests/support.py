"""What tests of boards, reports and commands share."""

import sys
from typing import NamedTuple

VPUEMU = [sys.executable, "-m", "vpuemu"]

POWER_UP = "write CORE.RSTN 1\nwrite CORE.CLK_EN 1\nwait 1ms\n"
CONFIGURE = """\
write DMA.SRC_ADDR 0x80000000
write DMA.DST_ADDR 0x80400000
write DMA.OUT_ADDR 0x80800000
write CORE.TASK_CFG CNN
"""
START = "write CORE.START GO=1 FLUSH_28=1\n"
ONE_JOB = POWER_UP + CONFIGURE + START + "poll INT.STATUS.DONE 1 10ms\n"
CLOCK_BEFORE_RESET = ONE_JOB.replace("write CORE.RSTN 1\nwrite CORE.CLK_EN 1", "write CORE.CLK_EN 1\nwrite CORE.RSTN 1")
ONLY_A_WARNING = POWER_UP + "write CORE.PWR_CTRL 0x100\n"


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str

    def assert_refused(self, *words):
        """Bad usage or input: status 2 and one line that names the cause."""
        assert (self.status, self.stdout) == (2, ""), self
        assert self.stderr.startswith("vpuemu: error: ") and self.stderr.count("\n") == 1, self.stderr
        for word in words:
            assert word in self.stderr
