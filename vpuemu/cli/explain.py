"""``vpuemu explain``"""

from __future__ import annotations

from typing import Any

import click

from vpuemu.cli.options import board_name_option, take_board
from vpuemu.report.explain import explain_rule, list_rules


@click.command("explain")
@click.argument("rule", required=False)
@board_name_option
def command(rule: str | None, **options: Any) -> None:
    """Explain a rule and its fix, or list the rules."""
    with take_board(options) as board:
        click.echo(
            list_rules(board.machine.rules.values()) if rule is None else explain_rule(board.rule(rule.strip("[]")))
        )
