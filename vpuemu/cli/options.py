"""Option types, and the options that several commands share."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vpuemu.boards.catalog import DEFAULT_BOARD
from vpuemu.errors import InputError
from vpuemu.report.formats import FORMATS
from vpuemu.units import parse_int, parse_time
from vpuemu.userfiles import read_input

if TYPE_CHECKING:
    from vpuemu.boards.board import Board

INPUT_OPTIONS = ("model", "input", "backup_model", "fallback_model", "key")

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


def _parse_gdb(text: str) -> str:
    """Give the port's digits, or ``stdio``."""
    match = re.fullmatch(r"(?:(?:localhost|127\.0\.0\.1)?:)?([0-9]{1,5})|(stdio)", text.strip().casefold())
    if not match or int(match[1] or 0) > 0xFFFF:
        raise InputError(f"{text!r} is neither stdio nor a port; the stub listens on loopback only")
    return match[1] or match[2]


GDB = option_type("PORT|stdio", _parse_gdb)
TIME = option_type("TIME", parse_time)
NUMBER = option_type("N", _parse_natural)
ASSIGNMENT = option_type("KEY=VALUE", _parse_assignment)


def all_of(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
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

settings_option = click.option(
    "--set", "settings", type=ASSIGNMENT, multiple=True, help="Change one of the board's settings."
)

board_options = all_of(
    board_name_option,
    settings_option,
    click.option("--seed", type=NUMBER, default="0", show_default=True, help="Chooses job times and all else random."),
)

fault_option = click.option(
    "--fault", "faults", metavar="NAME[=VALUE][@WHEN]", multiple=True, help="Inject a fault, at job:N, all or TIME."
)

model_options = all_of(
    click.option("--model", metavar="FILE", help="Preload this .cmod instead of the built-in model."),
    click.option("--key", metavar="FILE", help="The key envelope of an encrypted model."),
    click.option("--backup-model", metavar="FILE", help="Offer this .cmod as /lib/model.cmod.bak."),
    click.option("--fallback-model", metavar="FILE", help="Preload this .cmod as the fallback for safe mode."),
)

scenario_options = all_of(
    fault_option,
    model_options,
    click.option("--input", metavar="IMAGE", help="Preload this picture instead of the built-in frame."),
    click.option("--allow", metavar="RULE", multiple=True, help="Neither show nor fail on this rule's findings."),
    click.option("--strict", is_flag=True, help="Fail on warnings too."),
)

program_options = all_of(
    click.option("--max-time", type=TIME, help="Give up after this much virtual time.  [default: 60s]"),
    click.option("--max-instructions", type=NUMBER, help="Give up after this many instructions.  [default: 5 billion]"),
    click.option("--until", metavar="SYMBOL|TIME", help="Stop there with success, for firmware that never exits."),
    click.option(
        "--guest", type=click.Choice(["linux", "bare"], case_sensitive=False), help="Overrule what an ELF looks like."
    ),
    click.option("--arch", metavar="aarch64|arm", help="The instruction set of a raw image."),
    click.option("--load-address", type=NUMBER, metavar="ADDRESS", help="Where a raw image is loaded and starts."),
    click.option("--sysroot", metavar="DIR", help="Where a dynamic program's loader and libraries are."),
    click.option("--share", metavar="DIR", multiple=True, help="Let the guest read this folder."),
    click.option(
        "--env", type=ASSIGNMENT, multiple=True, help="Set a variable for a Linux guest, which sees none of yours."
    ),
)

state_option = click.option(
    "--state", metavar="FILE", help="Start from the board that this file keeps, and save it there."
)

report_options = all_of(*(click.option(f"--{name}", metavar="FILE", help=kind.help) for name, kind in FORMATS.items()))


def take_board_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the options that are named like the parameters of ``Board``."""
    from vpuemu.boards.board import Board

    chosen = {name: options.pop(name) for name in inspect.signature(Board).parameters if name in options}
    return chosen | {"settings": dict(chosen.get("settings", ()))}


def take_board(options: dict[str, Any]) -> Board:
    from vpuemu.boards.board import Board

    return Board(**take_board_arguments(options))


def read_model(path: str, limit: int) -> bytes:
    """``builtin`` and ``fallback`` name the two built-in models, unless they are files."""
    from vpumodel import builtin

    shipped = {"builtin": builtin.model_bytes, "fallback": builtin.fallback_bytes}
    return shipped[path]() if path in shipped and not os.path.exists(path) else read_input(path, limit=limit)
