from pathlib import Path

import numpy as np
import pytest

from tests import cross
from vpuemu import InputError, RunEnded

DRIVER = Path(__file__).parents[3] / "driver" / "c"
SOURCE = r"""
#include <stdint.h>
#define REG(address) (*(volatile uint32_t *)(address))
struct box { float x, y; int16_t id; unsigned flag : 3; struct box *next; };
struct big { uint64_t a, b, c; };
enum mode { SLOW, FAST = 7 };
int retries = 3;
struct box boxes[2];
static volatile uint32_t waited;

__attribute__((weak)) void delay_us(uint32_t microseconds) { waited += microseconds; }
void power_up(int wrongly) {
    if (wrongly)
        REG(0xff670008) = 1; /* line 14 */
    REG(0xff670004) = 1;
    REG(0xff670008) = 1;
    delay_us(1000);
    REG(0xff670020) = 2;
}
void wait_done(void) { while (!(REG(0xff672000) & 1)) {} }
int64_t many(int8_t a, int64_t b, uint16_t c, int d, int e, int f, int g, int h, int i, int64_t j) {
    return a + b + c + d + e + f + g + h + i + j + retries;
}
double scale(float a, double b, int c, float d) { return a * b + c + d; }
void fill(uint8_t *out, int count) { for (volatile int i = 0; i < count; i++) out[i] = i + 1; }
struct big swap(struct big in) { in.b = in.a; in.a = in.c; return in; }
int follow(struct box *box) { box->x *= 2; return box->next ? box->next->id : -1; }
int is_fast(enum mode mode) { return mode == FAST; }
int main(void) { return 0; }
"""


@pytest.fixture(
    params=[(arch, compiler, opt) for arch in cross.ARCHES for compiler, opt in (("zig", "-O0"), ("gcc", "-O2"))],
    ids="-".join,
)
def firmware(request, vpu_board):
    arch, compiler, opt = request.param
    keep = [
        f"-Wl,-u,{name}"
        for name in ("power_up", "wait_done", "many", "scale", "fill", "swap", "follow", "is_fast", "boxes")
    ]
    sources = [SOURCE, *(DRIVER / f"vpudrv_{name}" for name in ("start.S", "arm.c", "host.c", "printf.c", "string.c"))]
    elf = cross.build(
        sources, arch=arch, target="bare", compiler=compiler, opt=opt, linker_script=DRIVER / "vpudrv.ld", flags=keep
    )
    return vpu_board.load(elf)


def test_numbers_structs_and_enumerations_follow_the_calling_convention(firmware):
    assert firmware.call("many", -1, 1 << 40, 65535, 1, 2, 3, 4, 5, 6, -(1 << 41)) == 65558 - (1 << 40)
    assert firmware.call("scale", 1.5, 4.0, -2, 0.25) == 4.25
    assert firmware.call("swap", {"a": 1, "b": 2, "c": 3}) == {"a": 3, "b": 1, "c": 3}
    assert [firmware.call("is_fast", mode) for mode in ("FAST", 0)] == [1, 0]


def test_buffers_are_copied_back_and_guarded(firmware):
    data, array = bytearray(3), np.zeros(2, np.uint16)
    firmware.call("fill", data, 3)
    firmware.call("fill", array, 4)
    assert (data, array.tolist()) == (b"\1\2\3", [0x201, 0x403])
    with pytest.raises(AssertionError, match="fill wrote past the end"):
        firmware.call("fill", data, 4)


def test_globals_and_pointers(firmware):
    firmware["retries"] += 1
    firmware["boxes[1]"] = {"id": -9, "flag": 5}
    box = firmware.new("struct box", {"x": 1.5, "next": firmware.pointer("boxes[1]")})
    assert (firmware.call("follow", box), box["x"], box["next.flag"], firmware["retries"]) == (-9, 3.0, 5, 4)


def test_a_replaced_delay_and_a_finding_at_the_c_line(vpu_board, firmware):
    firmware.replace("delay_us", lambda microseconds: vpu_board.wait(microseconds * 1000))
    with vpu_board.expect("clock-before-reset") as expected:
        firmware.call("power_up", 1)
    assert (expected.findings[0].location.line, firmware["waited"]) == (14, 0)
    assert vpu_board.now >= 1_000_000


def test_a_call_that_never_returns(vpu_board, firmware):
    with vpu_board.expect("poll-never-completes"), pytest.raises(RunEnded, match="wait_done never returned"):
        firmware.call("wait_done")
    with pytest.raises(InputError, match=r"load program\.elf again"):
        firmware.call("is_fast", 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("powerup",), "did you mean power_up"),
        (("fill", None), "takes 2 arguments"),
        (("is_fast", 1 << 40), "does not fit"),
    ],
)
def test_a_wrong_call_is_refused(firmware, arguments, message):
    with pytest.raises(InputError, match=message):
        firmware.call(*arguments)


@pytest.mark.parametrize("arch", cross.ARCHES)
@pytest.mark.parametrize("static", [True, False])
def test_a_linux_program_has_its_c_library(vpu_board, arch, static):
    source = """#include <stdio.h>
        int n = 2;
        int greet(const char *who) { return dprintf(1, "hi %s %d", who, n); }
        int main(void) { return 1; }"""
    firmware = vpu_board.load(cross.build(source, arch=arch, compiler="gcc", static=static))
    firmware["n"] = 5
    assert (firmware.call("greet", "you"), firmware.stdout) == (8, "hi you 5")


@pytest.mark.parametrize("arch", cross.ARCHES)
def test_a_driver_needs_no_main_or_start_up_code(vpu_board, arch):
    elf = cross.build(
        "int n = 40, zero; int add(int a) { return a + n + zero; }", arch=arch, target="bare", compiler="gcc"
    )
    assert vpu_board.load(elf).call("add", 2) == 42
