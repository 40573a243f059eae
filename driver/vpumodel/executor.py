"""Runs a model on the CPU: an NV12 frame in, int8 tensors and raw boxes out. ``graph`` defines the arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vpumodel.graph import Model
from vpumodel.heads import Box, decode
from vpumodel.kernels import prepare
from vpumodel.validate import validate

__all__ = ["Box", "Executor", "input_tensor"]

Frame = bytes | bytearray | memoryview


def input_tensor(frame: Frame, *, width: int, height: int, order: str = "rgb") -> NDArray[np.int8]:
    """Tensor 0. With ``c = 298 * (Y - 16) + 128``, ``d = U - 128`` and ``e = V - 128``::

        R = clamp((c + 409 * e) >> 8, 0, 255)
        G = clamp((c - 100 * d - 208 * e) >> 8, 0, 255)
        B = clamp((c + 516 * d) >> 8, 0, 255)

    The four pixels of a 2 x 2 block share their U and V. Each plane holds its colour less 128.
    """
    data = np.frombuffer(frame, np.uint8)
    if len(data) != width * height * 3 // 2:
        raise ValueError(f"an NV12 frame of {width} x {height} has {width * height * 3 // 2} bytes, not {len(data)}")
    luma = np.multiply(data[: width * height], 298, dtype=np.int32).reshape(height // 2, 2, width)
    d, e = np.subtract(data[width * height :].reshape(-1, 2).T, 128, dtype=np.int32, order="C")
    colours = [409 * e, -100 * d - 208 * e, 516 * d]
    planes = np.empty((3, height // 2, 2, width), np.int8)
    for plane, chroma in zip(planes, colours if order == "rgb" else colours[::-1], strict=True):
        total = luma + (chroma + (128 - 298 * 16 - (128 << 8))).repeat(2).reshape(height // 2, 1, width)
        total >>= 8
        plane[...] = total.clip(np.int32(-128), np.int32(127), out=total)
    return planes.reshape(3, height, width)


class Executor:
    """A model made ready to run. It keeps nothing from one frame to the next."""

    def __init__(self, model: Model) -> None:
        validate(model)
        self.model = model
        tensors = model.tensors
        self._kernels = [prepare(each, [tensors[source] for source in each.inputs]) for each in model.operators]
        self._last_reader = {source: at for at, each in enumerate(model.operators, 1) for source in each.inputs}

    def run(self, frame: Frame, between_layers: Callable[[], object] = tuple) -> list[Box]:
        """The raw boxes of a frame, before NMS: best score first, and at most the model's ``max_boxes``."""
        model = self.model
        kept = {}
        for number, tensor in enumerate(self.steps(frame)):
            between_layers()
            if number in model.head.inputs:
                kept[number] = tensor
        outputs = [kept[number] for number in model.head.inputs]
        return decode(model.head, outputs, width=model.width, height=model.height, max_boxes=model.max_boxes)

    def tensors(self, frame: Frame) -> list[NDArray[np.int8]]:
        """Every int8 tensor, by its number: the input, then the output of each layer."""
        return [tensor for _, tensor in zip(range(len(self.model.layers) + 1), self.steps(frame), strict=False)]

    def steps(self, frame: Frame) -> Iterator[NDArray[Any]]:
        """Compute one tensor at a time, in the order of their numbers, the float tail included."""
        model = self.model
        live = {0: input_tensor(frame, width=model.width, height=model.height, order=model.preprocessing.order)}
        yield live[0]
        for number, (operator, kernel) in enumerate(zip(model.operators, self._kernels, strict=True), 1):
            with np.errstate(all="ignore"):  # Damaged constants may give anything.
                live[number] = kernel(*(live[source] for source in operator.inputs))
            yield live[number]
            for source in {*operator.inputs, number}:
                if self._last_reader.get(source, 0) <= number:
                    del live[source]
