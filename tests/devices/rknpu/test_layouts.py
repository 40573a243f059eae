"""Each layout, pinned to byte offsets worked out by hand, with no driver in between."""

import struct

import numpy as np
import pytest

from vpuemu import Board

LIST, INPUT, WEIGHTS, OUTPUT = (0x8000_0000 + (at << 20) for at in range(4))
TARGETS = {1: 0x0201, 3: 0x0801, 4: 0x1001, 5: 0x2001}


def run(registers, memory, enable=0x0D):
    usual = {0x1014: 9, 0x1040: 0xB1, 0x1070: INPUT, 0x1110: WEIGHTS, 0x400C: 4, 0x4020: OUTPUT}
    words = [(offset, value & 0xFFFFFFFF, TARGETS[offset >> 12]) for offset, value in (usual | registers).items()]
    with Board("rk3588-npu") as board:
        for address, data in (
            memory | {LIST: b"".join(struct.pack("<HIH", *word) for word in [*words, (8, enable, 0x81)])}
        ).items():
            board.machine.memory.load(address, data)
        result = board.run_sequence(
            f"write NPU0.PC.BASE_ADDRESS {LIST}\nwrite NPU0.PC.REGISTER_AMOUNTS 63\nwrite NPU0.PC.OPERATION_ENABLE 1\n"
            "poll NPU0.PC.INTERRUPT_STATUS.DPU 1\nexpect NPU0.PC.TASK_STATUS 0xf001"
        )
        assert (result.exit_status, result.findings, result.jobs) == (0, [], 1), result
        return board.machine.memory.peek(OUTPUT, 1 << 16)


def nonzero(output, dtype):
    values = np.frombuffer(output, dtype)
    return {int(at) * values.itemsize: values[at].item() for at in np.flatnonzero(values)}


def convolution(
    code, out_code, surfaces, *, height=2, width=3, channels=64, kernels=128, window=(1, 2), depthwise=False
):
    """A dense input, and an output whose surfaces are 10 atoms apart, in groups that are 100 apart."""
    out_height, out_width, outputs = height - window[0], width - window[1], (channels if depthwise else kernels) - 1
    return {
        0x100C: code << 7 | code << 4 | 3 * depthwise,
        0x1020: width << 16 | height,
        0x1024: channels,
        0x1038: window[1] << 24 | window[0] << 16 | (1 if depthwise else kernels),
        0x107C: 4 * width,
        0x1080: width * (height - 4) & 0xFFFFFFF,
        0x3010: code << 8 | 2 * depthwise,
        0x3014: out_height << 16 | out_width,
        0x4010: out_code << 29,
        0x4024: 10 << 4,
        0x4030: out_width,
        0x4034: out_height,
        0x403C: outputs,
        0x4050: (surfaces - 1) * 0x124 | 2,
        0x40C0: 100 << 4,
    }


# One feature, 3, at row 1, column 2, channel 37. One weight, 2, of kernel 70 at column 1 and that channel. So 6 comes
# out at row 1, column 1, channel 70.
@pytest.mark.parametrize(
    ("code", "out_code", "surfaces", "feature", "weight", "dtype", "output"),
    [
        # surface 2, lane 5; kernel group 2, channel group 1, column 1, kernel 6, channel 5; surface 17, lane 2
        (0, 4, 8, (16 * 17 + 5, b"\3"), (8192 + 2048 + 1024 + 192 + 5, b"\2"), "<i4", 16 * (200 + 10 + 3) + 8),
        # the same in, and out surface 4, lane 6
        (0, 0, 2, (16 * 17 + 5, b"\3"), (8192 + 2048 + 1024 + 192 + 5, b"\2"), "i1", 16 * (200 + 3) + 6),
        # surface 4, lane 5; kernel group 4; out surface 17 = 4 * 4 + 1
        (
            2,
            5,
            4,
            (16 * 29 + 10, b"\0\x42"),
            (2 * (8192 + 1024 + 512 + 192 + 5), b"\0\x40"),
            "<f4",
            16 * (400 + 10 + 3) + 8,
        ),
        # out surface 8, lane 6
        (
            2,
            2,
            2,
            (16 * 29 + 10, b"\0\x42"),
            (2 * (8192 + 1024 + 512 + 192 + 5), b"\0\x40"),
            "<f2",
            16 * (400 + 3) + 12,
        ),
        (
            3,
            5,
            4,
            (16 * 29 + 10, b"\x40\x40"),
            (2 * (8192 + 1024 + 512 + 192 + 5), b"\0\x40"),
            "<f4",
            16 * (400 + 10 + 3) + 8,
        ),
        # surface 9, lane 1; channel group 2 of 16
        (
            7,
            5,
            4,
            (16 * 59 + 4, b"\0\0\x40\x40"),
            (4 * (8192 + 1024 + 256 + 96 + 5), b"\0\0\0\x40"),
            "<f4",
            16 * (400 + 10 + 3) + 8,
        ),
        # surface 1, lane 5, which is a high nibble; kernel group 1 of 64; out surface 8, lane 6
        (6, 1, 8, (16 * 11 + 2, b"\x30"), ((8192 + 4096 + 2048 + 192 + 5) // 2, b"\x20"), "<i2", 16 * (100 + 3) + 12),
    ],
    ids=["int8 to int32", "int8 to int8", "fp16 to fp32", "fp16 to fp16", "bf16", "tf32", "int4"],
)
def test_features_weights_and_output(code, out_code, surfaces, feature, weight, dtype, output):
    memory = {INPUT + feature[0]: feature[1], WEIGHTS + weight[0]: weight[1]}
    assert nonzero(run(convolution(code, out_code, surfaces), memory), dtype) == {output: 6}


def test_depthwise_weights():
    # Channel 69: surface 4, lane 5; its group of 64 is the second, and column 1 is 64 further.
    memory = {INPUT + 16 * 29 + 5: b"\3", WEIGHTS + 128 + 64 + 5: b"\2"}
    assert nonzero(run(convolution(0, 0, 4, channels=128, depthwise=True), memory), "i1") == {16 * (100 + 3) + 5: 6}


def test_short_last_groups_are_compact():
    # 48 channels and 40 kernels: after 32 x 48 x 2 bytes, 8 kernels take 32 channels twice, and then 16 twice.
    memory = {INPUT + 16 * 17 + 5: b"\3", WEIGHTS + 3072 + 512 + 128 + 2 * 16 + 5: b"\2"}
    assert nonzero(run(convolution(0, 4, 8, channels=48, kernels=40), memory), "<i4") == {16 * (100 + 3) + 8: 6}


def test_row_major_input_and_a_notch_in_the_output():
    registers = convolution(0, 4, 8, width=1, window=(1, 1), kernels=32) | {
        0x100C: 1 << 29,
        0x107C: 4,
        0x1080: 0,
        0x4038: 0x50005,
    }
    assert nonzero(run(registers, {INPUT + 64 + 37: b"\3", WEIGHTS + 1024 + 5: b"\2"}), "<i4") == {16 * 6: 6}


@pytest.mark.parametrize(
    ("config", "operation"),
    [
        (0x108202C0, np.add),
        (0x108402C0, np.subtract),
        (0x108002C0, np.maximum),
        (0x108102C0, np.minimum),
        (0x108003C4, np.multiply),
        (0x108303C0, np.divide),
    ],
)
def test_element_wise_operations(config, operation):
    a, b = np.random.default_rng(0).normal(size=(2, 40)).astype(np.float16)
    registers = {0x400C: 0x1E5, 0x4010: 0x48000002, 0x4030: 4, 0x403C: 7, 0x4070: config, 0x4084: 0x10001}
    registers |= {0x5018: INPUT, 0x5038: WEIGHTS, 0x5034: 0x40000008, 0x5044: 0x17849}
    output = run(registers, {INPUT: a.tobytes(), WEIGHTS: b.tobytes()}, enable=0x18)
    assert output[:96] == operation(a, b).tobytes() + bytes(16)


@pytest.mark.parametrize(("shift", "expected"), [(2, [2, 2, -2]), (2 | 1 << 30, [2, 3, -1])])
def test_ties_go_to_even_or_up(shift, expected):
    registers = convolution(0, 0, 2, height=1, window=(1, 1), kernels=32) | {0x4088: shift}
    output = run(registers, {INPUT: b"\6", INPUT + 16: b"\x0a", INPUT + 32: b"\xfa", WEIGHTS: b"\1"})
    assert list(nonzero(output, "i1").values()) == expected
