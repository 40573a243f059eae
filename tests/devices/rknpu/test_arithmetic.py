import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from vpudriver import AccessError
from vpudriver.npu import Npu

pytestmark = pytest.mark.vpu_board("rk3588-npu")


def reference(features, weights, stride, padding, dilation):
    padded = np.pad(features.astype(np.float64), [(padding[0],) * 2, (padding[1],) * 2, (0, 0)])
    reach = [(taps - 1) * gap + 1 for taps, gap in zip(weights.shape[-3:-1], dilation, strict=True)]
    windows = sliding_window_view(padded, reach, (0, 1))[:: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    return np.einsum("yxcji,jic->yxc" if weights.ndim == 3 else "yxcji,kjic->yxk", windows, weights.astype(np.float64))


def draw(chance, dtype, *shape):
    return (
        chance.integers(-128, 128, shape, np.int8) if dtype == "int8" else chance.normal(size=shape).astype(np.float16)
    )


@pytest.mark.parametrize("dtype", ["int8", "float16"])
@pytest.mark.parametrize("shape", [(1, 32, 16), (3, 5, 7), (64, 100, 48), (1500, 512, 33)])
def test_matmul(vpu_board, dtype, shape):
    chance, (m, k, n) = np.random.default_rng(0), shape
    a, b = draw(chance, dtype, m, k), draw(chance, dtype, k, n)
    product = Npu(vpu_board.devmem(), core=m % 3).matmul(a, b)
    np.testing.assert_allclose(product, a.astype(np.float64) @ b, rtol=0 if dtype == "int8" else 1e-7)


@pytest.mark.parametrize("seed", range(24))
def test_a_seeded_convolution(vpu_board, seed):
    chance, dtype, depthwise = np.random.default_rng(seed), ("int8", "float16")[seed % 2], seed % 3 == 0
    window, stride, dilation = (tuple(map(int, chance.integers(1, most, 2))) for most in (6, 4, 3))
    padding, channels = tuple(int(chance.integers(taps)) for taps in window), int(chance.integers(1, 100))
    features = draw(chance, dtype, *chance.integers(9, 20 if seed > 3 else 120, 2), channels)
    weights = draw(chance, dtype, *[int(chance.integers(1, 70))] * (not depthwise), *window, channels)
    expected = reference(features, weights, stride, padding, dilation)
    bias = chance.integers(-999, 999, expected.shape[-1]) if seed % 4 < 2 else None
    requantise, relu = (3, 11, -7) if dtype == "int8" and (depthwise or seed % 4) else None, seed % 5 == 0
    options = {"stride": stride, "padding": padding, "dilation": dilation, "relu": relu, "requantise": requantise}
    result = Npu(vpu_board.devmem()).conv2d(features, weights, bias, **options)

    expected = (expected + (0 if bias is None else bias)).clip(0 if relu else None, None)
    expected = (np.round(expected * 3 / 2048) - 7).clip(-128, 127) if requantise else expected
    tolerance = {"float16": 1e-3, "float32": 1e-6}.get(result.dtype.name, 0)
    np.testing.assert_allclose(result, expected, rtol=tolerance, atol=100 * tolerance**1.5 + tolerance)


def test_what_the_hardware_cannot_take_is_refused(vpu_board):
    npu, small = Npu(vpu_board.devmem()), np.zeros((4, 4), np.int8)
    for operands, words in [
        ((small, small[:3]), "do not fit"),
        ((small, small * 1.0), "float16"),
        ((small[0], small), "matrices"),
    ]:
        with pytest.raises(AccessError, match=words):
            npu.matmul(*operands)
