"""An element's error comes from its own terms. Expected values are NumPy's in float64."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from harness import (
    CPU_FLAGS,
    TARGETS,
    Graph,
    compile_model,
    floats,
    integers,
    run_model,
    save_model,
    tool,
    whole,
)
from numpy.lib.stride_tricks import sliding_window_view

LARGEST = np.finfo(np.float32).max


def fusions(compiled):
    return json.loads(tool("tenon", "inspect", compiled, "--json").stdout)["fusions"]


def convolve(x, w):
    """3x3, with a padding of 1."""
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
    with np.errstate(all="ignore"):
        windows = sliding_window_view(padded, (3, 3), (2, 3))
        return np.einsum("nchwij,ocij->nohw", windows, w.astype(float))


def assert_local(found, x, w, label=""):
    wanted, terms = convolve(x, w), convolve(abs(x), abs(w))
    is_finite = np.isfinite(wanted)
    np.testing.assert_array_equal(found[~is_finite], wanted[~is_finite], label)
    error = abs(found[is_finite] - wanted[is_finite])
    assert (error <= 4e-6 * terms[is_finite] + 1e-43).all(), label


def spoil(shape):
    """Images in which some pixels are unlike the rest."""
    middle = shape[2] // 2
    for value in [20, 300, -9999, 1e9, -LARGEST, np.inf, np.nan]:
        for channels in (slice(None), 3):
            x = floats(*shape)
            x[0, channels, middle, middle] = x[-1, channels, -1, 0] = value
            yield f"{value} in {channels}", x
    for size in [1, 1e-25]:
        for factor in [0, 1e-5]:
            x = floats(*shape) * np.float32(size)
            x[:, :, 1:-2, 2:middle] *= factor
            yield f"a hole of {factor} in {size}", x
    x = np.zeros(shape, np.float32)
    yield "zeros", x.copy()
    x[:, 1, middle, 3] = 1
    yield "an impulse", x


@pytest.mark.parametrize(
    ("shape", "outputs", "declared"),
    [
        ((2, 19, 21, 18), 37, None),
        ((1, 72, 7, 7), 70, None),
        ((1, 16, 13, 14), 16, ["n", 16, "h", "w"]),
    ],
)
def test_winograd_keeps_outliers_in_their_windows(
    tmp_path, flags, shape, outputs, declared
):
    g, w = Graph(), floats(outputs, shape[1], 3, 3) / 64
    g.result("Conv", g.input("x", declared or shape), w, pads=[1] * 4)
    compiled = compile_model(save_model(g, tmp_path), *flags)
    assert fusions(compiled)["Winograd"] == 1
    for label, x in spoil(shape):
        assert_local(*run_model(compiled, {"x": x}), x, w, label)


def test_winograd_takes_ordinary_data_and_only_that(tmp_path):
    """Its roundings differ from those of direct convolution."""
    g, x = Graph(), np.maximum(floats(1, 32, 24, 24), 0)
    x[0, :, 9, 9] = 1e6
    y = g.node("Conv", g.feed(x), floats(32, 32, 3, 3), floats(32), pads=[1] * 4)
    g.result("Add", y, g.feed(floats(1, 32, 24, 24)))
    path = save_model(g, tmp_path)
    (fast,) = run_model(compile_model(path), g.feeds, "--threads", "2")
    (direct,) = run_model(compile_model(path, "--skip", "Winograd"), g.feeds)
    is_direct = np.zeros((24, 24), bool)
    is_direct[8:12, 8:12] = True
    np.testing.assert_array_equal((fast == direct).all((0, 1)), is_direct)


def test_winograd_weighs_the_channels(tmp_path):
    """A large channel that an output all but ignores must not hide an outlier."""
    g, w, x = Graph(), floats(16, 16, 3, 3), floats(1, 16, 16, 16)
    w[:, 0] *= 1e-7
    w[5, 1] = 0
    x[0, :2] += 1e7
    x[0, 2:, 6, 6] = 1e6
    g.result("Conv", g.feed(x), w, pads=[1] * 4)
    compiled = compile_model(save_model(g, tmp_path))
    assert fusions(compiled)["Winograd"] == 1
    assert_local(*run_model(compiled, g.feeds), x, w)


def designed_filters():
    ones = np.ones((16, 16, 3, 3), np.float32)
    learned = floats(16, 16, 3, 3)
    yield ones
    yield whole(16, 16, 3, 3) / 16
    yield integers(-20000, 20000, 16, 16, 3, 3).astype(np.float32)
    # One output counts, among learned ones.
    yield np.concatenate([learned[1:], ones[:1]])
    # Each output reads one channel, or the taps above it.
    yield learned * np.eye(16, dtype=np.float32)[..., None, None]
    yield learned * np.float32([[1], [0], [0]])


def test_designed_filters_stay_exact(tmp_path):
    g, mask = Graph(), (floats(1, 16, 20, 20) > 0).astype(np.float32)
    mask[:, :, 5:12, 3:14] = 0
    x, filters = g.feed(mask), list(designed_filters())
    for w in filters:
        g.result("Conv", x, w, pads=[1] * 4)
    compiled = compile_model(save_model(g, tmp_path))
    assert "Winograd" not in fusions(compiled)
    outputs = run_model(compiled, g.feeds)
    for found, w in zip(outputs, filters, strict=True):
        assert_local(found, mask, w)
    for found, w in zip(outputs[:4], filters, strict=False):
        np.testing.assert_array_equal(found[:, -1], convolve(mask, w)[:, -1])


def test_half_precision_weights_look_learned(tmp_path):
    g, x = Graph(), floats(1, 16, 16, 16)
    bfloat16 = floats(16, 16, 3, 3).view(np.uint32) & 0xFFFF0000
    g.result("Conv", g.feed(x), bfloat16.view(np.float32))
    assert fusions(compile_model(save_model(g, tmp_path)))["Winograd"] == 1


def test_an_infinite_weight_meets_the_padding(check):
    g, x, w = Graph(), floats(1, 4, 9, 9), floats(8, 4, 3, 3)
    w[2, 1, 0, 1] = np.inf
    g.result("Conv", g.feed(x), w, pads=[1] * 4)
    check(g, expected=[convolve(x, w).astype(np.float32)])


@pytest.mark.parametrize("mean", [200, 1e5])
def test_a_subtracted_mean_does_not_cancel(check, mean):
    x = floats(20, 32) + np.float32(mean)
    shift, eye = np.full(32, -mean, np.float32), np.eye(32, dtype=np.float32)
    w, factors = floats(32, 8), floats(32)
    centered, ones, zeros = x.astype(float) - mean, eye.sum(0), 0 * shift
    g, expected = Graph(), []

    def add(y, wanted):
        g.output(y)
        expected.append(np.float32(wanted))

    def dense():
        return g.node("Gemm", g.feed(x), eye, shift)

    def conv():
        return g.node("Conv", g.feed(x[..., None]), eye[..., None], shift)

    def norm(y):
        return g.node(
            "BatchNormalization", y, factors, zeros, -shift, ones, epsilon=0.0
        )

    add(g.node("MatMul", dense(), w), centered @ w)
    add(g.node("Mul", dense(), factors), centered * factors)
    add(g.node("Add", dense(), factors), centered + factors)
    add(g.node("Conv", conv(), w.T[..., None].copy()), (centered @ w)[..., None])
    add(g.node("Mul", conv(), factors[:, None]), (centered * factors)[..., None])
    add(norm(g.node("MatMul", g.feed(x), eye)), centered * factors)
    add(norm(g.feed(x)), centered * factors)
    small = g.node("Add", g.node("Mul", g.feed(x), 2.0**-10), -mean * 2.0**-10)
    add(g.node("Mul", small, 1024 * factors), centered * factors)
    # Neighbours are subtracted, and the difference is shifted and scaled.
    steps = g.node("MatMul", g.feed(x), eye - np.roll(eye, 1, 0))
    y = g.node("Mul", g.node("Add", steps, factors), factors)
    add(y, (centered - np.roll(centered, -1, 1) + factors) * factors)
    check(g, expected=expected, rtol=2e-6, atol=4e-6)


def test_merged_layers_treat_infinities_as_the_two_do(check):
    g, x = Graph(), floats(5, 8)
    x[1, 2], x[2, 3], x[3, 1] = np.inf, -np.inf, np.nan
    for early, late in [
        (floats(8, 32), floats(32, 4)),
        (abs(floats(8, 32)), abs(floats(32, 4))),
        (floats(8, 3), floats(3, 4)),
    ]:
        g.result("Relu", g.node("MatMul", g.node("MatMul", g.feed(x), early), late))
        y = g.node("Conv", g.feed(x[..., None]), early.T[..., None].copy())
        g.result("Conv", y, late.T[..., None].copy())
    # A folded factor gives the first of these mixed signs, and takes them from the second.
    factors = floats(32)
    for early in [abs(floats(8, 32)), abs(floats(8, 32)) * np.sign(factors)]:
        y = g.node("Mul", g.node("MatMul", g.feed(x), early), factors)
        g.result("MatMul", y, abs(floats(32, 4)))
        y = g.node("Conv", g.feed(x[..., None]), early.T[..., None].copy())
        g.result("Conv", g.node("Mul", y, factors[:, None]), abs(floats(4, 32, 1)))
    bias = g.feed(np.float32([np.inf, 0, 0, 0]))
    y = g.node("Conv", g.feed(floats(1, 8, 5)), floats(32, 8, 1))
    g.result("Conv", y, floats(4, 32, 1), bias)
    fired = fusions(check(g)["tuned"])
    assert (fired["FullConnectedFusion"], fired["ConvConvFusion"]) == (2, 2)


# One running float32 sum of this many tenths is 1% off.
LONG = 1_000_003
TENTH = np.float32(0.1)


def full(*shape, value=TENTH):
    return np.full(shape, value, np.float32)


def check_long(check, g, *shapes, terms=LONG, **more):
    expected = [full(*shape, value=float(TENTH) * terms) for shape in shapes]
    check(g, expected=expected, rtol=3e-5, atol=0, **more)


def test_long_products(check):
    g = Graph()
    g.result("MatMul", g.feed(full(1, LONG)), g.feed(full(LONG, 2, value=1)))
    g.result("MatMul", g.feed(full(1, LONG)), full(LONG, 1, value=1))
    g.input("x", [3, "k"]), g.input("w", ["k", 2])
    g.feeds |= {"x": full(3, LONG), "w": full(LONG, 2, value=1)}
    g.result("MatMul", "x", "w")
    check_long(check, g, (1, 2), (1, 1), (3, 2))


def test_a_deep_product_in_slabs(check, flags):
    g, depth = Graph(), 100_001
    g.result("MatMul", g.feed(full(19, depth)), full(depth, 3, value=1))
    check_long(check, g, (19, 3), terms=depth, flags=flags)


def test_ones_add_up_past_the_mantissa(check):
    g, count = Graph(), 2**24 + 2**20
    x = g.feed(full(count, value=1))
    g.result("MatMul", x, x)
    check(g, expected=[np.float32(count)], rtol=0, atol=0)


def test_long_windows(check):
    g, side = Graph(), 1000
    image, ones = g.feed(full(1, 2, side, side)), full(2, 1, side, side, value=1)
    g.result("Conv", image, ones, group=2)
    g.result("Conv", image, ones.reshape(1, 2, side, side) / 2)
    g.result("Conv", image, g.feed(ones), group=2)
    mean = g.node("AveragePool", image, kernel_shape=[side, side])
    g.result("Mul", mean, float(side**2))
    shapes = [(1, channels, 1, 1) for channels in (2, 1, 2, 2)]
    check_long(check, g, *shapes, terms=side**2)


@pytest.mark.parametrize("block", [16, 2**19])
def test_a_long_product_with_quantized_weights(check, block):
    g, depth = Graph(), 2**19
    codes, scales = np.ones((depth, 2), np.int8), full(depth // block, 2, value=1)
    for rows in (1, 3):
        w = g.node("DequantizeLinear", codes, scales, axis=0, block_size=block)
        g.result("MatMul", g.feed(full(rows, depth)), w)
    check_long(check, g, (1, 2), (3, 2), terms=depth)


@pytest.mark.parametrize("queries", [1, 5])
def test_attention_to_many_keys(check, queries):
    g, keys = Graph(), full(1, 1, 2, LONG, value=-0.3)
    keys[..., 0] = 0
    scores = g.node("MatMul", g.feed(full(1, 1, queries, 2, value=1)), g.feed(keys))
    g.result("MatMul", g.node("Softmax", scores), g.feed(full(1, 1, LONG, 2)))
    files = check(g, expected=[full(1, 1, queries, 2)], rtol=3e-5, atol=0)
    assert fusions(files["tuned"])["AttentionFusion"] == 1


def spoil_rows(rows, depth):
    """Matrices in which some rows are unlike the rest, or unlike the weights."""
    yield "normal", floats(rows, depth)
    yield "positive", np.maximum(floats(rows, depth), 0) + 5
    yield (
        "any size",
        floats(rows, depth) * np.logspace(-44, 36, rows, dtype="f")[:, None],
    )
    for value in [20, 300, 1e9, -LARGEST / 8, np.inf, np.nan]:
        x = floats(rows, depth)
        x[::9, 4] = x[5, depth - 1] = value
        yield f"some of {value}", x
    x = floats(rows, depth)
    x[3], x[20, 2:], x[30, ::2] = 0, 0, 0
    yield "zeros", x


@pytest.mark.skipif("x86-64-v3" not in TARGETS, reason="needs AVX2")
@pytest.mark.parametrize(
    "target", ["x86-64-zen3", "x86-64-zen5"][: 1 + ("avx512_vnni" in CPU_FLAGS)]
)
@pytest.mark.parametrize(("depth", "columns"), [(387, 261), (2101, 256)])
def test_paired_multiplication(tmp_path, target, depth, columns):
    w = floats(depth, columns) * np.float32(0.01)
    w[4] *= 1e-9
    g = Graph()
    g.result("MatMul", g.input("x", ["n", depth]), w)
    compiled = compile_model(save_model(g, tmp_path), "--target", target)
    for label, x in spoil_rows(43, depth):
        (found,) = run_model(compiled, {"x": x})
        with np.errstate(all="ignore"):
            wanted, terms = x.astype(float) @ w, abs(x.astype(float)) @ abs(w)
        is_finite = np.isfinite(wanted)
        np.testing.assert_array_equal(found[~is_finite], wanted[~is_finite], label)
        error = abs(found[is_finite] - wanted[is_finite])
        assert (error <= 4e-6 * terms[is_finite] + depth * 1e-45).all(), label
        assert not found[terms == 0].any(), label


def test_only_even_weights_are_paired(tmp_path):
    def is_paired(w, target="x86-64-zen3"):
        g = Graph()
        g.result("MatMul", g.input("x", [64, 512]), np.float32(w))
        folder = tempfile.mkdtemp(dir=tmp_path)
        compile_model(save_model(g, tmp_path), "--target", target, "--dump-ir", folder)
        (selected,) = Path(folder).glob("*select-kernels.mlir")
        return "plan.paired" in selected.read_text()

    w = floats(512, 256)
    assert (
        is_paired(w) and is_paired(w, "x86-64-zen5") and not is_paired(w, "x86-64-v3")
    )
    assert not is_paired(whole(512, 256))
    assert not is_paired(w * (floats(512, 256) > -1))
    assert not is_paired(w * np.where(np.arange(256), 1, 0.01))
    assert not is_paired(np.where(w > 4, np.inf, w))
