from pathlib import Path

import pytest

from tests.regmap.test_svd import device, element, peripheral, register
from vpuemu import Board

MAP = """
addrmap pll {
    reg { field {} ENABLE[0:0] = 0; field { singlepulse; } KICK[1:1] = 0; field {} RESET[2:2] = 0; } CTRL @ 0;
    reg { field { sw = r; } READY[0:0] = 0; field { onwrite = woclr; } DONE[1:1] = 0; } STATUS @ 4;
    reg { field { sw = w; } OUT[7:0]; field { sw = r; } IN[7:0] = 0x5a; } DATA @ 8;
    reg { regwidth = 128; accesswidth = 32; field {} KEY[99:28] = 0; } WIDE @ 0x10;
    external mem { mementries = 4; memwidth = 32; } FIFO @ 0x20;
};
"""
BOARD = '[[memory]]\nbase = 0\nsize = "1MiB"\n\n[[device]]\nregmap = "pll.rdl"\nbase = 0x40000000\n'


@pytest.fixture
def run(cli):
    Path("pll.rdl").write_text(MAP)

    def run_steps(steps, more="", board=BOARD):
        Path("board.toml").write_bytes((board + more).encode())
        Path("steps.seq").write_text(steps.replace("; ", "\n"))
        return cli("run", "steps.seq", "--board", "board.toml", "--strict")

    return run_steps


def test_an_endless_poll_prints_the_line_that_ends_it(run):
    steps = "write CTRL.ENABLE 1; poll STATUS.READY 1"
    line = 'behaviour = ["STATUS.READY follows CTRL.ENABLE after 50 us"]'
    finished = run(steps)
    assert finished.status == 1 and "[poll-never-completes]" in finished.stderr and line in finished.stderr
    assert line in run(steps + " 1ms").stderr
    assert run(steps, line).status == 0
    assert "CTRL.ENABLE was never written" in run("poll STATUS.READY 1", line).stderr


@pytest.mark.parametrize(
    ("line", "steps"),
    [
        ("ready FOLLOWS enable after 50 us", "write CTRL 1; wait 49us; expect STATUS 0; wait 1us; expect STATUS 1"),
        ("READY follows ENABLE after 50us", "write CTRL 1; wait 40us; write CTRL 0; wait 1ms; expect STATUS 0"),
        ("READY follows not ENABLE", "expect STATUS 1; write CTRL 1; expect STATUS 0"),
        ("DONE is set by KICK after 1us", "write CTRL 2; poll STATUS 2; write STATUS 2; wait 1ms; expect STATUS 0"),
        ("RESET clears itself after 1us", "write CTRL 4; expect CTRL 4; poll CTRL 0"),
        ("READY is 1 after 1ms", "expect STATUS 0; poll STATUS 1"),
    ],
)
def test_behaviours(run, line, steps):
    assert run(steps, f'behaviour = "{line}"').status == 0


def test_an_interrupt_follows_its_bits(run):
    run("read CTRL", 'behaviour = ["DONE is set by KICK", "interrupt follows DONE and ENABLE"]')
    with Board("board.toml") as board:
        window, levels = board.devmem().map(0x4000_0000, 8), []
        for offset, value in ((0, 2), (0, 1), (4, 2)):
            window.write32(offset, value)
            board.wait(1)
            levels.append(board.irq)
        with board.device() as pll:
            pll.regs.STATUS.DONE = 1
        assert [*levels, board.irq] == [False, True, False, True]


def test_shared_bits_wide_registers_and_inner_memories(run):
    assert run("write DATA 1; expect DATA 0x5a").status == 0
    assert run("write32 0x40000018 7; expect WIDE.WORD1 7").status == 0
    assert run("write8 0x40000025 1; expect FIFO[1] 0x100").status == 0


def test_the_machines_rules_apply(run):
    assert "[access-width]" in run("write8 CTRL 1").stderr
    assert run("write8 CTRL 1", "access_sizes = [8, 16]").status == 0
    assert "[no-such-register]" in run("write 0x40000100 1").stderr
    assert "[unmapped-access]" in run("write 0x40001000 1").stderr


def test_two_of_a_kind_have_names(run):
    second = '\n[[device]]\nregmap = "pll.rdl"\nbase = 0x40000100\nname = "B"'
    assert run("write B.CTRL 1; expect A.CTRL 0; expect 0x40000100 1", 'name = "A"' + second).status == 0


def test_a_file_as_users_type_it(run):
    typed = "\ufeff" + BOARD.replace("[[device]]", "[[ Device ]]").replace("base = 0x40000000", 'BASE="0x4000_0000"')
    assert run("expect 0x40000008 0x5a", board=typed.replace("\n", "\r\n")).status == 0


@pytest.mark.parametrize(
    ("board", "words"),
    [
        (BOARD.replace("0x40000000", "0xff000"), "memory RAM (0x0..0xfffff) overlaps pll (0xff000..0xff02f)"),
        (BOARD + "modle = 'a.py:A'", "board.toml: [[device]] 1: unknown key 'modle'; did you mean model?"),
        (BOARD.replace("base = 0x40000000", ""), "base is missing"),
        (BOARD.replace('"1MiB"', "1.5"), "size must be a whole number"),
        (BOARD.replace("pll.rdl", "no.rdl"), "no.rdl: no such file"),
        (BOARD + "behaviour = 'REDY follows ENABLE'", "did you mean READY?"),
        (BOARD + "behaviour = 'READY when ENABLE'", "write one of"),
        (BOARD + "base = 1", "bad TOML"),
        ("format = 2\n" + BOARD, "up to format 1"),
        (BOARD + "[[device]]\nregmap = 'pll.rdl'\nbase = 0x50000000", "two devices are called pll"),
        ("a = " + "[" * 5000, "nests too deeply"),
    ],
    ids=range(11),
)
def test_a_bad_board_is_refused(run, board, words):
    run("read CTRL", board=board).assert_refused(words)


MODEL = """\
from vpuemu import Device, on_write

class Pll(Device):
    @on_write("{path}")
    def start(self, value):
        {body}
"""


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("CTRL", "1 / 0", "pll.py:6: in start: ZeroDivisionError: division by zero (during CTRL <- 0x1"),
        ("CTRL", "self.regs.STATSU.READY = 1", "pll.py:6: in start: unknown register 'STATSU'; did you mean STATUS?"),
        ("CTRL", "assert self.regs.CTRL", "has no truth value"),
        ("CTRL.ENABEL", "pass", "pll.py:4: in start: unknown field 'CTRL.ENABEL'; did you mean CTRL.ENABLE?"),
        ("CTRL", "if", "pll.py:6: SyntaxError"),
    ],
)
def test_a_mistake_in_a_model_is_shown_at_its_line(run, path, body, words):
    Path("pll.py").write_text(MODEL.format(path=path, body=body))
    run("write CTRL 1", "model = 'pll.py:Pll'").assert_refused(words)


@pytest.fixture
def chip(run):
    flag = element("field", "FLAG", bitOffset=0)
    registers = (
        register("STATUS", 0, flag, access="read-only", resetValue=1),
        register("CLEAR", 0, flag, access="write-only", modifiedWriteValues="oneToClear"),
        register("AS_INPUT", 4, element("field", "FILTER", bitRange="[3:0]")),
        register("AS_OUTPUT", 4, element("field", "MODE", bitRange="[7:2]")),
        register("WORD", 8) + register("BYTE%s", 8, size=8, dim=4, dimIncrement=1),
    )
    Path("chip.svd").write_text(
        device(peripheral("T0", 0x1000, "".join(registers)), peripheral("T1", 0x1100, base="T0"))
    )
    return "[[device]]\nregmap = 'chip.svd'\n"


def test_alternates_are_views_of_one_store(run, chip):
    steps = (
        "expect T0.STATUS 1; write T0.CLEAR 1; expect T0.STATUS 0; expect T1.STATUS 1; "
        "write T0.AS_OUTPUT 0xff; expect T0.AS_INPUT 0xff; write T0.BYTE2 7; expect T0.WORD 0x70000"
    )
    assert run(steps, board=chip).status == 0


def test_one_peripheral_of_a_chip_gets_a_model(run, chip):
    Path("pll.py").write_text(MODEL.format(path="BYTE1", body="self.regs.BYTE3 = value + 1"))
    own = chip + "peripheral = 'T1'\nmodel = 'pll.py:Pll'"
    assert (
        run("write T1.WORD 0x200; write T0.WORD 0x200; expect 0x1108 0x3000200; expect 0x1008 0x200", own, chip).status
        == 0
    )
    run("read T0.WORD", "base = 0x40000000", chip).assert_refused("brings its own addresses")
