"""What every guest takes and gives."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from vpuemu.errors import Outcome
from vpuemu.machine.files import VirtualFile
from vpuemu.units import SECOND


@dataclass(frozen=True, kw_only=True)
class GuestOptions:
    """How to start a program. Times count from the start of this run."""

    args: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, VirtualFile] = field(default_factory=dict)
    sysroot: Path | None = None
    shared: tuple[Path, ...] = ()
    shared_writable: tuple[Path, ...] = ()
    arch: str | None = None
    load_address: int | None = None
    until_symbol: str | None = None
    until_ns: int | None = None
    max_time_ns: int = 60 * SECOND
    max_instructions: int = 5_000_000_000
    stdin: BinaryIO = field(default_factory=io.BytesIO)
    stdout: BinaryIO = field(default_factory=io.BytesIO)
    stderr: BinaryIO = field(default_factory=io.BytesIO)


class Ending(NamedTuple):
    """How a run ended. ``exit_code`` is set only for the outcome ``exited``."""

    outcome: Outcome
    exit_code: int | None = None
    message: str = ""


class Guest(Protocol):
    def run(self) -> Ending:
        """Run to the end. A hang, a crash or a limit is an ``Ending``, not an exception."""

    def close(self) -> None: ...
