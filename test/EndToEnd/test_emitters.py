"""The emitter that each common layer reaches from a model, so that none is lost."""

import json

import numpy as np
import pytest
from harness import Graph, compile_model, floats, integers, save_model, tool


def image(g, channels=32, side=28):
    return g.feed(floats(1, channels, side, side))


def codes(g, *shape):
    return g.feed(integers(0, 255, *shape, dtype=np.uint8))


def integer_conv(g, weights, **attributes):
    unsigned, signed = (0.1, np.uint8(128)), (0.01, np.int8(0))
    weights = integers(-99, 99, *weights, dtype=np.int8)
    x = codes(g, 1, 32, 14, 14)
    return g.node(
        "QLinearConv", x, *unsigned, weights, *signed, *unsigned, **attributes
    )


def attention(g):
    query, key, value = (g.feed(floats(1, 4, 32, 16)) for _ in range(3))
    scores = g.node("MatMul", query, g.node("Transpose", key, perm=[0, 1, 3, 2]))
    return g.node("MatMul", g.node("Softmax", g.node("Mul", scores, 0.25)), value)


def four_bits(g):
    weights = integers(0, 255, 16, 2, 16, dtype=np.uint8)
    sizes = {"K": 64, "N": 16, "bits": 4, "block_size": 32}
    x, domain = g.feed(floats(1, 64)), "com.microsoft"
    return g.node("MatMulNBits", x, weights, floats(32), domain=domain, **sizes)


SAME = {"pads": [1, 1, 1, 1]}
POOL = {"kernel_shape": [3, 3], **SAME}

# Each layer, and its emitter on the CPU and on a GPU.
LAYERS = {
    "matmul": (lambda g: g.node("MatMul", g.feed(floats(8, 64)), floats(64, 64)), "gemm", "gemm"),
    "pointwise": (lambda g: g.node("Conv", image(g), floats(16, 32, 1, 1)), "gemm", "gemm"),
    "3x3": (lambda g: g.node("Conv", image(g), floats(32, 32, 3, 3), **SAME), "winograd", "gemm"),
    "depthwise": (lambda g: g.node("Conv", image(g), floats(32, 1, 3, 3), group=32, **SAME), "separable", "window"),
    "max pool": (lambda g: g.node("MaxPool", image(g), **POOL), "separable", "window"),
    "average pool": (lambda g: g.node("AveragePool", image(g), **POOL), "separable", "window"),
    "wide pool": (lambda g: g.node("AveragePool", image(g), kernel_shape=[9, 9]), "window", "window"),
    "attention": (attention, "attention", "attention"),
    "softmax": (lambda g: g.node("Softmax", image(g)), "softmax", "softmax"),
    "log softmax": (lambda g: g.node("LogSoftmax", image(g)), "log-softmax", "log-softmax"),
    "sum of squares": (lambda g: g.node("ReduceSumSquare", image(g), [1, 3]), "reduce", "reduce"),
    "top 20": (lambda g: g.node("TopK", image(g), [20], outputs=2)[1], "sort", "plain"),
    "resize": (lambda g: g.node("Resize", image(g), None, [1, 1, 2.0, 2], mode="linear"), "resample", "plain"),
    "reflect": (lambda g: g.node("Pad", image(g), [0, 0, 1, 1] * 2, mode="reflect"), "pad", "plain"),
    "float64 matmul": (lambda g: g.node("MatMul", g.feed(np.eye(9)), np.eye(9)), "gemm", None),
    "filters as input": (lambda g: g.node("Conv", image(g), g.feed(floats(8, 32, 3, 3))), "gemm", "gemm"),
    "layer norm": (lambda g: g.node("LayerNormalization", image(g), floats(28), floats(28)), "layer-norm", "layer-norm"),
    "mean": (lambda g: g.node("GlobalAveragePool", image(g)), "reduce", "reduce"),
    "running sum": (lambda g: g.node("CumSum", image(g), 1), "running-sum", "running-sum"),
    "gelu": (lambda g: g.node("Gelu", image(g)), "map", "plain"),
    "transpose": (lambda g: g.node("Transpose", image(g), perm=[0, 1, 3, 2]), "transpose", "plain"),
    "embedding": (lambda g: g.node("Gather", floats(99, 64), g.feed(integers(0, 99, 80))), "gather", "plain"),
    "pad": (lambda g: g.node("Pad", image(g), [0, 1, 0, 0, 0, 1, 0, 0]), "pad", "plain"),
    "concat": (lambda g: g.node("Concat", image(g), image(g), axis=1), "concat", "plain"),
    "int8 conv": (lambda g: integer_conv(g, (16, 32, 3, 3)), "integer-gemm", "plain"),
    "int8 depthwise": (lambda g: integer_conv(g, (32, 1, 3, 3), group=32), "integer-window", "plain"),
    "dynamic range": (lambda g: g.node("DynamicQuantizeLinear", image(g), outputs=3)[0], "bounds", "plain"),
    "int4 matmul": (four_bits, "weight-only-gemm", "plain"),
}  # fmt: skip


def find_emitters(folder, layer, *flags):
    g = Graph()
    g.output(LAYERS[layer][0](g))
    compiled = compile_model(save_model(g, folder), *flags)
    report = json.loads(tool("tenon", "inspect", compiled, "--json").stdout)
    return {kernel["emitter"] for kernel in report["kernels"]}


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_reaches_its_emitter(tmp_path, layer):
    _, cpu, gpu = LAYERS[layer]
    assert cpu in find_emitters(tmp_path, layer, "--target", "x86-64-v3")
    assert not gpu or gpu in find_emitters(tmp_path, layer, "--target", "opencl")


def test_plain_level_has_no_tuned_kernel(tmp_path):
    assert find_emitters(tmp_path, "3x3", "-O0") == {"plain"}
