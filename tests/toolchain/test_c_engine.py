"""The generated C gives the executor's tensors, on the host and on the emulated CPUs."""

import subprocess
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.cross import ARCHES, build, gnu_tool
from tests.model.sample import every_operator, frame_for, random_conv
from vpuemu import Board
from vpuemu.toolchain.c_project import engine_project
from vpumodel import cmod, graph
from vpumodel.executor import Executor
from vpumodel.graph import Tensor

CHECKER = r"""
#include "model.h"
#include "frame.h"
#ifdef HOST
#include <stdio.h>
#define vpudrv_printf printf
#else
#include "vpudrv_host.h"
#endif
static struct vpudrv_box boxes[MODEL_MAX_BOXES];
int main(void)
{
    for (unsigned step = 0; step < MODEL_STEPS; step++) {
        uint32_t size, a = 1, b = 0;
        model_step(step, frame);
        const int8_t *tensor = model_tensor(step, &size);
        for (uint32_t at = 0; at < size; at++) {
            a += (uint8_t)tensor[at], a -= a >= 65521 ? 65521 : 0;
            b += a, b -= b >= 65521 ? 65521 : 0;
        }
        if (tensor)
            vpudrv_printf("%u\n", (unsigned)(b << 16 | a));
    }
    for (const struct vpudrv_box *box = boxes, *end = boxes + model_boxes(boxes); box < end; box++)
        vpudrv_printf("%f %f %f %f %f %d\n", box->x1, box->y1, box->x2, box->y2, box->score, (int)box->class_id);
    return 0;
}
"""


def wide(kind):
    """Rows long enough for whole NEON tiles, and the heads and arithmetic that the small sample lacks."""
    random, plane = np.random.default_rng(3), Tensor((8, 3, 37), 0.03, -5)
    layers = (
        random_conv(random, 0, plane, (8, 3, 3, 3), stride=(2, 2), padding=(1, 1), low=-5),
        random_conv(random, 1, plane, (8, 1, 5, 5), padding=(2, 2), groups=8),
        graph.AveragePool((2,), plane, (2, 2), padding=(1, 1), count_padding=True),
        random_conv(random, 3, plane, (8, 8, 1, 1)),
    )
    cells, rows = Tensor((1, 8, 3, 37)), Tensor((1, 111, 4))
    tail = (
        graph.Dequantize((4,), Tensor(plane.shape)),
        graph.View((5,), cells, 0, (0, 111, 37, 1)),
        graph.Unary((6,), cells, "sigmoid"),
        graph.Unary((6,), cells, "exp"),
        graph.Binary((8, 7), cells, "pow"),
        graph.Binary((9, 7), cells, "div"),
        graph.Binary((10, 6), cells, "sub"),
        graph.View((11,), rows, 0, (0, 1, 111)),
        graph.View((7,), rows, 444, (0, 1, 111)),
    )
    head = graph.Head(kind, (7,) if kind == "fastestdet" else (12, 13))
    return graph.Model(Tensor((3, 6, 74), 1, -128), layers, tail, head, graph.Preprocessing(order="bgr"), max_boxes=3)


def run_checker(model, frame, folder, target):
    engine_project(model).write(folder)
    (folder / "frame.h").write_text(f"static const uint8_t frame[] = {{{','.join(map(str, frame))}}};\n")
    (folder / "engine_main.c").write_text(CHECKER)
    if target == "host":
        sources = ["engine_main.c", "model.c", "vpunet_int8.c", "vpunet_float.c"]
        flags = [
            "-DHOST",
            "-O1",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-fsanitize=address,undefined",
            "-fno-sanitize-recover",
        ]
        subprocess.run(["cc", *flags, *sources, "-o", "checker"], cwd=folder, check=True)
        return subprocess.run([folder / "checker"], capture_output=True, text=True, check=True).stdout
    if target == "clang":
        program = build(
            sorted(folder.glob("*.[cS]")), arch="aarch64", target="bare", linker_script=folder / "vpudrv.ld"
        )
    else:
        make = [
            "make",
            "-C",
            folder,
            f"CROSS_COMPILE={gnu_tool(target, 'gcc').removesuffix('gcc')}",
            "CFLAGS=-O2 -Werror",
        ]
        subprocess.run(make, check=True, capture_output=True)
        program = folder / "engine.elf"
    with Board() as board:
        return board.run(program).stdout


def assert_same(model, frame, folder, target):
    executor, lines = Executor(model), run_checker(model, frame, folder, target).splitlines()
    sums = [zlib.adler32(tensor.tobytes()) for tensor in executor.tensors(frame)]
    assert [int(line) for line in lines[: len(sums)]] == sums
    boxes = np.array([line.split() for line in lines[len(sums) :]], float)
    assert len(boxes)
    assert boxes == pytest.approx(np.array(executor.run(frame)), rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("target", ["host", *ARCHES])
@pytest.mark.parametrize("head", ["yolov5", "fastestdet", "boxes-scores"])
def test_c_gives_the_same_tensors_and_boxes(tmp_path, head, target):
    model = every_operator() if head == "yolov5" else wide(head)
    assert_same(model, frame_for(model), tmp_path, target)


def test_clang_builds_it_too(tmp_path):
    model = wide("fastestdet")
    assert_same(model, frame_for(model), tmp_path, "clang")


def test_a_real_detector_gives_the_same_tensors(tmp_path, converted):
    from tests.outside import outside
    from vpuemu.pictures import read_picture
    from vpumodel import frames

    data = converted("FastestDet").read_bytes()
    frame, _ = frames.frame_for(data, read_picture(outside("detectors/photos/astronaut.png")))
    assert_same(cmod.unpack(data), frame, tmp_path, "host")


def test_the_engine_prints_the_boxes_of_the_preloaded_frame(cli):
    assert ".rodata" in cli("model", "c", "fallback", "-o", "out").stdout
    make = ["make", "-C", "out", f"CROSS_COMPILE={gnu_tool('aarch64', 'gcc').removesuffix('gcc')}"]
    assert ".text" in subprocess.run(make, check=True, capture_output=True, text=True).stdout
    assert cli("run", "out/engine.elf").stdout.splitlines()[:2] == [
        "3 boxes",
        "class 0 score 0.950 box 40.0 48.0 128.0 136.0 red",
    ]


def test_labels_stay_text_and_a_users_makefile_is_kept(cli):
    model = replace(every_operator(), labels=('"); */ ??/ %s\\', "café"))
    Path("m.cmod").write_bytes(cmod.pack(model))
    assert cli("model", "c", "m.cmod", "-o", "out").status == cli("model", "c", "m.cmod", "-o", "out").status == 0
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\nint main(void) { return puts(model_label(0)) < 0; }'
    )
    subprocess.run(["cc", "-std=c11", "-Iout", "main.c", "out/model.c", *Path("out").glob("vpunet*.c")], check=True)
    assert subprocess.check_output(["./a.out"], text=True) == model.labels[0] + "\n"
    Path("Makefile").write_text("mine:\n")
    cli("model", "c", "m.cmod", "-o", ".").assert_refused("Makefile of its own")
