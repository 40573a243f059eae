"""Progress bars, on standard error and only when that is a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import rich.console
import rich.live
import rich.progress
import rich.spinner

_Item = TypeVar("_Item")


def track(items: Sequence[_Item], description: str) -> Iterable[_Item]:
    console = rich.console.Console(stderr=True)
    return rich.progress.track(items, description, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def status_line(text: str) -> Iterator[Callable[[str], None]]:
    """Give a function that rewrites one line. It starts no thread, so the process may fork."""
    console = rich.console.Console(stderr=True)
    spinner = rich.spinner.Spinner("dots", text)
    with rich.live.Live(
        spinner, console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
    ) as live:

        def show(text: str) -> None:
            spinner.update(text=text)
            live.refresh()

        yield show
