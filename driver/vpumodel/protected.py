"""The layouts of encrypted models, and what is public of one. No cipher is here, so a board needs no library for it."""

from __future__ import annotations

import hmac
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from vpumodel.errors import ModelError
from vpumodel.header import HEADER_SIZE, Header, pack_model, read_header

if TYPE_CHECKING:
    from vpumodel.graph import Model

RKNN_MAGIC = b"RKNN\0\0\0\0"
RKNN_HEADER_SIZE = 64
ENCRYPTION = struct.Struct("<4sIIIQ")  # At offset 24.
ENCRYPTION_MAGIC = b"RKCE"
ENVELOPE = struct.Struct("<4sIII")
ENVELOPE_MAGIC = b"RKKE"
ALGORITHMS = {128: 1, 256: 2}
FUSE_BYTES = 32
DESCRIPTION_SIZE = 4096

_FACTS = struct.Struct("<4f3BxI")
_CHIPS_END = struct.Struct("<I8s")
_CHIPS_MAGIC = b"CMODSOCS"


def is_encrypted(data: bytes) -> bool:
    return data.startswith(RKNN_MAGIC) and data[24:28] == ENCRYPTION_MAGIC


def check_encrypted(data: bytes) -> None:
    """Raise ``ModelError`` unless its header is sound, and names the cipher that the board has."""
    if len(data) <= RKNN_HEADER_SIZE or not is_encrypted(data):
        raise ModelError("not an encrypted model")
    _, version, algorithm, _, length = ENCRYPTION.unpack_from(data, 24)
    if version != 1:
        raise ModelError(f"the encrypted model has format version {version}, but only version 1 is known")
    if algorithm != ALGORITHMS[256]:
        raise ModelError("the model is not encrypted with AES-256-CTR, which is all that the board has")
    if length != len(data) - RKNN_HEADER_SIZE:
        raise ModelError(f"the encrypted model has {len(data) - RKNN_HEADER_SIZE:,} of its body's {length:,} bytes")


def derive_key(fuses: bytes, purpose: str) -> bytes:
    """``purpose`` is ``model`` or ``system``."""
    return hmac.digest(fuses, f"vpuemu {purpose} key".encode(), "sha256")


def bind_to_chips(model: bytes, chips: Sequence[str]) -> bytes:
    """Return the ``.cmod`` with the names after its weights, under its CRCs."""
    header, names = read_header(model), "\n".join(chips).casefold().encode()
    weights_offset = max(int.from_bytes(model[HEADER_SIZE : HEADER_SIZE + 4], "little"), HEADER_SIZE)
    return pack_model(
        height=header.height,
        width=header.width,
        channels=header.channels,
        max_boxes=header.max_boxes,
        body=model[HEADER_SIZE:weights_offset],
        weights=model[weights_offset : header.length] + names + _CHIPS_END.pack(len(names), _CHIPS_MAGIC),
    )


def chips_of(model: bytes) -> list[str]:
    """Empty if it runs on any."""
    end = read_header(model).length - _CHIPS_END.size
    size, magic = _CHIPS_END.unpack_from(model, end)
    return model[max(end - size, 0) : end].decode(errors="replace").split("\n") if magic == _CHIPS_MAGIC else []


class Description(NamedTuple):
    """What a driver needs to feed a model and to read its output."""

    width: int
    height: int
    max_boxes: int
    mean: float
    std: float
    score_threshold: float
    iou_threshold: float
    letterbox: bool
    bgr: bool
    fill: int
    labels: tuple[str, ...]

    @classmethod
    def of(cls, model: Model) -> Description:
        head, pixels = model.head, model.preprocessing
        numbers = (pixels.mean, pixels.std, head.score_threshold, head.iou_threshold)
        choices = (pixels.resize == "letterbox", pixels.order == "bgr", pixels.fill)
        return cls(model.width, model.height, model.max_boxes, *numbers, *choices, model.labels)

    @classmethod
    def unpack(cls, data: bytes) -> Description:
        header = read_header(data)
        mean, std, score, iou, letterbox, bgr, fill, size = _FACTS.unpack_from(data, HEADER_SIZE)
        labels = tuple(data[HEADER_SIZE + _FACTS.size :][:size].decode(errors="replace").splitlines())
        return cls(
            header.width,
            header.height,
            header.max_boxes,
            mean,
            std,
            score,
            iou,
            bool(letterbox),
            bool(bgr),
            fill,
            labels,
        )

    def pack(self) -> bytes:
        """It starts as a ``.cmod`` with no network does. Labels that do not fit are left out."""
        labels = "".join(f"{label}\n" for label in self.labels).encode()[: DESCRIPTION_SIZE - HEADER_SIZE - _FACTS.size]
        labels = labels[: labels.rfind(b"\n") + 1]
        start = pack_model(height=self.height, width=self.width, max_boxes=self.max_boxes)
        return (start + _FACTS.pack(*self[3:-1], len(labels)) + labels).ljust(DESCRIPTION_SIZE, b"\0")

    @property
    def header(self) -> Header:
        return Header(self.height, self.width, 3, self.max_boxes, 1, HEADER_SIZE, 0, 0, 0)
