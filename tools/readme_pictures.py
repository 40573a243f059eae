"""Draws the README's pair of pictures from real jobs: ``python -m tools.readme_pictures``."""

from __future__ import annotations

from pathlib import Path

from PIL import Image

from vpudriver import Vpu
from vpuemu import Board
from vpuemu.pictures import draw_boxes
from vpumodel.builtin import SIDE, frame_bytes
from vpumodel.frames import nv12_to_rgb
from vpumodel.nms import suppress

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "pictures"

if __name__ == "__main__":
    picture = Image.fromarray(nv12_to_rgb(frame_bytes(), SIDE, SIDE))
    # The driver sets bit 28, which does not flush on this board.
    with Board(settings={"flush_bit": 24}) as board:
        vpu = Vpu(board.devmem())
        vpu.power_up()
        for name in ("first-frame", "second-frame"):
            kept = suppress(vpu.infer(), width=SIDE, height=SIDE)
            draw_boxes(picture, [(box[:4], box.class_id, f"{box.score:.2f}") for box in kept]).save(
                FOLDER / f"{name}.png"
            )
