"""Runs one program for a command: passes its output through, prints the findings and writes the reports."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vpuemu.cli.options import INPUT_OPTIONS, take_board, take_board_arguments
from vpuemu.errors import InputError
from vpuemu.report.formats import FORMATS
from vpuemu.report.terminal import format_findings, format_result, wants_colour
from vpuemu.report.text import one_line
from vpuemu.status import ExitStatus
from vpuemu.units import format_time
from vpuemu.userfiles import OutputFile

if TYPE_CHECKING:
    from vpuemu.boards.board import Board

FAST_DROPS = (
    "It drops missing-barrier, most of spin-without-access, the checks of 64-bit, vector and unaligned accesses, "
    "and call chains; a finding names the first line of its block."
)


def run_and_report(program: str, args: Sequence[str], options: dict[str, Any]) -> ExitStatus:
    """``options`` are named like the parameters of ``Board`` and of ``Board.run``, and like the report formats."""
    outputs = {name: OutputFile(path) for name in FORMATS if (path := options.pop(name, None)) is not None}
    refuse_clashes(outputs, inputs=(program, *map(options.get, (*INPUT_OPTIONS, "replay", "state"))))
    streams, is_kept = _standard_streams(), options.get("state") is not None
    if options.get("fast"):
        if options.get("gdb"):
            raise InputError("--gdb needs every instruction, which --fast passes over")
        tell(f"vpuemu: --fast is on. {FAST_DROPS}")
    with open_board(options) as board, ExitStack() as stack:
        if gdb := options.pop("gdb", None):
            from vpuemu.debug.gdb_stub import attach_gdb

            attach_gdb(board, None if gdb == "stdio" else int(gdb), tell)
            if gdb == "stdio":
                streams |= {"stdin": b"", "stdout": streams["stderr"]}
        if is_kept:
            from vpuemu.boards.state_file import settle_after_each_run

            settle_after_each_run(board)
        reports = {name: stack.enter_context(closing(FORMATS[name].start(board))) for name in outputs}
        try:
            result = board.run(program, args, **streams, **options)
        except KeyboardInterrupt:
            _report_interruption(board)
            if is_kept:  # The board may be in the middle of an access, and must not be saved so.
                raise
            return ExitStatus.INTERRUPTED
        # The summary must start a line, even after a guest that left its own unfinished.
        shown = result.stderr or (result.stdout if os.isatty(1) else "")
        tell("\n" * (shown[-1:] not in ("", "\n")) + format_result(result, colour=colour()))
        for name, report in reports.items():
            with outputs[name].open() as stream:
                report.write(result, stream)
    return result.exit_status


def open_board(options: dict[str, Any]) -> AbstractContextManager[Board]:
    if (state := options.pop("state", None)) is None:
        return take_board(options)

    from vpuemu.boards.state_file import kept_board

    return kept_board(state, take_board_arguments(options))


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
    tell(summary)


def tell_findings(board: Board) -> bool:
    """Print the board's findings, and return whether any of them fails it."""
    shown = [finding for finding in board.findings if finding.rule not in board.policy.allowed]
    for paragraph in format_findings(shown, colour=colour()):
        tell(paragraph + "\n")
    return bool(board.errors)


def colour() -> bool:
    return sys.stderr is not None and wants_colour(sys.stderr)


def tell(text: str) -> None:
    if sys.stderr is not None:
        print(text, file=sys.stderr)
