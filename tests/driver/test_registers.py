import pytest

from tests.driver.recording import RecordingMemory
from vpudriver import AccessError, Field, PollTimeout, Register, RegisterSet, VpuRegisters
from vpudriver.vpu_regs import CoreTaskCfgType

STATUS, START, IMG_SIZE = 0xFF672000, 0xFF670024, 0xFF671020


class Mixed(Register):
    MODE = Field("MODE", lsb=0, width=2)
    ENABLE = Field("ENABLE", lsb=2, width=1)
    PENDING = Field("PENDING", lsb=3, width=1, on_write="one-clears")
    FLIP = Field("FLIP", lsb=4, width=1, on_write="one-toggles")
    LATCHED = Field("LATCHED", lsb=5, width=1, on_write="zero-clears")
    KICK = Field("KICK", lsb=6, width=1, single_pulse=True)
    KEY = Field("KEY", lsb=8, width=4, readable=False)


class Counter(Register):
    LIMIT = Field("LIMIT", lsb=0, width=4)
    STEP = Field("STEP", lsb=4, width=4)
    EVENTS = Field("EVENTS", lsb=8, width=8, writable=False, on_read="clears")


class Gadget(RegisterSet):
    _blocks = ((0, 8),)
    MIXED = Mixed("MIXED", 0, size=16, reset=0x502)
    COUNTER = Counter("COUNTER", 4)


@pytest.fixture
def memory():
    return RecordingMemory()


def test_acknowledging_one_bit_never_reads_the_other_back(memory):
    memory.values[STATUS] = 3
    VpuRegisters(memory).INT.STATUS.DONE.write(1)
    assert memory.accesses == [("write", STATUS, 4, 1)]


def test_several_fields_go_in_one_write(memory):
    VpuRegisters(memory).CORE.START.write(GO=1, FLUSH_28=1)
    assert memory.accesses == [("write", START, 4, 0x10000001)]


def test_a_field_write_keeps_the_other_settings(memory):
    memory.values[IMG_SIZE] = 0x01E0_0280
    VpuRegisters(memory).DMA.IMG_SIZE.WIDTH.write(16)
    assert memory.accesses == [("read", IMG_SIZE, 4), ("write", IMG_SIZE, 4, 0x01E0_0010)]


def test_modify_disturbs_no_bit_that_acts_when_written(memory):
    memory.values[0x1000] = 0x805B
    Gadget(memory, base=0x1000).MIXED.modify(ENABLE=1)
    assert memory.accesses == [("read", 0x1000, 2), ("write", 0x1000, 2, 0x8527)]


def test_write_starts_from_the_reset_value(memory):
    Gadget(memory).MIXED.write(PENDING=1)
    assert memory.accesses == [("write", 0, 2, 0x52A)]


def test_a_named_value_reads_as_its_enumeration(memory):
    task = VpuRegisters(memory).CORE.TASK_CFG
    task.write(TYPE=CoreTaskCfgType.CNN)
    assert task.TYPE.read() is CoreTaskCfgType.CNN
    assert task.describe(2) == "CORE.TASK_CFG = 0x2 (TYPE=CNN)"
    assert task.TYPE.extract(9) == 9


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda regs: regs.MIXED.MODE.write(4), AccessError, "does not fit in the 2-bit field MIXED.MODE"),
        (lambda regs: regs.MIXED.write(MODE=-1), AccessError, "does not fit"),
        (lambda regs: regs.MIXED.write(1 << 16), AccessError, "does not fit"),
        (lambda regs: regs.MIXED.write(MOOD=1), AccessError, "no field MOOD; it has MODE"),
        (lambda regs: regs.MIXED.write(1, MODE=1), AccessError, "either a value or fields"),
        (lambda regs: regs.MIXED.KEY.read(), AccessError, "write-only"),
        (lambda regs: regs.COUNTER.EVENTS.write(0), AccessError, "read-only"),
        (lambda regs: regs.COUNTER.LIMIT.write(1), AccessError, "reading COUNTER changes it"),
        (lambda regs: regs.MIXED.MODE.wait(1, timeout=float("nan")), AccessError, "timeout"),
        (lambda regs: setattr(regs, "MIXED", 1), AttributeError, r"call MIXED\.write"),
        (lambda regs: setattr(regs.MIXED, "MODE", 1), AttributeError, r"call MODE\.write"),
        (lambda regs: setattr(regs.MIXED, "value", 1), AttributeError, "no register or field value"),
        (lambda regs: not regs.MIXED.ENABLE, TypeError, "call read"),
        (lambda regs: regs.MIXED.ENABLE != 1, TypeError, "call read"),
    ],
)
def test_misuse_raises_before_any_access(memory, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(Gadget(memory))
    assert memory.accesses == []


def test_printing_makes_no_access(memory):
    status = VpuRegisters(memory).INT.STATUS
    assert f"{status} {status.DONE}" == "<Register INT.STATUS at 0xff672000> <Field DONE[0:0]>"
    assert memory.accesses == []


def test_two_sets_share_nothing(memory):
    other = RecordingMemory()
    VpuRegisters(memory).CORE.RSTN.write(1)
    VpuRegisters(other).CORE.RSTN.write(0)
    assert [len(memory.accesses), len(other.accesses)] == [1, 1]


def test_a_long_timeout_costs_few_reads(memory):
    with pytest.raises(PollTimeout, match=r"INT.STATUS.DONE was not 1 within 10 s: INT.STATUS = 0x0 \(DONE=0"):
        VpuRegisters(memory).INT.STATUS.DONE.wait(timeout=10)
    assert memory.now == pytest.approx(10)
    assert len(memory.accesses) < 250


def test_a_wait_that_oversleeps_its_deadline_looks_once_more(memory):
    def oversleep(seconds):
        memory.now += 100
        memory.values[STATUS] = 1

    memory.sleep = oversleep
    VpuRegisters(memory).INT.STATUS.DONE.wait(timeout=1)
    assert len(memory.accesses) == 2
