"""Compiled register maps on disk: a checksum line, then JSON. A cache that fails only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from vpuemu.regmap.model import Block, EnumValue, Field, Register, RegisterMap


class Entry(NamedTuple):
    """A map, and the digest of each file that its sources included."""

    regmap: RegisterMap
    included: dict[str, str]


def read(key: str) -> Entry | None:
    try:
        checksum, _, payload = _path(key).read_bytes().partition(b"\n")
    except (OSError, RuntimeError):  # RuntimeError: this user has no home.
        return None
    if checksum != _checksum(payload):
        return None
    name, registers, blocks, description, included = json.loads(payload)
    regmap = RegisterMap(name, tuple(map(_register, registers)), tuple(Block(*row) for row in blocks), description)
    return Entry(regmap, included)


def write(key: str, entry: Entry) -> None:
    regmap = entry.regmap
    payload = json.dumps([regmap.name, regmap.registers, regmap.blocks, regmap.description, entry.included]).encode()
    # No lock or rename is needed: racing writers write the same bytes, and a torn file fails its checksum.
    with contextlib.suppress(OSError, RuntimeError):
        path = _path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_checksum(payload) + b"\n" + payload)


def _path(key: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vpuemu", "regmaps", key)


def _checksum(payload: bytes) -> bytes:
    return hashlib.sha256(payload).hexdigest().encode()


def _register(row: list[Any]) -> Register:
    register = Register(*row)
    return register._replace(fields=tuple(map(_field, register.fields)), access_sizes=tuple(register.access_sizes))


def _field(row: Any) -> Field:
    field = Field(*row)
    return field._replace(values=tuple(EnumValue(*value) for value in field.values))
