"""ONNX's trigonometric, integer and activation functions."""

import numpy as np
from harness import Graph, assert_run_fails, floats, integers
from onnx import TensorProto

SPECIAL = np.float32([0, -0.0, 0.5, -1.5, 2.5, 1, -1, np.inf, -np.inf, np.nan])


def test_functions_of_floats(check):
    g = Graph()
    x = g.input("x", ["n"])
    for op in ["Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh"]:
        g.result(op, x)
    for op in ["Atanh", "Round", "Sign", "IsNaN", "IsInf"]:
        g.result(op, x)
    for negative, positive in [(0, 1), (1, 0), (0, 0)]:
        g.result("IsInf", x, detect_negative=negative, detect_positive=positive)
    g.result("Round", g.feed(np.float64(-4.5)))
    check(g, {"x": floats(37) * 2}, {"x": SPECIAL}, {"x": floats(0)})


def test_special_values_of_narrow_floats(check):
    g = Graph()
    for code in [TensorProto.FLOAT16, TensorProto.FLOAT8E5M2]:
        x = g.node("Cast", g.feed(SPECIAL), to=code, saturate=0)
        g.result("IsNaN", x)
        g.result("IsInf", x, detect_positive=0)
    check(g, expected=[np.isnan(SPECIAL), np.isneginf(SPECIAL)] * 2)


def test_activations(check):
    g = Graph(opset=22)
    x = g.input("x", ["n", 3])
    for op in ["Softplus", "Softsign", "Mish", "Elu", "Selu", "Celu", "Shrink"]:
        g.result(op, x)
    for op in ["Elu", "Celu", "ThresholdedRelu"]:
        g.result(op, x, alpha=0.3)
    g.result("Selu", x, alpha=2.0, gamma=3.0)
    g.result("Shrink", x, lambd=1.0, bias=0.25)
    for bias in [2.0, 0.5]:
        g.result("Shrink", g.feed(np.int32([-5, -1, 1, 2, 7])), lambd=1.5, bias=bias)
    check(g, {"x": floats(13, 3) * 3}, {"x": floats(0, 3)})


def test_activations_at_the_extremes(check):
    g = Graph(opset=24)
    values = np.float32([-1e30, -80, -20, -1e-10, 1e-10, 20, 200, 1e30, np.nan])
    x, v = g.feed(values), values.astype(np.float64)
    with np.errstate(all="ignore"):
        softplus = np.logaddexp(0, v)
        expected = {
            "Softplus": softplus,
            "Mish": v * np.tanh(softplus),
            "Elu": np.where(v < 0, np.expm1(v), v),
            "Celu": np.where(v < 0, np.expm1(v), v),
            "Softsign": v / (1 + abs(v)),
            "Swish": v / (1 + np.exp(-v)),
        }
    for op in expected:
        g.result(op, x)
    g.result("Softsign", g.feed(np.float32([np.inf, -np.inf])))
    answers = [*expected.values(), [1, -1]]
    check(g, expected=[np.float32(answer) for answer in answers], atol=0)


def test_remainders_and_signs(check):
    g, expected = Graph(), []
    for dtype in [np.int8, np.int64, np.uint8, np.uint64, np.float32]:
        x = np.int64([[-128], [-7], [0], [6], [127]]).astype(dtype)
        y = np.int64([-3, -1, 2, 100]).astype(dtype)
        for fmod, function in enumerate([np.mod, np.fmod]):
            g.result("Mod", g.feed(x), g.feed(y), fmod=fmod)
            expected.append(function(x, y))
        g.result("Sign", g.feed(x))
        expected.append(np.sign(x))
    g.result("Mod", g.feed(SPECIAL[:, None]), g.feed(SPECIAL), fmod=1)
    g.result("Mod", [-7, 7], [[3]])
    with np.errstate(invalid="ignore"):
        expected += [np.fmod(SPECIAL[:, None], SPECIAL), np.int64([[2, 1]])]
    g.result("Mod", g.feed([5]), g.input("divisor", [], np.int64))
    files = check(g, {"divisor": np.int64(3)}, expected=[*expected, np.int64([2])])
    assert_run_fails(files["tuned"], g.feeds | {"divisor": 0}, "Mod", "by zero")


def test_powers_of_integers(check):
    g = Graph()
    base = np.int64([3, -3, 1, -1, 2, 0])
    g.result("Pow", g.feed(base), g.feed([39, 39, -5, -5, -1, 0]))
    g.result("Pow", g.feed(base), g.feed(np.float32([39, 2, 0.5, -3, 2.5, 1])))
    g.result("Pow", g.feed(np.int32([7, -1])), g.feed(np.uint64([11, 2**63 + 1])))
    g.result("Pow", g.feed(np.int32([2, -1])), g.feed(np.uint8([10, 255])))
    expected = [
        np.int64([3**39, -(3**39), 1, -1, 0, 1]),
        np.int64([3**39, 9, 1, -1, 5, 0]),
        np.int32([7**11, -1]),
        np.int32([1024, -1]),
    ]
    check(g, expected=expected)


def test_bits(check):
    g, expected = Graph(), []
    for dtype in [np.uint8, np.int16, np.uint64]:
        limits = np.iinfo(dtype)
        a = integers(limits.min, limits.max, 3, 5, dtype=dtype)
        b = integers(0, 8, 5, dtype=dtype)
        x, y = g.feed(a), g.feed(b)
        for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
            g.result(op, x, y)
        g.result("BitwiseNot", x)
        expected += [a & b, a | b, a ^ b, ~a]
        if limits.min == 0:
            g.result("BitShift", x, y, direction="LEFT")
            g.result("BitShift", x, y, direction="RIGHT")
            expected += [a << b, a >> b]
    g.result("BitwiseAnd", [6, -1], [3, 5])
    check(g, expected=[*expected, np.int64([2, 5])])
