"""The ``vpu_board`` fixture.

pytest loads this module in every project that has vpuemu installed, so it imports the emulator only once a test
asks for a board.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from vpuemu.report.checked_board import CheckedBoard

_BOARD = pytest.StashKey["CheckedBoard"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("vpuemu").addoption(
        "--vpu-seed", type=int, default=0, metavar="N", help="the seed of each vpu_board that does not choose its own"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "vpu_board(name='vpu', *, settings, seed, faults, model, input, allow, strict): "
        "the board that the vpu_board fixture gives",
    )


@pytest.fixture
def vpu_board(request: pytest.FixtureRequest) -> Iterator[CheckedBoard]:
    """A fresh emulated board. The test fails on any error finding that it did not `vpu_board.expect(RULE)`."""
    from vpuemu.errors import InputError
    from vpuemu.report.checked_board import CheckedBoard

    try:
        board = CheckedBoard(**_board_options(request))
    except InputError as error:
        raise pytest.fail.Exception(f"vpu_board: {error}", pytrace=False) from None
    request.node.stash[_BOARD] = board
    with board:
        yield board
    del request.node.stash[_BOARD]
    _fail_on(_complaint(board))  # What other fixtures did as they were torn down.


def _board_options(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The module's markers, then the class's, the test's and an indirect parameter, each overruling the last."""
    layers = [
        dict(zip(["name"], marker.args, strict=bool(marker.args)), **marker.kwargs)
        for marker in reversed(list(request.node.iter_markers("vpu_board")))
    ]
    options: dict[str, Any] = {"seed": request.config.getoption("--vpu-seed")}
    for layer in (*layers, getattr(request, "param", {})):
        options |= layer | {"settings": {**options.get("settings", {}), **layer.get("settings", {})}}
    return options


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Check in the test's own phase: a failure at teardown would be shown as a pass and an error."""
    __tracebackhide__ = True
    try:
        yield
    except BaseException as error:
        if (board := item.stash.get(_BOARD, None)) and (complaint := _complaint(board)):
            # The test's own failure is often only the symptom, so the finding goes with it.
            error.add_note(f"\n{complaint}")
        raise
    if board := item.stash.get(_BOARD, None):
        _fail_on(_complaint(board))


def _complaint(board: CheckedBoard) -> str:
    try:
        board.check()
    except AssertionError as error:
        return str(error)
    return ""


def _fail_on(complaint: str) -> None:
    if complaint:
        pytest.fail(complaint, pytrace=False)
