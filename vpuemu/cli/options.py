"""Option types, and the options that several commands share."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vpuemu.boards.catalog import DEFAULT_BOARD
from vpuemu.errors import InputError
from vpuemu.report.formats import FORMATS
from vpuemu.units import parse_int, parse_time

if TYPE_CHECKING:
    from vpuemu.boards.board import Board

INPUT_OPTIONS = ("model", "input", "backup_model", "fallback_model")

_Command = TypeVar("_Command", bound=Callable[..., Any])


def option_type(metavar: str, parse: Callable[[str], object]) -> Callable[[str], object]:
    """Make an option's type from a function that raises ``InputError``, so that the error names the option."""

    def convert(text: str) -> object:
        try:
            return parse(text)
        except InputError as error:
            raise click.BadParameter(str(error)) from None

    convert.__name__ = metavar
    return convert


def _parse_natural(text: str) -> int:
    number = parse_int(text)
    if not 0 <= number < 1 << 64:
        raise InputError(f"{text} is out of range: use a number from 0 to 2^64 - 1")
    return number


def _parse_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value


TIME = option_type("TIME", parse_time)
NUMBER = option_type("N", _parse_natural)
ASSIGNMENT = option_type("KEY=VALUE", _parse_assignment)


def _all_of(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


board_name_option = click.option(
    "--board",
    "name",
    metavar="NAME|FILE",
    default=DEFAULT_BOARD,
    show_default=True,
    help="See 'vpuemu boards', or give a .toml.",
)

board_options = _all_of(
    board_name_option,
    click.option("--set", "settings", type=ASSIGNMENT, multiple=True, help="Change one of the board's settings."),
    click.option("--seed", type=NUMBER, default="0", show_default=True, help="Chooses job times and all else random."),
)

fault_option = click.option(
    "--fault", "faults", metavar="NAME[=VALUE][@WHEN]", multiple=True, help="Inject a fault, at job:N, all or TIME."
)

model_options = _all_of(
    click.option("--model", metavar="FILE", help="Preload this .cmod instead of the built-in model."),
    click.option("--backup-model", metavar="FILE", help="Offer this .cmod as /lib/model.cmod.bak."),
    click.option("--fallback-model", metavar="FILE", help="Preload this .cmod as the fallback for safe mode."),
)

scenario_options = _all_of(
    fault_option,
    model_options,
    click.option("--input", metavar="IMAGE", help="Preload this picture instead of the built-in frame."),
    click.option("--allow", metavar="RULE", multiple=True, help="Neither show nor fail on this rule's findings."),
    click.option("--strict", is_flag=True, help="Fail on warnings too."),
)

report_options = _all_of(*(click.option(f"--{name}", metavar="FILE", help=kind.help) for name, kind in FORMATS.items()))


def take_board(options: dict[str, Any]) -> Board:
    """Start a board from the options that are named like its parameters, and remove them from ``options``."""
    from vpuemu.boards.board import Board

    chosen = {name: options.pop(name) for name in inspect.signature(Board).parameters if name in options}
    chosen["settings"] = dict(chosen.get("settings", ()))
    return Board(**chosen)
