"""Drivers for ``fuzz driver FILE.py:FUNCTION``."""

import struct

from vpudriver import Vpu, VpuError, VpuService


def shipped(memory):
    vpu = Vpu(memory, timeout=0.01)
    vpu.reset()
    for _ in range(2):
        try:
            vpu.infer()
        except VpuError:
            vpu.reset()


def service(memory):
    with VpuService(memory) as vpu:
        vpu.detect(bytes(320 * 320 * 3 // 2))


def careless(memory):
    vpu = Vpu(memory)
    vpu.power_up()
    vpu.submit()
    while not vpu.regs.INT.STATUS.read():
        pass
    if vpu.regs.INT.STATUS.read() != 1:
        raise RuntimeError("the job failed")
    output = memory.buffer(0x80800000, 4 + 28 * 1024).read()
    return [struct.unpack_from("<5f", output, 4 + 28 * at) for at in range(struct.unpack_from("<I", output)[0])]
