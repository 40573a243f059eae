"""A small model with random weights that uses every operator."""

import numpy as np

from vpumodel import graph
from vpumodel.graph import Tensor


def indices(*values):
    return np.array(values, np.int32)


def random_conv(random, source, output, weights_shape, **options):
    weights = random.integers(-128, 128, weights_shape, np.int8)
    bias = random.integers(-3000, 3000, len(weights), np.int32)
    multiplier = random.integers(300, 900, len(weights), np.int32) // int(weights[0].size ** 0.5) + 1
    return graph.Conv((source,), output, weights, bias, multiplier, **options)


def every_operator():
    random = np.random.default_rng(1)
    small = Tensor((4, 4, 6), 0.125, -7)
    layers = (
        random_conv(random, 0, small, (4, 3, 3, 3), stride=(2, 2), padding=(1, 1), low=-7),
        random_conv(random, 1, small, (4, 1, 3, 3), padding=(2, 2), dilation=(2, 2), groups=4),
        graph.Lookup((2,), small, random.integers(-128, 128, 256, np.int8)),
        graph.Add((1, 3), small, (40000, 30000)),
        graph.MaxPool((4,), small, (3, 3), padding=(1, 1)),
        graph.AveragePool((4,), small, (3, 3), padding=(1, 1)),
        graph.Concat((5, 6), Tensor((8, 4, 6), 0.125, -7)),
        graph.Select((7,), Tensor((4, 2, 3), 0.125, -7), indices(7, 0, 5, 2), indices(0, 2), indices(-1, 1, 5)),
        random_conv(random, 8, Tensor((7, 2, 3), 0.03125, 3), (7, 4, 1, 1)),
    )
    corner, classes = Tensor((1, 6, 5)), Tensor((1, 6, 2))
    tail = (
        graph.Dequantize((9,), Tensor((7, 2, 3))),
        graph.View((10,), corner, 0, (0, 1, 6)),
        graph.View((10,), classes, 30, (0, 1, 6)),
        graph.Unary((11,), corner, "sigmoid"),
        graph.Constant((), Tensor((1, 1, 5)), np.array([[[12, 8, 12, 8, 1]]], np.float32)),
        graph.Binary((13, 14), corner, "mul"),
        graph.Softmax((12,), classes, 2),
        graph.Join((15, 16), Tensor((1, 6, 7)), 2),
    )
    head = graph.Head("yolov5", (17,), 0.25, 0.5)
    return graph.Model(Tensor((3, 8, 12), 2**-8, -128), layers, tail, head, labels=("cat", "café"), max_boxes=5)


def frame_for(model):
    return bytes(at * at * 7 % 251 for at in range(model.width * model.height * 3 // 2))
