"""The VPU's tasks: the buffers that each needs at GO, and the output that it gives at the end."""

from __future__ import annotations

import random
import struct

from vpuemu.devices.vpu import rules
from vpuemu.devices.vpu.state import Box, ErrorCode, Plan, TaskType
from vpuemu.errors import NotModelled
from vpuemu.machine.device import Device
from vpuemu.machine.jobs import Buffer
from vpuemu.machine.registers import LiveRegister
from vpuemu.machine.rules import DMA_OVERLAP
from vpumodel.errors import ModelError
from vpumodel.header import HEADER_SIZE, read_header

DRIFT_PIXELS = 16
_GARBAGE_SIZE = 1024
_BOX = struct.Struct("<5fiI")
# As shares of the frame.
_DEFAULT_BOXES: tuple[Box, ...] = ((0.125, 0.1875, 0.375, 0.625, 0.91, 0), (0.5, 0.25, 0.8125, 0.5625, 0.78, 1))


class LockUp(Exception):
    """DMA went where it cannot. The finding has been made."""


def plan_job(vpu: Device) -> Plan:
    """Check the configuration for the job just begun, and declare its buffers."""
    task, length = vpu.regs.CORE.TASK_CFG, vpu.regs.DMA.SRC_LEN
    if not task.written and not length.written:
        message = "CORE.TASK_CFG was never written, so the JPEG pipeline runs and writes garbage"
        vpu.spoil_job(vpu.report(rules.TASK_NOT_CONFIGURED, message, register=task.path, because=task.mark))
        output = _buffer(vpu, vpu.regs.DMA.OUT_ADDR, "output", _GARBAGE_SIZE)
        vpu.extend_job(writes=[output])
        return Plan("garbage", output=output)
    vpu.spoil_job(task.mark)
    if task.TYPE > TaskType.CNN:
        message = f"CORE.TASK_CFG.TYPE is {task.TYPE}, so the job ends with ERROR"
        vpu.spoil_job(
            vpu.report(rules.BAD_TASK_TYPE, message, register=task.path, because=task.mark, cause=task.last_write)
        )
        return Plan(error=ErrorCode.BAD_TASK)
    if task.TYPE != TaskType.CNN:
        raise NotModelled("the VPU's JPEG tasks are not modelled")
    return _plan_cnn(vpu)


def _plan_cnn(vpu: Device) -> Plan:
    dma = vpu.regs.DMA
    # The header gives the other sizes, so the input is first checked only for where it starts.
    _buffer(vpu, dma.SRC_ADDR, "input", 1)
    start = _buffer(vpu, dma.DST_ADDR, "model", HEADER_SIZE)
    try:
        header = read_header(vpu.dma.read(start.address, start.size, "model's header"))
    except ModelError as error:
        assert vpu.job is not None
        mark = vpu.report(
            rules.BAD_MODEL,
            f"the job ends with ERROR, because what is at {start.address:#x} is {error}",
            register=dma.DST_ADDR.path,
            because=vpu.mark_at(start.address, start.size) or vpu.job.mark,
            cause=dma.DST_ADDR.last_write,
        )
        vpu.spoil_job(mark)
        return Plan(error=ErrorCode.BAD_MODEL)
    source = _buffer(vpu, dma.SRC_ADDR, "input", header.frame_size)
    model = _buffer(vpu, dma.DST_ADDR, "model", header.length)
    output = _buffer(vpu, dma.OUT_ADDR, "output", header.output_size)
    _check_overlap(vpu, output, (source, model))
    vpu.extend_job(reads=[source, model], writes=[output])
    return Plan("cnn", source, model, output)


def _buffer(vpu: Device, register: LiveRegister, name: str, size: int) -> Buffer:
    buffer = Buffer(name, register.value, size)
    vpu.spoil_job(register.mark)
    is_set = register.written or register.value
    if is_set and vpu.dma.reaches(buffer.address, size):
        return buffer
    why = f"{register.path}: {vpu.dma.why_unreachable(buffer)}" if is_set else f"{register.path} was never set"
    vpu.dma.refuse(f"{why}, so the device locks up", register=register.path, cause=register.last_write)
    raise LockUp


def _check_overlap(vpu: Device, output: Buffer, inputs: tuple[Buffer, ...]) -> None:
    if overlapped := [str(each) for each in inputs if each.overlaps(output.address, output.size)]:
        assert vpu.job is not None
        register = vpu.regs.DMA.OUT_ADDR
        message = f"{output} overwrites {' and '.join(overlapped)}"
        vpu.spoil_job(
            vpu.report(DMA_OVERLAP, message, register=register.path, because=vpu.job.mark, cause=register.last_write)
        )


def run_task(vpu: Device, plan: Plan) -> bytes | ErrorCode:
    """Return the job's output, or why it failed."""
    if plan.kind == "garbage":
        return random.Random(vpu.random("garbage")).randbytes(_GARBAGE_SIZE)
    return _run_cnn(vpu, plan)


def _run_cnn(vpu: Device, plan: Plan) -> bytes | ErrorCode:
    assert plan.source
    assert plan.model
    assert plan.output
    vpu.dma.read(plan.source.address, plan.source.size, "input")
    try:
        header = read_header(vpu.dma.read(plan.model.address, plan.model.size, "model"))
    except ModelError:
        return ErrorCode.BAD_MODEL
    boxes = vpu.state.scripted_boxes
    if boxes is None:
        width, height = header.width, header.height
        boxes = [(x1 * width, y1 * height, x2 * width, y2 * height, *rest) for x1, y1, x2, y2, *rest in _DEFAULT_BOXES]
    best = sorted(boxes, key=lambda box: -box[4])[: (plan.output.size - 4) // _BOX.size]
    count = len(best) if plan.forced_count is None else plan.forced_count
    shift = plan.drift * DRIFT_PIXELS
    return (count % 2**32).to_bytes(4, "little") + b"".join(
        _BOX.pack(x1 + shift, y1, x2 + shift, y2, score, class_id, 0) for x1, y1, x2, y2, score, class_id in best
    )
