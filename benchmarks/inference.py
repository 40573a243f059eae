"""The int8 executor against ONNX Runtime's signed int8, on one thread, and the cost of converting."""

from __future__ import annotations

import logging
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from threadpoolctl import threadpool_limits

from benchmarks.comparison import Comparison, best_of, outside_data, run_command, seconds_of
from vpuemu.pictures import read_picture
from vpuemu.toolchain import onnx_file
from vpumodel import cmod
from vpumodel.executor import Executor, input_tensor
from vpumodel.frames import frame_for

_MODELS = {"FastestDet": ("fastestdet", 3), "yolov5n": ("yolov5", 2)}


def measure() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for name, (head, target) in _MODELS.items():
            yield from _compare(name, head, target, Path(folder))


def _compare(name: str, head: str, target: float, folder: Path) -> Iterator[Comparison]:
    source, photos = outside_data(f"detectors/models/{name}.onnx"), outside_data("detectors/photos")
    arguments = ("model", "convert", source, "-o", folder / "m.cmod", "--head", head, "--calibrate", photos)
    converting = run_command(sys.executable, "-m", "vpuemu", *arguments)
    yield Comparison(f"converting {name}, against a minute", converting.seconds, 60, "s", at_most=1)
    yield Comparison(f"converting {name}, against 2 GB", converting.peak_megabytes, 2000, "MB", at_most=1)

    packed = (folder / "m.cmod").read_bytes()
    executor, (frame, _) = (
        Executor(model := cmod.unpack(packed)),
        frame_for(packed, read_picture(photos / "coffee.png")),
    )
    pixels = input_tensor(frame, width=model.width, height=model.height, order=model.preprocessing.order)
    session, feed = _quantised_session(source, (pixels[None].astype(np.float32) + 128) / 255, folder)
    ours, theirs = best_of(
        15, lambda: seconds_of(lambda: executor.run(frame)), lambda: seconds_of(lambda: session.run(None, feed))
    )
    yield Comparison(f"ONNX Runtime, {name}", ours * 1e3, theirs * 1e3, "ms a frame", at_most=target)


def _quantised_session(source: Path, picture: Any, folder: Path) -> tuple[Any, dict[str, Any]]:
    model = onnx_file.load_onnx(source)
    onnx_file.widen_to_float32(model)
    onnx.save(model := onnx_file.fold(model), folder / "float.onnx")
    feed = {model.graph.input[0].name: picture}
    feeds = iter([feed])
    reader = type("Reader", (), {"get_next": lambda self: next(feeds, None)})()
    logging.disable(logging.WARNING)
    int8 = quantization.QuantType.QInt8
    quantization.quantize_static(
        folder / "float.onnx",
        folder / "int8.onnx",
        reader,
        quantization.QuantFormat.QOperator,
        per_channel=True,
        activation_type=int8,
        weight_type=int8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "int8.onnx", options), feed
