"""The built-in detector of red, green and blue shapes, its smaller fallback, and a frame for them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

__all__ = ["SCENE", "SIDE", "Shape", "fallback_bytes", "frame_bytes", "model_bytes"]

SIDE = 320

# Y, U and V of each class, and of the background.
_COLOURS = ((106, 102, 203), (134, 96, 73), (106, 194, 98))
_BACKGROUND = 60


class Shape(NamedTuple):
    """A rectangle, or the ellipse inside it. Class 0 is red, 1 green and 2 blue."""

    class_id: int
    x1: int
    y1: int
    x2: int
    y2: int
    round: bool = False


SCENE = (Shape(0, 40, 48, 124, 132), Shape(1, 176, 72, 276, 172, round=True), Shape(2, 72, 208, 216, 276))


@functools.cache
def model_bytes() -> bytes:
    """Finds shapes of 12 to 250 pixels a side, to within 4 pixels."""
    return Path(__file__).with_name("shapes.cmod").read_bytes()


@functools.cache
def fallback_bytes() -> bytes:
    """Finds shapes of 24 to 240 pixels a side, to within 8 pixels, with a quarter of the work."""
    return Path(__file__).with_name("shapes_fallback.cmod").read_bytes()


def frame_bytes(width: int = SIDE, height: int = SIDE, shapes: Iterable[Shape] = SCENE) -> bytes:
    """Draw an NV12 frame. A shape's corners are pixels of a frame of the built-in size, and scale with it."""
    return _draw(width, height, tuple(shapes))


@functools.lru_cache(maxsize=2)
def _draw(width: int, height: int, shapes: tuple[Shape, ...]) -> bytes:
    frame = bytearray([_BACKGROUND]) * (width * height) + bytearray([128]) * (width * height // 2)
    for shape in shapes:
        luma, *chroma = _COLOURS[shape.class_id]
        # In blocks of 2 x 2 pixels, which share their colour.
        left, right = (x * width / SIDE / 2 for x in (shape.x1, shape.x2))
        top, bottom = (y * height / SIDE / 2 for y in (shape.y1, shape.y2))
        for row in range(max(round(top), 0), min(round(bottom), height // 2)):
            from_middle = (2 * row + 1 - top - bottom) / (bottom - top) if shape.round else 0
            inset = (right - left) / 2 * (1 - math.sqrt(max(1 - from_middle**2, 0)))
            start, end = max(round(left + inset), 0), min(round(right - inset), width // 2)
            for line, block in ((2 * row, [luma] * 2), (2 * row + 1, [luma] * 2), (height + row, chroma)):
                frame[line * width + 2 * start : line * width + 2 * max(start, end)] = bytes(block) * (end - start)
    return bytes(frame)
