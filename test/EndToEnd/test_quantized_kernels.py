"""The kernels for codes and the fusions that lead to them, on each target."""

import itertools
import json

import ml_dtypes
import numpy as np
import pytest
from harness import (
    CPU_FLAGS,
    TARGETS,
    Graph,
    assert_matches,
    compile_model,
    floats,
    integers,
    run_model,
    run_reference,
    save_model,
    tool,
)
from test_onnx_quantized import F32, I8, MS, U8, codes, scales

SIGNS = list(itertools.product((U8, I8), repeat=2))
VNNI = {"x86-64-v3-vnni": "avx_vnni", "x86-64-v4-vnni": "avx512_vnni"}


@pytest.fixture(params=TARGETS + [name for name in VNNI if VNNI[name] in CPU_FLAGS])
def flags(request):
    return ["--target", request.param]


def inspect(compiled):
    return json.loads(tool("tenon", "inspect", compiled, "--json").stdout)


def powers(*shape, low=-7):
    """Scales with which float32 rounds nothing, so that ties are ties."""
    return np.asarray(2.0 ** integers(low, low + 2, *shape), F32)


def test_matmul(check, flags):
    g, expected = Graph(), []

    def add(a, b, a_zero, b_zero):
        g.result("MatMulInteger", g.feed(a), b, g.feed(a_zero), b_zero)
        expected.append((a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero))

    sizes = [(1, 1, 1), (3, 3, 15), (7, 37, 17), (300, 66, 100)]
    for (left, right), (m, k, n) in zip(SIGNS, sizes, strict=True):
        add(codes(left, m, k), codes(right, k, n), codes(left), codes(right, n))
    add(codes(U8, 2, 13, 64), codes(I8, 64, 65), codes(U8), I8(0))
    # Two such products overflow 16 bits, and all of them float32's 24.
    for value in (-128, 127):
        add(np.full((2, 4000), 255, U8), np.full((4000, 3), value, I8), U8(0), I8(0))
    add(np.full((2, 999), -128, I8), np.full((999, 3), 255, U8), I8(127), U8(0))
    check(g, flags=flags, expected=expected)


# fmt: off
WINDOWS = [
    # Channels, outputs, the image, the window, and attributes.
    (3, 20, (11, 12), (7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    (70, 33, (5, 6), (3, 3), {"pads": [1, 0, 2, 1]}),
    (8, 34, (5, 5), (1, 1), {"group": 2}),
    (6, 9, (6, 7), (2, 3), {"group": 3, "dilations": [2, 2], "pads": [0, 3, 1, 1]}),
    (19, 19, (5, 11), (3, 3), {"group": 19, "pads": [1, 1, 1, 1]}),
    (3, 3, (9, 8), (5, 5), {"group": 3, "strides": [2, 2], "pads": [2, 1, 2, 2]}),
    (5, 4, (9,), (4,), {"strides": [3]}),
    (2, 2, (3, 4, 5), (2, 2, 2), {"group": 2, "dilations": [1, 2, 3]}),
]
# fmt: on


def test_convolutions(tmp_path, flags):
    # ONNX Runtime's integer kernels may saturate, so it convolves floats here.
    g, reference = Graph(), Graph()
    for i, (channels, outputs, image, size, window) in enumerate(WINDOWS):
        left, right = SIGNS[(i + 1) % 4]
        x, x_zero = codes(left, 2, channels, *image), codes(left)
        w = codes(right, outputs, channels // window.get("group", 1), *size)
        w_zero = codes(right, outputs) if i % 2 else np.zeros(outputs, right)
        g.result("ConvInteger", g.feed(x), w, g.feed(x_zero), w_zero, **window)
        centered = reference.feed(F32(x) - x_zero), (F32(w).T - w_zero).T
        reference.result("Conv", *centered, **window)
    expected = run_reference(save_model(reference, tmp_path), reference.feeds)
    for level in (["-O0"], []):
        compiled = compile_model(save_model(g, tmp_path), *flags, *level)
        for found, wanted in zip(run_model(compiled, g.feeds), expected, strict=True):
            np.testing.assert_array_equal(found, wanted.astype(np.int32), strict=True)


class QDQ(Graph):
    def requantize(self, x, dtype=U8, parameters=None):
        self.last = parameters or (powers(low=-3), dtype(integers(0, 100)))
        q = self.node("QuantizeLinear", x, *self.last)
        return self.node("DequantizeLinear", q, *self.last)

    def weights(self, *shape, axis=0, dtype=I8):
        """The weights and the bias of a product of the last tensor."""
        scale, zero = powers(shape[axis], low=-10), codes(dtype, shape[axis])
        zero *= dtype == U8
        bias = integers(-999, 999, shape[axis], dtype=np.int32)
        return (
            self.node("DequantizeLinear", codes(dtype, *shape), scale, zero, axis=axis),
            self.node("DequantizeLinear", bias, scale * self.last[0], axis=0),
        )


def make_network():
    g, same = QDQ(), {"pads": [1] * 4}
    x = g.requantize(g.input("x", ["n", 3, "height", "width"]))
    x = g.requantize(g.node("Relu", g.node("Conv", x, *g.weights(18, 3, 3, 3))))
    pool = {"kernel_shape": [3, 3], "strides": [2, 1], "ceil_mode": 1, **same}
    x = g.requantize(g.node("MaxPool", x, **pool), parameters=g.last)
    y = g.node("Conv", x, *g.weights(18, 1, 3, 3, dtype=U8), group=18, **same)
    y = g.requantize(y, I8)
    y = g.requantize(g.node("Conv", y, g.weights(18, 18, 1, 1)[0], powers(18, low=-15)))
    x = g.requantize(g.node("Add", x, y))
    g.output(x)
    x = g.requantize(g.node("Concat", x, x, axis=1), I8)
    x = g.node("Flatten", g.requantize(g.node("GlobalMaxPool", x)))
    x = g.requantize(g.node("Gemm", x, *g.weights(21, 36), transB=1))
    weights, bias = g.weights(21, 5, axis=1)
    g.result("Add", g.node("MatMul", x, weights), bias)
    return g


def test_network(check, flags):
    runs = [{"x": floats(n, 3, h, w) * 8} for n, h, w in [(1, 3, 3), (3, 12, 21)]]
    report = inspect(check(make_network(), *runs, flags=flags, rtol=0, atol=0)["tuned"])
    assert report["ops"]["qnn.conv"] == 3 and report["ops"]["qnn.matmul"] == 2
    assert not {"conv", "matmul"} & set(report["ops"])
    # Each conversion, and the residual, is in the kernel of a convolution.
    names = [kernel["name"].split("_")[0] for kernel in report["kernels"]]
    assert names[names.index("MaxPool") - 1 :][:4] == [
        "Conv",
        "MaxPool",
        "Conv",
        "Conv",
    ]
    assert "Add" not in names


def test_skipping_keeps_floats(check):
    skip = "--skip=QuantizedConvFusion,QuantizedMatMulFusion,WeightOnlyMatMulFusion"
    files = check(make_network(), {"x": floats(2, 3, 7, 7) * 8}, flags=[skip])
    ops = inspect(files["tuned"])["ops"]
    assert ops["conv"] == 3 and ops["matmul"] == 2


def test_other_scales_differ_by_a_step_at_most(tmp_path):
    g, scale, weight_scales = Graph(), scales(), scales(40, size=0.01)
    x = g.node("DequantizeLinear", g.feed(codes(U8, 1, 30, 20, 20)), scale, U8(120))
    w = g.node("DequantizeLinear", codes(I8, 40, 30, 3, 3), weight_scales, axis=0)
    bias = integers(-9999, 9999, 40, dtype=np.int32)
    bias = g.node("DequantizeLinear", bias, weight_scales * scale, axis=0)
    g.result("QuantizeLinear", g.node("Conv", x, w, bias), scales(size=2), U8(128))
    path = save_model(g, tmp_path)
    (found,), (wanted,) = (
        run_model(compile_model(path), g.feeds),
        run_reference(path, g.feeds),
    )
    steps = abs(found.astype(int) - wanted)
    assert steps.max() <= 1 and steps.mean() < 1e-3


def test_sums_that_overflow_int32_stay_floats(check):
    g, depth = Graph(), 40000
    x = g.node("DequantizeLinear", g.feed(np.full((1, depth), 255, U8)), F32(1))
    w = g.node("DequantizeLinear", np.full((depth, 2), 255, U8), F32(1))
    g.result("MatMul", x, w)
    check(g, rtol=1e-3)


def test_conversions(check, flags):
    g = Graph()
    x = g.feed(np.append(floats(3, 50) * 90, np.arange(-300, 300, dtype=F32) / 2))
    for dtype in (U8, I8, np.int16):
        for parameters in [(F32(1), dtype(7)), (scales(), g.feed(codes(dtype)))]:
            q = g.result("QuantizeLinear", x, *parameters)
            g.result("DequantizeLinear", q, *parameters)
    for shape in [(5, 37), (2, 3, 9, 9), (3,)]:
        g.result("DynamicQuantizeLinear", g.feed(floats(*shape)), outputs=3)
    for dtype, channels in [(U8, 3), (I8, 21)]:
        image = g.feed(codes(dtype, 2, channels, 7, 19))
        g.result("MaxPool", image, kernel_shape=[2, 3], pads=[1, 2, 0, 1])
    check(g, flags=flags, rtol=0, atol=0)


def test_nan_reaches_a_dynamic_scale(check):
    g = Graph()
    for nan in (np.nan, -np.nan):
        x = floats(3, 40)
        x[1, 17] = nan
        g.output(g.node("DynamicQuantizeLinear", g.feed(x), outputs=3)[1])
    check(g, expected=[F32(np.nan)] * 2)


def test_weight_only(check, flags):
    g, depth = Graph(), 83
    a = g.input("a", ["n", depth])
    for bits, columns, zeros in [(2, 5, U8), (4, 70, None), (4, 17, F32), (8, 33, U8)]:
        inputs = [codes(U8, columns, 3, 4 * bits), scales(columns, 3)]
        if zeros == U8:
            inputs.append(codes(U8, columns, -(-3 * bits // 8)))
        elif zeros:
            inputs.append(floats(columns, 3) + 8)
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
        g.result("MatMulNBits", a, *inputs, **sizes, **MS)
    nibbles = (
        codes(ml_dtypes.int4, depth, 20),
        scales(6, 20),
        codes(ml_dtypes.int4, 6, 20),
    )
    g.result("MatMul", a, g.node("DequantizeLinear", *nibbles, axis=0, block_size=16))
    rows = g.node("DequantizeLinear", codes(I8, 19, depth), scales(19), axis=0)
    g.result("Relu", g.node("Gemm", a, rows, floats(19), transB=1))
    runs = [{"a": floats(n, depth)} for n in (1, 2, 70)]
    ops = inspect(check(g, *runs, flags=flags, atol=3e-4)["tuned"])["ops"]
    assert ops["qnn.block_matmul"] == 6


def test_weights_stay_small(check):
    g, words, width = Graph(), 2000, 256
    ids, blocks = g.feed(integers(-words, words, 2, 3)), {"axis": 1, "block_size": 64}
    for shape, axes in [((), {}), ((words,), {"axis": 0}), ((words, 4), blocks)]:
        table = codes(I8, words, width), scales(*shape), codes(I8, *shape)
        x = g.result("Gather", g.node("DequantizeLinear", *table, **axes), ids)
    nibbles = codes(ml_dtypes.uint4, words, width), scales(words, 4)
    head = g.node("Transpose", g.node("DequantizeLinear", *nibbles, **blocks))
    g.result("MatMul", x, head)
    size = check(g, atol=1e-3)["tuned"].stat().st_size
    assert size < words * width * 3.5 + 150_000


def test_portable_files_keep_codes(tmp_path):
    path, feeds = save_model(make_network(), tmp_path), {"x": floats(2, 3, 7, 7) * 8}
    again = compile_model(compile_model(path, "--target=portable"), name="again")
    assert inspect(again)["ops"]["qnn.conv"] == 3
    outputs = zip(run_model(again, feeds), run_reference(path, feeds), strict=True)
    for found, wanted in outputs:
        np.testing.assert_array_equal(found, wanted)


def multiply_rounded(x, weights, block):
    """With each block of `x` rounded to int8, as ONNX Runtime's level 4 does."""
    depth = x.shape[-1]
    parts = np.pad(x, [(0, 0), (0, -depth % block)]).reshape(len(x), -1, block)
    largest = abs(parts).max(-1, keepdims=True)
    with np.errstate(all="ignore"):
        steps = np.where(largest > 0, np.round(parts * (F32(127) / largest)), 0)
        rounded = (np.float64(steps) * largest / 127).reshape(len(x), -1)
        return F32(rounded @ weights.T)


def test_weight_only_with_int8_inputs(tmp_path, flags):
    g, layers = Graph(), []
    for bits, block, depth, columns, has_zeros in [
        (4, 32, 96, 70, False),
        (4, 16, 40, 5, True),
        (4, 256, 600, 33, True),
        (8, 32, 64, 64, True),
        (8, 128, 130, 19, False),
    ]:
        blocks = -(-depth // block)
        fields = integers(0, 1 << bits, columns, blocks, block, dtype=U8)
        # The largest sums that an instruction must not saturate.
        fields[0] = (1 << bits) - 1
        zeros = integers(
            0, 1 << bits, columns, blocks + blocks % 2 * (bits == 4), dtype=U8
        )
        steps = abs(floats(columns, blocks)) / (1 << bits)
        packed = [
            x if bits == 8 else x[..., ::2] | x[..., 1::2] << 4 for x in (fields, zeros)
        ]
        middle = zeros[:, :blocks, None] if has_zeros else 1 << (bits - 1)
        weights = (np.float64(fields) - middle) * steps[..., None]
        layers.append((depth, weights.reshape(columns, -1), block))
        inputs = g.input(f"x{depth}", ["n", depth]), packed[0], steps
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        inputs += (packed[1],) if has_zeros else ()
        g.result("MatMulNBits", *inputs, accuracy_level=4, **sizes, **MS)
    path = save_model(g, tmp_path)
    files = compile_model(path, *flags), compile_model(path, "-O0", name="plain")
    for rows in (1, 150):
        feeds = {f"x{depth}": floats(rows, depth) for depth, _, _ in layers}
        for x in feeds.values():
            x[1:2], x[2:3, 7], x[3:4] = 0, np.nan, -3
        peer = run_reference(path, feeds)
        for compiled in files:
            found = run_model(compiled, feeds)
            for y, other, (depth, *layer) in zip(found, peer, layers, strict=True):
                assert_matches(
                    y, multiply_rounded(feeds[f"x{depth}"], *layer), atol=1e-4
                )
                assert_matches(y[4:], other[4:], atol=0.05)
