"""The lines of OpenOCD and of BusyBox's ``devmem``, read as those tools read them."""

from __future__ import annotations

import re
from collections.abc import Callable

from vpuemu.errors import InputError
from vpuemu.guests.sequence.steps import OPENOCD_SUFFIXES, DevmemRead, Dump, Fill, Step, Target, Wait, Write
from vpuemu.units import MS, parse_int, parse_time

MOST_ITEMS = 1 << 20

_WIDTHS = {suffix: width for width, suffix in OPENOCD_SUFFIXES.items()}
_DEVMEM_WIDTHS = {"b": 8, "h": 16, "w": 32, "l": 64} | {str(width): width for width in OPENOCD_SUFFIXES}

VERBS = ("devmem", "busybox", "sleep", *(verb + suffix for verb in ("md", "mw") for suffix in _WIDTHS))

Resolve = Callable[[str, int], Target]


def parse_c_int(text: str) -> int:
    """As ``strtoull`` with base 0 does: ``010`` is eight."""
    return parse_int(f"0o{text}" if re.fullmatch("0[0-7]+", text) else text)


def parse_foreign(verb: str, words: list[str], resolve: Resolve) -> Step:
    if verb == "sleep":
        return _sleep(words)
    if verb == "busybox" and [word.casefold() for word in words[:1]] != ["devmem"]:
        raise InputError("of BusyBox's commands, only devmem is known")
    if verb in ("devmem", "busybox"):
        return _devmem(words[verb == "busybox" :], resolve)
    words = words[[word.casefold() for word in words[:1]] == ["phys"] :]
    writes = verb.startswith("mw")
    if not 1 <= len(words) - writes <= 2:
        raise InputError(f"expected '{verb} [phys] ADDRESS{' VALUE' * writes} [COUNT]'")
    target = _target(words[0], _WIDTHS[verb[2]], resolve)
    count = parse_c_int(words[-1]) if len(words) - writes == 2 else 1
    if not 0 <= count <= MOST_ITEMS or target.address + count * target.width // 8 > 1 << 64:
        raise InputError(f"the count {count} is out of range: the limit is {MOST_ITEMS:,}, within 64-bit addresses")
    return Fill(target, _truncated(words[1], target), count) if writes else Dump(target, count)


def _sleep(words: list[str]) -> Step:
    if len(words) == 1 and words[0].isdecimal():
        seconds, milliseconds = f"wait {words[0]}s", f"wait {words[0]}ms"
        raise InputError(
            f"sleep counts seconds in a shell and milliseconds in OpenOCD: write '{seconds}' or '{milliseconds}'"
        )
    text = " ".join(words)
    # Only a shell's sleep takes a fraction, and only OpenOCD's takes "busy".
    if len(words) == 2 and words[1].casefold() == "busy":
        return Wait(parse_time(f"{words[0]}ms") // MS * MS)
    return Wait(parse_time(f"{text}s" if re.fullmatch(r"[0-9]*\.[0-9]+", text) else text))


def _devmem(words: list[str], resolve: Resolve) -> Step:
    if not 1 <= len(words) <= 3:
        raise InputError("expected 'devmem ADDRESS [WIDTH [VALUE]]'")
    width = _DEVMEM_WIDTHS.get(words[1].casefold()) if words[1:] else 32
    if width is None:
        raise InputError(f"bad width {words[1]!r}: devmem takes 8, 16, 32 or 64 bits, before the value")
    target = _target(words[0], width, resolve)
    return Write(target, _truncated(words[2], target)) if words[2:] else DevmemRead(target)


def _target(word: str, width: int, resolve: Resolve) -> Target:
    target = resolve(hex(parse_c_int(word)) if word[0].isdigit() else word, width)
    if target.field:
        raise InputError(f"{word} is a field: name its register, or use 'read' or 'write'")
    return target


def _truncated(word: str, target: Target) -> int:
    return parse_c_int(word) & (1 << target.width) - 1
