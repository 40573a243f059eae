import math
import random
import struct
from pathlib import Path

import pytest

from tests.cross import ARCHES, COMPILERS, build
from vpudriver import Box
from vpuemu import Board
from vpumodel.nms import suppress

DRIVER = Path(__file__).parents[2] / "driver" / "c"
WIDTH, HEIGHT = 352, 200
FIRMWARE = f"""
#include "vpudrv_host.h"
#include "vpudrv_nms.h"
static struct vpudrv_nms_box kept[1024];
int main(void)
{{
    const uint32_t *count = (const uint32_t *)0x80800000u;
    uint32_t left = vpudrv_nms((const void *)(count + 1), *count, {WIDTH}, {HEIGHT}, VPUDRV_Q15(0.45), kept);
    for (uint32_t each = 0; each < left; each++)
        vpudrv_printf("%u ", (unsigned)kept[each].index);
    return 0;
}}
"""


def crowd(seed, count):
    """Boxes that jostle round a few objects, some of which overhang the frame, as float32 holds them."""
    chance = random.Random(seed)
    objects = [[chance.uniform(-20, 300), chance.uniform(-20, 150), chance.uniform(20, 150)] for _ in range(8)]
    boxes = []
    for _ in range(count):
        x, y, side = (value + chance.gauss(0, 8) for value in chance.choice(objects))
        values = struct.unpack("5f", struct.pack("5f", x, y, x + side, y + side, chance.randrange(1000) / 1000))
        boxes.append(Box(*values, chance.randrange(3)))
    return boxes


def iou(a, b):
    def shared(a, b):
        return max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))

    return shared(a, b) and shared(a, b) / (shared(a, a) + shared(b, b) - shared(a, b))


def float_nms(boxes, threshold):
    kept = []
    for box in sorted(boxes, key=lambda box: -box.score):
        if all(other.class_id != box.class_id or iou(other, box) <= threshold for other in kept):
            kept.append(box)
    return kept


def test_it_agrees_with_float_nms_wherever_the_threshold_is_no_close_call():
    crowds = [crowd(seed, 60) for seed in range(100)]
    clear = [boxes for boxes in crowds if float_nms(boxes, 0.446) == float_nms(boxes, 0.454)]
    assert len(clear) > 40
    for boxes in clear:
        assert suppress(boxes, width=WIDTH, height=HEIGHT) == float_nms(boxes, 0.45) != boxes


def test_classes_do_not_hide_each_other_and_the_threshold_itself_is_kept():
    best, half, other = (0, 0, 64, 64, 0.9, 0), (0, 0, 64, 32, 0.8, 0), (0, 0, 64, 64, 0.7, 1)
    assert suppress([other, half, best], width=128, height=128, iou=0.5) == [best, half, other]
    assert suppress([other, half, best], width=128, height=128, iou=0.49) == [best, other]


@pytest.mark.parametrize(("options", "message"), [({"width": 0}, "0 x 8"), ({"iou": 45}, "from 0 to 1")])
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        suppress([], **{"width": 8, "height": 8} | options)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("arch", ARCHES)
def test_c_keeps_the_same_boxes_as_python_even_among_garbage(arch, compiler):
    wild = [math.nan, math.inf, -math.inf, 2.0**100, -(2.0**100), 0.0, 1.0, 100.0]
    chance = random.Random(1)
    boxes = crowd(0, 600) + [Box(*chance.choices(wild, k=5), chance.choice([-1, 0])) for _ in range(200)]
    sources = [FIRMWARE, DRIVER / "vpudrv_start.S"]
    sources += [DRIVER / f"vpudrv_{name}.c" for name in ("nms", "arm", "host", "printf", "string")]
    flags = [f"-I{DRIVER}", "-Wall", "-Wextra", "-Werror"]
    program = build(
        sources, arch=arch, target="bare", compiler=compiler, flags=flags, linker_script=DRIVER / "vpudrv.ld"
    )
    with Board() as board:
        output = struct.pack("<I", len(boxes)) + b"".join(struct.pack("<5fi4x", *box) for box in boxes)
        board.machine.memory.load(0x8080_0000, output)
        kept = [id(boxes[int(index)]) for index in board.run(program).stdout.split()]
    assert kept == [id(box) for box in suppress(boxes, width=WIDTH, height=HEIGHT)]
    assert 50 < len(kept) < 500
