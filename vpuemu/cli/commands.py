"""The table of commands. Each is a module with a click ``command`` that returns its exit status."""

from __future__ import annotations

import importlib

import click

from vpuemu import __version__
from vpuemu.errors import unknown_name

COMMANDS = {
    "demo": "vpuemu.cli.demo",
    "run": "vpuemu.cli.run",
    "explain": "vpuemu.cli.explain",
    "boards": "vpuemu.cli.boards",
    "regs": "vpuemu.cli.regs",
    "init": "vpuemu.cli.init",
    "infer": "vpuemu.cli.infer",
    "model": "vpuemu.cli.model",
    "fuzz": "vpuemu.cli.fuzz",
    "console": "vpuemu.cli.console",
    "trace": "vpuemu.cli.trace",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise unknown_name("command", cmd_name, COMMANDS)
        command: click.Command = importlib.import_module(COMMANDS[cmd_name]).command
        return command


@click.group(
    "vpuemu",
    cls=_LazyGroup,
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(__version__, message="vpuemu %(version)s")
@click.pass_context
def group(context: click.Context) -> None:
    """A sanitizer for hardware bring-up.

    Runs the program that you would ship to the board against a register-level model, and names the mistake, the
    source line and the fix. Start with 'vpuemu demo'.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
