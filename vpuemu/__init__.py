"""A sanitizer for hardware bring-up.

The names in ``__all__`` are the public interface. Each is imported on first use, so that importing the package,
as pytest does in every project that has it installed, costs nothing.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vpuemu.boards.board import Board
    from vpuemu.boards.result import RunResult
    from vpuemu.errors import InputError, NotModelled, RunEnded, VpuemuError
    from vpuemu.machine.findings import Finding
    from vpuemu.report.checked_board import CheckedBoard
    from vpuemu.status import ExitStatus

__version__ = "0.1.0"

__all__ = [
    "Board",
    "CheckedBoard",
    "ExitStatus",
    "Finding",
    "InputError",
    "NotModelled",
    "RunEnded",
    "RunResult",
    "VpuemuError",
]

_HOMES = {
    "Board": "vpuemu.boards.board",
    "CheckedBoard": "vpuemu.report.checked_board",
    "ExitStatus": "vpuemu.status",
    "Finding": "vpuemu.machine.findings",
    "InputError": "vpuemu.errors",
    "NotModelled": "vpuemu.errors",
    "RunEnded": "vpuemu.errors",
    "RunResult": "vpuemu.boards.result",
    "VpuemuError": "vpuemu.errors",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one that this provides.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
