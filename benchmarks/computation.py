"""Plain computation: the generated C engine runs a network as a static Linux program (CPU time)."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.comparison import Comparison, best_of, find_peer, run_command
from tests.cross import build
from vpuemu.toolchain.c_project import engine_project
from vpumodel import builtin, cmod

FRAMES = 40
_MAIN = """
#include <stdlib.h>
#include "model.h"
static uint8_t frame[MODEL_WIDTH * MODEL_HEIGHT * 3 / 2];
static struct vpudrv_box boxes[MODEL_MAX_BOXES];
int main(int argc, char **argv)
{
    for (unsigned at = 0; at < sizeof frame; at++)
        frame[at] = at * 37 >> 3;
    for (int count = atoi(argv[1]); count--;)
        model_run(frame, boxes);
    return 0;
}
"""


def _seconds(*command: str | Path) -> float:
    """Starting up is taken out by subtracting a run of one frame."""
    long, short = (run_command(*command, str(frames)).cpu_seconds for frames in (FRAMES + 1, 1))
    return long - short


def measure() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        engine_project(cmod.unpack(builtin.model_bytes()), "model").write(folder := Path(name))
        sources = [folder / "model.c", *sorted(folder.glob("vpunet*.c"))]
        program = build([_MAIN, *sources], arch="aarch64", flags=["-I", folder])
    ours = (sys.executable, "-m", "vpuemu", "run", program, "--max-instructions", str(1 << 40))
    commands = ((*ours, "--fast", "--"), (*ours, "--"), (find_peer("qemu-aarch64", "qemu-user"), program))
    fast, checked, qemu = (FRAMES / each for each in best_of(2, *(partial(_seconds, *each) for each in commands)))
    yield Comparison("qemu-aarch64, with --fast", fast, qemu, "frames/s", at_least=0.2)
    yield Comparison("qemu-aarch64, with every check", checked, qemu, "frames/s")
