"""One picture through the whole path: frame, driver, registers, DMA, network and NMS."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from PIL.Image import Image

from vpudriver import Box, Event, Layout, Runtime, VpuService
from vpuemu.boards.board import Board
from vpuemu.errors import InputError
from vpuemu.userfiles import StrPath, read_input
from vpumodel import builtin, cmod, protected
from vpumodel.errors import ModelError
from vpumodel.frames import Fit, fit_picture, frame_for, rgb_to_nv12
from vpumodel.nms import suppress
from vpumodel.protected import Description

# Clear of the largest model and frame.
_LAYOUT = Layout(input=0x8600_0000, output=0x8500_0000)


class Detection(NamedTuple):
    class_id: int
    label: str | None
    score: float
    box: tuple[float, ...]


def require_model(path: StrPath | None) -> bytes:
    """A model with a wrong CRC is the driver's to find, but one that cannot be read is a bad input."""
    if path is None:
        return builtin.model_bytes()
    data = read_input(path, limit=cmod.MAX_FILE_SIZE)
    try:
        protected.check_encrypted(data) if protected.is_encrypted(data) else cmod.unpack(data)
    except ModelError as error:
        raise InputError(f"{path}: {error}; make a .cmod with 'vpuemu model convert', or copy it again") from None
    return data


def detect(
    board: Board, model: bytes, picture: Image, on_event: Callable[[Event, str], object]
) -> tuple[str, list[Detection]]:
    """Return ``vpu`` or ``cpu``, and the detections."""
    if "vpu" not in board.machine.devices:
        raise InputError(f"the board {board.spec.name} has no VPU to run a .cmod on")
    flush_bit = 24 if board.machine.settings["flush_bit"] == "24" else 28
    if protected.is_encrypted(model):
        with board.devmem() as memory, Runtime(memory, flush_bit=flush_bit).load(model) as context:
            known = context.description
            rgb, fit = fit_picture(picture, width=known.width, height=known.height, letterbox=known.letterbox)
            return "vpu", to_detections(context.infer(rgb_to_nv12(rgb)), known, (known.width, known.height), fit)
    frame, fit = frame_for(model, picture)
    network = cmod.unpack(model)
    with (
        board.devmem() as memory,
        VpuService(memory, layout=_LAYOUT, on_event=on_event, flush_bit=flush_bit) as service,
    ):
        boxes = service.detect(frame)
        return service.mode, to_detections(
            boxes, Description.of(service.model_in_use()), (network.width, network.height), fit
        )


def to_detections(boxes: Iterable[Box], model: Description, frame_size: tuple[int, int], fit: Fit) -> list[Detection]:
    detections = []
    for box in suppress(boxes, width=frame_size[0], height=frame_size[1], iou=model.iou_threshold):
        corners = (*fit.to_picture(box.x1, box.y1), *fit.to_picture(box.x2, box.y2))
        label = model.labels[box.class_id] if 0 <= box.class_id < len(model.labels) else None
        detections.append(Detection(box.class_id, label, round(box.score, 4), tuple(round(at, 1) for at in corners)))
    return detections
