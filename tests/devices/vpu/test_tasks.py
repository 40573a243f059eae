"""What jobs compute from memory: the network, and JPEG."""

import io

import numpy as np
import pytest
from PIL import Image

from tests.devices.vpu.bench import GO, INPUT, MODEL, OUTPUT
from vpumodel import integrity
from vpumodel.builtin import Shape, frame_bytes, model_bytes
from vpumodel.errors import ModelError
from vpumodel.frames import nv12_to_rgb
from vpumodel.header import pack_model


def test_boxes_come_from_the_frame_in_memory_and_drift_without_a_flush(vpu):
    vpu.machine.memory.load(INPUT, frame_bytes(shapes=[Shape(1, 100, 40, 160, 100)]))
    vpu.ready()
    for left in (100, 116, 132):
        vpu.run_job(GO)
        assert vpu.boxes()[0][:4] == (left, 40, left + 60, 100)
    assert set(vpu.rules()) == {"missing-fifo-flush"}


def test_a_wrong_input_address_gives_other_boxes(vpu):
    vpu.ready()
    vpu.run_job()
    right = vpu.boxes()
    vpu.write("DMA.SRC_ADDR", INPUT + 32)
    vpu.run_job()
    assert (vpu.rules(), vpu.boxes()[0][0]) == ([], right[0][0] - 32)


def test_a_model_that_the_guest_damaged_is_an_error_and_gives_wrong_boxes(vpu):
    vpu.ready()
    vpu.run_job()
    right = vpu.boxes()
    vpu.machine.memory.load(MODEL + int.from_bytes(model_bytes()[32:36], "little"), bytes(48))
    vpu.run_job()
    assert (vpu.only("corrupt-model").severity, vpu.read("INT.STATUS")) == ("error", 1)
    assert vpu.boxes() != right


@pytest.mark.parametrize(("how", "crc"), [("header", "header"), ("block", "sampled"), ("byte", "full")])
def test_damage_by_the_fault_is_found_by_its_crc_and_only_warns(make_bench, how, crc):
    vpu = make_bench(faults=f"corrupt-model={how}")
    with pytest.raises(ModelError, match=f"{crc} CRC"):
        integrity.verify(vpu.machine.memory.peek(MODEL, len(model_bytes())))
    vpu.ready()
    vpu.run_job()
    assert vpu.only("corrupt-model").severity == "warning"


def test_a_header_with_no_network_is_a_bad_model_before_it_is_an_overlap(vpu):
    vpu.machine.memory.load(MODEL, pack_model(height=64, width=64))
    vpu.ready(OUT_ADDR=INPUT)
    vpu.run_job()
    assert "only a header" in vpu.only("bad-model").message


def jpeg(size=(65, 48), kind="JPEG"):
    Image.new("RGB", size, (200, 40, 90)).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


def decode(vpu, data, **registers):
    vpu.machine.memory.load(INPUT, data)
    vpu.ready(**{"DST_ADDR": None, "TASK_CFG": None, "SRC_LEN": len(data), "OUT_LIMIT": 66 * 48 * 3 // 2} | registers)
    vpu.run_job()


def test_decoding_rounds_odd_sides_up_and_encoding_gives_the_picture_back(vpu):
    decode(vpu, jpeg())
    assert (vpu.read("DMA.IMG_SIZE.WIDTH"), vpu.read("DMA.IMG_SIZE.HEIGHT"), vpu.read("INT.STATUS")) == (66, 48, 1)
    rgb = nv12_to_rgb(vpu.machine.memory.peek(OUTPUT, vpu.read("DMA.OUT_LEN")), 66, 48)
    assert np.abs(rgb - np.array([200, 40, 90])).max() <= 3
    vpu.configure(SRC_ADDR=OUTPUT, OUT_ADDR=INPUT, TASK_CFG=1)
    vpu.run_job()
    encoded = Image.open(io.BytesIO(vpu.machine.memory.peek(INPUT, vpu.read("DMA.OUT_LEN"))))
    assert (encoded.format, encoded.size, vpu.rules()) == ("JPEG", (66, 48), [])
    assert encoded.getpixel((65, 47)) == pytest.approx((200, 40, 90), abs=5)


@pytest.mark.parametrize(
    ("data", "registers", "words"),
    [
        (jpeg(kind="PNG"), {}, "is not a JPEG"),
        (jpeg()[:-40], {}, "not a whole JPEG"),
        (jpeg(), {"SRC_LEN": 0}, "SRC_LEN is 0"),
        (jpeg(), {"OUT_LIMIT": 66 * 48 * 3 // 2 - 1}, "takes 4,752 bytes"),
        (jpeg(), {"OUT_LIMIT": None}, "OUT_LIMIT is 0"),
        (jpeg((4098, 2)), {}, "at most 4096"),
        (b"x", {"TASK_CFG": 1, "IMG_SIZE": 0x30_0041}, "65 x 48"),
        (b"x", {"TASK_CFG": 1, "IMG_SIZE": 0x30_0040, "OUT_LIMIT": 100}, "OUT_LIMIT was 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_jpeg(vpu, data, registers, words):
    decode(vpu, data, **registers)
    finding = vpu.only("bad-jpeg")
    assert words in finding.message
    assert finding.location.line == vpu.line
    assert (vpu.read("INT.STATUS"), vpu.read("INT.ERROR_CODE")) == (2, 3)
