"""Quantized ops, of the standard and of com.microsoft."""

import itertools
import json

import ml_dtypes
import numpy as np
import pytest
from harness import (
    Graph,
    check_bits,
    compile_model,
    floats,
    integers,
    run_arguments,
    save_model,
    tool,
)
from onnx import TensorProto

U8, I8, F32, F16 = np.uint8, np.int8, np.float32, np.float16
MS = {"domain": "com.microsoft"}


def codes(dtype, *shape):
    info = ml_dtypes.iinfo(dtype)
    return integers(info.min, info.max + 1, *shape).astype(dtype)


def scales(*shape, size=0.05):
    return np.asarray((abs(floats(*shape)) + 0.5) * size, F32)


def granularities():
    """The shapes of the scales of a 4x10x3 tensor, with their attributes."""
    return [
        ((), {}),
        ((1,), {"axis": 5}),
        ((10,), {}),
        ((3,), {"axis": -1}),
        ((4, 5, 3), {"block_size": 2}),
        ((4, 3, 3), {"block_size": 4}),
        ((1, 10, 3), {"axis": 0, "block_size": 64}),
    ]


def test_quantize_and_dequantize(check):
    g = Graph()
    x = g.feed(floats(4, 10, 3) * 6)
    for dtype in (U8, I8, np.uint16, np.int16):
        for shape, attributes in granularities():
            parameters = scales(*shape), g.feed(codes(dtype, *shape))
            q = g.result("QuantizeLinear", x, *parameters, **attributes)
            g.result("DequantizeLinear", q, *parameters, **attributes)
    edges = g.feed(F32([0.5, 1.5, 2.5, -0.5, -1.5, 1e6, -1e6, np.inf, -np.inf]))
    g.result("QuantizeLinear", edges, F32(1), U8(3))
    g.result("QuantizeLinear", edges, F32(1))
    g.result("QuantizeLinear", edges, F32(1), output_dtype=TensorProto.INT8)
    g.result("DequantizeLinear", g.feed(codes(np.int32, 2, 3)), scales(3))
    check(g, rtol=0, atol=0)


def test_narrow_types(tmp_path):
    g, m, expected = Graph(25), ml_dtypes, []

    def round_trip(x, q, parameters, scale, zero, attributes):
        name = g.result("QuantizeLinear", g.feed(x), *parameters, **attributes)
        attributes.pop("saturate", None)
        g.result("DequantizeLinear", name, *parameters, **attributes)
        expected.extend([q, (q.astype(F32) - zero) * scale])

    x = floats(4, 10)
    for dtype in (m.int4, m.uint4, m.int2, m.uint2):
        parameters, info = (scales(4, 3, size=0.3), codes(dtype, 4, 3)), m.iinfo(dtype)
        scale, zero = (p.astype(F32).repeat(4, 1)[:, :10] for p in parameters)
        q = np.clip(np.rint(x / scale) + zero, info.min, info.max).astype(dtype)
        round_trip(x, q, parameters, scale, zero, {"block_size": 4})
    x, scale = x * 10 ** (3 * floats(4, 10)), scales(10)
    for dtype in (m.float8_e4m3fn, m.float8_e5m2, m.float8_e5m2fnuz, m.float4_e2m1fn):
        for top in (np.inf, float(m.finfo(dtype).max)):
            q = np.clip(x / scale, -top, top).astype(dtype)
            parameters = scale, np.zeros(10, dtype)
            round_trip(x, q, parameters, scale, 0, {"saturate": top < np.inf})
        g.result("DequantizeLinear", g.feed(q), m.float8_e8m0fnu(0.25), output_dtype=16)
        expected.append((q.astype(F32) / 4).astype(m.bfloat16))
    check_bits(tmp_path, g, expected)


def test_the_precision_of_the_division(tmp_path):
    g, x, scale = Graph(23), floats(300) * 90, F32(0.03)
    g.result("QuantizeLinear", g.feed(x.astype(F16)), F16(scale), np.int16(0))
    g.result("QuantizeLinear", g.feed(x), scale, np.int16(0), precision=16)
    quotients = [x.astype(t) / t(scale) for t in (F16, ml_dtypes.bfloat16)]
    check_bits(
        tmp_path, g, [np.rint(q.astype(F32)).astype(np.int16) for q in quotients]
    )


def test_dynamic_extents(check):
    g = Graph()
    x, blocks = g.input("x", [2, "n"]), g.input("blocks", [2, "b"])
    q = g.result("QuantizeLinear", x, blocks, block_size=4)
    g.result("DequantizeLinear", q, blocks, block_size=4)
    g.result("DequantizeLinear", q, g.input("columns", ["c"]))
    g.result("MatMulInteger", q, g.node("Transpose", q), U8(9))
    runs = [
        {"x": floats(2, n), "blocks": scales(2, -(-n // 4)), "columns": scales(n)}
        for n in (3, 8, 13)
    ]
    check(g, *runs, rtol=0, atol=0)


def test_scales_that_do_not_fit_fail_the_run(tmp_path):
    g = Graph()
    g.result("QuantizeLinear", g.input("x", [2, "n"]), scales(3))
    compiled = compile_model(save_model(g, tmp_path))
    for n in (1, 4):
        arguments = run_arguments(compiled, {"x": floats(2, n)})
        assert "QuantizeLinear_0" in tool("tenon-run", *arguments, status=1).stderr


def test_dynamic_quantization(check):
    g = Graph()
    x = floats(7, 45)
    for value in (x, abs(x), -abs(x), x * 0, F32(2)):
        g.result("DynamicQuantizeLinear", g.feed(value), outputs=3)
    check(g, rtol=0, atol=0)


def test_integer_products_are_exact(check):
    g, expected = Graph(), []

    def add(a, b, a_zero, b_zero):
        g.result("MatMulInteger", g.feed(a), b, g.feed(a_zero), b_zero)
        rows = a_zero[:, None] if a_zero.ndim == 1 else a_zero
        expected.append((a.astype(np.int32) - rows) @ (b.astype(np.int32) - b_zero))

    for left, right in itertools.product((U8, I8), repeat=2):
        add(
            codes(left, 5, 300), codes(right, 300, 19), codes(left, 5), codes(right, 19)
        )
    add(codes(U8, 2, 3, 4), codes(I8, 2, 4, 5), codes(U8, 2, 3, 1), codes(I8, 2, 1, 5))
    add(codes(U8, 7), codes(I8, 2, 7, 3), codes(U8), codes(I8, 3))
    add(codes(U8, 3, 7), codes(I8, 7), codes(U8, 3), codes(I8))
    add(codes(U8, 2, 0), codes(I8, 0, 3), codes(U8), codes(I8))
    # Sums that float32 would round, at depths on both sides of its use.
    for depth in (1001, 20001):
        add(np.full((1, depth), 255, U8), np.full((depth, 2), -128, I8), U8(0), I8(127))
    check(g, expected=expected)


def test_qlinear_matmul(check):
    g = Graph()
    for dtype, columns in itertools.product((U8, I8), ((), (11,))):
        a = g.feed(codes(dtype, 2, 5, 40)), scales(), codes(dtype)
        b = codes(dtype, 40, 11), scales(*columns), codes(dtype, *columns)
        g.result("QLinearMatMul", *a, *b, scales(size=3), codes(dtype))
    check(g)


def test_qlinear_matmul_of_float8(tmp_path):
    g, dtype = Graph(), ml_dtypes.float8_e4m3fn
    a, b = integers(-8, 9, 3, 6).astype(F32), integers(-8, 9, 6, 4).astype(F32)
    zero = np.zeros((), dtype)
    left, right = (
        (g.feed(a.astype(dtype)), F32(2), zero),
        (b.astype(dtype), F32(2), zero),
    )
    g.result("QLinearMatMul", *left, *right, F32(0.5), zero)
    check_bits(tmp_path, g, [np.clip(a @ b * 8, -448, 448).astype(dtype)])


def test_convolutions(check):
    g = Graph()
    windows = [
        {"pads": [1, 2, 0, 1], "strides": [2, 1]},
        {"auto_pad": "SAME_LOWER", "kernel_shape": [3, 3]},
        {"group": 2, "dilations": [2, 1]},
    ]
    for window, filters in zip(windows, [(), (6,), (6,)], strict=True):
        x = g.feed(codes(U8, 2, 4, 7, 8))
        w = codes(U8, 6, 4 // window.get("group", 1), 3, 3)
        g.result("ConvInteger", x, w, codes(U8), codes(U8), **window)
        weights = w, scales(*filters), np.full(filters, 120, U8)
        bias = integers(-9000, 9000, 6, dtype=np.int32)
        output = scales(size=2), U8(128)
        g.result("QLinearConv", x, scales(), U8(131), *weights, *output, bias, **window)
    g.result("ConvInteger", g.feed(codes(U8, 1, 2, 9)), codes(U8, 3, 2, 4))
    check(g)


def test_products_to_float(check):
    g = Graph()
    a, x = g.feed(codes(U8, 2, 5, 300)), g.feed(floats(2, 5, 300))
    for columns in ((), (9,)):
        b, scale, zero = codes(U8, 300, 9), scales(*columns), codes(U8, *columns)
        g.result(
            "MatMulIntegerToFloat", a, b, scales(), scale, U8(7), zero, floats(9), **MS
        )
        g.result("DynamicQuantizeMatMul", x, b, scale, zero, floats(9), **MS)
    # Some of ONNX Runtime's kernels saturate on larger signed weights.
    small = codes(I8, 300, 9) // 2
    g.result("MatMulIntegerToFloat", a, small, scales(), scales(), **MS)
    g.result("DynamicQuantizeMatMul", x, small, scales(9), **MS)
    left = g.feed(codes(U8, 30, 5)), scales(), codes(U8)
    right = codes(U8, 9, 30), scales(9), codes(U8, 9)
    bias, flags = integers(-999, 999, 9, dtype=np.int32), {"transA": 1, "transB": 1}
    g.result("QGemm", *left, *right, bias, alpha=0.5, **flags, **MS)
    g.result("QGemm", *left, *right, None, scales(size=3), U8(100), **flags, **MS)
    q = g.result("QuantizeLinear", x, scales(5), codes(I8, 5), axis=1, **MS)
    g.result("DequantizeLinear", q, scales(), codes(I8), **MS)
    check(g)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_n_bits(check, bits):
    g, depth, columns, block, blocks = Graph(), 80, 70, 32, 3
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block, **MS}
    a = g.input("a", ["n", depth])
    weights = codes(U8, columns, blocks, block * bits // 8)
    packed = codes(U8, columns, -(-blocks * bits // 8))
    g.result("MatMulNBits", a, weights, scales(columns * blocks), **sizes)
    rest = scales(columns, blocks), packed, None, floats(columns)
    g.result("MatMulNBits", a, weights, *rest, **sizes)
    if bits == 4:
        zero = floats(columns, blocks) + 8
        g.result("MatMulNBits", a, g.feed(weights), rest[0], zero, **sizes)
    check(g, {"a": floats(1, depth)}, {"a": floats(6, depth)}, atol=2e-4)


def test_quantized_weights_stay_codes(tmp_path):
    g = Graph()
    x, sizes = g.input("x", [2, 128]), {"K": 128, "N": 90, "block_size": 32}
    weights = codes(ml_dtypes.int4, 128, 90), scales(3, 90)
    g.result("MatMul", x, g.node("DequantizeLinear", *weights, axis=0, block_size=48))
    g.result("MatMulNBits", x, codes(U8, 90, 4, 16), scales(360), **sizes, **MS)
    report = tool("tenon", "inspect", compile_model(save_model(g, tmp_path)), "--json")
    assert json.loads(report.stdout)["ops"] == {"qnn.block_matmul": 2}


def test_qlinear_float_ops(check):
    g = Graph()
    for dtype in (U8, I8):
        x, y = (
            (g.feed(codes(dtype, 2, 3, 4, 5)), scales(), codes(dtype)) for _ in "xy"
        )
        output = scales(size=0.1), dtype(20)
        fine = F32(1 / 256), dtype(np.iinfo(dtype).min)
        g.result("QLinearAdd", *x, *y, *output, **MS)
        g.result("QLinearMul", *x, codes(dtype, 5), scales(), dtype(3), *output, **MS)
        g.result("QLinearSigmoid", *x, *fine, **MS)
        g.result("QLinearSoftmax", *x, *fine, opset=13, axis=1, **MS)
        g.result("QLinearLeakyRelu", *x, *output, alpha=0.2, **MS)
        g.result("QLinearConcat", *output, *x, *y, axis=-2, **MS)
        g.result("QLinearWhere", g.feed(floats(2, 3, 4, 5) > 0), *x, *y, *output, **MS)
        for last in (0, 1):
            layout = {"channels_last": last, **MS}
            g.result("QLinearGlobalAveragePool", *x, *output, **layout)
            window = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}
            g.result("QLinearAveragePool", *x, *output, **window, **layout)
    check(g)


X, Q, ONE = np.ones((2, 6), F32), np.ones((2, 6), U8), F32(1)
BITS = {"K": 6, "N": 2, "block_size": 16, **MS}

# fmt: off
REFUSALS = [
    ("QuantizeLinear", [X, X[0, :4]], {}, "is 4, but must have one value or fit 1x6"),
    ("QuantizeLinear", [X, X[:, :2]], {"block_size": 2}, "is 2x2, but must have one value or fit 2x3"),
    ("QuantizeLinear", [X, X], {"block_size": -1}, "'block_size' may not be negative"),
    ("QuantizeLinear", [X, X[0]], {"axis": 2}, "axis 2 is out of range"),
    ("QuantizeLinear", [X, ONE, U8(0)], {"output_dtype": 3}, "must be int8, but is uint8"),
    ("QuantizeLinear", [X, ONE], {"output_dtype": 7}, "cannot quantize to int64"),
    ("DequantizeLinear", [Q, ONE], {"output_dtype": 3}, "cannot dequantize to int8"),
    ("DequantizeLinear", [Q], MS, "input 1 is missing"),
    ("MatMulInteger", [X, Q.T], {}, "expected elements of 8 bits"),
    ("MatMulInteger", [Q, Q], {}, "6"),
    ("MatMulInteger", [U8(1), Q], {}, "rank"),
    ("ConvInteger", [Q[None], U8(1)], {}, "the weights must have the input's rank"),
    ("MatMulNBits", [X, Q, X], {**BITS, "bits": 3}, "'bits' must be 2, 4 or 8"),
    ("MatMulNBits", [X, Q, X], {**BITS, "block_size": 24}, "a power of two"),
    ("MatMulNBits", [X, Q, X], BITS, "elements"),
    ("MatMulNBits", [X, Q, X], {**BITS, "weight_prepacked": 1}, "is supported only as 0"),
    ("QLinearSigmoid", [Q, ONE, None, ONE], {"beta": 1, **MS}, "'beta' is not supported"),
]
# fmt: on


@pytest.mark.parametrize(("op", "inputs", "attributes", "message"), REFUSALS)
def test_refusal(tmp_path, op, inputs, attributes, message):
    g = Graph(25)
    g.result(op, *inputs, **attributes)
    stderr = tool("tenon", "check", save_model(g, tmp_path), status=1).stderr
    assert f"error: node '{op}_0'" in stderr
    assert message in stderr.split(f"({op})")[1]


@pytest.mark.parametrize(
    "op",
    [
        "DynamicQuantizeMatMul",
        "MatMulIntegerToFloat",
        "MatMulNBits",
        "QGemm",
        "QLinearAdd",
        "QLinearAveragePool",
        "QLinearConcat",
        "QLinearLeakyRelu",
        "QLinearSoftmax",
        "QLinearWhere",
    ],
)
def test_missing_inputs_are_errors(tmp_path, op):
    for inputs in ([], [None, Q], [Q, ONE]):
        g = Graph()
        g.result(op, *inputs, **(BITS if op == "MatMulNBits" else MS))
        assert (
            "error:" in tool("tenon", "check", save_model(g, tmp_path), status=1).stderr
        )
