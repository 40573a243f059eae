"""The model and the frame that a board starts with when it is given none."""

from __future__ import annotations

from vpumodel.header import pack_model

__all__ = ["frame_bytes", "model_bytes"]

_SIDE = 640
_MID_GREY = b"\x80"


def model_bytes() -> bytes:
    """A valid ``.cmod`` that is only a header: 640 x 640 x 3, at most 1024 boxes."""
    return pack_model(height=_SIDE, width=_SIDE)


def frame_bytes(width: int = _SIDE, height: int = _SIDE) -> bytes:
    """A plain grey NV12 frame, by default of the built-in model's size."""
    return _MID_GREY * (width * height * 3 // 2)
