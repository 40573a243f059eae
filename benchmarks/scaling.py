"""Ten times the work against once: run length, map size and model size."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.comparison import Comparison, Usage, run_command
from vpumodel import builtin, cmod, graph

_JOBS = """
import sys
from vpudriver import Vpu
from vpuemu import Board
with Board() as board:
    memory = board.devmem()
    memory.max_time_ns *= 100
    vpu = Vpu(memory)
    vpu.power_up()
    for _ in range(int(sys.argv[1])):
        vpu.submit()
        memory.sleep(0.004)
        vpu.wait()
    board.wait("3600s")
"""


def measure() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from _tenfold("100,000 jobs and an idle hour", lambda times: _run_jobs(10_000 * times), memory=1.1)
        yield from _tenfold("starting 50,000 cached registers", lambda times: _start_map(folder, 5000 * times))
        yield from _tenfold("a job on a model of 20 MB", lambda times: _run_model(folder, 8 * times))


def _tenfold(what: str, run: Callable[[int], Usage], memory: float = 10) -> Iterator[Comparison]:
    once, tenfold = run(1), run(10)
    yield Comparison(f"{what}, against a tenth", tenfold.cpu_seconds, once.cpu_seconds, "s", at_most=11)
    yield Comparison("the same", tenfold.peak_megabytes, once.peak_megabytes, "MB", at_most=memory)


def _run_jobs(count: int) -> Usage:
    return run_command(sys.executable, "-c", _JOBS, str(count))


def _start_map(folder: Path, registers: int) -> Usage:
    field = "<field><name>F{0}</name><bitOffset>{0}</bitOffset><bitWidth>8</bitWidth></field>"
    fields = "".join(field.format(lsb) for lsb in (0, 8, 16, 24))
    listed = "".join(
        f"<register><name>R{at}</name><addressOffset>{4 * at}</addressOffset><fields>{fields}</fields></register>"
        for at in range(registers)
    )
    peripheral = f"<name>P</name><baseAddress>0x40000000</baseAddress><registers>{listed}</registers>"
    peripherals = f"<peripherals><peripheral>{peripheral}</peripheral></peripherals>"
    (folder / "map.svd").write_text(f"<device><name>D</name><size>32</size>{peripherals}</device>")
    (folder / "board.toml").write_text('[[device]]\nregmap = "map.svd"\n')
    (folder / "read.seq").write_text("read P.R0\n")
    command = (sys.executable, "-m", "vpuemu", "run", folder / "read.seq", "--board", folder / "board.toml")
    run_command(*command)
    return run_command(*command)


def _run_model(folder: Path, layers: int) -> Usage:
    """The built-in model, with layers of 256 KB that lead nowhere."""
    model, random = cmod.unpack(builtin.model_bytes()), np.random.default_rng(0)
    tensor, zeros = graph.Tensor((512, 8, 8)), np.zeros(512, np.int32)
    first = len(model.layers) + 1
    extra: list[graph.Layer] = [graph.Select((0,), tensor, zeros, zeros[:8], zeros[:8])]
    for at in range(layers):
        extra.append(
            graph.Conv((first + at,), tensor, random.integers(-9, 9, (512, 512, 1, 1), np.int8), zeros, zeros + 99)
        )

    def moved(numbers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(number + len(extra) * (number >= first) for number in numbers)

    tail = tuple(replace(step, inputs=moved(step.inputs)) for step in model.tail)
    head = replace(model.head, inputs=moved(model.head.inputs))
    (folder / "m.cmod").write_bytes(cmod.pack(replace(model, layers=(*model.layers, *extra), tail=tail, head=head)))
    picture = Path(__file__).parent.parent / "docs/pictures/first-frame.png"
    return run_command(sys.executable, "-m", "vpuemu", "infer", picture, "--model", folder / "m.cmod")
