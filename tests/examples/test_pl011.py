import shutil
import subprocess
from pathlib import Path

import pytest

from tests import cross

FOLDER = Path(__file__).parents[2] / "examples" / "pl011"
LINE = "a line that is longer than the FIFO"
pytestmark = pytest.mark.vpu_board(FOLDER / "board.toml", typed=LINE)


def hello(*flags):
    flags = ["-mgeneral-regs-only", "-Wl,-Ttext-segment=0x40200000", *flags]
    return cross.build(FOLDER / "hello.c", arch="aarch64", target="bare", compiler="gcc", flags=flags)


def test_the_program_prints_the_same_as_on_qemu(vpu_board):
    qemu = shutil.which("qemu-system-aarch64") or pytest.skip("qemu-system-aarch64 is not installed")
    options = "-M virt -cpu cortex-a57 -display none -monitor none -serial stdio -nic none -semihosting -kernel"
    command = ["timeout", "60", qemu, *options.split(), hello()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        prompt = process.stdout.readline() + process.stdout.readline()
        process.stdin.write(f"{LINE}\n")
        process.stdin.flush()
        expected = prompt + process.stdout.read()
    result = vpu_board.run(hello())
    assert (process.returncode, result.exit_status, result.findings) == (0, 0, [])
    assert result.stdout == expected == f"PL011, identity 11 10 14 00 0d f0 05 b1\nType a line:\n{LINE.upper()}\n"


def test_a_write_to_a_full_fifo_is_named(vpu_board):
    with vpu_board.expect("uart-tx-overflow") as expected:
        result = vpu_board.run(hello("-DIGNORE_FULL_FIFO"))
    assert "Type a line" not in result.stdout
    assert expected.findings[0].location.function == "put"


def test_the_receive_interrupt_waits_for_its_level_or_a_pause(vpu_board):
    uart = vpu_board.devmem().map(0x0900_0000, 0x1000)
    for offset, value in ((0x24, 13), (0x2C, 0x70), (0x38, 0x10), (0x30, 0x301)):
        uart.write32(offset, value)
    vpu_board.wait("650us")  # seven characters
    assert not vpu_board.irq
    vpu_board.wait("50us")
    assert vpu_board.irq
    assert bytes(uart.read8(0) for _ in range(3)) == b"a l"
    assert not vpu_board.irq


def test_the_models_rule_is_explained(cli):
    assert "only when LCR_H is written" in cli("explain", "uart-no-baud-rate", "--board", FOLDER / "board.toml").stdout
