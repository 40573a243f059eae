"""Pictures as the NV12 frames that the VPU reads: BT.601, limited range, with no padding between rows."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vpumodel.cmod import wants_letterbox
from vpumodel.header import read_header

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = [
    "Fit",
    "PictureError",
    "fit_picture",
    "frame_for",
    "nv12_to_rgb",
    "open_picture",
    "resize_frame",
    "rgb_to_nv12",
]

_RGB_TO_YUV = np.array([[66, 129, 25], [-38, -74, 112], [112, -94, -18]], dtype=np.float32)
_LETTERBOX_GREY = 114


class PictureError(ValueError):
    """A file is not a picture that can be read."""


class Fit(NamedTuple):
    """Where a picture lies in a frame, in the frame's pixels, and the size that it had before."""

    left: int
    top: int
    width: int
    height: int
    picture_width: int
    picture_height: int

    def to_picture(self, x: float, y: float) -> tuple[float, float]:
        """Take a point of the frame back to the picture, clipped to it."""
        across, down = (x - self.left) / self.width, (y - self.top) / self.height
        return min(1.0, max(0.0, across)) * self.picture_width, min(1.0, max(0.0, down)) * self.picture_height


def rgb_to_nv12(rgb: NDArray[np.uint8]) -> bytes:
    """Convert an array of height x width x 3, with an even height and width."""
    height, width, _ = rgb.shape
    if height % 2 or width % 2:
        raise PictureError(f"an NV12 frame needs an even width and height, not {width} x {height}")
    # Every sum is a whole number below 2^24, so float32 is exact.
    pixels = rgb.astype(np.float32)
    luma = ((pixels @ _RGB_TO_YUV[0]).astype(np.int32) + 128 >> 8) + 16
    blocks = pixels[::2, ::2] + pixels[::2, 1::2] + pixels[1::2, ::2] + pixels[1::2, 1::2]
    chroma = ((blocks @ _RGB_TO_YUV[1:].T).astype(np.int32) + 512 >> 10) + 128
    return bytes(luma.astype(np.uint8).tobytes() + chroma.astype(np.uint8).tobytes())


def nv12_to_rgb(frame: bytes, width: int, height: int) -> NDArray[np.uint8]:
    """Convert a frame to an array of height x width x 3."""
    if width <= 0 or height <= 0 or width % 2 or height % 2 or len(frame) != width * height * 3 // 2:
        raise PictureError(f"{len(frame)} bytes are not a {width} x {height} NV12 frame")
    samples = np.frombuffer(frame, np.uint8).astype(np.int32)
    luma = (samples[: width * height].reshape(height // 2, 2, width) - 16) * 298 + 128
    chroma = samples[width * height :].reshape(height // 2, 1, width // 2, 2) - 128
    u, v = chroma[..., 0], chroma[..., 1]
    rgb = np.empty((height // 2, 2, width, 3), np.uint8)
    for channel, tint in enumerate((409 * v, -100 * u - 208 * v, 516 * u)):
        rgb[..., channel] = (luma + tint.repeat(2, axis=-1) >> 8).clip(0, 255)
    return rgb.reshape(height, width, 3)


def open_picture(stream: BinaryIO) -> Image:
    """Decode a picture as a viewer shows it: upright, in 8-bit RGB, and white where transparent. Needs Pillow."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about a large picture or damaged metadata, neither of which matters
            picture = ImageOps.exif_transpose(Image.open(stream))
            # Pillow would clip these instead of scaling them.
            if picture.mode.startswith("I"):
                picture = Image.fromarray((np.asarray(picture).clip(0, 0xFFFF) >> 8).astype(np.uint8))
            elif picture.mode == "F":
                picture = Image.fromarray((np.asarray(picture).clip(0, 1) * 255).round().astype(np.uint8))
            if picture.has_transparency_data:
                picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
            return picture.convert("RGB")
    except UnidentifiedImageError:
        raise PictureError("it is not a picture in a known format, such as JPEG or PNG") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise PictureError(f"the picture cannot be decoded: {error}") from None


def fit_picture(picture: Image, *, width: int, height: int, letterbox: bool = False) -> tuple[NDArray[np.uint8], Fit]:
    """Stretch an RGB picture to a size or, with ``letterbox``, keep its shape and centre it on grey."""
    from PIL.Image import Resampling

    across, down = width, height
    if letterbox:
        scale = min(width / picture.width, height / picture.height)
        across, down = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    fit = Fit((width - across) // 2, (height - down) // 2, across, down, *picture.size)
    rgb = np.full((height, width, 3), _LETTERBOX_GREY, np.uint8)
    resized = np.asarray(picture.resize((across, down), Resampling.BILINEAR))
    rgb[fit.top : fit.top + down, fit.left : fit.left + across] = resized
    return rgb, fit


def frame_for(model: bytes, picture: Image) -> tuple[bytes, Fit]:
    """Fit an RGB picture to a ``.cmod`` as its pre-processing says. Only the model's header has to be whole."""
    header = read_header(model)
    rgb, fit = fit_picture(picture, width=header.width, height=header.height, letterbox=wants_letterbox(model))
    return rgb_to_nv12(rgb), fit


def resize_frame(frame: bytes, size: tuple[int, int], new_size: tuple[int, int]) -> bytes:
    """Stretch an NV12 frame from one width and height to another, by nearest neighbours."""
    (width, height), (new_width, new_height) = size, new_size
    samples = np.frombuffer(frame, np.uint8).reshape(-1, width)
    rows, columns = np.arange(new_height) * height // new_height, np.arange(new_width) * width // new_width
    chroma = samples[height:].reshape(height // 2, -1, 2)[np.ix_(rows[::2] // 2, columns[::2] // 2)]
    return bytes(samples[np.ix_(rows, columns)].tobytes() + chroma.tobytes())
