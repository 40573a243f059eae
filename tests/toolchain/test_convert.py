"""Small graphs in the forms that exporters write, converted and compared with ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from vpumodel import cmod
from vpumodel.executor import Executor
from vpumodel.frames import nv12_to_rgb, rgb_to_nv12

SIDE = 16


class Net:
    def __init__(self, opset=13):
        self.opset, self.nodes, self.stored, self.random = opset, [], [], np.random.default_rng(0)

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [each if isinstance(each, str) else self.store(each) for each in inputs]
        results = [f"v{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results if outputs > 1 else results[0]

    def store(self, value):
        value = np.asarray(value)
        self.stored.append(
            numpy_helper.from_array(
                value.astype(np.float32) if value.dtype.kind == "f" else value, f"c{len(self.stored)}"
            )
        )
        return self.stored[-1].name

    def conv(self, x, inputs, outputs, kernel=3, **attributes):
        weights = self.random.normal(size=(outputs, inputs, kernel, kernel)) / kernel / inputs**0.5
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [kernel // 2] * 4)
        return self.op("Conv", x, weights, self.random.normal(size=outputs) / 4, **attributes)

    def rows(self, x, channels, values):
        return self.op(
            "Reshape", self.op("Transpose", self.conv(x, channels, values, 1), perm=[0, 2, 3, 1]), [1, -1, values]
        )

    def save(self, *outputs, shape=(1, 3, SIDE, SIDE)):
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
        if self.opset < 11:
            inputs += [helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in self.stored]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", inputs, results, self.stored)
        onnx.save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=7), "net.onnx"
        )


@pytest.fixture
def convert(cli):
    Path("pictures").mkdir()
    noise = np.random.default_rng(1).integers(30, 220, (4, 4, 3), np.uint8)
    frame = rgb_to_nv12(np.asarray(Image.fromarray(noise).resize((SIDE, SIDE), Image.BILINEAR)))
    Image.fromarray(nv12_to_rgb(frame, SIDE, SIDE)).save("pictures/one.PNG")

    def run(*options, head="yolov5"):
        return cli(
            "model", "convert", "net.onnx", "-o", "net.cmod", "--head", head, "--calibrate", "pictures", *options
        )

    run.frame = frame
    return run


def assert_same_outputs(convert, *options, head="yolov5", order=(0,), mean=0, std=255):
    finished = convert(*options, head=head)
    assert finished.status == 0, finished.stderr
    model = cmod.unpack(Path("net.cmod").read_bytes())
    ours = list(Executor(model).steps(convert.frame))
    picture = (nv12_to_rgb(convert.frame, SIDE, SIDE).transpose(2, 0, 1)[None].astype(np.float32) - mean) / std
    theirs = onnxruntime.InferenceSession("net.onnx").run(None, {"x": picture})
    for number, position in zip(model.head.inputs, order, strict=True):
        assert np.abs(ours[number] - theirs[position]).max() < 0.04 * np.ptp(theirs[position])
    return finished


def shuffle(net, x):
    return net.op(
        "Reshape",
        net.op("Transpose", net.op("Reshape", x, [1, 2, 4, SIDE, SIDE]), perm=[0, 2, 1, 3, 4]),
        [1, 8, SIDE, SIDE],
    )


BODIES = {
    "relu": lambda net, x: net.op("Relu", x),
    "leaky": lambda net, x: net.op("LeakyRelu", x, alpha=0.1),
    "relu6": lambda net, x: net.op("Clip", x, 0.0, 0.5),
    "silu": lambda net, x: net.op("Mul", x, net.op("Sigmoid", x)),
    "mish": lambda net, x: net.op("Mul", x, net.op("Tanh", net.op("Softplus", x))),
    "residual": lambda net, x: net.op("Relu", net.op("Add", x, net.op("Mul", net.conv(x, 8, 8), 0.5))),
    "norm-after-relu": lambda net, x: net.op(
        "BatchNormalization", net.op("Relu", x), *net.random.uniform(0.5, 2, (4, 8))
    ),
    "depthwise-dilated": lambda net, x: net.conv(x, 1, 8, group=8, dilations=[2, 2], pads=[2] * 4),
    "same-upper": lambda net, x: net.conv(x, 8, 8, strides=[2, 2], auto_pad="SAME_UPPER"),
    "max-pool-ceil": lambda net, x: net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    "average": lambda net, x: net.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4),
    "pad": lambda net, x: net.op("Pad", x, [0, 0, 1, 2, 0, 0, 0, 1]),
    "reflect": lambda net, x: net.op("Pad", x, [0, 0, 1, 2, 0, 0, 0, 1], mode="reflect"),
    "resize": lambda net, x: net.op("Resize", x, "", [1.0, 1, 2, 2]),
    "slice": lambda net, x: net.op("Slice", x, [1, 0], [99, 99], [2, 3], [2, 3]),
    "shuffle": shuffle,
    "split-concat": lambda net, x: net.op("Concat", *net.op("Split", x, outputs=2, axis=1)[::-1], axis=1),
    "unequal-concat": lambda net, x: net.op("Concat", net.op("Mul", net.conv(x, 8, 4), 5.0), net.conv(x, 8, 4), axis=1),
}


@pytest.mark.parametrize("body", BODIES)
def test_each_int8_operator_follows_the_float_model(convert, body):
    net = Net()
    net.save(net.op("Sigmoid", net.rows(BODIES[body](net, net.conv("x", 3, 8)), 8, 7)))
    assert_same_outputs(convert)


def test_an_old_opset_with_batch_norm_and_scores_before_boxes(convert):
    net = Net(opset=9)
    x = net.op("Relu", net.op("BatchNormalization", net.conv("x", 3, 8), *net.random.uniform(0.5, 2, (4, 8))))
    raw = net.rows(x, 8, 4)
    centre, size = (net.op("Slice", raw, axes=[2], starts=[at], ends=[at + 2]) for at in (0, 2))
    half = net.op("Div", net.op("Exp", net.op("Mul", size, 0.2)), 2.0)
    corners = net.op("Concat", net.op("Sub", centre, half), net.op("Add", centre, half), axis=2)
    net.save(net.op("Softmax", net.rows(x, 8, 4), axis=2), corners)
    report = assert_same_outputs(convert, head="boxes-scores", order=(1, 0), mean=127, std=128).stdout
    assert next(line for line in report.splitlines() if line.startswith("fold")).split()[2] == "1"


def test_outputs_that_the_head_does_not_need_are_dropped_with_their_operators(convert):
    net = Net()
    x = net.conv("x", 3, 8)
    net.save(net.op("Erf", x), net.op("Pow", net.op("Sigmoid", net.rows(x, 8, 6)), 2.0))
    assert_same_outputs(convert, order=(1,))


def plain(**options):
    net = Net()
    net.save(net.op("Sigmoid", net.rows(net.conv("x", 3, 8), 8, 7)), **options)


def test_a_dynamic_shape_needs_a_size(convert):
    plain(shape=("batch", 3, "height", "width"))
    convert().assert_refused("batch x 3 x height x width", "dynamic", "--size")
    assert_same_outputs(convert, "--size", f"{SIDE}x{SIDE}")


def test_labels_are_read_as_people_save_them(convert, cli):
    plain()
    Path("labels.txt").write_bytes(b"\xef\xbb\xbf traffic  light \r\n\r\ndog\r\n")
    assert convert("--labels", "labels.txt").status == 0
    assert "traffic light, dog" in cli("model", "info", "net.cmod").stdout
    Path("labels.txt").write_text("one\n")
    convert("--labels", "labels.txt").assert_refused("2 classes but 1 labels")


def test_refusals_name_the_cause_and_the_remedy_and_write_nothing(convert):
    net = Net()
    x = net.conv("x", 3, 8)
    net.save(net.rows(net.op("Erf", net.op("Sin", net.op("Erf", x))), 8, 7))
    convert().assert_refused("Erf (2), Sin (1)", "export")
    net = Net()
    x = net.conv("x", 3, 8)
    net.save(net.rows(net.op("Resize", net.op("Mul", x, net.conv(x, 8, 8)), "", [1.0, 1, 2, 2], mode="linear"), 8, 7))
    convert().assert_refused("Mul of two tensors", "Resize in a mode other than nearest")
    plain()
    convert(head="fastestdet").assert_refused("1 x 256 x 7", "try --head yolov5")
    whole = Path("net.onnx").read_bytes()
    for damaged in (whole[: len(whole) // 2], b"", b"not a model", whole.replace(b"v0_0", b"v9_9", 1)):
        Path("net.onnx").write_bytes(damaged)
        convert().assert_refused("net.onnx", "again")
    Path("pictures/one.PNG").unlink()
    convert().assert_refused("has no picture", "give a folder")
    assert sorted(path.name for path in Path().iterdir()) == ["net.onnx", "pictures"]
