"""ONNX's reductions, matrix products and windows, against ONNX Runtime."""

import numpy as np
import pytest
from harness import Graph, floats, integers


def sizes(*shapes):
    return [{"x": floats(*shape)} for shape in shapes]


def test_reductions(check):
    g = Graph()
    x = g.input("x", ["a", 3, "c"])
    for op in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"]:
        g.result(op, x)
        g.result(op, x, [-1, 0], keepdims=0)
        g.result(op, x, [1])
        g.result(op, g.feed(integers(-9, 9, 2, 5, dtype=np.int32)), [1])
    g.result("ReduceSum", x, noop_with_empty_axes=1)
    g.result("ReduceSum", x, g.feed(np.int64([])), keepdims=0)
    g.result("GlobalAveragePool", x)
    g.result("GlobalMaxPool", x)
    for op in ["ReduceMax", "ReduceMin"]:
        g.result(op, g.feed([[True, False], [True, True], [False, False]]), [1])
    check(g, *sizes((2, 3, 4), (1, 3, 1), (3, 3, 19)))


def test_reducing_nothing_and_nan(check):
    g = Graph()
    empty = g.feed(floats(2, 0))
    holes = g.feed(np.float32([[np.nan, 1, 2], [1, np.nan, 2], [1, 2, np.nan]]))
    identities = {"Sum": 0, "Prod": 1, "Max": -np.inf, "Min": np.inf}
    wanted = []
    for kind, identity in identities.items():
        g.result("Reduce" + kind, empty, [1], keepdims=0)
        g.result("Reduce" + kind, holes, [1], keepdims=0)
        wanted += [np.float32([identity] * 2), np.float32([np.nan] * 3)]
    check(g, expected=wanted)


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax(check, opset):
    g = Graph(opset)
    x = g.input("x", ["a", 3, "c"])
    g.result("Softmax", x)
    for axis in [0, 1, -1]:
        g.result("Softmax", x, axis=axis)
    check(g, *sizes((2, 3, 4), (1, 3, 21)), {"x": 1000 + floats(2, 3, 2)})


def test_normalizations(check):
    g = Graph()
    x = g.input("x", ["a", 3, 5])
    statistics = [floats(3), floats(3), floats(3), abs(floats(3))]
    g.result("BatchNormalization", x, *statistics)
    g.result("BatchNormalization", g.feed(floats(4, 3)), *statistics, epsilon=0.5)
    g.result("LayerNormalization", x, floats(5), floats(5))
    g.result("LayerNormalization", x, floats(3, 5), axis=1, epsilon=0.1, outputs=3)
    check(g, *sizes((2, 3, 5), (1, 3, 5)))


def test_matmul(check):
    g = Graph()
    x = g.input("x", ["a", "m", 4])
    for shape in [(4, 5), (4,), (1, 4, 2), (3, 1, 4, 2)]:
        g.result("MatMul", x, floats(*shape))
    g.result("MatMul", floats(4), g.node("Transpose", x, perm=[0, 2, 1]))
    g.result("MatMul", g.feed(floats(4)), g.feed(floats(4)))
    g.result("MatMul", g.feed(floats(2, 0)), g.feed(floats(0, 3)))
    g.result("MatMul", g.feed(integers(-99, 99, 2, 3)), integers(-99, 99, 3, 2))
    check(g, *sizes((2, 3, 4), (1, 1, 4), (3, 17, 4)))


def test_gemm(check):
    g = Graph()
    x = g.input("x", ["m", 4])
    g.result("Gemm", x, floats(4, 5))
    for shape in [(), (5,), (1, 5), (1, 1)]:
        g.result("Gemm", x, floats(5, 4), floats(*shape), transB=1, beta=0.5)
    g.result("Gemm", x, x, floats(4, 1), transA=1, alpha=-2.0)
    g.result("Gemm", x, floats(4, 2), np.float32([np.nan, 1]), beta=0.0)
    check(g, *sizes((3, 4), (1, 4)))


def test_gemm_of_a_vector(check):
    g = Graph()
    vector = g.node("Squeeze", g.input("x", ["m", 4]))
    g.result("Gemm", vector, floats(4, 5), floats(5))
    check(g, *sizes((3, 4), (1, 4)))


def test_conv(check):
    g = Graph()
    x = g.input("x", ["n", 4, "h", "w"])
    g.result("Conv", x, floats(5, 4, 3, 3), floats(5), kernel_shape=[3, 3])
    g.result("Conv", x, floats(6, 2, 2, 3), group=2, pads=[0, 2, 1, 0], strides=[2, 1])
    g.result("Conv", x, floats(4, 1, 3, 3), group=4, dilations=[2, 1], pads=[1] * 4)
    g.result("Conv", x, g.feed(floats(2, 4, 1, 1)), g.feed(floats(2)))
    for mode in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        g.result("Conv", x, floats(3, 4, 2, 3), auto_pad=mode, strides=[1, 2])
    g.result("Conv", g.feed(floats(2, 3, 9)), floats(2, 3, 4), strides=[2])
    g.result("Conv", g.feed(floats(1, 2, 4, 5, 3)), floats(3, 2, 2, 3, 1))
    check(g, *sizes((1, 4, 7, 8), (2, 4, 6, 5)))


def test_same_padding_counts_dilation(check):
    # ONNX Runtime refuses this. The window spans 5, and 3 of them at stride 2
    # span 9, which is 3 more than the input.
    g = Graph()
    x = g.feed(np.float32([[[1, 2, 3, 4, 5, 6]]]))
    for mode in ["SAME_UPPER", "SAME_LOWER"]:
        weights = np.float32([[[100, 10, 1]]])
        g.result("Conv", x, weights, auto_pad=mode, strides=[2], dilations=[2])
    check(g, expected=[np.float32([[[24, 246, 460]]]), np.float32([[[13, 135, 350]]])])


def test_pools(check):
    g = Graph()
    x = g.input("x", ["n", 2, "h", "w"])
    for op in ["MaxPool", "AveragePool"]:
        window = {"kernel_shape": [3, 2], "strides": [2, 2]}
        g.result(op, x, kernel_shape=[2, 2])
        g.result(op, x, pads=[1, 0, 1, 1], **window)
        g.result(op, x, pads=[1, 1, 1, 1], ceil_mode=1, **window)
        g.result(op, x, dilations=[1, 2], **window)
        for mode in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
            g.result(op, x, auto_pad=mode, **window)
        g.result(op, g.feed(floats(1, 2, 9)), kernel_shape=[3], strides=[3])
        g.result(op, g.feed(floats(1, 1, 3, 4, 5)), kernel_shape=[2, 3, 2])
    g.result("AveragePool", x, pads=[1] * 4, ceil_mode=1, count_include_pad=1, **window)
    g.result(
        "MaxPool", g.feed(integers(0, 256, 1, 1, 6, dtype=np.uint8)), kernel_shape=[2]
    )
    check(g, *sizes((1, 2, 7, 8), (2, 2, 6, 5)))
