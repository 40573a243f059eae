"""The real back end, on a plain file."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import platform
import struct
import subprocess
import sys
from pathlib import Path

import capstone
import numpy
import pytest

from vpudriver import AccessError, DevMem, Vpu, VpuRegisters, VpuTimeout

PAGE = mmap.PAGESIZE


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "memory"
    path.write_bytes(bytes(4 * PAGE))
    return path


@pytest.fixture
def memory(file):
    with DevMem(file) as memory:
        yield memory


@pytest.fixture(scope="module")
def spy_library(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("the access spy single-steps x86-64")
    library = tmp_path_factory.mktemp("spy") / "spy.so"
    subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).with_name("access_spy.c"), "-o", library], check=True)
    return ctypes.CDLL(library)


@pytest.fixture
def spy(spy_library, file):
    """Lists the host instructions that touch the file's one mapping, as (kind, offset in the file, bytes)."""
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    decoder.detail = True
    record = struct.Struct("<QQ16s")

    @contextlib.contextmanager
    def watching():
        (line,) = (line.split() for line in Path("/proc/self/maps").read_text().splitlines() if str(file) in line)
        start, end = (int(bound, 16) for bound in line[0].split("-"))
        accesses = []
        spy_library.spy_start(ctypes.c_void_p(start), ctypes.c_size_t(end - start))
        try:
            yield accesses
        finally:
            count = spy_library.spy_stop()
        for offset, write, code in record.iter_unpack(ctypes.string_at(spy_library.accesses, count * record.size)):
            instruction = next(decoder.disasm(code, 0))
            (size,) = {operand.size for operand in instruction.operands if operand.type == capstone.CS_OP_MEM}
            accesses.append(("write" if write else "read", int(line[2], 16) + offset, size))

    return watching


def test_the_spy_sees_the_extra_stores_of_pack_into(file, spy):
    with file.open("r+b") as opened, mmap.mmap(opened.fileno(), PAGE) as pages, spy() as accesses:
        struct.pack_into("I", pages, 8, 1)
    assert len(accesses) > 1


def test_three_words_pushed_to_a_fifo_are_three_writes_and_no_read(memory, spy):
    window = memory.map(PAGE, 0x100)
    with spy() as accesses:
        for word in (1, 0xDEADBEEF, 0):
            window.write32(0x10, word)
    assert accesses == [("write", PAGE + 0x10, 4)] * 3


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_each_call_is_one_access_of_its_width(memory, file, spy, size):
    window = memory.map(0, 0x100)
    content = bytes(range(0xF0, 0xF0 + size))
    with spy() as accesses:
        getattr(window, f"write{8 * size}")(24, int.from_bytes(content, sys.byteorder))
        value = getattr(window, f"read{8 * size}")(24)
    assert accesses == [("write", 24, size), ("read", 24, size)]
    assert value.to_bytes(size, sys.byteorder) == content
    assert file.read_bytes()[23 : 25 + size] == b"\0" + content + b"\0"


def test_a_typed_acknowledgement_is_one_write(memory, spy):
    status = VpuRegisters(memory, base=-0xFF670000).INT.STATUS
    status.read()
    with spy() as accesses:
        status.DONE.write(1)
    assert accesses == [("write", 0x2000, 4)]


@pytest.mark.parametrize("start", [0, 1, 2, 3, 4, 7])
def test_buffer_copies_make_only_aligned_accesses(memory, file, spy, start):
    buffer = memory.buffer(PAGE + start, 200)
    for size in range(1, 131):
        data = bytes((size + index) % 251 for index in range(size))
        with spy() as accesses:
            buffer.write(0, data)
            copy = buffer.read(0, size)
        assert copy == data
        assert [access for access in accesses if access[1] % access[2]] == []
        for kind in ("read", "write"):
            touched = {at for seen, first, width in accesses if seen == kind for at in range(first, first + width)}
            assert touched == set(range(PAGE + start, PAGE + start + size))
    assert file.read_bytes() == bytes(PAGE + start) + data + bytes(3 * PAGE - start - 130)


def test_a_window_may_start_inside_a_page_and_span_two(memory, file):
    window = memory.map(PAGE + 0x804, PAGE)
    window.write32(0, 0x11111111)
    window.write32(PAGE - 4, 0x22222222)
    assert (window.read32(0), window.read32(PAGE - 4)) == (0x11111111, 0x22222222)
    for offset, message in [(-4, "outside"), (2, "not aligned"), (PAGE, "outside"), (PAGE - 2, "outside")]:
        with pytest.raises(AccessError, match=message):
            window.read32(offset)
        with pytest.raises(AccessError, match=message):
            window.write32(offset, 1)
    with pytest.raises(AccessError, match="not aligned to 8"):
        window.read64(0)
    assert file.read_bytes() == bytes(PAGE + 0x804) + b"\x11" * 4 + bytes(PAGE - 8) + b"\x22" * 4 + bytes(
        2 * PAGE - 0x804
    )


def test_numpy_values_and_arrays_are_taken(memory):
    window, buffer = memory.map(0x400, 0x100), memory.buffer(PAGE, 12)
    window.write32(numpy.uint8(0xF0), numpy.uint32(7))
    buffer.write(0, numpy.arange(12, dtype=numpy.uint8).reshape(3, 4).T)
    assert window.read32(0xF0) == 7
    assert list(buffer.read(0, 4)) == [0, 4, 8, 1]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda memory: memory.map(0, 16).write32(0, 1 << 32), "does not fit"),
        (lambda memory: memory.map(0, 16).write8(0, -1), "does not fit"),
        (lambda memory: memory.map(0, 16).read(0, 3), "1, 2, 4 or 8"),
        (lambda memory: memory.map(0, 0), "no range"),
        (lambda memory: memory.map(-4, 8), "no range"),
        (lambda memory: memory.map(4 * PAGE, 8), "cannot map"),
        (lambda memory: memory.buffer(0, 16).write(8, bytes(9)), "outside"),
        (lambda memory: memory.buffer(0, 16).read(-1, 1), "outside"),
        (lambda memory: memory.buffer(0, 16).read(17), "outside"),
        (lambda memory: memory.buffer(0, 16).sync_for_cpu(4, -1), "outside"),
    ],
)
def test_misuse_is_refused(memory, file, misuse, message):
    with pytest.raises(AccessError, match=message):
        misuse(memory)
    assert not any(file.read_bytes())


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(AccessError, match=r"cannot open .*absent: No such file"):
        DevMem(tmp_path / "absent")


def test_the_file_is_opened_uncached(memory):
    assert fcntl.fcntl(memory._file, fcntl.F_GETFL) & os.O_SYNC == os.O_SYNC


def test_closing_unmaps_everything(memory, file):
    window, buffer = memory.map(0, 16), memory.buffer(PAGE, 16)
    buffer.write(0, buffer.read())
    memory.close()
    assert str(file) not in Path("/proc/self/maps").read_text()
    for use in (lambda: window.read32(0), buffer.read, lambda: memory.map(0, 16)):
        with pytest.raises(AccessError, match="closed"):
            use()


def test_the_vpu_driver_runs_on_it(file):
    os.truncate(file, 1 << 32)
    with DevMem(file) as memory:
        with pytest.raises(VpuTimeout, match=r"CORE\.STATE\.READY"):
            Vpu(memory, timeout=0).power_up()
        core = memory.map(0xFF670000, 0x1000)
        assert (core.read32(4), core.read32(8)) == (1, 1)


def test_importing_the_drivers_loads_neither_numpy_nor_the_emulator():
    script = "import sys, vpudriver, vpumodel.builtin; print({'numpy', 'vpuemu'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
