"""The operators of ``graph`` in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vpumodel import graph
from vpumodel.graph import Operator, Tensor

__all__ = ["Kernel", "prepare"]

Array = NDArray[Any]
Kernel = Callable[..., Array]

_ONE = 1 << graph.SHIFT
_EXACT_IN_FLOAT32 = 1 << 24
_BAND_VALUES = 1 << 17
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "pow": np.power}


def prepare(operator: Operator, inputs: Sequence[Tensor]) -> Kernel:
    """Give a function from the input arrays of a valid operator to its output. It never changes its inputs."""
    match operator:
        case graph.Conv():
            return _Convolution(operator, inputs[0])
        case graph.Lookup():
            table = np.roll(operator.table.astype(np.int8), 128).tobytes()
            # Several times faster than take(), which widens every index to 64 bits.
            return lambda x: np.frombuffer(bytearray(x.data).translate(table), np.int8).reshape(x.shape)
        case graph.Add():
            return partial(_add, operator, inputs)
        case graph.Concat():
            return lambda *parts: np.concatenate(parts)
        case graph.Select():
            return _selection(operator, inputs[0])
        case graph.MaxPool():
            return lambda x: _pool(operator, x, -128, np.maximum)
        case graph.AveragePool():
            return partial(_average, operator, inputs[0])
        case graph.Dequantize():
            return lambda x: np.subtract(x, inputs[0].zero_point, dtype=np.float32) * np.float32(inputs[0].scale)
        case graph.Constant():
            return lambda: operator.values
        case graph.View():
            strides = [4 * stride for stride in operator.strides]
            shape, offset = operator.output.shape, 4 * operator.offset
            return lambda x: np.ndarray(shape, np.float32, np.ascontiguousarray(x).data, offset, strides)
        case graph.Join():
            return lambda *parts: np.concatenate(parts, operator.axis)
        case graph.Unary():
            return _sigmoid if operator.function == "sigmoid" else np.exp
        case graph.Binary():
            return _ARITHMETIC[operator.arithmetic]
        case graph.Softmax():
            return partial(_softmax, operator.axis)
    raise TypeError(f"{type(operator).__name__} is not an operator")


class _Convolution:
    """Matrix products over bands of rows that fit the cache, in floats that hold every integer exactly.

    The bias, less the input's zero point times the weights, is one more column of the matrix. Rescaling is exact
    too: a result that is not clamped is a multiple of 2**-16 below 2**8, which is 24 bits.
    """

    def __init__(self, conv: graph.Conv, source: Tensor) -> None:
        self._conv, self._zero_point = conv, source.zero_point
        weights = conv.weights.reshape(len(conv.weights), -1).astype(np.int32)
        bias = conv.bias - source.zero_point * weights.sum(axis=1, dtype=np.int64)
        largest_sum = (128 * np.abs(weights).sum(axis=1) + np.abs(bias)).max()
        self._type = np.float32 if largest_sum <= _EXACT_IN_FLOAT32 else np.float64
        self._matrix: Array = (
            np.column_stack([weights, bias]).astype(self._type).reshape(conv.groups, -1, weights.shape[1] + 1)
        )
        self._ratio: Array = (conv.multiplier / _ONE).astype(self._type).reshape(conv.groups, -1, 1)

    def __call__(self, x: Array) -> Array:
        conv = self._conv
        _, height, width = conv.output.shape
        groups, outputs, terms = self._matrix.shape
        kernel = conv.weights.shape[2:]
        padded = _pad(x, conv.output.shape, kernel, conv.stride, conv.padding, conv.dilation, self._zero_point)
        plane, row, _ = padded.strides
        windows = np.ndarray(
            (groups, len(x) // groups, *kernel, height, width),
            np.int8,
            padded.data,
            0,
            (
                plane * len(x) // groups,
                plane,
                row * conv.dilation[0],
                conv.dilation[1],
                row * conv.stride[0],
                conv.stride[1],
            ),
        )
        values_a_row = width * (terms + outputs)
        rows = min(height, max(_BAND_VALUES // values_a_row, -(-256 // width)))
        batch = min(groups, max(1, _BAND_VALUES // (values_a_row * rows)))
        out = np.empty((groups, outputs, height * width), np.uint8)
        lowest, offset = self._type(conv.low + 128), self._type(conv.output.zero_point + 128.5)
        for group in range(0, groups, batch):
            some = slice(group, group + batch)
            for top in range(0, height, rows):
                band = windows[some, ..., top : top + rows, :]
                columns: Array = np.empty((len(band), terms, band.shape[-2] * width), self._type)
                columns[:, -1] = 1
                columns[:, :-1].reshape(band.shape)[...] = band
                sums = self._matrix[some] @ columns
                sums *= self._ratio[some]
                sums += offset
                # No value is negative now, so the cast rounds down.
                out[some, :, top * width : (top + rows) * width] = sums.clip(lowest, self._type(255), out=sums)
        out ^= 128
        return out.view(np.int8).reshape(conv.output.shape)


def _pad(
    x: Array,
    output: Sequence[int],
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    fill: int,
) -> Array:
    """Surround ``x`` with as much of ``fill`` as the windows need. The result is contiguous."""
    channels, height, width = x.shape
    top, left = padding
    reach = [(output[at + 1] - 1) * stride[at] + (kernel[at] - 1) * dilation[at] + 1 for at in (0, 1)]
    shape = (channels, max(reach[0], top + height), max(reach[1], left + width))
    if shape == x.shape:
        return np.ascontiguousarray(x)
    padded = np.full(shape, fill, x.dtype)
    padded[:, top : top + height, left : left + width] = x
    return padded


def _pool(pool: graph.Pool, x: Array, fill: int, combine: Callable[[Array, Array], Array]) -> Array:
    _, height, width = pool.output.shape
    x = _pad(x, pool.output.shape, pool.kernel, pool.stride, pool.padding, (1, 1), fill)
    x = reduce(combine, (x[:, at :: pool.stride[0]][:, :height] for at in range(pool.kernel[0])))
    return reduce(combine, (x[:, :, at :: pool.stride[1]][:, :, :width] for at in range(pool.kernel[1])))


def _average(pool: graph.AveragePool, source: Tensor, x: Array) -> Array:
    sums = _pool(pool, x.astype(np.int32) + 128, (source.zero_point + 128) * pool.count_padding, np.add)
    counts = _pool(pool, np.ones((1, *x.shape[1:]), np.int32), int(pool.count_padding), np.add)
    means: Array = (sums + counts // 2) // counts - 128
    return means.astype(np.int8)


def _add(add: graph.Add, inputs: Sequence[Tensor], a: Array, b: Array) -> Array:
    total: Array = np.multiply(a, add.multipliers[0], dtype=np.int32)
    total += np.multiply(b, add.multipliers[1], dtype=np.int32)
    zeros = sum(source.zero_point * multiplier for source, multiplier in zip(inputs, add.multipliers, strict=True))
    total += add.output.zero_point * _ONE + _ONE // 2 - zeros
    total >>= graph.SHIFT
    return total.clip(np.int32(add.low), np.int32(127), out=total).astype(np.int8)


def _selection(select: graph.Select, source: Tensor) -> Kernel:
    axes = [
        (axis, indices, np.flatnonzero(indices < 0))
        for axis, indices in enumerate((select.channels, select.rows, select.columns))
        if not np.array_equal(indices, np.arange(source.shape[axis]))
    ]
    # Shrinking comes first, so that nothing in between is larger than both the input and the output.
    axes.sort(key=lambda entry: len(entry[1]) / source.shape[entry[0]])

    def kernel(x: Array) -> Array:
        for axis, indices, outside in axes:
            x = x.take(indices, axis)
            x.swapaxes(0, axis)[outside] = select.output.zero_point
        return x

    return kernel


def _sigmoid(x: Array) -> Array:
    out: Array = np.negative(x)
    np.exp(out, out=out)
    out += 1
    np.reciprocal(out, out=out)
    return out


def _softmax(axis: int, x: Array) -> Array:
    out: Array = np.exp(x - x.max(axis, keepdims=True))
    out /= out.sum(axis, keepdims=True)
    return out
