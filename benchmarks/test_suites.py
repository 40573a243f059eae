"""What a test costs, and what a long virtual timeout does (CPU time)."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.comparison import Comparison, best_of, run_command
from benchmarks.whole_run import BRINGUP
from tests.cross import build

TESTS = 1000
ALLOWED_MS = 5
_SUITE = """
import pytest
from vpudriver import Vpu

@pytest.mark.parametrize("number", range({count}))
def test_empty(number):
    pass

@pytest.mark.parametrize("number", range({count}))
def test_job(number, vpu_board):
    vpu = Vpu(vpu_board.devmem())
    vpu.power_up()
    assert vpu.infer()
"""
_PYTHON_DRIVER = """
import sys
from vpudriver import Vpu, VpuTimeout

def main(memory):
    vpu = Vpu(memory, timeout=int(sys.argv[1]) / 1000)
    vpu.power_up()
    try:
        vpu.infer()
    except VpuTimeout:
        return 0
    return 1
"""


def _cpu_seconds(*arguments: str | Path) -> float:
    return run_command(sys.executable, "-m", *arguments).cpu_seconds


def _c_driver(timeout_ms: int, pause: str = "") -> Path:
    source = BRINGUP.read_text().replace("return 2;", "return 0;")
    source = source.replace("now_ms() - t0 > 500", f"{pause}now_ms() - t0 > {timeout_ms}")
    return Path(build(source, arch="aarch64", flags=["-I", BRINGUP.parent]))


def measure() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        suite, driver = Path(name, "test_suite.py"), Path(name, "driver.py")
        suite.write_text(_SUITE.format(count=TESTS))
        driver.write_text(_PYTHON_DRIVER)
        pytest = ("pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:cacheprovider", suite, "-k")
        jobs, empty = best_of(3, *(partial(_cpu_seconds, *pytest, chosen) for chosen in ("test_job", "test_empty")))
        more = 1000 * (jobs - empty) / TESTS
        yield Comparison(
            "a fresh board, power-up and a job: more than an empty test, against its limit",
            more,
            ALLOWED_MS,
            "ms",
            at_most=1,
        )

        hanging = ("vpuemu", "run", "--fault", "hang")
        for language, commands in (
            ("spinning C", [(_c_driver(ms),) for ms in (10_000, 10)]),
            ("sleeping C", [(_c_driver(ms, "usleep(100), "),) for ms in (10_000, 10)]),
            ("Python", [(f"{driver}:main", ms) for ms in ("10000", "10")]),
        ):
            long, short = best_of(3, *(partial(_cpu_seconds, *hanging, *each) for each in commands))
            yield Comparison(f"a {language} driver polls through 10 s, against 10 ms", long, short, "s", at_most=3)
