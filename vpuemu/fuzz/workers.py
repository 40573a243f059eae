"""Where batches run: in this process, on the local cores or on a Dask cluster. Each is an ``Executor``."""

from __future__ import annotations

import copy
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from vpuemu.errors import InputError

MOST_WORKERS = 256
_CONNECT_SECONDS = 10


class Workers(NamedTuple):
    """``width`` says how many batches keep them all busy."""

    executor: Executor
    width: Callable[[], int]


@contextmanager
def start_workers(count: int, scheduler: str | None) -> Iterator[Workers]:
    if not 1 <= count <= MOST_WORKERS:
        raise InputError(f"{count} workers are out of range: use 1 to {MOST_WORKERS}")
    if scheduler is not None:
        with _cluster(scheduler) as workers:
            yield workers
    elif count == 1:
        yield Workers(_Here(), lambda: 1)
    else:
        with _LocalCores(count) as pool:
            yield Workers(pool, lambda: count + 1)


class _Here(Executor):
    def submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*arguments, **keywords))
        return future


class _LocalCores(Executor):
    """A pool that outlives the death of a worker, and does not wait for its batches at the end."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool = self._start()

    def _start(self) -> ProcessPoolExecutor:
        # Forked, so that a script which starts a campaign needs no `if __name__ == "__main__"`.
        return ProcessPoolExecutor(self._count, multiprocessing.get_context("fork"), _serve_the_parent)

    def submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        try:
            return self._pool.submit(function, *arguments, **keywords)
        except (RuntimeError, OSError):  # While it is still breaking, a pool may say only that it is closed.
            self._pool = self._start()
            return self._pool.submit(function, *arguments, **keywords)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for process in copy.copy(self._pool._processes).values():
            process.kill()
        self._pool.shutdown(cancel_futures=True)


def _serve_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = os.getppid()

    def leave_with_it() -> None:
        while os.getppid() == parent:
            threading.Event().wait(0.5)
        os._exit(1)

    threading.Thread(target=leave_with_it, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise InputError("--scheduler needs Dask: in vpuemu's folder, run pip install '.[cluster]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield Workers(client.get_executor(pure=False), lambda: len(client.nthreads()) + 1)
