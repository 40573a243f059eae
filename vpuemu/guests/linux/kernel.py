"""What every system call works on: the machine, the CPU, the file system and the processes."""

from __future__ import annotations

import errno
import os
import struct
from typing import Any

from vpuemu.cpu.cpu import Cpu
from vpuemu.cpu.pages import BadAddress
from vpuemu.guests.linux import limits
from vpuemu.guests.linux.abi import Abi, refusal
from vpuemu.guests.linux.filesystem import FileSystem
from vpuemu.guests.linux.open_files import OpenFile
from vpuemu.guests.linux.process import Descriptor, KernelState, Process, Thread
from vpuemu.guests.linux.terminal import Terminal
from vpuemu.machine.machine import Machine


class UserMemory:
    """The running process's memory, as a system call sees it."""

    def __init__(self, cpu: Cpu, abi: Abi) -> None:
        self.pointer_size = abi.word_size
        self._cpu = cpu
        self._abi = abi

    def read(self, address: int, size: int) -> bytes:
        try:
            return self._cpu.read(address, size) if size else b""
        except BadAddress:
            raise refusal(errno.EFAULT) from None

    def write(self, address: int, data: bytes) -> None:
        try:
            if data:
                self._cpu.write(address, data)
        except BadAddress:
            raise refusal(errno.EFAULT) from None

    def path(self, address: int) -> str:
        try:
            text = self._cpu.read_string(address, limits.PATH_BYTES)
        except BadAddress:
            raise refusal(errno.EFAULT) from None
        if len(text) >= limits.PATH_BYTES:
            raise refusal(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def unpack(self, fields: str, address: int) -> tuple[Any, ...]:
        layout = self._abi.layout(fields)
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def pack(self, fields: str, address: int, *values: int | bytes) -> None:
        self.write(address, self._abi.pack(fields, *values))


class Kernel:
    def __init__(
        self, machine: Machine, cpu: Cpu, abi: Abi, files: FileSystem, terminal: Terminal, state: KernelState
    ) -> None:
        self.machine = machine
        self.cpu = cpu
        self.abi = abi
        self.files = files
        self.terminal = terminal
        self.state = state
        self.memory = UserMemory(cpu, abi)
        self.call_time_ns: int = machine.settings["syscall_time"]
        self.call_name = ""
        self.mmap_entries: dict[int, int] = {}  # Where libc's mmap starts, and the size of its offset.

    @property
    def thread(self) -> Thread:
        assert self.state.running is not None
        return self.state.running

    @property
    def process(self) -> Process:
        return self.thread.process

    @property
    def now(self) -> int:
        return self.machine.clock.now

    def file(self, descriptor: int) -> OpenFile:
        if descriptor not in self.process.descriptors:
            raise refusal(errno.EBADF)
        return self.process.descriptors[descriptor].file

    def free_descriptor(self, lowest: int = 0) -> int:
        for number in range(lowest, limits.DESCRIPTORS):
            if number not in self.process.descriptors:
                return number
        raise refusal(errno.EMFILE)

    def install(self, file: OpenFile, *, close_on_exec: bool = False, lowest: int = 0) -> int:
        number = self.free_descriptor(lowest)
        file.users += 1
        self.process.descriptors[number] = Descriptor(file, close_on_exec)
        return number

    def close(self, process: Process, descriptor: int) -> None:
        file = process.descriptors.pop(descriptor).file
        file.users -= 1
        if process.record_locks:
            process.record_locks = [lock for lock in process.record_locks if lock.file != file.identity(self)]
        if not file.users:
            file.close(self)

    def announce(self, process: Process) -> None:
        """Tell the devices that a process has forked or ended."""
        alive = sum(each.wait_status is None for each in self.state.processes.values())
        self.machine.processes_changed(process.id, alive)

    def switch_to(self, thread: Thread) -> None:
        previous = self.state.running
        if thread is previous:
            return
        if previous:
            previous.registers = self.cpu.save()
        if previous is None or previous.process is not thread.process:
            self.cpu.use(thread.process.space)
        self.cpu.load(thread.registers)
        self.machine.process = thread.process.id
        self.state.running = thread

    def place(self) -> str:
        """Where the running thread is, in the user's own code, as the end of a sentence."""
        location = self.machine.sites.location(self.cpu.site())
        return f" at {location}" if location else ""
