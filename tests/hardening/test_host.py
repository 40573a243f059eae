"""A host that is full or read-only, and a guest that would exhaust it."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cross import build
from vpuemu import Board
from vpuemu.demo import FIRMWARE

PICTURE = Path(__file__).parents[2] / "docs/pictures/first-frame.png"
WRITERS = [
    *(("run", FIRMWARE, option) for option in ("--json", "--junit", "--html", "--trace")),
    ("regs", "vpu.rdl", "--emit", "c", "-o"),
    ("infer", PICTURE, "--draw"),
]


def vpuemu(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "vpuemu", *arguments], capture_output=True, text=True, **options)


def leave_no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))


@pytest.mark.parametrize("command", WRITERS, ids=lambda command: command[-1])
def test_a_full_disk_leaves_the_old_file(command, tmp_path):
    (output := tmp_path / "out.png").write_text("old")
    # Python would leave its own bytecode cut short.
    finished = vpuemu(*command, output, preexec_fn=leave_no_room, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    assert finished.returncode == 2 and "too large" in finished.stderr and "Traceback" not in finished.stderr
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "old")


def test_any_path_works_with_a_home_that_cannot_be_written(tmp_path):
    (folder := tmp_path / "мои файлы 板").mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"} | {"HOME": os.devnull}
    finished = vpuemu("run", shutil.copy(FIRMWARE, folder), "--html", folder / "a b.html", env=environment)
    assert finished.returncode == 0 and FIRMWARE.name in (folder / "a b.html").read_text(), finished.stderr


def test_endless_forks_and_huge_mappings_are_refused():
    source = """
        #include <errno.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            if (mmap(0, 1ul << 60, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED || errno != ENOMEM)
                return 1;
            for (int child; (child = fork()) >= 0;)
                if (!child)
                    sleep(10), _exit(0);
            return errno != EAGAIN;
        }
    """
    with Board() as board:
        assert board.run(build(source, arch="aarch64")).exit_code == 0
