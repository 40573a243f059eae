"""The boards that have a name. Each is a module with a ``SPEC``, imported only when it is asked for."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from vpuemu.errors import unknown_name

if TYPE_CHECKING:
    from vpuemu.boards.spec import BoardSpec

DEFAULT_BOARD = "vpu"

BOARDS = {
    "vpu": "vpuemu.boards.vpu",
}


def find_board(name: str) -> BoardSpec:
    module = BOARDS.get(name.strip().casefold())
    if module is None:
        raise unknown_name("board", name, BOARDS)
    spec: BoardSpec = importlib.import_module(module).SPEC
    return spec
