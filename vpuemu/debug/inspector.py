"""Questions about a board that change nothing. The console and GDB's ``monitor`` both answer them."""

from __future__ import annotations

from collections.abc import Callable

from vpuemu.boards.board import Board
from vpuemu.errors import InputError, unknown_name
from vpuemu.report.explain import format_table
from vpuemu.report.terminal import format_findings, format_recent_accesses
from vpuemu.units import format_time, parse_int


def _registers(board: Board, name: str) -> str:
    machine = board.machine
    chosen = [each for each in machine.regmap.registers if name.casefold() in each.path.casefold()]
    if not chosen:
        raise unknown_name("register", name, (each.path for each in machine.regmap.registers))
    values = ((each, machine.bus.peek(each.address, each.size // 8)) for each in chosen)
    return format_table(
        [
            (f"{each.address:#010x}", each.path, f"0x{value:0{each.size // 4}x}", each.decode(value))
            for each, value in values
        ]
    )


def _findings(board: Board, _: str) -> str:
    return "\n\n".join(format_findings(board.findings)) or "no findings"


def _trace(board: Board, count: str) -> str:
    if (number := parse_int(count or "20")) < 1:
        raise InputError("expected 'trace [COUNT]', with a count from 1")
    return format_recent_accesses(board.machine, number) or "no accesses"


def _time(board: Board, _: str) -> str:
    due = (
        f"{each.device}: {each.method} in {format_time(each.deadline - board.now)}"
        for each in sorted(board.machine.clock.timers)
    )
    return "; ".join((format_time(board.now), *due))


QUESTIONS: dict[str, tuple[Callable[[Board, str], str], str, str]] = {
    "regs": (_registers, "[NAME]", "the registers whose paths hold NAME, decoded, with no side effect"),
    "findings": (_findings, "", "all findings so far"),
    "trace": (_trace, "[COUNT]", "the last accesses and events"),
    "time": (_time, "", "the virtual time, and the events that are due"),
}
QUESTION_HELP = [(f"{name} {usage}", text) for name, (_, usage, text) in QUESTIONS.items()]


def answer(board: Board, line: str) -> str | None:
    """Return None if the line is no question."""
    name, *rest = line.split() or [""]
    return QUESTIONS[name.casefold()][0](board, " ".join(rest)) if name.casefold() in QUESTIONS else None
