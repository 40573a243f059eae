"""Checks and runs of a model. They depend on content alone, so an identical job, on any board, reuses their results."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from vpumodel import integrity
from vpumodel.errors import ModelError

if TYPE_CHECKING:
    from vpumodel.executor import Executor


class Network(NamedTuple):
    executor: Executor | None
    why_not: str = ""


@functools.lru_cache(maxsize=8)
def crc_error(content: bytes) -> str:
    try:
        integrity.verify(content)
    except ModelError as error:
        return str(error)
    return ""


@functools.lru_cache(maxsize=8)
def network(content: bytes) -> Network:
    from vpumodel import cmod
    from vpumodel.executor import Executor

    try:
        return Network(Executor(cmod.unpack(content)))
    except ModelError as error:
        return Network(None, str(error))


@functools.lru_cache(maxsize=64)
def detect(executor: Executor, frame: bytes, shift: int) -> Sequence[tuple[float, float, float, float, float, int]]:
    width = executor.model.width
    rows = (frame[at : at + width] for at in range(0, len(frame), width))
    return executor.run(b"".join(row[width - shift :] + row[: width - shift] for row in rows))
