"""Turns the nodes after the last convolutions into float steps. Quantising them would lose the detections."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import NodeProto

from vpuemu.toolchain.float_graph import MOVES, FloatGraph, Floats, Unsupported, attributes
from vpumodel import graph
from vpumodel.graph import Tensor

TAIL_OPERATORS = MOVES | {"Concat", "Sigmoid", "Exp", "Softmax", "Add", "Sub", "Mul", "Div", "Pow"}

Shape = tuple[int, ...]


class TailPlanner:
    """Steps are numbered -1, -2 and so on, until ``finish`` is told how many layers come before them."""

    def __init__(self, floats: FloatGraph, int8_number: Callable[[str], int]) -> None:
        self._floats, self._int8_number = floats, int8_number
        self._steps: list[graph.Step] = []
        self._numbers: dict[str, int] = {}

    def finish(self, layers: int, outputs: list[int]) -> tuple[tuple[graph.Step, ...], tuple[int, ...]]:
        """Return the steps that the outputs need, and the final numbers of those outputs."""
        needed = set(outputs)
        for number in range(-len(self._steps), 0):
            if number in needed:
                needed.update(self._step(number).inputs)
        kept = sorted((number for number in needed if number < 0), reverse=True)
        final = {number: layers + at for at, number in enumerate(kept, 1)}
        steps = (self._step(number) for number in kept)
        renumbered = (replace(step, inputs=tuple(final.get(each, each) for each in step.inputs)) for step in steps)
        return tuple(renumbered), tuple(final[number] for number in outputs)

    def number(self, name: str, shape: Shape | None = None) -> int:
        """The step that gives a value, in its own shape or in one of the same size."""
        floats = self._floats
        if name in floats.constants:
            values = floats.constants[name].astype(np.float32).reshape(shape or floats.constants[name].shape)
            return self._append(graph.Constant((), Tensor(values.shape), values))
        if name not in self._numbers:
            source = self._int8_number(name)
            self._numbers[name] = self._append(graph.Dequantize((source,), Tensor(floats.shapes[name][1:])))
        return self._reshape(self._numbers[name], shape or floats.shapes[name])

    def add(self, node: NodeProto) -> None:
        floats, kind, name = self._floats, node.op_type, node.output[0]
        shape = floats.shapes[name]
        lower: Any = kind.lower()
        if kind in MOVES:
            self._add_move(node)
        elif kind == "Concat":
            inputs = tuple(self.number(each) for each in node.input)
            self._numbers[name] = self._append(graph.Join(inputs, Tensor(shape), attributes(node)["axis"] % len(shape)))
        elif kind == "Softmax":
            axis = attributes(node).get("axis", -1 if floats.opset >= 13 else 1) % len(shape)
            if floats.opset < 13:  # which takes all the later axes as one
                shape = (*shape[:axis], math.prod(shape[axis:]))
            self._numbers[name] = self._append(graph.Softmax((self.number(node.input[0], shape),), Tensor(shape), axis))
        elif kind in ("Sigmoid", "Exp"):
            self._numbers[name] = self._append(graph.Unary((self.number(node.input[0]),), Tensor(shape), lower))
        else:
            own = [
                floats.constants[each].shape if each in floats.constants else floats.shapes[each] for each in node.input
            ]
            inputs = tuple(
                self.number(each, (1,) * (len(shape) - len(its)) + its)
                for each, its in zip(node.input, own, strict=True)
            )
            self._numbers[name] = self._append(graph.Binary(inputs, Tensor(shape), lower))

    def _step(self, number: int) -> graph.Step:
        return self._steps[-1 - number]

    def _append(self, step: graph.Step) -> int:
        self._steps.append(step)
        return -len(self._steps)

    def _reshape(self, number: int, shape: Shape) -> int:
        if self._step(number).output.shape == shape:
            return number
        return self._view(number, np.arange(math.prod(shape)).reshape(shape))

    def _add_move(self, node: NodeProto) -> None:
        floats, source = self._floats, node.input[0]
        if floats.variables(node) != [source]:
            raise Unsupported("with computed indices or sizes")
        number = self.number(source)
        for name, positions in zip(node.output, floats.evaluate(node, {source: floats.positions(source)}), strict=True):
            self._numbers[name] = self._view(number, positions.astype(np.int64) - 1)

    def _view(self, number: int, positions: Any) -> int:
        """Take the values at these flat positions. A view of a view reads the first one's input, where it can."""
        earlier = self._step(number)
        if isinstance(earlier, graph.View):
            through = _positions(earlier.output.shape, earlier.offset, earlier.strides).ravel()[positions]
            if view := _as_view(earlier.inputs[0], through):
                return self._append(view)
        if view := _as_view(number, positions):
            return self._append(view)
        raise Unsupported("in an order that is not evenly spaced, after the last convolution")


def _positions(shape: Shape, offset: int, strides: Shape) -> Any:
    return sum((axis * stride for axis, stride in zip(np.indices(shape, sparse=True), strides, strict=True)), offset)


def _as_view(source: int, positions: Floats) -> graph.View | None:
    if not positions.ndim or not positions.size:
        return None
    offset = int(positions.flat[0])
    seconds = (
        tuple(int(at == axis and size > 1) for at, size in enumerate(positions.shape)) for axis in range(positions.ndim)
    )
    strides = tuple(int(positions[second]) - offset for second in seconds)
    if min(strides) < 0 or not np.array_equal(_positions(positions.shape, offset, strides), positions):
        return None
    return graph.View((source,), Tensor(positions.shape), offset, strides)
