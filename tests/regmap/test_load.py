import os
import subprocess
import sys

import pytest

from vpuemu.errors import InputError
from vpuemu.regmap import load
from vpuemu.regmap.load import load_regmap, shipped_regmap

TIMER = "addrmap timer { reg { field {} LOAD[15:0] = 7; } CTRL @ 0x4; };"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(load, "_loaded", {})
    return tmp_path / "cache"


@pytest.fixture
def timer(tmp_path):
    path = tmp_path / "timer.rdl"
    path.write_text(TIMER)
    return path


def test_the_vpu_map_has_the_documented_layout():
    regmap = load_regmap(shipped_regmap("vpu.rdl"))
    assert [block[:3] for block in regmap.blocks] == [
        ("CORE", 0xFF670000, 4096),
        ("DMA", 0xFF671000, 4096),
        ("INT", 0xFF672000, 4096),
    ]
    layout = {r.path: (r.address - 0xFF670000, sum(field.mask for field in r.fields)) for r in regmap.registers}
    assert layout == {
        "CORE.GLB_CTRL": (0x00, 1),
        "CORE.RSTN": (0x04, 1),
        "CORE.CLK_EN": (0x08, 1),
        "CORE.TASK_CFG": (0x20, 0xF),
        "CORE.START": (0x24, 0x11000001),
        "CORE.STATE": (0x28, 3),
        "CORE.PWR_CTRL": (0x30, 2),
        "CORE.FREQ_TRIM": (0x34, 3),
        "CORE.IDLE_CTRL": (0x40, 1),
        "DMA.SRC_ADDR": (0x1010, 0xFFFFFFFF),
        "DMA.DST_ADDR": (0x1014, 0xFFFFFFFF),
        "DMA.OUT_ADDR": (0x1018, 0xFFFFFFFF),
        "DMA.SRC_LEN": (0x101C, 0xFFFFFFFF),
        "DMA.IMG_SIZE": (0x1020, 0xFFFFFFFF),
        "DMA.OUT_LIMIT": (0x1024, 0xFFFFFFFF),
        "DMA.OUT_LEN": (0x1028, 0xFFFFFFFF),
        "INT.STATUS": (0x2000, 3),
        "INT.ENABLE": (0x2004, 3),
        "INT.ERROR_CODE": (0x2008, 0xFF),
    }
    assert {r.path: r.reset for r in regmap.registers if r.reset} == {"CORE.GLB_CTRL": 1}
    assert all(r.provenance and r.access_sizes == (32,) for r in regmap.registers)
    assert regmap.find("INT.STATUS.DONE")[1].on_write == "one-clears"
    assert regmap.find("CORE.TASK_CFG")[0].decode(2) == "TYPE=CNN"


def test_a_flat_map_is_one_block(timer):
    regmap = load_regmap(timer)
    assert [block[:3] for block in regmap.blocks] == [("timer", 0, 8)]
    assert [register[:4] for register in regmap.registers] == [("CTRL", 4, 32, 7)]


def test_a_hit_on_disk_gives_the_same_map_without_the_compiler():
    compiled = load_regmap(shipped_regmap("vpu.rdl"))
    script = (
        "import sys; from vpuemu.regmap.load import *; print(repr(load_regmap(shipped_regmap('vpu.rdl'))));"
        "assert 'systemrdl' not in sys.modules"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == repr(compiled)


def test_a_hit_in_process_gives_the_same_object(timer):
    assert load_regmap(timer) is load_regmap(str(timer))


@pytest.mark.parametrize("edited", ["timer.rdl", "top.rdl"])
@pytest.mark.parametrize("fresh_process", [False, True])
def test_an_edit_is_seen_even_with_the_same_size_and_date(timer, edited, fresh_process):
    top = timer.with_name("top.rdl")
    top.write_text('`include "timer.rdl"\naddrmap top { timer T @ 0x40; };')
    before = load_regmap(top)
    path = timer.with_name(edited)
    times = path.stat()
    path.write_text(path.read_text().replace("0x4", "0x8"))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    if fresh_process:
        load._loaded.clear()
    assert before.registers[0].address == 0x44
    assert load_regmap(top).registers[0].address == {"timer.rdl": 0x48, "top.rdl": 0x84}[edited]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b" 7,", b" 8,")]
)
def test_a_damaged_cache_is_rebuilt(timer, cache, damage):
    expected = load_regmap(timer)
    (entry,) = (path for path in cache.rglob("*") if path.is_file())
    good = entry.read_bytes()
    assert damage(good) != good
    entry.write_bytes(damage(good))
    load._loaded.clear()
    assert load_regmap(timer) == expected
    assert entry.read_bytes() == good


def test_a_cache_that_cannot_be_written_is_harmless(timer, cache):
    cache.write_text("a file, where the folder should be")
    assert load_regmap(timer).name == "timer"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"addrmap a {\n reg { field {} F[0:0] } R;\n};", r"timer\.rdl:2: "),
        (b"", "addrmap"),
        (b"\xff\xfe\x00", "not UTF-8"),
        (b"<% print 1; %>" + TIMER.encode(), "embedded Perl"),
        (b'`include "absent.rdl"\n', "absent.rdl"),
    ],
)
def test_a_bad_map_gets_one_line(timer, capsys, content, message):
    timer.write_bytes(content)
    with pytest.raises(InputError, match=message) as error:
        load_regmap(timer)
    assert "\n" not in str(error.value)
    assert capsys.readouterr() == ("", "")


def test_a_missing_map_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.rdl: no such file"):
        load_regmap(tmp_path / "absent.rdl")
