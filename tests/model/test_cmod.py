"""The file format: old files still open, and no damage gets past the reader."""

import struct
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.model.sample import every_operator, frame_for
from vpumodel import cmod, integrity, runlength
from vpumodel.errors import ModelError
from vpumodel.executor import Executor

FORMAT_1 = Path(__file__).with_name("format_1.cmod").read_bytes()
quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def test_a_file_of_format_1_opens_whole_and_gives_what_it_gave():
    integrity.verify(FORMAT_1)
    model = cmod.unpack(FORMAT_1)
    assert (model.labels, model.head.kind, len(model.operators)) == (("cat", "café"), "yolov5", 17)
    tensors = Executor(model).tensors(frame_for(model))
    assert zlib.crc32(b"".join(tensor.tobytes() for tensor in tensors)) == 0x744CF83A
    assert [round(box.score, 3) for box in Executor(model).run(frame_for(model))] == [0.341, 0.341]


def test_packing_loses_nothing():
    packed = cmod.pack(every_operator())
    assert cmod.pack(cmod.unpack(packed)) == packed


@quick
@given(st.binary(max_size=300), st.integers(0, 400))
def test_runs_of_zeros_round_trip(data, zeros):
    data = data + bytes(zeros) + data
    assert runlength.expand(runlength.compress(data), len(data)) == data


def test_every_truncation_and_every_damaged_byte_is_found():
    for at in range(len(FORMAT_1)):
        for damaged in (FORMAT_1[:at], FORMAT_1[:at] + bytes([FORMAT_1[at] ^ 0x10]) + FORMAT_1[at + 1 :]):
            with pytest.raises(ModelError):
                integrity.verify(damaged)


edge_words = st.sampled_from([0, 1, 2, 3, 63, 64, 255, 4096, 0xFFFF, 1 << 24, 0x7FFFFFFF, 0x7F800000, 0xFFFFFFFF])
changes = st.one_of(st.binary(min_size=1, max_size=2), edge_words.map(struct.Struct("<I").pack))


@quick
@given(st.lists(st.tuples(st.integers(0, len(FORMAT_1) // 4 - 1), changes), min_size=1, max_size=3))
def test_a_damaged_file_is_refused_or_runs_within_its_bounds(damage):
    data = bytearray(FORMAT_1)
    for word, change in damage:
        data[4 * word : 4 * word + len(change)] = change
    try:
        model = cmod.unpack(data)
    except ModelError:
        return
    executor = Executor(model)
    frame = bytes(model.width * model.height * 3 // 2)
    assert [tensor.shape for tensor in executor.steps(frame)] == [tensor.shape for tensor in model.tensors]
    assert len(executor.run(frame)) <= model.max_boxes
