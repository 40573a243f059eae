"""`--fast` gives the same results, and the checked mode's quick stores miss nothing."""

from pathlib import Path

import pytest

from tests.cross import build
from tests.firmware import assert_clean, each_instruction_set, run_firmware
from vpuemu import Board
from vpuemu.demo import FIRMWARE

PROGRAMS = Path(__file__).parent.parent / "programs"
each_mode = pytest.mark.parametrize("fast", [False, True], ids=["checked", "fast"])


def run(program, *args, fast, faults=()):
    with Board(faults=faults) as board:
        return board.run(program, args, fast=fast)


@pytest.mark.parametrize("arch", ["aarch64", "arm"])
def test_a_linux_program_prints_the_same(arch):
    checked, fast = (run(build(PROGRAMS / "bringup.c", arch=arch), fast=fast) for fast in (False, True))
    assert (fast.exit_status, fast.stdout) == (0, checked.stdout)
    assert [each.rule for each in fast.findings] == [each.rule for each in checked.findings]
    assert fast.jobs == checked.jobs > 0


def test_a_mistake_is_still_named(cli):
    program = build("int main(void) { return *(volatile int *)8; }", arch="aarch64")
    finished = cli("run", program, "--fast")
    assert finished.status == 1 and "[unmapped-access]" in finished.stderr and "It drops" in finished.stderr


def test_gdb_is_refused(cli):
    finished = cli("run", FIRMWARE, "--fast", "--gdb", "stdio")
    assert finished.status == 2 and "--gdb needs every instruction" in finished.stderr


@each_instruction_set
def test_an_interrupt_ends_a_wait_in_memory(isa):
    source = """
        static volatile int done;
        void on_irq(void) { INT(INT_STATUS) = ST_DONE; done = 1; }
        int main(void) {
            CORE(RSTN) = 1; CORE(CLK_EN) = 1;
            for (volatile int i = 0; i < 500000; i++) {}
            DMA(DMA_SRC) = IN_PHYS; DMA(DMA_DST) = MODEL_PHYS; CORE(TASK_CFG) = TASK_CNN;
            DMA(DMA_OUT) = OUT_PHYS;
            install_vectors(); INT(INT_ENABLE) = ST_DONE; unmask(); START_JOB();
            while (!done) {}
            return 0;
        }
    """
    result = run_firmware(source, isa, fast=True)
    assert_clean(result)
    assert result.jobs == 1


@each_instruction_set
def test_endless_computation_meets_its_budget(isa):
    source = "int main(void) { for (volatile unsigned i = 0;; i++) {} }"
    assert run_firmware(source, isa, fast=True, max_instructions=100_000).outcome == "budget"


@each_mode
def test_code_that_the_program_rewrites_is_translated_again(fast):
    source = """
        #include <sys/mman.h>
        int main(void) {
            unsigned *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            unsigned sum = 0;
            for (unsigned value = 1; value < 5; value++) {
                code[0] = 0x52800000 | value << 5, code[1] = 0xd65f03c0;  /* mov w0, #value; ret */
                __builtin___clear_cache((char *)code, (char *)(code + 2));
                sum += ((unsigned (*)(void))code)();
            }
            return sum;
        }
    """
    assert run(build(source, arch="aarch64"), fast=fast).exit_code == 10
