"""Hypothesis strategies. Each takes a board, or the name of one, and gives text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from hypothesis import strategies as st

from vpuemu.boards.board import Board
from vpuemu.boards.catalog import DEFAULT_BOARD
from vpuemu.errors import InputError
from vpuemu.fuzz.step_draws import StepDraws, fault_samples
from vpuemu.userfiles import StrPath

__all__ = ["faults", "sequences"]


@contextmanager
def _started(board: Board | StrPath) -> Iterator[Board]:
    if isinstance(board, Board):
        yield board
    else:
        with Board(board) as started:
            yield started


def sequences(
    board: Board | StrPath = DEFAULT_BOARD, *, start: str = "", max_steps: int = 20
) -> st.SearchStrategy[str]:
    """Sequences for ``Board.run_sequence`` and ``check_sequence``. Each begins with the steps of ``start``."""
    with _started(board) as started:
        draws = StepDraws(started.machine)
    steps = st.integers(0, 2**32).map(lambda seed: "\n".join(draws.draw(Random(seed))))
    return st.lists(steps, min_size=1, max_size=max_steps).map(
        lambda drawn: "\n".join((*start.splitlines(), *drawn, ""))
    )


def faults(board: Board | StrPath = DEFAULT_BOARD, *, jobs: int = 3) -> st.SearchStrategy[str]:
    """Faults for ``Board.inject``, aimed at the next job, at every job or at one of the first ``jobs``."""
    with _started(board) as started:
        samples = [sample for samples in fault_samples(started.machine) for sample in samples]
    if not samples:
        raise InputError("this board has no faults to inject")
    aims = ["", "@all", *(f"@job:{number}" for number in range(1, jobs + 1))]
    return st.tuples(st.sampled_from(samples), st.sampled_from(aims)).map("".join)
