"""Says what to install when an optional dependency is missing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from vpuemu.errors import InputError


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Put the imports that need the extra inside."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}: in vpuemu's folder, run pip install '.[{extra}]'") from None
