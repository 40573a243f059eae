"""Each kind of bad usage or input gives one line and status 2, and leaves no file."""

import struct
from pathlib import Path

import pytest

from tests.cross import build
from tests.support import ONE_JOB
from vpuemu.demo import FIRMWARE

ELF = FIRMWARE.read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("program", b"", "empty"),
        ("program.bin", b"", "empty"),
        ("program", ELF[:3], "truncated"),
        ("program", ELF[:40], "truncated"),
        ("program", ELF[:200], "truncated"),
        ("program", ELF[:18] + struct.pack("<H", 62) + ELF[20:], "x86"),
        ("program", b"#!/bin/sh\n", "not an ELF"),
        ("main.c", b"int main() {}\n", "cross-compile it first"),
        ("typo.seq", b"read CORE.STATE\nwait soon\n", "typo.seq:2: "),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_bad_program(cli, sequence, tmp_path, name, content, cause):
    sequence(content, name)
    cli("run", name, "--json", "out.json", "--trace", "out.trace").assert_refused(name, cause)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rnu", "did you mean run?"),
        ("--verbose", "--verbose"),
        ("run", "PROGRAM"),
        ("run missing.elf", "cannot read missing.elf: no such file"),
        ("run .", "a folder"),
        ("run ok.seq --sed 1", "--seed"),
        ("run ok.seq --seed", "requires an argument"),
        ("run ok.seq --seed one", "'one' is not a number"),
        ("run ok.seq --seed -1", "out of range"),
        ("run ok.seq --set handoff", "KEY=VALUE"),
        ("run ok.seq --set handof=warm", "did you mean handoff?"),
        ("run ok.seq --set handoff=hot", "hot"),
        ("run ok.seq --board vpo", "did you mean vpu?"),
        ("run ok.seq --fault hnag", "did you mean hang?"),
        ("run ok.seq --fault slow=soon", "soon"),
        ("run ok.seq --allow not-setled", "did you mean not-settled?"),
        ("run ok.seq --max-time 10", "is not a time"),
        ("run ok.seq --until 10", "is not a time"),
        ("run ok.seq --guest windows", "linux"),
        ("run ok.seq --sysroot nowhere", "the sysroot nowhere does not exist"),
        ("run ok.seq --share ok.seq", "not a folder"),
        ("run ok.seq --model nowhere", "cannot read nowhere"),
        ("run ok.seq --input ok.seq", "not a picture"),
        ("run ok.seq --json nowhere/out.json", "cannot write nowhere/out.json"),
        ("run ok.seq --junit .", "folder"),
        ("run ok.seq --trace ok.seq", "would overwrite"),
        ("run ok.seq --json out --junit out", "would overwrite"),
        ("run raw.bin --arch mips", "mips"),
        ("demo --bug not-setled", "did you mean not-settled?"),
        ("explain not-setled", "did you mean not-settled?"),
        ("boards vpo", "did you mean vpu?"),
    ],
)
def test_a_bad_option(cli, sequence, arguments, cause):
    text = "read CORE.STATE\n" + ONE_JOB
    sequence(text, "ok.seq")
    sequence(bytes(16), "raw.bin")
    cli(*arguments.split()).assert_refused(cause)
    assert Path("ok.seq").read_text() == text


def test_a_dynamic_program_needs_a_sysroot_that_has_its_loader(cli):
    program = build("int main(void) { return 0; }", arch="aarch64", compiler="gcc", static=False)
    cli("run", program, "--sysroot", ".").assert_refused("ld-linux-aarch64.so.1")


def test_a_file_name_stays_one_line_of_text(cli):
    cli("run", "two\nlines\x1b[2J").assert_refused(r"two\nlines\x1b[2J")
