"""Drive memory-mapped hardware from Python. The same code runs on the emulator and on a board's ``/dev/mem``."""

from vpudriver.boxes import Box, parse_boxes
from vpudriver.contexts import Context, Flag, Runtime
from vpudriver.devmem import DevMem
from vpudriver.errors import (
    AccessError,
    DriverError,
    ErrorCode,
    LoadError,
    ModelCorrupted,
    PollTimeout,
    VpuBadOutput,
    VpuBusy,
    VpuError,
    VpuInUse,
    VpuJobFailed,
    VpuNotReady,
    VpuTimeout,
)
from vpudriver.memory import Buffer, PhysicalMemory, Window
from vpudriver.registers import Field, Group, Register, RegisterSet
from vpudriver.service import Event, VpuService
from vpudriver.spacc import Spacc
from vpudriver.vpu import Layout, Vpu
from vpudriver.vpu_regs import VpuRegisters

__all__ = [
    "AccessError",
    "Box",
    "Buffer",
    "Context",
    "DevMem",
    "DriverError",
    "ErrorCode",
    "Event",
    "Field",
    "Flag",
    "Group",
    "Layout",
    "LoadError",
    "ModelCorrupted",
    "PhysicalMemory",
    "PollTimeout",
    "Register",
    "RegisterSet",
    "Runtime",
    "Spacc",
    "Vpu",
    "VpuBadOutput",
    "VpuBusy",
    "VpuError",
    "VpuInUse",
    "VpuJobFailed",
    "VpuNotReady",
    "VpuRegisters",
    "VpuService",
    "VpuTimeout",
    "Window",
    "parse_boxes",
]
