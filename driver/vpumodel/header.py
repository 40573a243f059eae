"""The fixed first 32 bytes of a ``.cmod`` file."""

from __future__ import annotations

import struct
import zlib
from typing import NamedTuple

from vpumodel.errors import ModelError

__all__ = ["BOX_SIZE", "FORMAT_VERSION", "HEADER_SIZE", "MAGIC", "Header", "pack_model", "read_header", "sampled_crc"]

MAGIC = 0xCAFEBABE
FORMAT_VERSION = 1
BOX_SIZE = 28

_LAYOUT = struct.Struct("<IIHHHHIIII")
HEADER_SIZE = _LAYOUT.size
_SELF_CHECKED_SIZE = 16
_SAMPLE_STRIDE = 4096


class Header(NamedTuple):
    """``length`` is that of the whole file, and ``max_boxes`` the most that one job may write."""

    height: int
    width: int
    channels: int
    max_boxes: int
    version: int
    length: int
    header_crc: int
    sampled_crc: int
    file_crc: int

    @property
    def frame_size(self) -> int:
        """The bytes in one NV12 input frame."""
        return self.width * self.height * 3 // 2

    @property
    def output_size(self) -> int:
        """The bytes in a job's output buffer: a count, then the boxes."""
        return 4 + BOX_SIZE * self.max_boxes


def read_header(data: bytes | bytearray | memoryview) -> Header:
    """Check the structure of the header that ``data`` starts with, but no CRC. The rest need not be present."""
    if len(data) < HEADER_SIZE:
        raise ModelError(f"not a .cmod model: {len(data)} bytes are too few for its {HEADER_SIZE}-byte header")
    magic, header_crc, height, width, channels, max_boxes, version, length, *crcs = _LAYOUT.unpack_from(data)
    if magic != MAGIC:
        raise ModelError(f"not a .cmod model: it starts with {magic:#010x}, not {MAGIC:#010x}")
    if version != FORMAT_VERSION:
        raise ModelError(f"the model has format version {version}, but only version {FORMAT_VERSION} is known")
    if not (height and width and channels) or height % 2 or width % 2:
        raise ModelError(f"the model's input, {width}x{height}x{channels}, cannot come from an NV12 frame")
    if not max_boxes:
        raise ModelError("the model's header allows no box")
    if length < HEADER_SIZE:
        raise ModelError(f"the model's length, {length} bytes, is less than that of its header")
    return Header(height, width, channels, max_boxes, version, length, header_crc, *crcs)


def pack_model(
    *, height: int, width: int, channels: int = 3, max_boxes: int = 1024, body: bytes = b"", weights: bytes = b""
) -> bytes:
    """Return a header with its length and all three CRCs right, then ``body``, then ``weights``."""
    length = HEADER_SIZE + len(body) + len(weights)
    model = bytearray(
        _LAYOUT.pack(MAGIC, 0, height, width, channels, max_boxes, FORMAT_VERSION, length, sampled_crc(weights), 0)
    )
    struct.pack_into("<I", model, 4, _self_covering_crc(bytes(model[:_SELF_CHECKED_SIZE])))
    model += body + weights
    struct.pack_into("<I", model, 28, zlib.crc32(model))
    return bytes(model)


def sampled_crc(weights: bytes | memoryview) -> int:
    """The CRC-32 of the first four bytes of each 4 KiB block of the weights."""
    return zlib.crc32(b"".join(weights[at : at + 4] for at in range(0, len(weights), _SAMPLE_STRIDE)))


def _self_covering_crc(start: bytes) -> int:
    """Find the one value that, stored at offset 4 of ``start``, is the CRC-32 of ``start``."""

    def mismatch(value: int) -> int:
        return zlib.crc32(start[:4] + value.to_bytes(4, "little") + start[8:]) ^ value

    # The mismatch is affine in the value, so Gaussian elimination over GF(2) finds where it is zero.
    pivots: dict[int, tuple[int, int]] = {}

    def eliminate(effect: int, value: int) -> tuple[int, int]:
        while pivot := pivots.get(effect.bit_length()):
            effect, value = effect ^ pivot[0], value ^ pivot[1]
        return effect, value

    for bit in range(32):
        effect, value = eliminate(mismatch(1 << bit) ^ mismatch(0), 1 << bit)
        pivots[effect.bit_length()] = effect, value
    return eliminate(mismatch(0), 0)[1]
