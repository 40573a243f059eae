"""Writing and reading ``.cmod`` files. The reader trusts no length or offset, and checks no CRC: see ``integrity``."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from vpumodel import graph, runlength
from vpumodel.errors import ModelError
from vpumodel.graph import Model, Operator, Tensor
from vpumodel.header import HEADER_SIZE, pack_model, read_header
from vpumodel.validate import MAX_OPERATORS, validate

__all__ = ["MAX_FILE_SIZE", "pack", "unpack"]

MAX_FILE_SIZE = 1 << 28

_T = TypeVar("_T")
_DIRECTORY = struct.Struct("<6I4f4B2H")
_RECORD = struct.Struct("<BBBH")
_WEIGHT_ALIGNMENT = 64
_MAX_CALIBRATION_WORDS = 1 << 21
_RESIZES = ("stretch", "letterbox")
_ORDERS = ("rgb", "bgr")

# An operator's type is its place here, and its parameters follow the order of its fields. Both are the format.
_TYPES: tuple[type[Operator], ...] = (
    *(graph.Conv, graph.Lookup, graph.Add, graph.Concat, graph.Select, graph.MaxPool, graph.AveragePool),
    *(graph.Dequantize, graph.Constant, graph.View, graph.Join, graph.Unary, graph.Binary, graph.Softmax),
)
_IN_WEIGHTS = {"weights": "i1", "table": "i1", "values": "<f4", "channels": "<i4", "rows": "<i4", "columns": "<i4"}
_IN_CALIBRATION = ("bias", "multiplier")
_PAIRS = ("stride", "padding", "dilation", "kernel", "multipliers")
_CHOICES = {
    "function": get_args(graph.Function),
    "arithmetic": get_args(graph.Arithmetic),
    "count_padding": (False, True),
}


class _Directory(NamedTuple):
    weights_offset: int
    operators: int
    parameter_words: int
    calibration_words: int
    calibration_bytes: int
    label_bytes: int
    mean: float
    std: float
    score_threshold: float
    iou_threshold: float
    resize: int
    order: int
    fill: int
    head: int
    first_output: int
    second_output: int


def pack(model: Model) -> bytes:
    """The model as a file, with all its CRCs right. Scales and thresholds are rounded to float32."""
    validate(model)
    writer = _Writer()
    writer.quantisation(model.input)
    for operator in model.operators:
        writer.operator(operator)
    # Bytes of the same significance lie together, which turns small numbers into runs of zeros.
    calibration = runlength.compress(np.array(writer.calibration, "<i4").view(np.uint8).reshape(-1, 4).T.tobytes())
    labels = "\n".join(model.labels).encode()
    sections = np.array(writer.parameters, "<i4").tobytes() + writer.records + calibration + labels
    sections += bytes(-(HEADER_SIZE + _DIRECTORY.size + len(sections)) % _WEIGHT_ALIGNMENT)
    weights_offset = HEADER_SIZE + _DIRECTORY.size + len(sections)
    if weights_offset + len(writer.weights) > MAX_FILE_SIZE or len(writer.calibration) > _MAX_CALIBRATION_WORDS:
        raise ModelError(f"the model is too large for a .cmod file, whose limit is {MAX_FILE_SIZE:,} bytes")
    head, preprocessing = model.head, model.preprocessing
    directory = _DIRECTORY.pack(
        *(weights_offset, len(model.operators), len(writer.parameters), len(writer.calibration)),
        *(len(calibration), len(labels), preprocessing.mean, preprocessing.std),
        *(head.score_threshold, head.iou_threshold, _RESIZES.index(preprocessing.resize)),
        *(_ORDERS.index(preprocessing.order), preprocessing.fill, get_args(graph.HeadKind).index(head.kind)),
        *(*head.inputs, 0)[:2],
    )
    return pack_model(
        height=model.height,
        width=model.width,
        max_boxes=model.max_boxes,
        body=directory + sections,
        weights=bytes(writer.weights),
    )


def unpack(data: bytes | bytearray | memoryview) -> Model:
    """Read the model that ``data`` starts with. It either runs within its bounds or raises ``ModelError``."""
    header = read_header(data)
    if header.length > MAX_FILE_SIZE:
        raise ModelError(f"the model claims {header.length:,} bytes, and the limit is {MAX_FILE_SIZE:,}")
    if len(data) < header.length:
        raise ModelError(f"the model is truncated: it has {len(data):,} of its {header.length:,} bytes")
    if header.length < HEADER_SIZE + _DIRECTORY.size:
        raise ModelError("the model is only a header, with no network")
    data = bytes(data[: header.length])
    directory = _Directory(*_DIRECTORY.unpack_from(data, HEADER_SIZE))
    parameters, records, calibration, labels = _sections(data, directory)
    planes = np.frombuffer(runlength.expand(calibration, 4 * directory.calibration_words), np.uint8).reshape(4, -1)
    reader = _Reader(parameters, planes.T.tobytes(), memoryview(data)[directory.weights_offset :])
    source = reader.quantised((header.channels, header.height, header.width))
    operators = [reader.operator(*record) for record in _RECORD.iter_unpack(records)]
    layers = tuple(operator for operator in operators if isinstance(operator, graph.Layer))
    tail = tuple(operator for operator in operators[len(layers) :] if isinstance(operator, graph.Step))
    if len(layers) + len(tail) != len(operators):
        raise ModelError("the model has an int8 layer in its float tail")
    try:
        names = tuple(labels.decode().split("\n")) if labels else ()
    except UnicodeDecodeError:
        raise ModelError("the model's labels are not UTF-8") from None
    outputs = tuple(number for number in (directory.first_output, directory.second_output) if number)
    kind = _choose(get_args(graph.HeadKind), directory.head, "head")
    resize: Any = _choose(_RESIZES, directory.resize, "way to resize")
    order: Any = _choose(_ORDERS, directory.order, "channel order")
    head = graph.Head(kind, outputs, directory.score_threshold, directory.iou_threshold)
    preprocessing = graph.Preprocessing(resize, order, directory.mean, directory.std, directory.fill)
    model = Model(source, layers, tail, head, preprocessing, names, header.max_boxes)
    validate(model)
    return model


def wants_letterbox(data: bytes) -> bool:
    """Read this one fact, which a frame needs even when the rest of the model is damaged."""
    directory = _Directory(*_DIRECTORY.unpack_from(data[HEADER_SIZE:][: _DIRECTORY.size].ljust(_DIRECTORY.size, b"\0")))
    return directory.resize == _RESIZES.index("letterbox")


def _sections(data: bytes, directory: _Directory) -> list[bytes]:
    if directory.operators > MAX_OPERATORS or directory.calibration_words > _MAX_CALIBRATION_WORDS:
        raise ModelError("the model claims more operators or channels than the limit")
    sizes = (4 * directory.parameter_words, _RECORD.size * directory.operators)
    sections, at = [], HEADER_SIZE + _DIRECTORY.size
    for size in (*sizes, directory.calibration_bytes, directory.label_bytes):
        sections.append(data[at : at + size])
        at += size
    if not at <= directory.weights_offset <= len(data):
        raise ModelError("the model's sections do not fit its length")
    return sections


def _choose(choices: Sequence[_T], code: int, kind: str) -> _T:
    if not 0 <= code < len(choices):
        raise ModelError(f"the model has an unknown {kind}, {code}")
    return choices[code]


class _Writer:
    def __init__(self) -> None:
        self.records = bytearray()
        self.parameters: list[int] = []
        self.calibration: list[int] = []
        self.weights = bytearray()

    def quantisation(self, tensor: Tensor) -> None:
        self.calibration += [int(np.float32(tensor.scale).view(np.int32)), tensor.zero_point]

    def operator(self, operator: Operator) -> None:
        words = self.parameters
        if len(words) > 0xFFFF:
            raise ModelError("the model's operators have more parameters than a .cmod file can hold")
        self.records += _RECORD.pack(_TYPES.index(type(operator)), len(operator.inputs), 1, len(words))
        words += [*operator.inputs, len(operator.output.shape), *operator.output.shape]
        if isinstance(operator, graph.Layer):
            self.quantisation(operator.output)
        for name in (field.name for field in fields(operator)[2:]):
            value = getattr(operator, name)
            if name in _IN_WEIGHTS:
                words += [len(self.weights), value.ndim, *value.shape]
                self.weights += value.astype(_IN_WEIGHTS[name]).tobytes()
                self.weights += bytes(-len(self.weights) % 4)
            elif name in _IN_CALIBRATION:
                self.calibration += value.tolist()
            elif name in _CHOICES:
                words.append(_CHOICES[name].index(value))
            else:
                words += value if isinstance(value, tuple) else [value]


class _Words:
    def __init__(self, data: bytes, section: str) -> None:
        self._words, self._section = np.frombuffer(data, "<i4"), section
        self.at = 0

    def array(self, count: int) -> NDArray[np.int32]:
        if count < 0 or self.at + count > len(self._words):
            raise ModelError(f"an operator reads past the model's {self._section}")
        self.at += count
        return self._words[self.at - count : self.at]

    def take(self, count: int) -> tuple[int, ...]:
        return tuple(self.array(count).tolist())

    def shape(self) -> tuple[int, ...]:
        (rank,) = self.take(1)
        if not 1 <= rank <= 6 or min(shape := self.take(rank)) < 1:
            raise ModelError("the model has an impossible shape")
        return shape


class _Reader:
    def __init__(self, parameters: bytes, calibration: bytes, weights: memoryview) -> None:
        self._parameters = _Words(parameters, "parameters")
        self._calibration = _Words(calibration, "calibration table")
        self._weights, self._weights_used = weights, 0

    def quantised(self, shape: tuple[int, ...]) -> Tensor:
        scale, zero_point = struct.unpack("<fi", self._calibration.array(2).tobytes())
        return Tensor(shape, scale, zero_point)

    def operator(self, code: int, input_count: int, output_count: int, offset: int) -> Operator:
        kind = _choose(_TYPES, code, "operator")
        if output_count != 1:
            raise ModelError(f"an operator of the model has {output_count} outputs, not 1")
        self._parameters.at = offset
        inputs, shape = self._parameters.take(input_count), self._parameters.shape()
        output = self.quantised(shape) if issubclass(kind, graph.Layer) else Tensor(shape)
        return kind(inputs, output, *(self._field(field.name, shape) for field in fields(kind)[2:]))

    def _field(self, name: str, output: tuple[int, ...]) -> object:
        words = self._parameters
        if name in _IN_WEIGHTS:
            (offset,), shape, dtype = words.take(1), words.shape(), np.dtype(_IN_WEIGHTS[name])
            end = offset + math.prod(shape) * dtype.itemsize
            # Arrays never share bytes, so a small file cannot ask for much memory.
            if offset < self._weights_used or end > len(self._weights):
                raise ModelError("an operator's data lie outside the model's weights, or overlap another's")
            self._weights_used = end
            return np.frombuffer(self._weights[offset:end], dtype).reshape(shape)
        if name in _IN_CALIBRATION:
            return self._calibration.array(output[0])
        if name in _CHOICES:
            return _choose(_CHOICES[name], words.take(1)[0], name)
        if name in _PAIRS or name == "strides":
            return words.take(2 if name in _PAIRS else len(output))
        return words.take(1)[0]
