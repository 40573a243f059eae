"""``vpuemu boards``"""

from __future__ import annotations

import click

from vpuemu.boards.catalog import BOARDS
from vpuemu.cli.options import take_board
from vpuemu.report.explain import describe_board


@click.command("boards")
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """List the boards, with their memory, settings and faults.

    NAME is one of them, or your own board's TOML file.
    """
    descriptions = []
    for each in BOARDS if name is None else [name]:
        with take_board({"name": each}) as board:
            descriptions.append(describe_board(board))
    click.echo("\n\n".join(descriptions))
