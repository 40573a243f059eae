import pytest

from vpuemu.devices.rknpu.hints import _FIELDS, _MODES, _SOUND
from vpuemu.devices.rknpu.settings import BY_OFFSET, Settings, Unsupported, locate
from vpuemu.devices.rknpu.task import ENABLE, Task

MOST_BYTES = 1 << 20


def registers(changes):
    return {locate(path)[0].address: value for path, value in (_SOUND | {ENABLE: 0x1D} | changes).items()}


def test_weight_offsets_from_memory_are_refused_before_the_task_runs():
    with pytest.raises(Unsupported) as refused:
        Task(Settings(registers({"DPU.BS_OW_CFG": 0x7FD})))
    assert refused.value.path == "DPU.BS_OW_CFG.OW_SRC"


@pytest.mark.parametrize("mode", _MODES)
def test_a_task_that_is_accepted_runs_whichever_field_is_changed(mode):
    """A core turns a refusal into "not modelled" only while it decodes, so none may come later."""
    sound, ran = registers(mode), 0
    for offset, field in _FIELDS:
        changed = sound.get(offset, BY_OFFSET[offset].reset) ^ 1 << field.lsb
        try:
            task = Task(Settings(sound | {offset: changed}))
        except Unsupported:
            continue
        sizes = {role: each.extent[1] for role, each in task.inputs.items()}
        if max(sizes.values()) <= MOST_BYTES:
            assert len(task.run({role: bytes(size) for role, size in sizes.items()})) == task.output.atoms
            ran += 1
    assert ran > len(_FIELDS) // 2
