"""Progress bars, on standard error and only when that is a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

import rich.console
import rich.progress

_Item = TypeVar("_Item")


def track(items: Sequence[_Item], description: str) -> Iterable[_Item]:
    console = rich.console.Console(stderr=True)
    return rich.progress.track(items, description, console=console, transient=True, disable=not console.is_terminal)
