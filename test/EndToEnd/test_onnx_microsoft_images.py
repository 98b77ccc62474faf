"""The convolutions and pools that ONNX Runtime's sessions write, against ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import Graph, floats, integers, save_model, tool

MS = {"domain": "com.microsoft"}
BLOCKED = "com.microsoft.nchwc"


def test_fused_conv(check):
    g = Graph()
    x, weights = g.input("x", ["n", 4, "h", 6]), (floats(6, 2, 3, 3), floats(6))
    window = {"group": 2, "pads": [1, 1, 1, 1], **MS}
    plain = g.result("FusedConv", x, *weights, **window)
    for name in ("Relu", "Sigmoid", "Tanh"):
        g.result("FusedConv", x, *weights, activation=name, **window)
    parameters = {"LeakyRelu": [0.3], "HardSigmoid": [0.1, 0.4], "Clip": [-1.0, 2.0]}
    for name, values in parameters.items():
        options = {"activation": name, "activation_params": values, **window}
        g.result("FusedConv", x, *weights, **options)
        g.result("FusedConv", x, weights[0], None, plain, **options)
    check(g, {"x": floats(2, 4, 5, 6)})


def test_integers_with_channels_last(check):
    g = Graph()
    for dtype in (np.uint8, np.int8):
        x = g.feed(integers(0, 100, 2, 7, 6, 4, dtype=dtype))
        scale, zero = np.float32(1 / 16), dtype(40)
        weights = integers(-50, 50, 5, 4, 3, 2, dtype=np.int8), scale, np.int8(0)
        bias = integers(-99, 99, 5, dtype=np.int32)
        inputs = x, scale, zero, *weights, np.float32(1), zero, bias
        g.result("QLinearConv", *inputs, channels_last=1, strides=[2, 1], **MS)
        g.result("NhwcMaxPool", x, kernel_shape=[3, 2], pads=[1, 0, 1, 1], **MS)
    check(g)


def optimize(g, folder):
    """Saves the model from a session at the default level."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "saved.onnx")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(save_model(g, folder), options)
    return folder / "saved.onnx"


def conv(g, x, outputs, inputs, size=3, **attributes):
    weights = floats(outputs, inputs, size, size) / np.float32(size * inputs**0.5)
    return g.node(
        "Conv", x, weights, floats(outputs), pads=[size // 2] * 4, **attributes
    )


def test_blocked_layout(check, tmp_path):
    g = Graph(19)
    x = g.node("Relu", conv(g, g.input("x", ["n", 3, "h", "w"]), 32, 3))
    y = g.node("Add", conv(g, conv(g, x, 32, 1, group=32), 32, 16, group=2), x)
    y = g.node("Mul", y, g.node("Sigmoid", y))
    # The session reshapes the operands of a sum that may broadcast.
    y = g.node("Add", y, g.node("GlobalAveragePool", x))
    y = g.node("Add", y, g.node("GlobalMaxPool", y))
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
    pools = [g.node(op, y, **window) for op in ("MaxPool", "AveragePool")]
    y = g.node("Concat", *pools, axis=1)
    for mode, mapping in [("nearest", "asymmetric"), ("linear", "half_pixel")]:
        options = {"coordinate_transformation_mode": mapping, "nearest_mode": "floor"}
        y = g.node("Resize", y, None, [1.0, 1.0, 2.0, 3.0], mode=mode, **options)
    g.result("Transpose", conv(g, y, 5, 64, 1), perm=[0, 2, 3, 1])
    last = g.node("Transpose", g.input("z", ["n", 4, 5, 20]), perm=[0, 3, 1, 2])
    g.result("Transpose", conv(g, last, 24, 20), perm=[0, 2, 3, 1])
    path = optimize(g, tmp_path)
    nodes = onnx.load(path).graph.node
    assert len({node.op_type for node in nodes if node.domain == BLOCKED}) == 8

    runs = [
        {"x": floats(n, 3, h, w), "z": floats(n, 4, 5, 20)}
        for n, h, w in [(2, 8, 7), (1, 5, 10)]
    ]
    files = check(path, *runs)
    # Only those of the source model are left.
    report = json.loads(tool("tenon", "inspect", files["tuned"], "--json").stdout)
    assert report["ops"]["transpose"] == 3
    stderr = tool("tenon", "compile", path).stderr
    assert stderr.count("warning") == stderr.count("ORT_ENABLE_EXTENDED") == 1


def test_standard_ops_see_the_blocked_order(check):
    g = Graph()
    x = g.node("ReorderInput", g.feed(floats(2, 32, 3, 5)), domain=BLOCKED)
    y = g.node("Mul", g.node("Softmax", x, axis=2), floats(32, 1, 1))
    g.result("ReorderOutput", g.node("Add", x, y), channels=32, domain=BLOCKED)
    g.result("Identity", x)
    options = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}
    g.result("AveragePool", x, count_include_pad=1, domain=BLOCKED, **options)
    check(g)


# fmt: off
REFUSALS = [
    ("Conv", [(1, 20, 4, 4), (16, 20, 1, 1)], {"domain": BLOCKED}, "ORT_ENABLE_EXTENDED"),
    ("ReorderOutput", [(1, 32, 4, 4)], {"channels": 3, "domain": BLOCKED}, "do not fit the blocks"),
    ("Upsample", [(1, 16, 4, 4)], {"scales": [1, 2, 1, 1], "domain": BLOCKED}, "only the height"),
    ("MaxPool", [], {"domain": BLOCKED}, "input 0 is missing"),
    ("FusedConv", [(1, 1, 2), (1, 1, 1)], {"activation": "Conv", **MS}, "'activation' must be"),
    ("FusedConv", [(1, 1, 2), (1, 1, 1)], {"activation": "Clip", **MS}, "must have 2 values"),
    ("FusedConv", [(1, 1, 2), (1, 1, 1), (1,), (1, 1, 1)], MS, "input 3"),
]
# fmt: on


@pytest.mark.parametrize(("op", "shapes", "attributes", "message"), REFUSALS)
def test_refusal(tmp_path, op, shapes, attributes, message):
    g = Graph()
    g.result(op, *(g.feed(floats(*shape)) for shape in shapes), **attributes)
    assert message in tool("tenon", "compile", save_model(g, tmp_path), status=1).stderr
