"""Reads an ONNX file, and brings it to the plain form that the converter expects: float32, static and pruned."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterable, MutableSequence

import numpy as np
import onnx
import onnxslim
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, ValueInfoProto, numpy_helper

from vpuemu.errors import InputError
from vpuemu.userfiles import StrPath, open_input
from vpumodel.validate import MAX_SIDE


def load_onnx(path: StrPath) -> ModelProto:
    remedy = "export or download it again"
    with open_input(path) as stream:
        try:
            model = onnx.load(stream, format="protobuf")
        except DecodeError:
            raise InputError(f"{path} is not an ONNX model, or is truncated or damaged: {remedy}") from None
        except (onnx.checker.ValidationError, ValueError) as error:
            raise InputError(f"the weights of {path} cannot be read ({first_line(error)}): {remedy}") from None
    if not model.graph.node or not model.opset_import:
        raise InputError(f"{path} holds no whole ONNX graph: {remedy}")
    return model


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


def shape_of(value: ValueInfoProto) -> tuple[int, ...]:
    """A dimension that is not fixed is 0."""
    return tuple(max(dimension.dim_value, 0) for dimension in value.type.tensor_type.shape.dim)


def weight_bytes(model: ModelProto) -> int:
    return sum(numpy_helper.to_array(tensor).nbytes for tensor in _stored_tensors(model))


def _stored_tensors(model: ModelProto) -> Iterable[TensorProto]:
    attributes = (attribute for node in model.graph.node for attribute in node.attribute)
    return (*model.graph.initializer, *(attribute.t for attribute in attributes if attribute.HasField("t")))


def widen_to_float32(model: ModelProto) -> None:
    """Casts to float16 then do nothing, so pruning removes them."""
    graph = model.graph
    for tensor in _stored_tensors(model):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for attribute in (attribute for node in graph.node if node.op_type == "Cast" for attribute in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    del graph.value_info[:]


def fix_input(model: ModelProto, size: tuple[int, int] | None) -> None:
    """Leave one input, of a fixed shape. ``size`` is the width and height for a model that leaves them open."""
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    _keep(graph.input, {value.name for value in graph.input} - stored)
    model.ir_version = max(model.ir_version, 4)  # the first in which an initializer need not be an input
    if len(graph.input) != 1:
        names = ", ".join(value.name for value in graph.input)
        raise InputError(f"the model has {len(graph.input)} inputs ({names}): export it with the picture alone")
    picture = graph.input[0]
    dimensions, shape = picture.type.tensor_type.shape.dim, shape_of(picture)
    shown = " x ".join(str(fixed or each.dim_param or "?") for each, fixed in zip(dimensions, shape, strict=True))
    is_picture = len(shape) == 4 and shape[0] <= 1 and shape[1] in (0, 3)
    if not is_picture or picture.type.tensor_type.elem_type != TensorProto.FLOAT:
        raise InputError(f"the input's shape is {shown or 'unknown'}: export it as floats, 1 x 3 x height x width")
    if size is None and not all(shape):
        raise InputError(f"the input's shape, {shown}, is dynamic: give --size WIDTHxHEIGHT, or export a fixed shape")
    width, height = size or (shape[3], shape[2])
    if shape[2] not in (0, height) or shape[3] not in (0, width):
        raise InputError(f"the input's shape is fixed at {shown}: leave out --size, or export it again")
    if width % 2 or height % 2 or max(width, height) > MAX_SIDE:
        raise InputError(f"a frame cannot be {width} x {height}: use an even width and height of at most {MAX_SIDE}")
    for dimension, value in zip(dimensions, (1, 3, height, width), strict=True):
        dimension.dim_value = value
    if not all(shape):
        for output in graph.output:
            output.type.tensor_type.ClearField("shape")


def keep_outputs(model: ModelProto, names: Iterable[str]) -> None:
    _keep(model.graph.output, set(names))


def _keep(values: MutableSequence[ValueInfoProto], names: set[str]) -> None:
    for value in [each for each in values if each.name not in names]:
        values.remove(value)


def prune(model: ModelProto) -> ModelProto:
    """Compute what is constant, and drop what no output needs."""
    return _slim(model, ["graph_fusion"])


def fold(model: ModelProto) -> ModelProto:
    """Merge BatchNorm, scaling and padding into the convolutions beside them."""
    return _slim(model, [])


def _slim(model: ModelProto, skipped: list[str]) -> ModelProto:
    with contextlib.redirect_stdout(io.StringIO()):
        slimmed: ModelProto = onnxslim.slim(model, skip_optimizations=skipped)
    return slimmed
