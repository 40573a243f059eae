"""Follows the lines of some Python files, and stops a run that takes too many."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from vpuemu.fuzz.target import feature

_LINE_BITS = 20


class OutOfLines(BaseException):
    """Gets past a model's ``except Exception``. ``stuck`` says that virtual time had stopped."""

    def __init__(self, frame: FrameType, stuck: bool) -> None:
        self.file, self.line, self.function = frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name
        self.stuck = stuck


class Branches:
    """Within a ``with``, ``arcs`` gathers the steps from line to line, and to a return."""

    def __init__(self, follows: Callable[[str], bool], now: Callable[[], int], budget: int) -> None:
        self._follows, self._now = follows, now
        self.budget = budget
        self.arcs: set[int] = set()
        self.lines_run = 0
        self._files: dict[str, int] = {}
        self.followed: dict[int, str] = {}
        self._earlier: Any = None
        self._count_lines: Callable[[], int] = lambda: 0

    def __enter__(self) -> None:
        arcs = self.arcs = set()
        add, files, budget = arcs.add, self._files, self.budget
        count, halfway_ns = 0, -1

        def on_call(frame: FrameType, event: str, argument: object) -> Any:
            file = frame.f_code.co_filename
            key = files[file] if file in files else self._key_of(file)
            if not key:
                return None
            previous = 0

            def on_line(frame: FrameType, event: str, argument: object) -> Any:
                nonlocal previous, count, halfway_ns
                line = frame.f_lineno if event == "line" else 0
                add(key | previous << _LINE_BITS | line)
                previous = line
                count += 1
                if count >= budget // 2:
                    if halfway_ns < 0:
                        halfway_ns = self._now()
                    if count >= budget:
                        raise OutOfLines(frame, halfway_ns == self._now())
                return on_line

            return on_line

        self._count_lines = lambda: count
        self._earlier = sys.gettrace()
        sys.settrace(on_call)

    def __exit__(self, *exception: object) -> None:
        sys.settrace(self._earlier)
        self.lines_run = self._count_lines()

    @staticmethod
    def unfollowed(function: Callable[..., None], *arguments: object) -> None:
        """Make a call at full speed."""
        tracer = sys.gettrace()
        sys.settrace(None)
        function(*arguments)
        sys.settrace(tracer)

    def _key_of(self, file: str) -> int:
        # Its last two parts name a file on every machine of a cluster.
        key = feature("/".join(file.split(os.sep)[-2:])) >> 12 | 1 if self._follows(file) else 0
        self._files[file] = key << 2 * _LINE_BITS
        if key:
            self.followed[key] = file
        return self._files[file]

    def lines(self, features: set[int]) -> dict[str, dict[int, bool]]:
        """For each file that was entered, whether each line of its functions is among the features."""
        reached = {(each >> 2 * _LINE_BITS, each & (1 << _LINE_BITS) - 1) for each in features}
        found = {}
        for key, file in self.followed.items():
            with open(file, "rb") as source:
                module = compile(source.read(), file, "exec", dont_inherit=True)
            is_script = any((key, line) in reached for *_, line in module.co_lines() if line)
            functions = [code for code in codes_within(module) if code.co_flags & 1 or is_script]  # CO_OPTIMIZED
            lines = {line for code in functions for *_, line in code.co_lines() if line and line != code.co_firstlineno}
            found[file] = {line: (key, line) in reached for line in sorted(lines)}
        return found


def codes_within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_within(constant)
