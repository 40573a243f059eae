"""What a benchmark reports, and how figures are taken on a machine that may be busy."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts from its parent's, so commands are started from a process that is as small as can be.
_LAUNCHER = """
import json, os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_RDWR, 0) for descriptor in (0, 1, 2)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
seconds = time.perf_counter() - start
print(json.dumps([os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss]))
"""


class PeerMissing(Exception):
    """A program to compare with is not installed."""


class Comparison(NamedTuple):
    """The ratio is ``ours / theirs``. It should be ``at_least`` or ``at_most`` the target."""

    peer: str
    ours: float
    theirs: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        line = f"{self.ours:7.3g} vs {self.theirs:<7.3g} {self.unit:<12} {ratio:6.2f}x  {self.peer}"
        if self.at_least is not None:
            line += f"  [at least {self.at_least:g}x: {'met' if ratio >= self.at_least else 'MISSED'}]"
        if self.at_most is not None:
            line += f"  [at most {self.at_most:g}x: {'met' if ratio <= self.at_most else 'MISSED'}]"
        return line


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def find_peer(program: str, debian_package: str) -> str:
    if path := shutil.which(program):
        return path
    raise PeerMissing(f"{program} is not installed (Debian: {debian_package})")


def outside_data(name: str) -> Path:
    from tests.outside import FOLDER

    path: Path = FOLDER / name
    if not path.exists():
        raise PeerMissing(f"{name} is not in the test data: set VPUEMU_TEST_DATA")
    return path


def run_command(*command: str | Path) -> Usage:
    """Run a command, given by its full path, that must succeed."""
    report = subprocess.run([sys.executable, "-S", "-c", _LAUNCHER, *command], check=True, stdout=subprocess.PIPE)
    status, seconds, cpu_seconds, peak_kibibytes = json.loads(report.stdout)
    if status != 0:
        raise subprocess.CalledProcessError(status, list(map(str, command)))
    return Usage(seconds, cpu_seconds, peak_kibibytes * 1024 / 1e6)


def seconds_of(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    work()
    return clock() - start


def best_of(rounds: int, *measurements: Callable[[], float]) -> list[float]:
    """Give the least of each. They take turns, so that a busy spell strikes all of them alike."""
    samples = [[measure() for measure in measurements] for _ in range(rounds)]
    return [min(column) for column in zip(*samples, strict=True)]
