"""The boards that have a name. Each is a module with a ``SPEC``, imported only when it is asked for."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from vpuemu.errors import unknown_name

if TYPE_CHECKING:
    from vpuemu.boards.spec import BoardSpec

DEFAULT_BOARD = "vpu"

BOARDS = {
    "vpu": "vpuemu.boards.vpu",
    "vpu-secure": "vpuemu.boards.vpu_secure",
    "rk3588-npu": "vpuemu.boards.rk3588_npu",
}


def find_board(name: str | os.PathLike[str]) -> BoardSpec:
    """``name`` is one of ``BOARDS``, or the path of a board file."""
    if not isinstance(name, str) or name.casefold().endswith(".toml") or os.sep in name:
        from vpuemu.boards.board_file import read_board

        return read_board(Path(name))
    module = BOARDS.get(name.strip().casefold())
    if module is None:
        raise unknown_name("board", name, BOARDS)
    spec: BoardSpec = importlib.import_module(module).SPEC
    return spec
