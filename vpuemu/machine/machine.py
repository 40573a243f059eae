"""Puts memory, devices and the clock together."""

from __future__ import annotations

import copy
import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vpuemu.errors import InputError
from vpuemu.machine.bus import Bus
from vpuemu.machine.clock import Clock, ClockState, Timer
from vpuemu.machine.device import Device
from vpuemu.machine.faults import Fault, Injection, parse_injection
from vpuemu.machine.files import VirtualFile
from vpuemu.machine.findings import Findings, FindingsState, Mark
from vpuemu.machine.jobs import Jobs, JobsState
from vpuemu.machine.memory import PRIVATE_SIZE, Memory, Region, Watch, check_overlaps, check_regions
from vpuemu.machine.polls import Polls
from vpuemu.machine.rules import MACHINE_RULES, Rule
from vpuemu.machine.settings import MACHINE_SETTINGS, Setting, resolve_settings
from vpuemu.machine.sites import Sites
from vpuemu.machine.trace import Trace
from vpuemu.machine.wiring import Wiring
from vpuemu.native.core import Core, ffi, lib
from vpuemu.regmap.load import load_regmap
from vpuemu.regmap.model import RegisterMap

_IMMUTABLE = (int, float, str, bytes, tuple, frozenset, type(None))


class Placement(NamedTuple):
    """A device on a board. Its registers are at ``base`` plus their addresses in the map.

    With a ``name``, their paths start with it, which tells two devices of one kind apart.
    """

    device: type[Device]
    regmap: RegisterMap | None = None
    base: int = 0
    name: str = ""

    def own_map(self) -> RegisterMap:
        declared = self.regmap or self.device.regmap
        if declared is None:
            return RegisterMap(self.device.__name__, (), ())
        if isinstance(declared, RegisterMap):
            return declared
        model = next(base for base in self.device.__mro__ if "regmap" in vars(base))
        path = Path(declared)
        return load_regmap(path if path.is_absolute() else Path(inspect.getfile(model)).parent / path)


class MachineSnapshot(NamedTuple):
    """All of a machine at one moment. ``native`` holds memory, registers and the time."""

    owner: Machine
    native: Any
    devices: tuple[Any, ...]
    clock: ClockState
    jobs: JobsState
    findings: FindingsState
    watches: tuple[Watch, ...]
    injections: tuple[Injection, ...]
    draws: dict[str, int]
    stray_marks: dict[int, Mark]
    refused_read: tuple[int, Mark]


def _copy_state(state: Any) -> Any:
    duplicate = copy.copy(state)
    for name in state.__dataclass_fields__:
        if not isinstance(value := getattr(state, name), _IMMUTABLE):
            setattr(duplicate, name, copy.deepcopy(value))
    return duplicate


class Machine:
    def __init__(
        self,
        regions: Sequence[Region],
        placements: Sequence[Placement],
        *,
        settings: Mapping[str, object] | None = None,
        extra_settings: Iterable[Setting] = (),
        seed: int = 0,
    ) -> None:
        models = [placement.device for placement in placements]
        declared = (*MACHINE_SETTINGS, *extra_settings, *(each for model in models for each in model.settings))
        self.declared_settings: dict[str, Setting] = {setting.name: setting for setting in declared}
        self.settings = resolve_settings(declared, settings or {})
        self.rules: dict[str, Rule] = {
            rule.id: rule for rule in (*(rule for model in models for rule in model.rules), *MACHINE_RULES)
        }
        self.faults: dict[str, Fault] = {fault.name: fault for model in models for fault in model.faults}
        self.seed = seed

        # What the guest that is running tells the machine about itself.
        self.under_linux = True
        self.process = 0
        self.describe_pointer: Callable[[int], str | None] = lambda value: None
        self.guest_site: Callable[[], int] = lambda: 0

        self.injections: list[Injection] = []
        self.time_queries = 0
        self.timer_site = 0
        self._draws: dict[str, int] = {}

        check_regions(regions)
        maps = [placement.own_map() for placement in placements]
        self.regmap, owners, indices = _merge(placements, maps)
        check_overlaps(
            [(f"memory {each.name}", each.base, each.size) for each in regions]
            + [(each.name, each.address, each.size) for each in self.regmap.blocks]
        )
        self.core = Core([(region.base, region.size) for region in regions], PRIVATE_SIZE)
        self.core.c.instruction_ns = self.settings["instruction_time"]
        self.core.c.access_ns = self.settings["access_time"]
        self.core.c.strict_cache = self.settings["cache"] == "strict"
        self.clock = Clock(self.core, self._fire)
        self.sites = Sites(self.core)
        self.findings = Findings(self.sites, lambda: self.bus.context())
        self.memory = Memory(self.core, regions)
        self.bus: Bus = Bus(self.core, self.memory, self.findings, self.regmap, owners, len(placements))
        self.trace = Trace(self.core, self.bus.register_at)
        self.jobs = Jobs(self.core, self.memory, self.findings, self.trace)
        self.polls = Polls(self)
        self.wiring = Wiring(self)

        self.devices: dict[str, Device] = {}
        for placement, regmap, own_indices in zip(placements, maps, indices, strict=True):
            name = placement.name or placement.device.name or regmap.name
            if name in self.devices:
                raise InputError(f"two devices are called {name}: give each a name of its own")
            self.devices[name] = self.wiring.add(placement.device, name, regmap, own_indices)
        self._numbers = {name: number for number, name in enumerate(self.devices)}
        for device in self.devices.values():
            self.call(device, device.power_on)

    @property
    def irq(self) -> bool:
        """Whether any device's interrupt line is high."""
        return bool(self.core.c.irq)

    def index_of(self, path: str) -> int:
        """Return the bus's number for a register."""
        return self.regmap.registers.index(self.regmap.find(path)[0])

    def files(self) -> dict[str, VirtualFile]:
        """Return the virtual files of every device."""
        return {path: file for device in self.devices.values() for path, file in device.files().items()}

    def current_site(self) -> int:
        """Return the site of the access in progress, or else of whatever the guest is doing."""
        return int(self.bus.access.site) if self.bus.in_access else self.timer_site or self.guest_site()

    def call(self, device: Device, method: Callable[..., object], *args: Any) -> None:
        """Run a device's code from outside the bus."""
        method(*args)
        self.core.c.progress = 1
        self.wiring.settle(self._numbers[device.name])

    def _fire(self, timer: Timer) -> None:
        device = self.devices[timer.device]
        self.timer_site = timer.site
        try:
            self.call(device, getattr(device, timer.method), *timer.args)
        finally:
            self.timer_site = 0

    def random(self, label: str) -> int:
        """Return 64 seeded bits. Each label is a stream of its own, so a new use of chance disturbs no other."""
        count = self._draws[label] = self._draws.get(label, 0) + 1
        return int.from_bytes(hashlib.blake2b(f"{self.seed} {label} {count}".encode(), digest_size=8).digest())

    def fingerprint(self, device: Device) -> object:
        """Return something that compares equal unless the device changes, or consults the time or chance."""
        registers = bytes(ffi.buffer(self.bus.states, len(self.bus.registers) * ffi.sizeof("RegisterState")))
        return _copy_state(device.state), registers, self.time_queries, len(self.clock.timers), dict(self._draws)

    # Faults.

    def inject(self, fault: str) -> None:
        """Arm a fault, given as ``NAME[=VALUE][@job:N|@all|@TIME]``."""
        injection = parse_injection(fault, self.faults)
        if self.faults[injection.name].per_job or injection.job:
            self.injections.append(injection)
        else:
            self._apply(injection, (injection.time_ns or 0) - self.clock.now)

    def apply_faults_for_job(self, job: int) -> None:
        for injection in [each for each in self.injections if each.job == job and not self.faults[each.name].per_job]:
            self.injections.remove(injection)
            self._apply(injection, 0)

    def _apply(self, injection: Injection, delay: int) -> None:
        for device in self.devices.values():
            if self.faults[injection.name] in device.faults:
                if delay > 0:
                    device.after(delay, device._suffer, injection.name, injection.value, lasting=True)
                else:
                    self.call(device, device._suffer, injection.name, injection.value)

    # Snapshots.

    def snapshot(self) -> MachineSnapshot:
        native = lib.snapshot_take(self.core.c)
        if not native:
            raise MemoryError("no room for a snapshot")
        return MachineSnapshot(
            self,
            ffi.gc(native, lib.snapshot_free, native.page_count * 4096),
            tuple(_copy_state(device.state) for device in self.devices.values()),
            self.clock.save(),
            self.jobs.save(),
            self.findings.save(),
            self.memory.watches,
            tuple(self.injections),
            dict(self._draws),
            dict(self.bus.stray_marks),
            self.bus.refused_read,
        )

    def restore(self, snapshot: MachineSnapshot) -> None:
        """Go back to a snapshot of this machine, findings included. The trace starts afresh."""
        if snapshot.owner is not self:
            raise InputError("the snapshot is of another board")
        self.trace.restart()
        lib.snapshot_restore(self.core.c, snapshot.native)
        self.clock.load(snapshot.clock)
        self.memory.set_watches(snapshot.watches)
        self.jobs.load(snapshot.jobs)
        self.findings.load(snapshot.findings)
        self.injections = list(snapshot.injections)
        self._draws = dict(snapshot.draws)
        self.bus.stray_marks, self.bus.refused_read = dict(snapshot.stray_marks), snapshot.refused_read
        for number, (device, state) in enumerate(zip(self.devices.values(), snapshot.devices, strict=True)):
            device.state = _copy_state(state)
            self.wiring.settle(number, quietly=True)

    def close(self) -> None:
        """Give the board's memory back at once. Findings and the trace can still be read."""
        self.trace.flush()
        lib.machine_release_memory(self.core.c)


def _merge(
    placements: Sequence[Placement], maps: Sequence[RegisterMap]
) -> tuple[RegisterMap, list[int], list[dict[str, int]]]:
    """Return one map at absolute addresses, each register's device, and for each device its registers' numbers."""
    placed, blocks = [], []
    for number, (placement, regmap) in enumerate(zip(placements, maps, strict=True)):
        prefix = f"{placement.name}." if placement.name else ""
        for register in regmap.registers:
            moved = register
            if prefix or placement.base:
                moved = register._replace(path=prefix + register.path, address=placement.base + register.address)
            placed.append((moved, number, register.path))
        for block in regmap.blocks:
            blocks.append(block._replace(name=prefix + block.name, address=placement.base + block.address))
    for block in blocks:
        if block.address < 0 or block.address + block.size >= 1 << 64:
            raise InputError(f"{block.name} at {block.address:#x} is outside the 64-bit address space")
    placed.sort(key=lambda each: each[0].address)
    indices: list[dict[str, int]] = [{} for _ in placements]
    for index, (_, number, path) in enumerate(placed):
        indices[number][path] = index
    registers = tuple(register for register, _, _ in placed)
    merged = RegisterMap("board", registers, tuple(sorted(blocks, key=lambda block: block.address)))
    return merged, [number for _, number, _ in placed], indices
