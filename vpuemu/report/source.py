"""Finds the source line that a finding points at."""

from __future__ import annotations

import io
import os
from functools import lru_cache
from typing import TYPE_CHECKING

from vpuemu.errors import InputError
from vpuemu.userfiles import read_input

if TYPE_CHECKING:
    from vpuemu.machine.sites import Frame

# A guest's debug information can name any path, and must not be a way to put a host's other files in a report.
_SOURCE_SUFFIXES = frozenset(
    (".asm", ".c", ".c++", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".py", ".rs", ".s", ".seq", ".zig")
)
_LONGEST_FILE = 4 << 20
_LONGEST_LINE = 160


def source_line(frame: Frame) -> str | None:
    """Return the line without its indentation, or None if the source is not at hand."""
    if not frame.file or not frame.line or os.path.splitext(frame.file)[1].casefold() not in _SOURCE_SUFFIXES:
        return None
    try:
        lines = _read_lines(frame.file, os.stat(frame.file).st_mtime_ns)
    except (OSError, InputError, ValueError):
        return None
    if frame.line > len(lines):
        return None
    line = lines[frame.line - 1].strip()
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..."


@lru_cache(maxsize=4)
def _read_lines(file: str, modified: int) -> list[str]:
    text = read_input(file, limit=_LONGEST_FILE).decode("utf-8-sig", errors="replace")
    return io.StringIO(text, newline=None).readlines()
