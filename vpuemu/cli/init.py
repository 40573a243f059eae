"""``vpuemu init``"""

from __future__ import annotations

import os
import shlex
from pathlib import Path

import click

from vpuemu import starter
from vpuemu.errors import InputError
from vpuemu.regmap.emit_python import emit_python
from vpuemu.regmap.load import load_regmap
from vpuemu.userfiles import OutputFile


@click.command("init")
@click.argument("folder", metavar="DIR")
def command(folder: str) -> None:
    """Write a small working project: a map, a model, a board, a driver and tests.

    No file that is already there is replaced.
    """
    templates = Path(starter.__file__).parent
    files = {template.stem: template.read_bytes() for template in sorted(templates.glob("*.in"))}
    files["timer_regs.py"] = emit_python(load_regmap(templates / "timer.rdl.in")).encode()
    if os.path.lexists(Path(folder, "README.md")):
        del files["README.md"]
    if taken := [name for name in files if os.path.lexists(Path(folder, name))]:
        raise InputError(f"{folder} already has {', '.join(taken)}: choose another folder")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        OutputFile(Path(folder, name)).write(content)
    click.echo(f"Wrote {', '.join(files)}.\nWith pytest installed, try: cd {shlex.quote(folder)} && pytest --vpu-cov")
