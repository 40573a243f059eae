"""Tell library code from the user's, so that a finding points at the caller of ``memcpy`` and not into it."""

from __future__ import annotations

import re

_LIBRARY_SOURCE = re.compile(
    r"""
      /usr/include/ | /include/c\+\+/ | /lib(64)?/(gcc|gcc-cross|clang)/
    | /(aarch64|arm\w*)-(\w+-)?(linux-\w+|none-\w+|eabi\w*|elf)/(sys-)?include/
    | /zig(lang|-[^/]*)?/(lib/)?(libc|libcxx|libcxxabi|libunwind|compiler_rt|std|c|include)(/|\.zig$)
    | /zig(lang|-[^/]*)?/lib/(zigc|compiler_rt)$
    | /(libgcc|libstdc\+\+-v3|compiler-rt|sysdeps|libgloss|newlib/libc)/ | /(glibc|musl|picolibc)-\d[\d.]*/
    | /vpu(drv|net)[^/]*$
    """,
    re.VERBOSE,
)
_RUNTIME_FILE = re.compile(r"(ld-.*|lib(c|m|dl|rt|pthread|atomic|gcc_s|unwind|stdc\+\+|c\+\+|c\+\+abi)(-[\d.]+)?)\.so")
_RUNTIME_SYMBOL = re.compile(
    r"""
      _(?!start$|Z).* | _ZN?K?(St|9__gnu_cxx).* | vpudrv.*
    | mem(cpy|move|set|cmp|chr|pcpy) | b(copy|zero|cmp) | str(n?(cpy|cmp|len|cat)|r?chr)
    | v?(f|s|sn|d)?printf | f?puts | f(read|write) | p?(read|write)(64)? | mmap(64)? | ioctl | syscall | qsort
    """,
    re.VERBOSE,
)
_MANGLED_PREFIX = re.compile(r"_Z(NK?)?(St)?")
_MANGLED_PART = re.compile(r"L?(\d{1,4})")


def is_library_source(path: str) -> bool:
    return _LIBRARY_SOURCE.search("/" + path) is not None


def is_runtime_file(name: str) -> bool:
    return _RUNTIME_FILE.match(name) is not None


def is_runtime_symbol(name: str) -> bool:
    return _RUNTIME_SYMBOL.fullmatch(name) is not None


def plain_name(symbol: str) -> str:
    """``Vpu::start`` for ``_ZN3Vpu5startEv``, and ``poll`` for ``poll.part.0``. Harder manglings stay as they are."""
    symbol = symbol.partition(".")[0] or symbol
    prefix = _MANGLED_PREFIX.match(symbol)
    if prefix is None:
        return symbol
    names: list[str] = []
    at = prefix.end()
    while (part := _MANGLED_PART.match(symbol, at)) and (prefix[1] or not names):
        at = part.end() + int(part[1])
        names.append(symbol[part.end() : at])
    if not names or (prefix[1] and symbol[at : at + 1] != "E"):
        return symbol
    return "::".join(["std", *names] if prefix[2] else names)
