"""Makes a case as short and as plain as it can be."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from vpuemu.fuzz.target import Case, Target

Test = Callable[[Case], bool]


def drop_lines(case: Case, keeps: Test) -> Case:
    size = max(len(case) // 2, 1)
    while size:
        end = len(case)
        while end > 0:
            start = max(end - size, 0)
            if keeps(shorter := case[:start] + case[end:]):
                case = shorter
            end = start
        size //= 2
    return case


def shrink(case: Case, keeps: Test, target: Target) -> Case:
    while True:
        before, case = case, drop_lines(case, keeps)
        case = _drop_pair(_replace_padding(case, keeps, target.pauses), keeps)
        for at in range(len(case)):
            candidates = ((*case[:at], line, *case[at + 1 :]) for line in target.simpler(case[at]))
            case = next(filter(keeps, candidates), case)
        if case == before:
            return case


def _replace_padding(case: Case, keeps: Test, pauses: Case) -> Case:
    """Lines that only let time pass can go, once a pause has taken their place."""
    for at, pause in itertools.product(range(len(case), 0, -1), pauses if 4 < len(case) <= 24 else ()):
        if keeps(longer := (*case[:at], pause, *case[at:])) and len(shorter := drop_lines(longer, keeps)) < len(case):
            return shorter
    return case


def _drop_pair(case: Case, keeps: Test) -> Case:
    """Two lines that undo each other can only go together."""
    if len(case) > 16:
        return case
    pairs = ((first, second) for second in range(len(case)) for first in range(second))
    return next(filter(keeps, (case[:a] + case[a + 1 : b] + case[b + 1 :] for a, b in pairs)), case)
