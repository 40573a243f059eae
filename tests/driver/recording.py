from vpudriver import PhysicalMemory, Window


class RecordingMemory(PhysicalMemory):
    """Registers that hold what was last written, with a list of every access."""

    def __init__(self):
        self.values = {}
        self.accesses = []
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 1e-9

    def close(self):
        self.values.clear()

    def _load(self, address, size):
        self.accesses.append(("read", address, size))
        return self.values.get(address, 0)

    def _store(self, address, size, value):
        self.accesses.append(("write", address, size, value))
        self.values[address] = value

    def _map(self, address, size):
        return Window(address, size, self._load, self._store)

    def _buffer(self, address, size, cached):
        raise AssertionError("these tests use only registers")
