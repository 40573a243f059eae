import json
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

from vpumodel.builtin import model_bytes


@pytest.fixture
def photo(cli):
    """A blue rectangle at 100, 60 to 301, 200 of an odd-sized picture, saved on its side."""
    picture, exif = Image.new("RGB", (641, 333), "grey"), Image.Exif()
    ImageDraw.Draw(picture).rectangle((100, 60, 300, 199), "blue")
    exif[0x0112] = 6
    picture.transpose(Image.ROTATE_90).save("photo.jpg", exif=exif)
    return "photo.jpg"


@pytest.mark.parametrize(
    ("options", "mode"), [((), "vpu"), (("--fault", "hang"), "vpu"), (("--fault", "corrupt-model"), "cpu")]
)
def test_boxes_are_in_pixels_of_the_upright_picture(cli, photo, options, mode):
    finished = cli("infer", photo, "--json", "out.json", "--draw", "out.png", *options)
    result = json.loads(Path("out.json").read_text())
    (detection,) = result["detections"]
    assert (finished.status, result["mode"], detection["class_id"], detection["label"]) == (0, mode, 2, "blue")
    assert detection["box"] == pytest.approx([100, 60, 301, 200], abs=16)
    assert ("MODEL_CORRUPTED" in finished.stderr) == (mode == "cpu")
    with Image.open("out.png") as drawn:
        assert drawn.size == (641, 333)
        assert drawn.getpixel((round(detection["box"][0]) + 1, 150)) == (0x4D, 0xD8, 0xE6)


def test_a_driver_that_gives_up_fails_and_writes_nothing(cli, photo):
    finished = cli("infer", photo, "--fault", "error@all", "--json", "out.json")
    assert (finished.status, Path("out.json").exists()) == (3, False)
    assert "gave up" in finished.stderr


def test_bad_input_is_refused(cli, photo):
    Path("short.cmod").write_bytes(model_bytes()[:-1])
    cli("infer", photo, "--model", "short.cmod").assert_refused("truncated", "again")
    cli("infer", "short.cmod").assert_refused("not a picture")
    cli("infer", photo, "--draw", photo).assert_refused("overwrite")
    cli("infer", photo, "--draw", "out.txt").assert_refused(".png")


def test_info_and_verify(cli):
    assert json.loads(cli("model", "info", "builtin", "--json").stdout)["labels"] == ["red", "green", "blue"]
    Path("m.cmod").write_bytes(model_bytes())
    assert cli("model", "verify", "m.cmod").status == 0
    Path("m.cmod").write_bytes(model_bytes()[:-1] + b"x")
    cli("model", "verify", "m.cmod").assert_refused("full CRC", "again")
