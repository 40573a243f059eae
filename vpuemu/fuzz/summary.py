"""A campaign's result, as text and as JSON."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterable, Iterator

from vpuemu.fuzz.outcome import FuzzResult
from vpuemu.fuzz.sensitivity import SEEDS, WORKS, StepEffects
from vpuemu.report.coverage import format_coverage, percent
from vpuemu.report.explain import format_table
from vpuemu.report.text import count_of, one_line, short_path
from vpuemu.units import format_time

FORMAT = 1
_MOST_RANGES = 12
_LONGEST_STEP = 100


def format_summary(result: FuzzResult) -> str:
    return "\n\n".join(filter(None, _paragraphs(result)))


def format_progress(result: FuzzResult) -> str:
    rate = result.runs / max(result.seconds, 1e-3)
    return (
        f"{count_of(result.runs, 'run')} in {result.seconds:.1f} s ({rate:,.0f} a second); "
        f"{count_of(result.corpus, 'case')} in the corpus; {count_of(len(result.failures), 'failure')}"
    )


def _paragraphs(result: FuzzResult) -> Iterator[str]:
    if result._steps:
        yield _format_steps(result._steps)
    if result._registers:
        yield format_coverage(result._registers)
    rows = [
        (short_path(file), f"{sum(lines.values())} of {len(lines)}", _ranges(_missed(lines), _MOST_RANGES))
        for file, lines in sorted(result.lines.items())
        if lines
    ]
    yield format_table([("source", "lines reached", "never reached"), *rows]) if rows else ""
    reached = []
    if result.rules:
        folder = next(iter(result.rules.values())).parent
        reached.append(f"{count_of(len(result.rules), 'rule')} reached; the shortest sequence for each is in {folder}")
    if result.unreached_rules:
        reached.append(f"never reached: {', '.join(result.unreached_rules)}")
    if result.job:
        reached.append(f"the shortest job with no finding is {result.job}")
    yield "\n".join(map(one_line, (*reached, *(f"note: {note}" for note in result.notes))))
    for failure in result.failures:
        steps = [step if len(step) < _LONGEST_STEP else f"{step[:_LONGEST_STEP]}..." for step in failure.steps]
        shown = [f"    {step}" for step in steps] or ["    (it fails on a plain run)"]
        lines = (
            f"{failure.kind}: {failure.message}",
            *shown,
            f"  replay  {failure.command}",
            f"  test    {failure.test}",
        )
        yield "\n".join(map(one_line, lines))
    verdict = "failed" if result.failures else "interrupted" if result.interrupted else "passed"
    yield f"vpuemu: {verdict}: {format_progress(result)}"


def _format_steps(steps: list[StepEffects]) -> str:
    rows = [("line", "step", "dropped", "swapped with the next", "shortened")]
    details = []
    for each in steps:
        rows.append(
            (str(each.line), each.step[:_LONGEST_STEP], each.dropped, each.swapped or "-", each.shortened or "-")
        )
        bits = [f"{effect} for {_ranges(_runs(numbers))}" for effect, numbers in each.bits.items() if effect != WORKS]
        if each.bits:
            details.append(f"line {each.line}, with a bit changed: {'; '.join(bits) or 'it always works'}")
        if each.shortest_wait_ns is not None:
            details.append(
                f"line {each.line}: the shortest wait that works, on {SEEDS} seeds, is {_exact(each.shortest_wait_ns)}"
            )
    return "\n".join((format_table(rows), "", *map(one_line, details)))


def _exact(nanoseconds: int) -> str:
    return f"{nanoseconds / 1000:,.1f} us" if nanoseconds >= 1000 else format_time(nanoseconds)


def _runs(numbers: list[int]) -> list[list[int]]:
    groups = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    return [[number for _, number in group] for _, group in groups]


def _missed(lines: dict[int, bool]) -> list[list[int]]:
    return [list(group) for reached, group in itertools.groupby(sorted(lines), lines.get) if not reached]


def _ranges(runs: Iterable[list[int]], most: int = 64) -> str:
    shown = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def to_json(result: FuzzResult) -> bytes:
    keys = ("kind", "message", "steps", "reproducer", "test", "command", "run", "seconds")
    document = {
        "format": FORMAT,
        **{key: getattr(result, key) for key in ("runs", "seconds", "interrupted", "corpus")},
        "failures": [{key: getattr(failure, key) for key in keys} for failure in result.failures],
        **{key: getattr(result, key) for key in ("rules", "unreached_rules", "job", "notes")},
        "register_coverage": round(percent(result._registers), 1),
        "lines": {
            short_path(file): {
                name: sorted(line for line in lines if lines[line] == wanted)
                for name, wanted in (("reached", True), ("missed", False))
            }
            for file, lines in sorted(result.lines.items())
        },
        "steps": [each._asdict() for each in result._steps],
    }
    return json.dumps(document, indent=2, default=os.fspath).encode() + b"\n"
