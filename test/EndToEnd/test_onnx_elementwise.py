"""ONNX's elementwise ops, against ONNX Runtime."""

import math

import numpy as np
from harness import Graph, floats, integers
from onnx import TensorProto

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -2.5, 30])


def test_unary(check):
    g = Graph()
    x = g.input("x", ["n", 5])
    for op in ["Abs", "Neg", "Relu", "Floor", "Ceil", "Exp", "Log", "Sqrt", "Sin", "Cos", "Tanh", "Erf", "Sigmoid", "Reciprocal", "Identity", "Gelu", "LeakyRelu", "HardSigmoid", "HardSwish"]:  # fmt: skip
        g.result(op, x)
    g.result("Gelu", x, approximate="tanh")
    g.result("LeakyRelu", x, alpha=-2.0)
    g.result("HardSigmoid", x, alpha=0.7, beta=0.1)
    g.result("Dropout", x, 0.3, False, outputs=2)
    check(g, {"x": 3 * floats(7, 5)}, {"x": floats(1, 5)}, {"x": floats(0, 5)})


def test_nan_and_infinity(check):
    g = Graph()
    x, y = g.feed(SPECIAL[:, None]), g.feed(SPECIAL)
    for op in ["Abs", "Neg", "Relu", "Floor", "Exp", "Log", "Sqrt", "Tanh"]:
        g.result(op, y)
    for op in ["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Equal", "Less"]:
        g.result(op, x, y)
    for op in ["Greater", "LessOrEqual", "GreaterOrEqual"]:
        g.result(op, x, y)
    g.result("LeakyRelu", y)
    g.result("Clip", y, -1.0, 2.0)
    g.result("Cast", y, to=TensorProto.BOOL)
    check(g)


def test_erf_keeps_nan(check):
    # ONNX Runtime gives 1 for NaN.
    g = Graph()
    g.result("Erf", g.feed(SPECIAL))
    check(g, expected=[np.float32([math.erf(x) for x in SPECIAL])])


def test_broadcasting(check):
    g = Graph()
    x, y = g.input("x", ["a", 1, "c"]), g.input("y", ["b", "d"])
    for op in ["Add", "Sub", "Mul", "Div", "Less", "Greater", "GreaterOrEqual"]:
        g.result(op, x, y)
    for op in ["Min", "Max", "Sum", "Mean"]:
        g.result(op, x)
        g.result(op, x, y, 0.25)
    g.result("Where", g.node("LessOrEqual", x, 0.0), y, -1.0)
    g.result("PRelu", y, floats(1))
    shapes = [((2, 1, 4), (3, 4)), ((2, 1, 1), (3, 5)), ((1, 1, 6), (2, 1))]
    check(g, *({"x": floats(*a), "y": floats(*b)} for a, b in shapes))


def test_integers_and_bools(check):
    g = Graph()
    for dtype, limit in [(np.int32, 2**31), (np.int64, 2**62)]:
        x = g.feed(integers(-limit, limit, 3, 4, dtype=dtype))
        y = g.feed(np.array([7, -3, 1, 1000], dtype))
        for op in ["Add", "Sub", "Mul", "Div", "Equal", "Less"]:
            g.result(op, x, y)
        g.result("Abs", x)
        g.result("Neg", x)
        for op in ["Min", "Max"]:
            g.result(op, y, np.array([[2], [-5]], dtype))
        g.result("Clip", y, dtype(-1), dtype(9))
    u = g.feed(np.uint8([0, 100, 200, 255]))
    g.result("Add", u, u)
    g.result("Div", u, np.uint8(7))
    g.result("Greater", u, np.uint8(127))
    p, q = g.feed([[True], [False]]), g.feed([True, False])
    for op in ["And", "Or", "Xor", "Equal"]:
        g.result(op, p, q)
    g.result("Not", q)
    check(g)


def test_casts(check):
    g = Graph()
    real = g.feed(np.float32([0, 0.9, 1.5, 2.5, 100.7]))
    signed = g.feed(np.float64([-0.9, -1.5, -100.7, 1e-50]))
    wide = g.feed([0, -1, 255, 256, 2**31, -(2**40) - 3])
    for name in ["FLOAT", "DOUBLE", "BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"]:  # fmt: skip
        code = getattr(TensorProto, name)
        g.result("Cast", real, to=code)
        g.result("Cast", g.result("Cast", wide, to=code), to=TensorProto.DOUBLE)
        if not name.startswith("U"):
            g.result("Cast", signed, to=code)
    g.result("CastLike", real, wide)
    check(g)


def test_clip_bounds(check):
    g = Graph()
    x = g.feed(floats(3, 4))
    g.result("Clip", x)
    g.result("Clip", x, 0.0)
    g.result("Clip", x, None, g.feed(np.float32(0.5)))
    g.result("Clip", x, 1.0, -1.0)
    check(g)


def test_clip_by_attributes(check):
    g = Graph(opset=10)
    x = g.feed(SPECIAL)
    g.result("Clip", x, min=-1.0, max=2.0)
    g.result("Clip", x, min=0.0)
    check(g)


def test_powers_are_exact(check):
    g = Graph()
    bases = np.int64([3, -7, 0, 1])
    g.result("Pow", g.feed(bases), 21)
    g.result("Pow", g.feed(bases), [[0]])
    g.result("Pow", g.feed(bases), 2.0)
    g.result("Pow", g.feed(np.float32([-1, -2])), g.feed([2**24 + 1, 3]))
    wanted = [bases**21, [[1, 1, 1, 1]], bases**2, np.float32([-1, -8])]
    check(g, expected=wanted)


def test_mean_does_not_overflow(check):
    g = Graph()
    x = g.feed(np.float32([3e38]))
    g.result("Mean", x, x)
    check(g, expected=[np.float32([3e38])])


def test_legacy_broadcasting(check):
    g = Graph(opset=6)
    x, row, column = floats(2, 3, 3), floats(3), floats(2, 3)
    g.result("Add", g.feed(x), row, broadcast=1)
    g.result("Sub", g.feed(x), row, broadcast=1, axis=1)
    g.result("Greater", g.feed(x), column, broadcast=1, axis=0)
    g.result("PRelu", g.feed(x), row)
    per_channel = np.where(x < 0, x * row[:, None], x)
    check(g, expected=[x + row, x - row[:, None], x > column[..., None], per_channel])
