"""The executor against the formulas of ``graph``, worked out one value at a time."""

import itertools

import numpy as np
import pytest

from tests.model.sample import random_conv
from vpumodel import graph
from vpumodel.builtin import SCENE, Shape, fallback_bytes, frame_bytes, model_bytes
from vpumodel.cmod import unpack
from vpumodel.executor import Executor
from vpumodel.graph import Tensor
from vpumodel.kernels import prepare
from vpumodel.nms import suppress


def by_the_formula(conv, x, zero_point):
    out = np.zeros(conv.output.shape, np.int8)
    _, inputs, height, width = conv.weights.shape
    for o, y, column in np.ndindex(out.shape):
        total, group = int(conv.bias[o]), o // (len(out) // conv.groups)
        for ky, kx in itertools.product(range(height), range(width)):
            iy = y * conv.stride[0] + ky * conv.dilation[0] - conv.padding[0]
            ix = column * conv.stride[1] + kx * conv.dilation[1] - conv.padding[1]
            if 0 <= iy < x.shape[1] and 0 <= ix < x.shape[2]:
                values = x[group * inputs : (group + 1) * inputs, iy, ix].astype(np.int64) - zero_point
                total += int(values @ conv.weights[o, :, ky, kx])
        out[o, y, column] = min(
            max((total * int(conv.multiplier[o]) + 32768 >> 16) + conv.output.zero_point, conv.low), 127
        )
    return out


@pytest.mark.parametrize(
    ("channels", "weights", "output", "options"),
    [
        (3, (4, 3, 3, 3), (4, 3, 4), {"stride": (2, 2), "padding": (1, 1), "low": 5}),
        (6, (6, 1, 5, 5), (6, 6, 7), {"padding": (2, 2), "groups": 6}),
        (4, (6, 2, 3, 1), (6, 6, 7), {"padding": (2, 0), "dilation": (2, 1), "groups": 2}),
        (5, (2, 5, 1, 1), (2, 6, 7), {}),
        (1024, (2, 1024, 3, 3), (2, 4, 5), {}),  # past what float32 can sum exactly
    ],
)
def test_a_convolution_is_exact(channels, weights, output, options):
    random = np.random.default_rng(0)
    x = random.integers(-128, 128, (channels, 6, 7), np.int8)
    conv = random_conv(random, 0, Tensor(output, 1, 5), weights, **options)
    expected = by_the_formula(conv, x, -20)
    assert len(np.unique(expected)) > 10
    assert np.array_equal(prepare(conv, [Tensor(x.shape, 1, -20)])(x), expected)


@pytest.mark.parametrize(("count_padding", "corner"), [(False, 25), (True, 6)])
def test_an_average_counts_the_padding_or_not(count_padding, corner):
    source = Tensor((1, 2, 2), 1, -10)
    pool = graph.AveragePool((0,), source, (3, 3), padding=(1, 1), count_padding=count_padding)
    assert prepare(pool, [source])(np.array([[[10, 20], [30, 40]]], np.int8))[0, 0, 0] == corner


@pytest.mark.parametrize(
    ("model", "tolerance", "least"), [(model_bytes(), 4, 14), (fallback_bytes(), 8, 32)], ids=["main", "fallback"]
)
def test_the_built_in_models_find_shapes_wherever_they_are(model, tolerance, least):
    executor, random = Executor(unpack(model)), np.random.default_rng(2)
    scenes = [SCENE, ()]
    for _ in range(40):
        (width, height), round_ = random.integers(least, 240, 2).tolist(), bool(random.integers(2))
        if round_:
            height = min(max(height, width // 2), 2 * width)
        x, y = int(random.integers(320 - width)), int(random.integers(320 - height))
        scenes.append([Shape(int(random.integers(3)), x, y, x + width, y + height, round_)])
    for scene in scenes:
        found = sorted(
            suppress(executor.run(frame_bytes(shapes=scene)), width=320, height=320), key=lambda box: box.class_id
        )
        assert [box.class_id for box in found] == [shape.class_id for shape in scene]
        for box, shape in zip(found, scene, strict=True):
            assert box[:4] == pytest.approx(shape[1:5], abs=tolerance)
