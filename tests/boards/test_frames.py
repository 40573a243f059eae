import io

import numpy as np
import pytest
from PIL import Image

from vpumodel.frames import PictureError, read_picture, rgb_to_nv12


def saved(picture, kind="PNG", **options):
    picture.save(stream := io.BytesIO(), kind, **options)
    return io.BytesIO(stream.getvalue())


def test_nv12_is_limited_range_luma_then_interleaved_chroma():
    white, black, blue = [255] * 3, [0] * 3, [0, 0, 255]
    rgb = np.array([[white, black, blue, blue], [black, white, blue, blue]], dtype=np.uint8)
    assert list(rgb_to_nv12(rgb)) == [235, 16, 41, 41, 16, 235, 41, 41, 128, 128, 240, 110]


@pytest.mark.parametrize(
    ("mode", "colour", "kind"),
    [
        ("L", 128, "PNG"),
        ("I;16", 0x8000, "PNG"),
        ("RGBA", (128, 128, 128, 255), "PNG"),
        ("CMYK", (0, 0, 0, 127), "TIFF"),
    ],
)
def test_every_mode_gives_the_same_grey(mode, colour, kind):
    rgb = read_picture(saved(Image.new(mode, (5, 3), colour), kind), width=4, height=2)
    assert rgb.tolist() == [[[128] * 3] * 4] * 2


def test_a_rotated_photograph_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = Image.fromarray(np.array([[255, 0], [255, 0]], dtype=np.uint8))
    assert read_picture(saved(picture, exif=exif), width=2, height=2)[..., 0].tolist() == [[255, 255], [0, 0]]


def test_a_truncated_picture_is_refused():
    data = saved(Image.linear_gradient("L"), "JPEG").getvalue()
    with pytest.raises(PictureError, match="truncated"):
        read_picture(io.BytesIO(data[: len(data) // 2]), width=2, height=2)
