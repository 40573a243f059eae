"""Inference on the CPU, for safe mode."""

from __future__ import annotations

from collections.abc import Callable

from vpudriver.boxes import Box
from vpumodel import cmod, integrity
from vpumodel.executor import Executor
from vpumodel.frames import resize_frame


class Fallback:
    """Checked and prepared at start-up, so that switching to it costs nothing."""

    def __init__(self, model: bytes) -> None:
        integrity.verify(model)
        self._executor = Executor(cmod.unpack(model))
        self.model = self._executor.model
        self.size = self.model.width, self.model.height

    def detect(self, frame: bytes, size: tuple[int, int], between_layers: Callable[[], object]) -> list[Box]:
        """The boxes are in pixels of the given frame, whatever size the model takes."""
        across, down = size[0] / self.size[0], size[1] / self.size[1]
        boxes = self._executor.run(resize_frame(frame, size, self.size), between_layers)
        return [
            Box(x1 * across, y1 * down, x2 * across, y2 * down, score, kind) for x1, y1, x2, y2, score, kind in boxes
        ]
