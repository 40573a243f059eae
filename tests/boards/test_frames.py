import io

import numpy as np
import pytest
from PIL import Image

from vpumodel.frames import PictureError, fit_picture, nv12_to_rgb, open_picture, resize_frame, rgb_to_nv12


def read_picture(stream, **size):
    return fit_picture(open_picture(stream), **size)[0]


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
        ("RGBA", (0, 0, 0, 127), "PNG"),
        ("LA", (0, 127), "PNG"),
        ("I;16B", 0x8080, "TIFF"),
        ("F", 0.501, "TIFF"),
        ("P", (128, 128, 128), "GIF"),
        ("CMYK", (0, 0, 0, 127), "JPEG"),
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


def test_colours_survive_the_way_to_nv12_and_back():
    rgb = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    assert np.abs(nv12_to_rgb(rgb_to_nv12(rgb), 60, 40) - rgb.astype(int)).max() <= 3


def test_a_frame_of_the_wrong_length_is_refused():
    with pytest.raises(PictureError, match="5 bytes are not a 2 x 2"):
        nv12_to_rgb(bytes(5), 2, 2)


def test_a_letterbox_keeps_the_shape_and_points_find_their_way_back():
    rgb, fit = fit_picture(Image.new("RGB", (101, 37)), width=8, height=8, letterbox=True)
    assert rgb[:, 0, 0].tolist() == [114, 114, 0, 0, 0, 114, 114, 114]
    assert [fit.to_picture(4, 3.5), fit.to_picture(-1, 8)] == [(50.5, 18.5), (0, 37)]


def test_a_sliver_of_a_picture_keeps_one_row():
    assert fit_picture(Image.new("RGB", (5000, 1)), width=8, height=8, letterbox=True)[1].height == 1


def test_a_frame_is_resized_with_its_colours_in_place():
    rgb = np.zeros((4, 8, 3), np.uint8)
    rgb[:, 4:, 2] = 255
    assert resize_frame(rgb_to_nv12(rgb), (8, 4), (4, 2)) == rgb_to_nv12(rgb[::2, ::2])
