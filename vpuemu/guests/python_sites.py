"""Where in a Python program an access comes from."""

from __future__ import annotations

import os
import sys
import sysconfig
from types import CodeType, FrameType

import vpudriver
from vpuemu.machine.sites import Frame, Sites

# Enough outer frames to step out of a user's own wrappers, and few enough to walk at every access.
_KEPT_FRAMES = 4

_OWN_FOLDERS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(vpudriver.__file__) + os.sep)
_LIBRARY_FOLDERS = (*(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")), "<frozen ")


class _OwnFiles(dict[str, bool]):
    def __missing__(self, file: str) -> bool:
        own = self[file] = file.startswith(_OWN_FOLDERS)
        return own


is_own_file = _OwnFiles()
"""Whether a source file belongs to the emulator or its driver."""


def is_library_file(file: str) -> bool:
    return is_own_file[file] or file.startswith(_LIBRARY_FOLDERS)


class PythonSites:
    """Interns the calling frames. A place seen before costs a short walk and one look-up."""

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._known: dict[tuple[int, ...], int] = {}
        # Keys hold the id of code, which is slow to hash, so the code must not be freed.
        self._kept_code: list[CodeType] = []

    def current(self) -> int:
        """The site of whoever called the window's or buffer's method, whose back end calls this.

        The driver's frames count, or a user's line that calls ``infer`` would pass for a wrapper of many registers.
        """
        frame: FrameType | None = sys._getframe(3)
        key = []
        left = _KEPT_FRAMES
        while frame and left:
            code = frame.f_code
            key.append(id(code))
            key.append(frame.f_lasti)
            if not is_own_file[code.co_filename]:
                left -= 1
            frame = frame.f_back
        try:
            return self._known[tuple(key)]
        except KeyError:
            site = self._known[tuple(key)] = self._intern(sys._getframe(3), len(key) // 2)
            return site

    def _intern(self, frame: FrameType | None, count: int) -> int:
        frames: list[Frame] = []
        while frame and len(frames) < count:
            code = frame.f_code
            self._kept_code.append(code)
            file = code.co_filename
            frames.append(Frame(file, frame.f_lineno, code.co_name, library=is_library_file(file)))
            frame = frame.f_back
        return self._sites.intern(tuple(frames))
