"""A pruned ONNX graph, and ONNX Runtime as the judge of what each of its nodes means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from vpuemu.errors import InputError

Floats = NDArray[np.float32]

MOVES = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Split", "Slice", "Gather", "Identity"})
"""Operators that only choose and rearrange values."""

_EXACT_POSITIONS = 1 << 24


class FloatGraph:
    """``observe`` runs the graph on a picture, and so learns each value's shape and range."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self.nodes: list[NodeProto] = list(model.graph.node)
        self.input: str = model.graph.input[0].name
        self.outputs: list[str] = [value.name for value in model.graph.output]
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.opset: int = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        self.readers = Counter([name for node in self.nodes for name in node.input] + self.outputs)
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.ranges: dict[str, tuple[float, float]] = {}
        self._values = [name for node in self.nodes for name in node.output if name]
        self._session = self._start(self.nodes, [self.input], self._values)

    def observe(self, picture: Floats) -> dict[str, Floats]:
        """Return the graph's outputs."""
        values = dict(zip(self._values, self._session.run(None, {self.input: picture}), strict=True))
        for name, value in (*values.items(), (self.input, picture)):
            low, high = self.ranges.get(name, (0.0, 0.0))
            self.ranges[name] = float(value.min(initial=low)), float(value.max(initial=high))
            self.shapes[name] = value.shape
        return {name: values[name] for name in self.outputs}

    def variables(self, node: NodeProto) -> list[str]:
        return [name for name in node.input if name and name not in self.constants]

    def evaluate(self, node: NodeProto, inputs: Mapping[str, Floats]) -> list[Floats]:
        """Run one node on other inputs. This spares us the differences between opsets."""
        outputs: list[Floats] = self._start([node], inputs, node.output).run(None, dict(inputs))
        return outputs

    def positions(self, name: str) -> Floats:
        """A value's own flat positions, from 1. A node that moves them shows where it takes each output from."""
        size = int(np.prod(self.shapes[name]))
        if size >= _EXACT_POSITIONS:
            raise InputError(f"the tensor {name} has {size:,} values, too many to rearrange: use a smaller input")
        return np.arange(1, size + 1, dtype=np.float32).reshape(self.shapes[name])

    def _start(self, nodes: Sequence[NodeProto], inputs: Iterable[str], outputs: Iterable[str]) -> Any:
        used = {name for node in nodes for name in node.input}
        graph = helper.make_graph(
            nodes,
            "part",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in inputs],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [tensor for tensor in self._model.graph.initializer if tensor.name in used],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=7)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads, options.enable_cpu_mem_arena = 4, 1, False
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class Unsupported(Exception):
    """A node is of a known kind, but in a form that no operator of a ``.cmod`` has. The text completes its name."""
