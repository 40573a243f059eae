"""Time to each bug planted in a device model. A search that finds nothing counts as its time limit.

The peers write to the same model, through the same snapshots and checks: uniform random words to random registers,
and atheris on raw bytes. Our time includes shrinking the failure and replaying it, which for a hang takes 10 s.
"""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from benchmarks.comparison import Comparison, PeerMissing
from tests.fuzz.bugs import MODEL_BUGS, mailbox_board, stop_at_first_failure
from vpuemu import Board
from vpuemu.fuzz import fuzz_sequences
from vpuemu.fuzz.branches import Branches
from vpuemu.fuzz.sequence_target import SequenceTarget

LIMIT_SECONDS = 15
_STEP_BYTES, _MOST_STEPS = 6, 24


def _raw_harness(board: Path, counts_lines: bool) -> Callable[[bytes], bool]:
    target = SequenceTarget(lambda: Board(board))
    if not counts_lines:
        target.branches = Branches(lambda file: False, int, 0)
    paths = [register.path for register in target.machine.regmap.registers]

    def fails(data: bytes) -> bool:
        steps = []
        for at in range(0, min(len(data) - _STEP_BYTES + 1, _STEP_BYTES * _MOST_STEPS), _STEP_BYTES):
            path, value = paths[data[at + 1] % len(paths)], int.from_bytes(data[at + 2 : at + 6], "little")
            steps.append({0: "wait 1ms", 1: f"read {path}"}.get(data[at] % 8, f"write {path} {value}"))
        return target.run(tuple(steps), thorough=sum(data) % 16 == 0).symptom is not None

    return fails


def _ours(board: Path) -> float:
    result = fuzz_sequences(
        board={"name": board}, time=f"{LIMIT_SECONDS}s", out=board.with_name("out"), progress=stop_at_first_failure
    )
    return result.failures[0].seconds if result.failures else LIMIT_SECONDS


def _uniform(board: Path, kind: str) -> float:
    fails, chance, start = _raw_harness(board, counts_lines=kind == "hang"), Random(0), time.monotonic()
    while time.monotonic() - start < LIMIT_SECONDS and not fails(chance.randbytes(_STEP_BYTES * _MOST_STEPS)):
        pass
    return min(time.monotonic() - start, LIMIT_SECONDS)


def _atheris(board: Path, kind: str) -> float:
    command = [sys.executable, "-m", "benchmarks.fuzz_bugs", str(board), kind]
    found = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    return float(found[-1]) if found else LIMIT_SECONDS


def measure() -> Iterator[Comparison]:
    if importlib.util.find_spec("atheris") is None:
        raise PeerMissing("atheris is not installed (pip install atheris)")
    for bug in MODEL_BUGS:
        with tempfile.TemporaryDirectory() as folder:
            board = mailbox_board(Path(folder), bug)
            ours = _ours(board)
            yield Comparison(f"{bug}: uniform random writes", ours, _uniform(board, MODEL_BUGS[bug][0]), "s")
            yield Comparison(f"{bug}: atheris", ours, _atheris(board, MODEL_BUGS[bug][0]), "s")


def _run_atheris(board: Path) -> None:
    import atheris

    with Board(board) as started:
        model = type(started.machine.devices["mailbox"])
    for member in vars(model).values():
        if hasattr(member, "__code__"):
            atheris.instrument_func(member)
    fails, start = _raw_harness(board, counts_lines=sys.argv[2] == "hang"), time.monotonic()

    def test_one(data: bytes) -> None:
        if fails(data):
            print(time.monotonic() - start, flush=True)
            os._exit(0)

    atheris.Setup(
        [sys.argv[0], f"-max_total_time={LIMIT_SECONDS}", "-seed=1", f"-artifact_prefix={board.parent}/"], test_one
    )
    atheris.Fuzz()


if __name__ == "__main__":
    _run_atheris(Path(sys.argv[1]))
