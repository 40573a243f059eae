"""Programs that touch no device must print what they print on a real kernel, reached through qemu-user."""

import shutil
import subprocess

import pytest

from tests.cross import sysroot
from tests.guests.linux.support import compiled, each_arch, each_toolchain, run


def on_qemu(program, arch, *args, stdin=b"", env=None):
    qemu = shutil.which(f"qemu-{arch}") or pytest.skip("qemu-user is not installed")
    command = [qemu, "-L", sysroot(arch), program, *args]
    done = subprocess.run(command, input=stdin, env=env or {}, capture_output=True, timeout=60)
    return done.stdout.decode(), done.stderr.decode(), done.returncode


@each_arch
@each_toolchain
def test_c_with_files_memory_and_processes(arch, toolchain, tmp_path):
    program = compiled("portable.c", arch, toolchain, ["-w", "-lm"])
    given = {"stdin": b"1.5\n-20\n0.001", "env": {"GREETING": "grüß dich"}}
    expected = on_qemu(program, arch, tmp_path, "two words", **given)
    assert expected[1:] == ("done\n", 300 % 256)
    in_memory = run(program, "/tmp", "two words", **given)
    on_host = run(program, tmp_path, "two words", share_writable=[tmp_path], **given)
    for result in (in_memory, on_host):
        assert comparable(result.stdout, arch) == comparable(expected[0], arch)
        assert (result.stderr, result.exit_code, result.findings) == (*expected[1:], [])


def comparable(output, arch):
    """qemu-arm lists no folder whose offsets need 64 bits, and lets mprotect span a hole."""
    return [line for line in output.splitlines() if arch != "arm" or not line.startswith(("entry ", "mprotect("))]


@each_arch
@pytest.mark.parametrize("toolchain", ["static", "dynamic"])
def test_cpp_with_exceptions_streams_and_threads(arch, toolchain):
    program = compiled("portable.cpp", arch, toolchain, ["-pthread"], opt="-O0")
    expected = on_qemu(program, arch)
    assert expected[0].endswith("1201\nleaving the program\n")
    result = run(program)
    assert (result.stdout, result.stderr, result.exit_code) == expected, result.message
