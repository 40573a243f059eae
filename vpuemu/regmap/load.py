"""Load register maps, compiling each only once: the result is cached by content, in this process and on disk."""

from __future__ import annotations

import functools
import hashlib
import importlib
import os
from collections.abc import Sequence
from pathlib import Path

from vpuemu.errors import InputError
from vpuemu.regmap import cache
from vpuemu.regmap.model import RegisterMap

__all__ = ["load_regmap", "shipped_regmap"]

_loaded: dict[str, cache.Entry] = {}


def shipped_regmap(name: str) -> Path:
    """The path of a map that comes with vpuemu, such as ``vpu.rdl``."""
    return Path(importlib.import_module("vpuemu.regmaps").__path__[0], name)


def load_regmap(*paths: str | os.PathLike[str]) -> RegisterMap:
    """Compile SystemRDL files, in order, into the last address map that they define."""
    if not paths:
        raise InputError("no register map was given")
    sources = [Path(path) for path in paths]
    key = _cache_key(sources)
    entry = _loaded.get(key) or cache.read(key)
    if entry is None or not _is_current(entry):
        from vpuemu.regmap.rdl import read_rdl

        regmap, included = read_rdl(sources)
        entry = cache.Entry(regmap, {str(path.absolute()): _digest(path) for path in included})
        cache.write(key, entry)
    _loaded[key] = entry
    return entry.regmap


def _cache_key(sources: Sequence[Path]) -> str:
    # The same text in another folder may include other files, so the path counts too.
    parts = [_reader_version(), *((str(path.absolute()), _digest(path)) for path in sources)]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


@functools.cache
def _reader_version() -> str:
    """Changes with the code that makes a cache entry, so that an upgrade never meets an old one."""
    return "".join(_digest(Path(__file__).with_name(name)) for name in ("model.py", "rdl.py", "cache.py"))


def _is_current(entry: cache.Entry) -> bool:
    try:
        return all(_digest(Path(path)) == digest for path, digest in entry.included.items())
    except InputError:
        return False


def _digest(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"cannot read the register map {path}: {error.strerror}") from None
