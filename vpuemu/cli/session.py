"""Runs one program for a command: passes its output through, prints the findings and writes the reports."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vpuemu.cli.options import INPUT_OPTIONS, take_board
from vpuemu.errors import InputError
from vpuemu.report.formats import FORMATS
from vpuemu.report.terminal import format_findings, format_result, wants_colour
from vpuemu.report.text import one_line
from vpuemu.status import ExitStatus
from vpuemu.units import format_time
from vpuemu.userfiles import OutputFile

if TYPE_CHECKING:
    from vpuemu.boards.board import Board


def run_and_report(program: str, args: Sequence[str], options: dict[str, Any]) -> ExitStatus:
    """``options`` are named like the parameters of ``Board`` and of ``Board.run``, and like the report formats."""
    outputs = {name: OutputFile(path) for name in FORMATS if (path := options.pop(name, None)) is not None}
    refuse_clashes(outputs, inputs=(program, *map(options.get, (*INPUT_OPTIONS, "replay"))))
    with take_board(options) as board, ExitStack() as stack:
        reports = {name: stack.enter_context(closing(FORMATS[name].start(board))) for name in outputs}
        try:
            result = board.run(program, args, **_standard_streams(), **options)
        except KeyboardInterrupt:
            _report_interruption(board)
            return ExitStatus.INTERRUPTED
        # The summary must start a line, even after a guest that left its own unfinished.
        shown = result.stderr or (result.stdout if os.isatty(1) else "")
        _tell("\n" * (shown[-1:] not in ("", "\n")) + format_result(result, colour=_colour()))
        for name, report in reports.items():
            with outputs[name].open() as stream:
                report.write(result, stream)
    return result.exit_status


def _standard_streams() -> dict[str, Any]:
    """Python has None for a stream that the shell closed."""
    streams = {"stdin": sys.stdin, "stdout": sys.stdout, "stderr": sys.stderr}
    return {name: io.BytesIO() if stream is None else stream.buffer for name, stream in streams.items()}


def refuse_clashes(outputs: Mapping[str, OutputFile], inputs: Iterable[str | None]) -> None:
    taken = {Path(os.path.realpath(path)): "an input of this run" for path in inputs if path}
    for name, output in outputs.items():
        if output.target in taken:
            raise InputError(f"--{name} would overwrite {output.path}, which is {taken[output.target]}")
        if output.target is not None:
            taken[output.target] = f"the file of --{name}"


def _report_interruption(board: Board) -> None:
    polling = board.machine.polls.describe()
    summary = f"vpuemu: interrupted at {format_time(board.now)}" + (f", {one_line(polling)}" if polling else "")
    tell_findings(board)
    _tell(summary)


def tell_findings(board: Board) -> bool:
    """Print the board's findings, and return whether any of them fails it."""
    shown = [finding for finding in board.findings if finding.rule not in board.policy.allowed]
    for paragraph in format_findings(shown, colour=_colour()):
        _tell(paragraph + "\n")
    return bool(board.errors)


def _colour() -> bool:
    return sys.stderr is not None and wants_colour(sys.stderr)


def _tell(text: str) -> None:
    if sys.stderr is not None:
        print(text, file=sys.stderr)
