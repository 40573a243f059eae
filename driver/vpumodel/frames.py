"""Pictures as the NV12 frames that the VPU reads: BT.601, limited range, with no padding between rows."""

from __future__ import annotations

import warnings
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

__all__ = ["PictureError", "read_picture", "rgb_to_nv12"]

_RGB_TO_YUV = np.array([[66, 129, 25], [-38, -74, 112], [112, -94, -18]], dtype=np.int32)


class PictureError(ValueError):
    """A file is not a picture that can be read."""


def rgb_to_nv12(rgb: NDArray[np.uint8]) -> bytes:
    """Convert an array of height x width x 3, with an even height and width."""
    height, width, _ = rgb.shape
    if height % 2 or width % 2:
        raise PictureError(f"an NV12 frame needs an even width and height, not {width} x {height}")
    yuv = rgb.astype(np.int32) @ _RGB_TO_YUV.T
    luma = ((yuv[..., 0] + 128) >> 8) + 16
    chroma_sums = yuv[..., 1:].reshape(height // 2, 2, width // 2, 2, 2).sum(axis=(1, 3))
    chroma = ((chroma_sums + 512) >> 10) + 128
    return bytes(luma.astype(np.uint8).tobytes() + chroma.astype(np.uint8).tobytes())


def read_picture(stream: BinaryIO, *, width: int, height: int) -> NDArray[np.uint8]:
    """Decode a picture, turn it upright and stretch it to the given size, as RGB. This alone needs Pillow."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            picture = ImageOps.exif_transpose(Image.open(stream))
        if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
            picture = Image.fromarray((np.asarray(picture).clip(0, 0xFFFF) >> 8).astype(np.uint8))
        return np.asarray(picture.convert("RGB").resize((width, height), Image.Resampling.BILINEAR))
    except UnidentifiedImageError:
        raise PictureError("it is not a picture in a known format, such as JPEG or PNG") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise PictureError(f"the picture cannot be decoded: {error}") from None
