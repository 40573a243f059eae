import pytest

from tests.devices.vpu.bench import FLUSH, INPUT, MODEL
from vpuemu.units import MS, US


def consequences(finding):
    return [note.rule for note in finding.consequences]


def test_the_right_sequence_is_ready_after_exactly_a_millisecond(vpu):
    vpu.write("CORE.RSTN", 1)
    vpu.write("CORE.CLK_EN", 1)
    vpu.board.wait(1 * MS - 101)
    assert [vpu.read("CORE.STATE.READY"), vpu.read("CORE.STATE.READY")] == [0, 1]
    assert vpu.rules() == []


def test_a_clock_before_reset_is_lost_and_explains_all_that_follows(vpu):
    vpu.write("CORE.CLK_EN", 1)
    vpu.write("CORE.RSTN", 1)
    vpu.board.wait(2 * MS)
    vpu.configure()
    vpu.start()
    finding = vpu.only("clock-before-reset")
    assert (finding.location.line, finding.register) == (1, "CORE.CLK_EN")
    assert [(note.message, note.location.line) for note in finding.consequences] == [("5 writes were ignored", 3)]
    assert vpu.read("CORE.CLK_EN") == vpu.read("DMA.SRC_ADDR") == 0


def test_stopping_the_clock_in_reset_is_no_mistake(vpu):
    vpu.write("CORE.CLK_EN", 0)
    vpu.write("CORE.RSTN", 0)
    vpu.power_up()
    assert vpu.rules() == []


@pytest.mark.parametrize(("released", "why"), [(0, "CORE.RSTN is 0"), (1, "CORE.CLK_EN is 0")])
def test_writes_while_off_are_one_mistake_even_when_go_comes_later(vpu, released, why):
    vpu.write("CORE.RSTN", released)
    vpu.configure()
    vpu.power_up()
    vpu.run_job()
    finding = vpu.only("write-while-off")
    assert why in finding.message
    assert consequences(finding) == ["write-while-off", "task-not-configured", "dma-address"]


@pytest.mark.parametrize(
    ("path", "value"), [("CORE.GLB_CTRL", 1), ("INT.STATUS", 0xFFFFFFFF), ("INT.ENABLE", 0), ("CORE.START", FLUSH)]
)
def test_an_ignored_write_that_changes_nothing_is_no_finding(vpu, path, value):
    vpu.write(path, value)
    assert vpu.rules() == []


def test_a_short_wait_says_how_much_was_missing(vpu):
    vpu.write("CORE.RSTN", 1)
    vpu.write("CORE.CLK_EN", 1)
    vpu.board.wait(900 * US - 100)
    vpu.write("DMA.SRC_ADDR", INPUT)
    finding = vpu.only("not-settled")
    assert "100 us short" in finding.message
    assert finding.cause.location.line == 2


def test_a_lost_write_that_is_made_again_spoils_nothing_more(vpu):
    vpu.write("DMA.SRC_ADDR", INPUT)
    vpu.ready(OUT_ADDR=None)
    vpu.start()
    assert vpu.rules() == ["write-while-off", "dma-address"]


def test_rewriting_the_power_registers_starts_no_new_wait(vpu):
    vpu.power_up()
    vpu.write("CORE.RSTN", 1)
    vpu.write("CORE.CLK_EN", 1)
    vpu.configure()
    assert (vpu.read("DMA.SRC_ADDR"), vpu.rules()) == (INPUT, [])


def test_stopping_the_clock_while_idle_keeps_the_registers_and_needs_the_wait_again(vpu):
    vpu.ready()
    vpu.write("CORE.CLK_EN", 0)
    vpu.write("CORE.CLK_EN", 1)
    assert (vpu.read("DMA.DST_ADDR"), vpu.rules()) == (MODEL, [])
    vpu.start()
    vpu.only("not-settled")


def test_reset_restores_every_register_and_aborts_the_job(vpu):
    fresh = [vpu.read(register.path) for register in vpu.machine.regmap.registers]
    vpu.ready()
    vpu.write("CORE.GLB_CTRL", 1)
    vpu.write("INT.ENABLE", 3)
    vpu.start()
    vpu.write("CORE.RSTN", 0)
    vpu.board.wait(10 * MS)
    assert [vpu.read(register.path) for register in vpu.machine.regmap.registers] == fresh
    assert (vpu.machine.jobs.succeeded, vpu.count(), vpu.rules()) == (0, 0, [])


def test_stopping_the_clock_during_a_job_locks_up_until_reset(vpu):
    vpu.ready()
    vpu.start()
    vpu.write("CORE.CLK_EN", 0)
    vpu.power_up()
    vpu.run_job()
    assert (vpu.read("CORE.STATE.BUSY"), vpu.read("INT.STATUS")) == (1, 0)
    assert consequences(vpu.only("clock-gated-while-busy")) == ["start-while-busy"]
    vpu.write("CORE.RSTN", 0)
    vpu.ready()
    vpu.run_job()
    assert vpu.read("INT.STATUS") == 1


def test_stopping_the_clock_just_before_reset_is_no_mistake(vpu):
    vpu.ready()
    vpu.start()
    vpu.write("CORE.CLK_EN", 0)
    vpu.read("CORE.STATE")
    vpu.write("CORE.RSTN", 0)
    assert vpu.rules() == []


def test_a_warm_handoff_needs_five_writes(make_bench):
    vpu = make_bench(settings={"handoff": "warm"})
    vpu.write("CORE.GLB_CTRL", 1)
    vpu.configure(OUT_ADDR=None)
    vpu.run_job(word=1)
    assert (vpu.read("INT.STATUS"), vpu.rules()) == (1, [])
    assert vpu.count() > 0


def test_with_no_firmware_every_register_reads_deadbeef_and_no_write_is_a_finding(make_bench):
    vpu = make_bench(faults="no-firmware")
    vpu.ready()
    vpu.run_job()
    assert {vpu.read(register.path) for register in vpu.machine.regmap.registers} == {0xDEADBEEF}
    assert (vpu.machine.jobs.started, vpu.rules()) == (0, [])
