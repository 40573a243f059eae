"""The pre-processing and thresholds that usually go with each head."""

from __future__ import annotations

from typing import NamedTuple

from vpumodel.graph import HeadKind, Preprocessing


class Recipe(NamedTuple):
    head: HeadKind
    preprocessing: Preprocessing
    score: float
    iou: float
    labels: tuple[str, ...] = ()
    max_boxes: int = 1024
    size: tuple[int, int] | None = None
    """The width and height, for a model that leaves them open."""


RECIPES = {
    recipe.head: recipe
    for recipe in (
        Recipe("yolov5", Preprocessing("letterbox", "rgb", 0, 255), score=0.25, iou=0.45),
        Recipe("fastestdet", Preprocessing("stretch", "bgr", 0, 255), score=0.65, iou=0.45),
        Recipe("boxes-scores", Preprocessing("stretch", "rgb", 127, 128), score=0.7, iou=0.3),
    )
}
