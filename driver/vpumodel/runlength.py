"""The coding of the calibration table.

A byte ``n`` below 128 is followed by ``n + 1`` literal bytes. Any other stands for ``n - 127`` zeros.
"""

from __future__ import annotations

import re

from vpumodel.errors import ModelError

__all__ = ["compress", "expand"]

_RUN = re.compile(rb"(\0{2,128})|(?:(?!\0\0).){1,128}", re.DOTALL)


def compress(data: bytes) -> bytes:
    runs = _RUN.finditer(data)
    return b"".join(bytes([127 + len(run[0])]) if run[1] else bytes([len(run[0]) - 1]) + run[0] for run in runs)


def expand(coded: bytes, size: int) -> bytes:
    """Decode exactly ``size`` bytes."""
    data, at = bytearray(), 0
    while at < len(coded) and len(data) < size:
        code = coded[at]
        literals = code + 1 if code < 128 else 0
        data += coded[at + 1 : at + 1 + literals] if literals else bytes(code - 127)
        at += 1 + literals
    if at != len(coded) or len(data) != size:
        raise ModelError("the model's calibration table does not decode to its stated size")
    return bytes(data)
