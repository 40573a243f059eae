"""The three CRCs of a ``.cmod`` file. They find accidents, not tampering."""

from __future__ import annotations

import zlib

from vpumodel.errors import ModelError
from vpumodel.header import HEADER_SIZE, read_header, sampled_crc

__all__ = ["verify"]


def verify(data: bytes | bytearray | memoryview, *, full: bool = True) -> None:
    """Raise ``ModelError`` at the first wrong CRC of the model that ``data`` starts with, cheapest first."""
    header = read_header(data)
    model = memoryview(data)[: header.length]
    _compare("header", header.header_crc, zlib.crc32(model[:16]))
    if len(model) < header.length:
        raise ModelError(f"the model is truncated: it has {len(model):,} of its {header.length:,} bytes")
    weights_offset = int.from_bytes(model[HEADER_SIZE : HEADER_SIZE + 4], "little")
    _compare("sampled", header.sampled_crc, sampled_crc(model[max(weights_offset, HEADER_SIZE) :]))
    if full:
        _compare("full", header.file_crc, zlib.crc32(model[HEADER_SIZE:], zlib.crc32(bytes(model[:28]) + bytes(4))))


def _compare(name: str, stored: int, computed: int) -> None:
    if stored != computed:
        raise ModelError(f"the model is damaged: its {name} CRC is {computed:#010x}, not the stored {stored:#010x}")
