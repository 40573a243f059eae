"""Builds the built-in detector. Its weights are worked out, not trained, so every machine makes the same bytes.

The frame is divided into cells, each red, green, blue or none. From every cell the network measures how far its
colour runs to the left, right, top and bottom. Those four runs are the cell's box, and it scores well where opposite
runs are equal, which is at the middle of a rectangle or an ellipse.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vpumodel import cmod, graph
from vpumodel.builtin import SIDE
from vpumodel.graph import Tensor

LABELS = ("red", "green", "blue")
# Left, right, up and down, as taps of a 3 x 3 kernel.
_DIRECTIONS = ((1, 0), (1, 2), (0, 1), (2, 1))
# Twice a colour less the other two, for a cell that is half covered.
_COLOURED = 150
_LONGEST_RUN = 128


def shapes_model(cell: int) -> bytes:
    cells = SIDE // cell
    layers: list[graph.Layer] = []

    def conv(weights: Any, bias: Any, *, copies: int, zero_point: int = 0, low: int = 0, **geometry: Any) -> None:
        """Whole numbers in, whole numbers out."""
        weights, bias = np.concatenate([weights] * copies), np.concatenate([bias] * copies)
        output, unchanged = Tensor((len(weights), cells, cells), 1, zero_point), np.full(len(weights), 1 << graph.SHIFT)
        integers = weights.astype(np.int8), bias.astype(np.int32), unchanged.astype(np.int32)
        layers.append(graph.Conv((len(layers),), output, *integers, low=low, **geometry))

    # The top of the int8 range clamps each answer to 0 or 1.
    contrast = np.ones((cell, cell)) * (3 * np.eye(3) - 1)[:, :, None, None]
    conv(contrast, np.full(3, -_COLOURED * cell**2), copies=1, zero_point=126, low=126, stride=(cell, cell))

    # A run is held as the sum of two channels. Each layer doubles its reach n: the second channel becomes the run
    # that starts n cells further on, but only where this one is full, relu(further + n * (run - n)).
    reach = 1
    while reach * cell < _LONGEST_RUN:
        weights = np.zeros((4, 2, 1 if reach == 1 else 2, 3, 3))
        weights[:, 0, :, 1, 1], weights[:, 1, :, 1, 1] = 1, reach
        for direction, (row, column) in enumerate(_DIRECTIONS):
            weights[direction, 1, :, row, column] = 1
        geometry = {"padding": (reach, reach), "dilation": (reach, reach), "groups": 3 if reach == 1 else 12}
        conv(weights.reshape(8, -1, 3, 3), np.tile([0, -(reach**2)], 4), copies=3, **geometry)
        reach *= 2

    # The four runs, their four imbalances, and by how much the width and the height fall short of three cells.
    across, down = np.array([1, -1, 0, 0]), np.array([0, 0, 1, -1])
    measures = np.array([*np.eye(4), across, -across, down, -down, -abs(across), -abs(down)])
    conv(measures.repeat(2, axis=1)[:, :, None, None], np.array([0] * 8 + [4, 4]), copies=3, groups=3)

    # Twice the centre's offset, the size, and the score in hundredths.
    box = np.zeros((5, 10))
    box[:4, :4] = -across, -down, abs(across), abs(down)
    box[4, 4:] = -12, -12, -12, -12, -50, -50
    conv(box[:, :, None, None], np.array([0, 0, -1, -1, 95]), copies=3, groups=3, low=-128)

    tail: list[graph.Step] = []

    def step(kind: type[graph.Step], inputs: tuple[int, ...], shape: tuple[int, ...], *parameters: Any) -> int:
        tail.append(kind(inputs, Tensor(shape), *parameters))
        return len(layers) + len(tail)

    def constant(values: Any, shape: tuple[int, ...]) -> int:
        return step(graph.Constant, (), shape, np.array(values, np.float32).reshape(shape))

    centres, planes, area = (np.arange(cells) + 0.5) * cell, (3, 5, cells, cells), cells * cells
    value = step(
        graph.View, (step(graph.Dequantize, (len(layers),), (15, cells, cells)),), planes, 0, (5 * area, area, cells, 1)
    )
    value = step(graph.Binary, (value, constant([cell / 2, cell / 2, cell, cell, 0.01], (1, 5, 1, 1))), planes, "mul")
    for plane, shape in enumerate([(1, 5, 1, cells), (1, 5, cells, 1)]):
        value = step(graph.Binary, (value, constant(np.outer(np.eye(5)[plane], centres), shape)), planes, "add")
    boxes = step(graph.View, (value,), (3, area, 5), 0, (5 * area, 1, area))
    classes = step(graph.View, (constant(np.eye(3), (3, 3)),), (3, area, 3), 0, (3, 0, 1))
    rows = step(graph.View, (step(graph.Join, (boxes, classes), (3, area, 8), 2),), (1, 3 * area, 8), 0, (0, 8, 1))
    head = graph.Head("yolov5", (rows,), score_threshold=0.6, iou_threshold=0.45)
    picture = Tensor((3, SIDE, SIDE), 1 / 255, -128)
    return cmod.pack(graph.Model(picture, tuple(layers), tuple(tail), head, graph.Preprocessing("letterbox"), LABELS))
