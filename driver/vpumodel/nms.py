"""Non-maximum suppression in fixed point. It keeps the same boxes as ``vpudrv_nms`` in ``driver/c``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

__all__ = ["suppress"]

_Q12_ONE = 1 << 12
_Q15_ONE = 1 << 15

_Box = TypeVar("_Box", bound=tuple[float, float, float, float, float, int])
_Corners = tuple[int, int, int, int]


def suppress(boxes: Iterable[_Box], *, width: int, height: int, iou: float = 0.45) -> list[_Box]:
    """Drop each box whose IoU with a better kept box of its class is above ``iou``. The rest come best first.

    A box is ``(x1, y1, x2, y2, score, class_id)``, in pixels of a frame of the given size.
    """
    if width <= 0 or height <= 0:
        raise ValueError(f"a frame cannot be {width} x {height} pixels")
    if not 0 <= iou <= 1:
        raise ValueError(f"an IoU threshold is from 0 to 1, not {iou}")
    iou_q15 = _to_q15(iou)
    kept = []
    by_class: defaultdict[int, list[_Corners]] = defaultdict(list)
    for box in sorted(boxes, key=lambda box: -_to_q15(box[4])):
        corners = _to_q12(box[0], width), _to_q12(box[1], height), _to_q12(box[2], width), _to_q12(box[3], height)
        rivals = by_class[box[5]]
        if not any(_hides(better, corners, iou_q15) for better in rivals):
            rivals.append(corners)
            kept.append(box)
    return kept


def _rounded(value: float, most: int) -> int:
    """Round to nearest within 0..most. NaN gives 0."""
    return int(min(value, most) + 0.5) if value > 0 else 0


def _to_q15(share: float) -> int:
    return _rounded(float(share) * _Q15_ONE, _Q15_ONE)


def _to_q12(pixels: float, side: int) -> int:
    """A box may overhang the frame by a whole frame on each side, since clipping it would change its overlaps."""
    return _rounded(float(pixels) * _Q12_ONE / side + _Q12_ONE, 3 * _Q12_ONE) - _Q12_ONE


def _shared_area(a: _Corners, b: _Corners) -> int:
    width = min(a[2], b[2]) - max(a[0], b[0])
    return width * max(min(a[3], b[3]) - max(a[1], b[1]), 0) if width > 0 else 0


def _hides(better: _Corners, box: _Corners, iou_q15: int) -> bool:
    both = _shared_area(better, box)
    return both > 0 and both * _Q15_ONE > (_shared_area(better, better) + _shared_area(box, box) - both) * iou_q15
