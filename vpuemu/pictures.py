"""The user's pictures: reading them, finding them in a folder, and drawing boxes on them."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from vpuemu.errors import InputError
from vpuemu.userfiles import StrPath, open_input
from vpumodel.frames import PictureError, open_picture

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
_COLOURS = ("#ffd60a", "#ff66c4", "#4dd8e6", "#ff9f43", "#b6f09c", "#c8a2ff")


def read_picture(path: StrPath) -> Image.Image:
    with open_input(path) as stream:
        try:
            return open_picture(stream)
        except PictureError as error:
            raise InputError(f"cannot use {path}: {error}") from None


def pictures_in(folder: StrPath) -> list[Path]:
    """The pictures in a folder and below it, apart from hidden files."""
    remedy = "give a folder with a few pictures like those that the model will see"
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder: {remedy}")
    found = (path for path in Path(folder).rglob("[!.]*") if path.suffix.casefold() in _SUFFIXES and path.is_file())
    if not (pictures := sorted(found)):
        raise InputError(f"the folder {folder} has no picture, such as a JPEG or PNG: {remedy}")
    return pictures


def picture_format(path: StrPath) -> str:
    """The format that a file's name asks for."""
    suffix = Path(path).suffix.casefold()
    if str(path) != "-" and suffix not in _SUFFIXES:
        raise InputError(f"cannot tell a picture format from the name {path}: end it with .png or .jpg")
    return Image.registered_extensions()[suffix or ".png"]


def encode_picture(picture: Image.Image, kind: str) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, kind)
    return stream.getvalue()


def draw_boxes(picture: Image.Image, boxes: Iterable[tuple[Sequence[float], int, str]]) -> Image.Image:
    """Return a copy with each box, given as its corners, its class and a caption."""
    drawn = picture.copy()
    pen, weight = ImageDraw.Draw(drawn), max(2, max(picture.size) // 300)
    font = ImageFont.load_default(6 * weight)
    for (x1, y1, x2, y2), class_id, caption in boxes:
        colour, (left, right), (top, bottom) = _COLOURS[class_id % len(_COLOURS)], sorted((x1, x2)), sorted((y1, y2))
        pen.rectangle((left, top, right, bottom), outline=colour, width=weight)
        corner = (left + weight, max(top - 8 * weight, 0))
        end = pen.textbbox(corner, caption, font)[2]
        pen.rectangle((left, corner[1], end + weight, corner[1] + 8 * weight), colour)
        pen.text(corner, caption, "black", font)
    return drawn
