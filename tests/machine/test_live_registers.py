import numpy as np
import pytest

from tests.machine.rig import machine_with, register
from vpuemu import InputError
from vpuemu.regmap.model import Field


def live(*fields, size=32):
    machine = machine_with(register("R", 0, *fields, size=size))
    [device] = machine.devices.values()
    return device.regs.R


def test_a_field_changes_its_own_bits_alone():
    reg = live(Field("LOW", 0, 4), Field("MIDDLE", 4, 56), Field("TOP", 60, 4), size=64)
    reg.value = 2**64 - 1
    reg.MIDDLE = 5
    reg["TOP"] = 9
    assert (reg.value, reg.LOW, reg["MIDDLE"], reg.TOP) == (0x9000_0000_0000_005F, 15, 5, 9)


def test_a_field_with_the_name_of_a_property_is_an_item():
    reg = live(Field("path", 0, 8))
    reg["path"] = 7
    assert (reg["path"], reg.path) == (7, "R")


@pytest.mark.parametrize("one", [True, np.uint8(1), np.int64(1), np.True_])
def test_any_kind_of_whole_number_is_stored(one):
    reg = live(Field("TOP", 63, 1), size=64)
    reg.TOP = one
    assert reg.value == 1 << 63


@pytest.mark.parametrize("number", [-1, 16, 2**64, 2**64 + 1, np.int8(-1), np.uint64(16)])
def test_a_number_that_does_not_fit_is_refused_and_changes_nothing(number):
    reg = live(Field("MODE", 4, 4))
    reg.MODE = 3
    with pytest.raises(ValueError, match=r"does not fit in R\.MODE"):
        reg.MODE = number
    assert reg.value == 0x30


@pytest.mark.parametrize("other", [1.0, "1", None])
def test_what_is_no_whole_number_is_refused(other):
    with pytest.raises(TypeError):
        live(Field("MODE", 4, 4)).MODE = other


def test_a_mistyped_field_names_the_nearest():
    reg = live(Field("ENABLE", 0, 1))
    with pytest.raises(InputError, match="ENABLE"):
        reg.ENABEL = 1
