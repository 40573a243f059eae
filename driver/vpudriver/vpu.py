"""The driver of the reference VPU. ``driver/c/vpudrv.c`` makes the same register writes."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vpudriver.boxes import Box, output_size, parse_boxes
from vpudriver.errors import AccessError, VpuBadOutput, VpuBusy, VpuJobFailed, VpuNotReady, VpuTimeout
from vpudriver.memory import Buffer, PhysicalMemory
from vpudriver.polling import attempts
from vpudriver.registers import Register
from vpudriver.vpu_regs import CoreTaskCfgType, VpuRegisters
from vpumodel.header import HEADER_SIZE, Header, read_header

if TYPE_CHECKING:
    from typing_extensions import Buffer as BytesLike

_SETTLE_TIME = 1e-3
_NO_FIRMWARE = 0xDEADBEEF


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The physical addresses of a job's buffers. Their sizes come from the model's header."""

    input: int = 0x8000_0000
    model: int = 0x8040_0000
    output: int = 0x8080_0000
    fallback: int = 0x8400_0000


class Vpu:
    """Runs CNN jobs, one at a time. Timeouts are in seconds; ``flush_bit`` is the bit of START that flushes."""

    def __init__(
        self,
        memory: PhysicalMemory,
        *,
        layout: Layout | None = None,
        timeout: float = 0.5,
        cached: bool = False,
        flush_bit: int = 28,
    ) -> None:
        if flush_bit not in (24, 28):
            raise AccessError(f"flush_bit is 24 or 28, not {flush_bit}")
        self.memory = memory
        self.regs = VpuRegisters(memory)
        self.layout = layout or Layout()
        self.timeout = timeout
        self._cached = cached
        self._flush_field = f"FLUSH_{flush_bit}"
        self._buffers: dict[int, Buffer] = {}
        self._pending_output: tuple[Buffer, int] | None = None

    def power_up(self) -> None:
        """Release reset, start the clock and wait until the device is ready. Harmless if it already is."""
        core = self.regs.CORE
        core.RSTN.write(RELEASE=1)
        core.CLK_EN.write(EN=1)
        self.memory.sleep(_SETTLE_TIME)
        for _ in attempts(self.memory, self.timeout):
            state = self._read_status(core.STATE)
            if core.STATE.READY.extract(state):
                core.GLB_CTRL.write(EN=1)
                return
        raise VpuTimeout(f"CORE.STATE.READY was not set within {self.timeout:g} s: {core.STATE.describe(state)}")

    def reset(self) -> None:
        """Abort any job, end any lock-up, and power up again."""
        self.regs.CORE.RSTN.write(RELEASE=0)
        self._pending_output = None
        self.power_up()

    def is_ready(self) -> bool:
        """Whether the device is powered up and has no job."""
        register = self.regs.CORE.STATE
        return self._read_status(register) == register.READY.mask

    def read(self, address: int, size: int) -> bytes:
        """Copy from one of the layout's buffers."""
        return self._buffer(address, size).read(0, size)

    def load_model(self, model: bytes) -> None:
        """Copy a ``.cmod`` to the model's address. Its structure is checked first, but not its CRCs."""
        header = read_header(model)
        if len(model) != header.length:
            raise AccessError(f"the model has {len(model)} bytes, but its header says {header.length}")
        self._check_layout(header.frame_size, header.length, header.output_size)
        self._check_no_job()
        buffer = self._buffer(self.layout.model, header.length)
        buffer.write(0, model)
        buffer.sync_for_device(0, header.length)

    def submit(self, frame: BytesLike | None = None) -> None:
        """Start a job on an NV12 frame or, with none, on the one that is already at the input address."""
        core, dma, layout = self.regs.CORE, self.regs.DMA, self.layout
        if not core.STATE.READY.extract(self._check_no_job()):
            raise VpuNotReady("the VPU is not powered up: call power_up() first")
        header = self._model_header()
        self._check_layout(header.frame_size, header.length, header.output_size)
        if frame is not None:
            if (size := memoryview(frame).nbytes) != header.frame_size:
                raise AccessError(
                    f"the model takes a {header.width}x{header.height} NV12 frame of {header.frame_size} bytes, "
                    f"but this one has {size}"
                )
            source = self._buffer(layout.input, size)
            source.write(0, frame)
            source.sync_for_device(0, size)
        output = self._buffer(layout.output, header.output_size)
        output.sync_for_device(0, header.output_size)

        dma.SRC_ADDR.write(layout.input)
        dma.DST_ADDR.write(layout.model)
        dma.OUT_ADDR.write(layout.output)
        core.TASK_CFG.write(TYPE=CoreTaskCfgType.CNN)
        core.START.write(GO=1, **{self._flush_field: 1})
        self._pending_output = output, header.output_size

    def wait(self, timeout: float | None = None) -> list[Box]:
        """Wait for the submitted job, acknowledge it and return its boxes. After a timeout, wait again or reset."""
        if self._pending_output is None:
            raise VpuNotReady("there is no job to wait for: call submit() first")
        output, room = self._pending_output
        interrupt = self.regs.INT
        status = self._await_end(self.timeout if timeout is None else timeout)
        self._pending_output = None
        if interrupt.STATUS.ERROR.extract(status):
            code = interrupt.ERROR_CODE.read()
            interrupt.STATUS.write(status)
            raise VpuJobFailed(f"the job failed: {interrupt.ERROR_CODE.describe(code)}", code)
        interrupt.STATUS.write(status)
        return self._read_boxes(output, room)

    def infer(self, frame: BytesLike | None = None, timeout: float | None = None) -> list[Box]:
        """Run one job and return its raw boxes, best score first."""
        self.submit(frame)
        return self.wait(timeout)

    def _model_header(self) -> Header:
        return read_header(self._buffer(self.layout.model, HEADER_SIZE).read(0, HEADER_SIZE))

    def _await_end(self, timeout: float) -> int:
        register, state = self.regs.INT.STATUS, self.regs.CORE.STATE
        for _ in attempts(self.memory, timeout):
            status = self._read_status(register)
            if ended := status & (register.DONE.mask | register.ERROR.mask):
                return ended
        raise VpuTimeout(
            f"INT.STATUS.DONE was not set within {timeout:g} s: "
            f"{register.describe(status)}, {state.describe(state.read())}"
        )

    def _read_boxes(self, output: Buffer, room: int) -> list[Box]:
        written = self.regs.DMA.OUT_LEN.read()
        if written > room:
            raise VpuBadOutput(f"DMA.OUT_LEN claims {written} bytes of output, but the buffer has {room}")
        output.sync_for_cpu(0, room)
        boxes = parse_boxes(output.read(0, written))
        if output_size(len(boxes)) != written:
            raise VpuBadOutput(f"the output claims {len(boxes)} boxes, but DMA.OUT_LEN says {written} bytes")
        return boxes

    def _read_status(self, register: Register) -> int:
        # This value has READY, DONE and ERROR set, so it would pass for an answer.
        value = register.read()
        if value == _NO_FIRMWARE:
            raise VpuNotReady(f"{register.path} reads {value:#x}: the VPU's firmware is not loaded")
        return value

    def _check_no_job(self) -> int:
        register = self.regs.CORE.STATE
        state = self._read_status(register)
        if register.BUSY.extract(state):
            raise VpuBusy("a job is still running: call wait() or reset() first")
        return state

    def _check_layout(self, input_size: int, model_size: int, output_size: int) -> None:
        layout = self.layout
        buffers = sorted(
            [
                (layout.input, input_size, "input"),
                (layout.model, model_size, "model"),
                (layout.output, output_size, "output"),
            ]
        )
        for (start, size, name), (next_start, _, next_name) in itertools.pairwise(buffers):
            if start + size > next_start:
                raise AccessError(
                    f"the {name}, {start:#x}..{start + size:#x}, overlaps the {next_name} at {next_start:#x}: "
                    "give Vpu a Layout with more room"
                )

    def _buffer(self, address: int, size: int) -> Buffer:
        buffer = self._buffers.get(address)
        if buffer is None or buffer.size < size:
            buffer = self._buffers[address] = self.memory.buffer(address, size, cached=self._cached)
        return buffer
