"""How any process, on any machine, builds a campaign's target."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from vpuemu.boards.board import Board
from vpuemu.boards.catalog import DEFAULT_BOARD

if TYPE_CHECKING:
    from vpuemu.fuzz.target import Target

# Of the options of ``Board`` and of ``Board.run``, those that name a file or a folder.
_PATHS = frozenset({"name", "model", "input", "backup_model", "fallback_model", "key", "sysroot", "share"})
_FLAGS = {"name": "board", "settings": "set", "faults": "fault"}

Options = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    """Without a ``program``, the target is the board's own models. Recipes are equal only within one campaign."""

    board: Options = field(compare=False)
    program: str = ""
    run: Options = field(compare=False, default_factory=dict)
    dirty_start: bool = False
    any_values: bool = False
    longest_start: int = 0
    campaign: bytes = field(default_factory=lambda: os.urandom(8))

    @property
    def suffix(self) -> str:
        return ".replay" if self.program else ".seq"

    def start_board(self) -> Board:
        return Board(**self.board)

    def build(self) -> Target:
        if self.program:
            from vpuemu.fuzz.driver_target import DriverTarget

            return DriverTarget(self)

        from vpuemu.fuzz.sequence_target import SequenceTarget

        return SequenceTarget(self.start_board, self.longest_start)

    def command(self, reproducer: str) -> str:
        """The command that replays a reproducer, from the current folder."""
        words = [os.path.relpath(self.program), "--replay", reproducer] if self.program else [reproducer]
        for name, value in (self.board | self.run).items():
            flag = f"--{_FLAGS.get(name, name).replace('_', '-')}"
            values = [f"{key}={each}" for key, each in value.items()] if isinstance(value, dict) else value
            for each in () if name == "args" else values if isinstance(values, list) else [values]:
                shown = os.path.relpath(each) if is_path(name, each) else f"{each}ns" if _is_time(name, each) else each
                words += [flag] if each is True else [flag, str(shown)]
        arguments = ["--", *self.run["args"]] if "args" in self.run else []
        return shlex.join(["vpuemu", "run", *words, *arguments])


def _is_time(name: str, value: object) -> bool:
    return name in ("until", "max_time") and isinstance(value, int)


def is_path(name: str, value: object) -> bool:
    return name in _PATHS and isinstance(value, str) and os.path.isabs(value)


def portable(options: Options) -> Options:
    """Leave out what is at its default, and make paths mean the same in any process."""

    def placed(name: str, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [placed(name, each) for each in value]
        is_file = isinstance(value, os.PathLike) or (
            name in _PATHS and isinstance(value, str) and os.path.exists(value)
        )
        is_named_board = name == "name" and isinstance(value, str) and not value.casefold().endswith(".toml")
        return os.path.abspath(value) if is_file and not is_named_board else value

    return {
        name: placed(name, value)
        for name, value in options.items()
        if value and (name, value) != ("name", DEFAULT_BOARD)
    }
