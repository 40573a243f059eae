"""A sound model with a FIFO and a small DMA engine. The fuzzer's tests plant bugs in copies of it."""

from dataclasses import dataclass, field

from vpuemu import Device, FuzzHints, invariant, on_read, on_write

DEPTH = 4
UNLOCK = 0x5AFEC0DE


class Mailbox(Device):
    @dataclass
    class State:
        fifo: list = field(default_factory=list)
        unlocked: bool = False
        job: tuple = ()

    def fuzz_hints(self):
        return FuzzHints(reset="write CMD RESET=1")

    @invariant("the FIFO never holds more than its depth")
    def within_depth(self):
        return len(self.state.fifo) <= DEPTH

    @invariant("BUSY is set exactly while there is a job")
    def busy_means_a_job(self):
        return bool(self.state.job) == self.regs.STATE.BUSY

    @on_write("DATA")
    def push(self, byte):
        if self.regs.CTRL.ENABLE and len(self.state.fifo) < DEPTH:
            self.state.fifo.append(byte & 0xFF)
        self.regs.STATE.LEVEL = len(self.state.fifo)

    @on_read("DATA")
    def pop(self):
        if not self.regs.CTRL.ENABLE:
            return 0
        byte = self.state.fifo.pop(0) if self.state.fifo else 0
        self.regs.STATE.LEVEL = len(self.state.fifo)
        return byte

    @on_write("KEY")
    def unlock(self, word):
        self.state.unlocked = word == UNLOCK

    @on_write("CMD")
    def command(self, word):
        if word & 0x80:
            self.reset()
        elif word & 2:
            self.cancel(self.finish)
            self.regs.STATE.BUSY, self.state.job = 0, ()
        elif word & 1 and self.regs.CTRL.ENABLE and not self.state.job:
            self.start()

    def start(self):
        regs = self.regs
        self.state.job = (regs.CTRL.MODE, regs.BUFFER.value, regs.LENGTH.value)
        regs.STATE.BUSY = 1
        self.after(1000 + regs.LENGTH.value * 100 // max(regs.DIVIDER.value, 1), self.finish)

    def finish(self):
        mode, address, length = self.state.job
        if mode == 0:
            self.dma.write(address, bytes(self.state.fifo))
        elif mode == 1 and self.state.unlocked:
            pattern = b""
            while len(pattern) < min(length, 64):
                pattern += bytes(self.state.fifo) or b"\0"
            self.dma.write(address, pattern[:length])
        elif mode == 2:
            self.regs.RESULT.VALUE = sum(self.dma.read(address, length)) + sum(self.state.fifo) & 0xFFFF
        self.regs.STATE.BUSY, self.state.job = 0, ()
        self.regs.STATUS.DONE = 1
