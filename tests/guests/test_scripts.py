"""Unmodified Python scripts on the board."""

import mmap
import os
import time
from pathlib import Path
from time import sleep

import pytest

from vpuemu import Board, NotModelled

PROGRAMS = Path(__file__).parent.parent / "programs"
STYLES = [("bringup_mmap.py", style) for style in ("struct", "ctypes", "slice", "seek")] + [
    ("bringup_periphery.py", "")
]
PRELUDE = """import ctypes, mmap, os, struct, time
fd = os.open("/dev/mem", os.O_RDWR | os.O_SYNC)
core, ram = mmap.mmap(fd, 0x3000, offset=0xff670000), mmap.mmap(fd, 1 << 24, offset=0x80000000)
"""


@pytest.fixture
def run(tmp_path):
    def run_script(text, *args, prelude=PRELUDE, **options):
        (tmp_path / "script.py").write_text(prelude + text)
        with Board() as board:
            return board.run(tmp_path / "script.py", args, **options)

    return run_script


@pytest.mark.parametrize(("name", "style"), STYLES)
def test_the_sample_scripts_run_and_a_planted_mistake_is_named_at_its_line(run, name, style):
    text = (PROGRAMS / name).read_text()
    result = run(text, style, prelude="")
    assert (result.exit_status, result.jobs, result.stdout.count(": 12 boxes")) == (0, 3, 3)
    assert {finding.rule for finding in result.findings} == ({"pack-into-register"} if style == "struct" else set())
    (error,) = run(text.replace("0x10000001", "1"), style, prelude="").errors
    assert (error.rule, error.location.line) == ("missing-fifo-flush", text[: text.index("0x10000001")].count("\n") + 1)


@pytest.mark.parametrize(
    "idiom",
    [
        'words = memoryview(core).cast("I"); words[1] = 1; print(words[1])',
        'word = struct.Struct("<I"); word.pack_into(core, 4, 1); print(*word.unpack_from(memoryview(core)[4:]))',
        'struct.pack_into("<II", core, 4, 1, 1); print(struct.unpack_from("<4x2I", core)[1])',
        "class Core(ctypes.Structure): _fields_ = [('ctrl', ctypes.c_uint32), ('rest', ctypes.c_uint32 * 2)]\n"
        "regs = Core.from_buffer(core); regs.rest[0] = regs.ctrl; print(regs.rest[0])",
        'with open("/dev/mem", "r+b", opener=lambda p, f: os.open(p, f | os.O_SYNC)) as file:\n'
        "    m = mmap.mmap(file.fileno(), 4096, offset=0xff670000)\n"
        "m[4:8] = bytes([1, 0, 0, 0]); print(int(isinstance(m, mmap.mmap)) * m[4:8][0])",
        "from vpudriver import DevMem, Vpu\nvpu = Vpu(DevMem()); vpu.power_up(); print(len(vpu.infer()) // 12)",
    ],
)
def test_other_idioms_reach_the_registers(run, idiom):
    result = run(idiom)
    assert (result.stdout, result.stderr, result.exit_status) == ("1\n", "", 0)


def test_views_of_buffers_are_the_boards_memory(run):
    result = run("""import numpy
from vpudriver import DevMem, Vpu
vpu = Vpu(DevMem()); vpu.power_up()
count = numpy.frombuffer(ram, numpy.int32, 1, 0x800000)
vpu.infer(); print(count[0])
numpy.frombuffer(ram, numpy.uint8, 320 * 480)[:] = 128
vpu.infer(); print(count[0], (ctypes.c_uint8 * 2).from_buffer(ram)[1])
""")
    assert (result.stdout, result.findings) == ("12\n0 128\n", [])


@pytest.mark.parametrize(
    ("idiom", "words"),
    [
        ("import numpy; numpy.frombuffer(core, numpy.uint32)", "memoryview(mapping).cast"),
        ("try: (ctypes.c_uint32 * 4).from_buffer(core)\nexcept Exception: pass", "raw view of registers"),
        ("ctypes.addressof(ctypes.c_uint32.from_buffer(core))", "any pointer"),
        ("import io; io.FileIO('/dev/uio99')", "this way of opening"),
        ("os.system('echo devmem')", "own hardware"),
        ("import asyncio; asyncio.new_event_loop().time()", "time.sleep"),
        ("import threading; t = threading.Thread(target=lambda: time.sleep(1)); t.start(); t.join()", "second thread"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_observed_is_refused(run, idiom, words):
    result = run(idiom)
    assert result.exit_status == 4
    assert words in result.message


def test_files_and_clocks_are_the_boards(run):
    result = run("""import fcntl, pathlib
start = time.perf_counter(); time.sleep(30)
print(round(time.perf_counter() - start), time.gmtime(time.time()).tm_year)
print(pathlib.Path("/sys/class/thermal/thermal_zone0/temp").read_text().strip(), os.path.exists("/dev/vpu"))
dog = open("/dev/watchdog", "wb", buffering=0)
print(struct.unpack("i", fcntl.ioctl(dog, 0xC0045706, struct.pack("i", 2)))[0])
dog.write(b"x")
time.sleep(5)
""")
    assert result.stdout.split() == ["30", "2025", "45000", "False", "2"]
    assert [(finding.rule, finding.location.line) for finding in result.findings] == [("watchdog-expired", 10)]


@pytest.mark.parametrize(
    ("text", "outcome", "rules"),
    [
        ("while not struct.unpack_from('<I', core, 0x2000)[0]: pass", "hang", ["poll-never-completes"]),
        ("while True: pass", "budget", []),
        ("while True:\n try: time.sleep(1)\n except Exception: pass", "budget", []),
        ("mmap.mmap(fd, 16, offset=0xff670004)", "crash", ["mmap-unaligned"]),
        ("core[4] = 1", "exited", ["access-width"]),
        ("core[99999]", "crash", []),
    ],
)
def test_every_script_ends(run, text, outcome, rules):
    result = run(text, max_instructions=1)
    assert (result.outcome, [finding.rule for finding in result.findings]) == (outcome, rules)
    assert "vpuemu" not in result.stderr


def test_the_context_manager_serves_code_that_is_already_imported_and_then_lets_go(vpu_board):
    originals = (os.open, mmap.mmap, time.sleep, sleep, memoryview)
    with vpu_board.intercept():
        from periphery import MMIO

        core = MMIO(0xFF670000, 0x1000)
        core.write32(4, 1)
        core.write32(8, 1)
        sleep(0.001)
        assert core.read32(0x28) == 1
    assert originals == (os.open, mmap.mmap, time.sleep, sleep, memoryview)
    with pytest.raises(NotModelled, match="pointer"), vpu_board.intercept():
        MMIO(0xFF670000, 0x1000).pointer  # noqa: B018
