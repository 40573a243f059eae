import struct
import zlib

import pytest

from vpumodel.builtin import frame_bytes, model_bytes
from vpumodel.errors import ModelError
from vpumodel.header import pack_model, read_header


def test_the_header_crc_has_its_known_value():
    assert read_header(pack_model(height=640, width=640, max_boxes=25200)).header_crc == 0x45803672


@pytest.mark.parametrize("side", [2, 352, 65534])
def test_all_three_crcs_hold(side):
    weights = bytes(index % 251 for index in range(5000))
    model = pack_model(height=side, width=2, body=b"abc", weights=weights)
    header = read_header(model)
    assert header.length == len(model) == 5035
    assert header.header_crc == zlib.crc32(model[:16])
    assert header.sampled_crc == zlib.crc32(weights[:4] + weights[4096:4100])
    assert header.file_crc == zlib.crc32(model[:28] + bytes(4) + model[32:])


def test_the_built_in_frame_suits_the_built_in_model():
    header = read_header(model_bytes())
    assert header[:6] == (320, 320, 3, 1024, 1, len(model_bytes()))
    assert (header.frame_size, header.output_size) == (len(frame_bytes()), 4 + 28 * 1024)


@pytest.mark.parametrize(
    ("offset", "code", "value", "message"),
    [
        (0, "I", 0, "starts with 0x00000000"),
        (8, "H", 0, "320x0x3"),
        (10, "H", 641, "641x320x3"),
        (14, "H", 0, "no box"),
        (16, "I", 2, "version 2"),
        (20, "I", 31, "31 bytes"),
    ],
)
def test_a_bad_structure_is_named(offset, code, value, message):
    model = bytearray(model_bytes())
    struct.pack_into("<" + code, model, offset, value)
    with pytest.raises(ModelError, match=message):
        read_header(model)


def test_a_short_file_is_named():
    with pytest.raises(ModelError, match="31 bytes are too few"):
        read_header(model_bytes()[:31])
