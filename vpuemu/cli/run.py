"""``vpuemu run``"""

from __future__ import annotations

from typing import Any

import click

from vpuemu.cli.options import (
    GDB,
    board_options,
    program_options,
    report_options,
    scenario_options,
    state_option,
)
from vpuemu.cli.session import FAST_DROPS, run_and_report


@click.command("run", options_metavar="[OPTIONS]")
@click.argument("program")
@click.argument("args", nargs=-1, metavar="[-- ARGS]")
@board_options
@scenario_options
@program_options
@click.option("--replay", metavar="FILE", help="Let the hardware do what 'vpuemu fuzz driver' wrote in this file.")
@click.option("--share-writable", metavar="DIR", multiple=True, help="Let the guest read and write this folder.")
@click.option("--fast", is_flag=True, help=f"Compute several times faster. {FAST_DROPS}")
@state_option
@click.option("--gdb", type=GDB, metavar="PORT|stdio", help="Wait for GDB before the first instruction.")
@report_options
def command(program: str, args: tuple[str, ...], env: tuple[tuple[str, str], ...], **options: Any) -> int:
    """Run a program on an emulated board, and name its mistakes.

    PROGRAM is an AArch64 or ARM32 ELF (Linux or bare metal), a raw image (.bin), a Python script (.py) or a
    register sequence (.seq). Its output passes through unchanged. Findings and the summary go to standard error.

    \b
    Exit status:
      0  the guest succeeded, with no error finding
      1  an error finding, or a warning under --strict
      2  bad usage or a bad input file
      3  the guest failed or ran out of time, with no error finding
      4  the run met something that is not modelled
    """
    given = {name: value for name, value in options.items() if value is not None}
    return run_and_report(program, args, given | {"env": dict(env)})
