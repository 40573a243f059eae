"""Turns the body of a float graph into int8 layers.

A chain of element-wise nodes becomes one table, and a chain of moves one selection. Layers are first only planned,
because a later Concat can still widen the scale of an earlier tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from vpuemu.toolchain.float_graph import MOVES, FloatGraph, Floats, Unsupported, attributes
from vpuemu.toolchain.quantise import ONE, Function, Scale, integer_weights, lookup_table, useful_range
from vpumodel import graph
from vpumodel.validate import MAX_ADD_MULTIPLIER

_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Pow"})
_ELEMENTWISE = _ARITHMETIC | {
    *("Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus", "Mish", "Elu", "Exp")
}
_MOVES = MOVES | {"Pad", "Resize", "Upsample", "SpaceToDepth"}
_POOLS = frozenset({"MaxPool", "AveragePool", "GlobalAveragePool"})
INT8_OPERATORS = _ELEMENTWISE | _MOVES | _POOLS | {"Conv", "Concat", "BatchNormalization"}

Shape = tuple[int, ...]
Build = Callable[[tuple[int, ...], graph.Tensor], graph.Layer]


class _Planned(NamedTuple):
    shape: Shape
    scale: Scale
    inputs: tuple[int, ...] = ()
    build: Build | None = None


class _Mapped(NamedTuple):
    """An element-wise function of the value ``source``."""

    source: str
    function: Function


class _Moved(NamedTuple):
    """The values of ``source`` at these flat positions, from 1. Position 0 is padding."""

    source: str
    positions: Floats


class LayerPlanner:
    """Give it the nodes in order with ``add``, ask for the tensors that the tail reads, and then for the layers."""

    def __init__(self, floats: FloatGraph, input_scale: Scale) -> None:
        self._floats = floats
        self._planned = [_Planned(floats.shapes[floats.input][1:], input_scale)]
        self._numbers = {floats.input: 0}
        self._deferred: dict[str, _Mapped | _Moved] = {}
        # Sums whose scale depends on what reads them: each plans its layer, given a scale and whether to rectify.
        self._sums: dict[str, Callable[[Scale, bool], int]] = {}

    def tensor(self, number: int) -> graph.Tensor:
        return self._planned[number].scale.tensor(self._planned[number].shape)

    def layers(self) -> tuple[graph.Layer, ...]:
        return tuple(each.build(each.inputs, self.tensor(at)) for at, each in enumerate(self._planned) if each.build)

    def number(self, name: str) -> int:
        """The int8 tensor that holds a value, planned now if it was put off."""
        if name not in self._numbers:
            deferred = self._deferred.get(name)
            if isinstance(deferred, _Mapped):
                self._numbers[name] = self._plan_function(name, deferred)
            elif isinstance(deferred, _Moved):
                self._numbers[name] = self._plan_selection(deferred)
            elif name in self._sums:
                self._numbers[name] = self._sums[name](self._own_scale(name), False)
            else:
                raise Unsupported("of a constant")
        return self._numbers[name]

    def add(self, node: NodeProto) -> None:
        kind, name = node.op_type, node.output[0]
        if kind == "Conv":
            self._add_conv(node)
        elif kind in _MOVES:
            self._add_move(node)
        elif kind in _POOLS:
            self._numbers[name] = self._plan_pool(node)
        elif kind == "Concat":
            self._numbers[name] = self._plan_concat(node)
        elif kind == "Relu" and node.input[0] in self._sums and self._floats.readers[node.input[0]] == 1:
            self._numbers[name] = self._sums[node.input[0]](self._own_scale(name), True)
        elif kind in _ELEMENTWISE or kind == "BatchNormalization":
            self._add_elementwise(node)
        else:
            raise Unsupported("before the last convolution")

    def stand_in(self, names: Sequence[str]) -> None:
        """Let planning go on past a refused node, so that every refusal is heard at once."""
        for name in names:
            self._planned.append(_Planned(self._floats.shapes[name][1:], self._own_scale(name)))
            self._numbers[name] = len(self._planned) - 1

    def _plan(self, shape: Shape, scale: Scale, inputs: Sequence[int], build: Build) -> int:
        self._planned.append(_Planned(shape, scale, tuple(inputs), build))
        return len(self._planned) - 1

    def _shape(self, name: str) -> Shape:
        shape = self._floats.shapes[name]
        if len(shape) != 4 or shape[0] != 1:
            raise Unsupported("on a tensor that is not 1 x channels x height x width")
        return shape[1:]

    def _own_scale(self, name: str) -> Scale:
        return Scale(*self._floats.ranges[name])

    # Sums.

    def _add_conv(self, node: NodeProto) -> None:
        constants, options = self._floats.constants, attributes(node)
        if self._floats.variables(node) != [node.input[0]]:
            raise Unsupported("with computed weights")
        weights = constants[node.input[1]]
        bias = constants[node.input[2]] if len(node.input) > 2 and node.input[2] else np.zeros_like(weights[:, 0, 0, 0])
        stride, padding, dilation = self._window(node, weights.shape[2:])
        geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": options.get("group", 1)}
        self._defer_conv(node.input[0], node.output[0], weights, bias, geometry)

    def _defer_conv(self, source: str, name: str, weights: Floats, bias: Floats, geometry: dict[str, Any]) -> None:
        number, shape = self.number(source), self._shape(name)

        def plan(scale: Scale, rectify: bool) -> int:
            def build(inputs: tuple[int, ...], output: graph.Tensor) -> graph.Layer:
                integers = integer_weights(weights, bias, self._planned[number].scale, scale)
                return graph.Conv(inputs, output, *integers, low=output.zero_point if rectify else -128, **geometry)

            return self._plan(shape, scale, [number], build)

        self._sums[name] = plan

    def _defer_add(self, node: NodeProto) -> None:
        shape = self._shape(node.output[0])
        if node.op_type != "Add" or any(self._floats.shapes[name][1:] != shape for name in node.input):
            raise Unsupported("of two tensors, other than a sum of equal shapes, before the last convolution")
        numbers = [self.number(name) for name in node.input]

        def plan(scale: Scale, rectify: bool) -> int:
            def build(inputs: tuple[int, ...], output: graph.Tensor) -> graph.Layer:
                ratios = (self._planned[number].scale.step / output.scale for number in inputs)
                first, second = (min(round(ratio * ONE), MAX_ADD_MULTIPLIER) for ratio in ratios)
                return graph.Add(inputs, output, (first, second), output.zero_point if rectify else -128)

            return self._plan(shape, scale, numbers, build)

        self._sums[node.output[0]] = plan

    def _window(self, node: NodeProto, kernel: Sequence[int]) -> list[tuple[int, int]]:
        """The stride, the padding before and the dilation."""
        options, source, output = attributes(node), self._shape(node.input[0]), self._shape(node.output[0])
        stride, dilation = options.get("strides", (1, 1)), options.get("dilations", (1, 1))
        padding = options.get("pads", (0, 0))
        if (automatic := options.get("auto_pad", b"")).startswith(b"SAME"):
            reach = [(output[at + 1] - 1) * stride[at] + (kernel[at] - 1) * dilation[at] + 1 for at in (0, 1)]
            padding = [(max(reach[at] - source[at + 1], 0) + (automatic == b"SAME_LOWER")) // 2 for at in (0, 1)]
        return [(pair[0], pair[1]) for pair in (stride, padding, dilation)]

    # Element-wise functions.

    def _add_elementwise(self, node: NodeProto) -> None:
        floats, name = self._floats, node.output[0]
        operands = {each: self._as_function(each) for each in floats.variables(node)}
        sources = {operand.source for operand in operands.values()}
        if len(sources) > 1:
            self._defer_add(node)
        elif node.op_type == "BatchNormalization" or any(
            floats.constants[each].size > 1 for each in node.input if each in floats.constants
        ):
            self._defer_channel_scaling(node)
        else:

            def function(x: Floats) -> Floats:
                return floats.evaluate(node, {key: each.function(x) for key, each in operands.items()})[0].ravel()

            self._deferred[name] = _Mapped(sources.pop(), function)

    def _as_function(self, name: str) -> _Mapped:
        deferred = self._deferred.get(name)
        return deferred if isinstance(deferred, _Mapped) else _Mapped(name, _identity)

    def _defer_channel_scaling(self, node: NodeProto) -> None:
        """A scale and an offset for each channel are a depthwise convolution of 1 x 1."""
        source = self._floats.variables(node)[0]
        channels = self._shape(source)[0]
        zero, one, two = (
            self._floats.evaluate(node, {source: np.full((1, channels, 1, 1), x, np.float32)})[0] for x in (0, 1, 2)
        )
        if zero.shape != (1, channels, 1, 1) or not np.allclose(two - one, one - zero, rtol=1e-3, atol=1e-4):
            raise Unsupported("with a constant that is not one scale or offset a channel")
        weights = (one - zero).reshape(channels, 1, 1, 1)
        self._defer_conv(source, node.output[0], weights, zero.ravel(), {"groups": channels})

    def _plan_function(self, name: str, mapped: _Mapped) -> int:
        scale, source = self._own_scale(name), mapped.source
        if source in self._sums and source not in self._numbers and self._read_only_for(source, name):
            needed = useful_range(mapped.function, *self._floats.ranges[source], tolerance=scale.step / 2)
            self._numbers[source] = self._sums[source](Scale(*needed), False)
        return self._plan_lookup(self.number(source), mapped.function, scale)

    def _read_only_for(self, source: str, result: str) -> bool:
        """Whether nothing but the nodes that compute ``result`` sees ``source``."""
        floats, inside, reads = self._floats, {result}, []
        for node in reversed(floats.nodes):
            if node.output[0] in inside and node.output[0] != source:
                reads += floats.variables(node)
                inside.update(reads)
        return all(floats.readers[name] == reads.count(name) for name in inside - {result})

    def _plan_lookup(self, number: int, function: Function, scale: Scale) -> int:
        source = self._planned[number]

        def build(inputs: tuple[int, ...], output: graph.Tensor) -> graph.Layer:
            return graph.Lookup(inputs, output, lookup_table(function, source.scale, scale))

        return self._plan(source.shape, scale, [number], build)

    # Moves.

    def _add_move(self, node: NodeProto) -> None:
        floats, source = self._floats, node.input[0]
        if floats.variables(node) != [source]:
            raise Unsupported("with computed indices or sizes")
        if node.op_type in ("Resize", "Upsample") and attributes(node).get("mode", b"nearest") != b"nearest":
            raise Unsupported("in a mode other than nearest")
        if (
            node.op_type == "Pad"
            and floats.evaluate(node, {source: np.zeros(floats.shapes[source], np.float32)})[0].any()
        ):
            raise Unsupported("with a value other than 0")
        moved = self._deferred.get(source)
        if not isinstance(moved, _Moved):
            moved = _Moved(source, floats.positions(source))
        for name, positions in zip(node.output, floats.evaluate(node, {source: moved.positions}), strict=True):
            self._deferred[name] = _Moved(moved.source, positions)

    def _plan_selection(self, moved: _Moved) -> int:
        number = self.number(moved.source)
        source, positions = self._planned[number], moved.positions.astype(np.int32) - 1
        if positions.ndim != 4 or len(positions) != 1:
            raise Unsupported("on a tensor that is not 1 x channels x height x width")
        positions = positions[0]
        if positions.shape == source.shape and np.array_equal(positions.ravel(), np.arange(positions.size)):
            return number
        coordinates = np.where(positions < 0, -1, np.unravel_index(positions.clip(0), source.shape))
        channels, rows, columns = (
            coordinates[axis].max(axis=others).astype(np.int32) for axis, others in enumerate([(1, 2), (0, 2), (0, 1)])
        )
        c, y, x = np.ix_(channels, rows, columns)
        chosen = np.where((c < 0) | (y < 0) | (x < 0), -1, (c * source.shape[1] + y) * source.shape[2] + x)
        if not np.array_equal(chosen, positions):
            raise Unsupported("after a move that mixes channels, rows and columns")
        return self._plan(
            positions.shape,
            source.scale,
            [number],
            lambda inputs, out: graph.Select(inputs, out, channels, rows, columns),
        )

    def _plan_concat(self, node: NodeProto) -> int:
        shape, scale = self._shape(node.output[0]), self._own_scale(node.output[0])
        if attributes(node)["axis"] % 4 != 1:
            raise Unsupported("along another axis than the channels, before the last convolution")
        numbers = [self.number(name) for name in node.input]
        if all(self._planned[number].scale.is_same(self._planned[numbers[0]].scale) for number in numbers):
            scale = self._planned[numbers[0]].scale
        numbers = [
            number if scale.share(self._planned[number].scale) else self._plan_lookup(number, _identity, scale)
            for number in numbers
        ]
        return self._plan(shape, scale, numbers, graph.Concat)

    def _plan_pool(self, node: NodeProto) -> int:
        options, number = attributes(node), self.number(node.input[0])
        kernel = tuple(options.get("kernel_shape", self._shape(node.input[0])[1:]))
        stride, padding, dilation = self._window(node, kernel)
        if dilation != (1, 1) or len(node.output) > 1:
            raise Unsupported("with dilation or indices")

        def build(inputs: tuple[int, ...], output: graph.Tensor) -> graph.Layer:
            if node.op_type == "MaxPool":
                return graph.MaxPool(inputs, output, kernel, stride, padding)
            return graph.AveragePool(inputs, output, kernel, stride, padding, bool(options.get("count_include_pad")))

        return self._plan(self._shape(node.output[0]), self._planned[number].scale, [number], build)


def _identity(x: Floats) -> Floats:
    return x
