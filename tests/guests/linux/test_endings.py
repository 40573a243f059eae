"""Each way to end has its own outcome, and a message that says what happened and where."""

from errno import EMFILE

import pytest

from tests.guests.linux.support import compiled, each_arch, each_toolchain, line_of, run
from vpuemu.guests.linux import limits, page_pool


def end(how, arch="aarch64", toolchain="musl", **options):
    result = run(compiled("endings.c", arch, toolchain, ["-w"], opt="-O0"), how, **options)
    assert result.stdout.startswith("started\n")
    return result


def at(marker):
    return f"at endings.c:{line_of('endings.c', marker)}"


@each_arch
@each_toolchain
@pytest.mark.parametrize("how", ["abort", "assert"])
def test_abort_is_a_crash_at_the_callers_line(how, arch, toolchain):
    result = end(how, arch, toolchain)
    assert (result.outcome, result.message, result.exit_status) == ("crash", f"the program aborted {at(how)}", 3)


@each_arch
@pytest.mark.parametrize(
    ("how", "outcome", "words"),
    [
        ("trap", "crash", "trap"),
        ("jump", "crash", "0x0"),
        ("alarm", "crash", "killed by SIGALRM"),
        ("pause", "hang", f"waits for a signal {at('pause')}"),
        ("spin", "hang", "endings.c"),
        ("doze", "hang", "endings.c"),
        ("deadlock", "hang", f"{at('join')}; thread 101 waits for a lock"),
        ("oversleep", "budget", "60 s"),
        ("missing", "exited", "could not open 'frame.nv12'"),
    ],
)
def test_a_failure_with_no_finding(how, outcome, words, arch):
    result = end(how, arch, "static")
    assert (result.outcome, result.findings, result.exit_status) == (outcome, [], 3)
    assert words in result.message


@each_arch
@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("ptrace", "the system call ptrace ("),
        ("unnumbered", "the system call 999 at endings.c"),
        ("system", "starting another program"),
        ("private", "use MAP_SHARED"),
    ],
)
def test_what_is_not_modelled_is_named(how, words, arch):
    result = end(how, arch, "static")
    assert (result.outcome, result.findings, result.exit_status) == ("unsupported", [], 4)
    assert words in result.message


@each_arch
@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("null", "0x0"),
        ("physical", "map it through /dev/mem first"),
        ("read-only", "without PROT_WRITE"),
        ("kernel-ram", "mmap failed with EPERM"),
        ("unmapped", ""),
    ],
)
def test_a_bad_pointer_is_explained(how, words, arch):
    result = end(how, arch)
    (error,) = result.errors
    assert (result.outcome, error.rule, error.location.line) == ("crash", "unmapped-access", line_of("endings.c", how))
    assert words in error.message


@each_arch
def test_a_stack_overflow_is_named(arch):
    (error,) = end("overflow", arch).errors
    assert "stack, which has overflowed" in error.message


@each_arch
@each_toolchain
def test_using_map_failed_is_a_consequence_of_the_unaligned_offset(arch, toolchain):
    (error,) = end("unaligned", arch, toolchain).errors
    assert (error.rule, error.count, error.location.line) == ("mmap-unaligned", 1, line_of("endings.c", "unaligned"))
    assert "map from 0xff670000, and add 0x4" in error.fix
    assert [note.rule for note in error.consequences] == ["unmapped-access"]


def test_an_unaligned_offset_is_seen_in_a_raw_system_call():
    (error,) = end("raw").errors
    assert (error.rule, error.location.line) == ("mmap-unaligned", line_of("endings.c", "raw"))


def test_output_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 2 << 20)
    result = end("flood")
    assert result.outcome == "budget"
    assert result.message.startswith("the program printed more than the limit of 2 MiB")
    assert len(result.stdout) == 2 << 20


def test_memory_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(page_pool, "PRIVATE_SIZE", 2 << 20)
    result = end("overflow")
    assert (result.outcome, result.findings) == ("unsupported", [])
    assert "limit of 2 MiB of memory" in result.message


def test_descriptors_stop_at_their_limit():
    assert end("descriptors").stdout == f"started\n1023 {EMFILE}\n"
