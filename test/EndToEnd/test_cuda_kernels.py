"""PTX: what it computes under the mock driver, and what ptxas makes of it."""

import math

import numpy as np
import pytest
import test_kernels
from harness import Graph, compile_model, floats, run_model, save_model, tool, whole
from onnx import TensorProto

from tenon_utils import ptx

FLAGS = ["--target", "cuda", "--no-fallback"]
pytestmark = pytest.mark.usefixtures("mock_cuda")


def emit(folder, g):
    code = folder / "model.ptx"
    tool("tenon", "compile", save_model(g, folder), *FLAGS, "--emit", "asm", "-o", code)
    return code


@pytest.mark.parametrize(
    "name",
    [
        "matmul_batches_broadcast",
        "convolutions",
        "pools",
        "rows",
        "normalizations_are_stable",
        "maps_and_views",
        "nan_passes_through",
    ],
)
def test_shapes_of_the_cpu_kernels(check, name):
    getattr(test_kernels, f"test_{name}")(check, FLAGS)


def test_weights_that_are_inputs(check):
    g = Graph()
    x, w = g.input("x", [2, 6, 7, 5]), g.input("w", [10, 3, "kh", 2])
    g.result("Conv", x, w, whole(10), group=2, strides=[2, 1])
    check(g, {"x": whole(2, 6, 7, 5), "w": whole(10, 3, 3, 2)}, flags=FLAGS, atol=0)


def half_products():
    def halves(*shape):
        return whole(*shape).astype(np.float16)

    g = Graph()
    for m, k, n in [(1, 1, 1), (70, 100, 130), (17, 33, 9)]:
        g.result("MatMul", g.feed(halves(m, k)), halves(k, n))
    g.result("MatMul", g.feed(halves(3, 40, 24)), g.feed(halves(3, 24, 72)))
    x = g.feed(halves(1, 8, 9, 9))
    g.result("Conv", x, halves(12, 8, 3, 3), halves(12), pads=[1] * 4)
    return g


def test_float16_products_use_tensor_cores(tmp_path, check):
    g = half_products()
    check(g, flags=FLAGS, rtol=0, atol=0)
    kernels = emit(tmp_path, g).read_text().split(".entry ")[1:]
    assert sum("mma.sync.aligned.m16n8k16" in kernel for kernel in kernels) == 5


@pytest.mark.parametrize("weight", [1 + 2**-11, 2**-25, 65536])
def test_other_products_keep_their_precision(check, weight):
    g = Graph()
    x = g.node("Cast", g.feed(np.ones((2, 1), np.float16)), to=TensorProto.FLOAT)
    g.result("MatMul", x, np.float32([[weight, 1]]))
    check(g, flags=FLAGS, rtol=0, atol=0)


def test_ptxas_accepts_the_kernels_with_no_spills(tmp_path):
    g = half_products()
    x = g.node(
        "Conv", g.feed(floats(1, 3, 224, 224)), floats(64, 3, 7, 7), pads=[3] * 4
    )
    x = g.node("MaxPool", g.node("Relu", x), kernel_shape=[3, 3], strides=[8, 8])
    x = g.node("Add", g.node("Conv", x, floats(64, 64, 3, 3), pads=[1] * 4), x)
    x = g.node("Conv", x, floats(64, 1, 3, 3), group=64)
    g.result("GlobalAveragePool", g.node("Conv", x, floats(8, 64, 1, 1)))
    y = g.node("Gather", floats(9, 64), g.input("ids", ["b", "s"], np.int64))
    y = g.node("Gelu", g.node("MatMul", y, floats(64, 384)))
    y = g.node("LayerNormalization", y, floats(384))
    g.result("Softmax", g.node("MatMul", y, g.input("keys", ["b", 384, "t"])))
    g.result("Pow", g.node("Sin", y), g.node("Log", y))
    g.result("TopK", g.node("Cast", y, to=TensorProto.DOUBLE), [3], outputs=2)
    heads = g.input("heads", ["b", 12, "s", 32])
    scores = g.node("MatMul", heads, g.node("Transpose", heads, perm=[0, 1, 3, 2]))
    g.result("MatMul", g.node("Softmax", g.node("Mul", scores, 0.25)), heads)
    code = emit(tmp_path, g)
    for gpu in ptx.GPUS:
        kernels = ptx.assemble(code, gpu)
        anchors = {kernel.name.partition("_")[2] for kernel in kernels}
        assert anchors >= {"attention", "conv", "layer_norm", "matmul", "reduce"}
        assert not any(kernel.spilled_bytes for kernel in kernels), kernels


def spread(dtype, count):
    """Numbers of both signs over the whole range, the busy middle, and the specials."""
    bits = np.dtype(f"u{np.dtype(dtype).itemsize}")
    end = int(np.array(np.inf, dtype).view(bits))
    every = (np.arange(count, dtype=bits) * bits.type(end // count | 1)).view(dtype)
    near_one = 1 + np.arange(-9, 9) * np.finfo(dtype).eps
    # The last is the float32 that is closest to a multiple of pi / 2.
    specials = [np.inf, np.nan, 0.5, 2, 3, 89.4, 709.7, 710.4, 745, 16367173 * 2.0**72]
    x = np.concatenate([every, np.linspace(0, 50, count), near_one, specials])
    return np.concatenate([x, -x]).astype(dtype)


def assert_within(found, expected, units, label):
    """In units of the last place. Zeros must have the right sign."""
    with np.errstate(all="ignore"):
        rounded = expected.astype(found.dtype)
        close = np.abs(found - expected) <= units * np.spacing(np.abs(rounded))
    close |= (found == rounded) | (np.isnan(found) & np.isnan(rounded))
    close &= (expected != 0) | (np.signbit(found) == np.signbit(rounded))
    assert close.all(), (label, found[~close], expected[~close])


ANY_FLOAT = {"Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Tanh": np.tanh}
ANY_FLOAT |= {"Sinh": np.sinh, "Cosh": np.cosh, "Asinh": np.arcsinh}
ANY_FLOAT |= {"Acosh": np.arccosh, "Atanh": np.arctanh, "Atan": np.arctan}
ANY_FLOAT |= {"Asin": np.arcsin, "Acos": np.arccos}
FLOAT32 = {"Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Erf": np.vectorize(math.erf)}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_over_the_whole_range(tmp_path, dtype):
    functions = ANY_FLOAT | (FLOAT32 if dtype == np.float32 else {})
    g, x = Graph(), spread(dtype, 20000)
    name = g.feed(x)
    for op in functions:
        g.result(op, name)
    outputs = run_model(compile_model(save_model(g, tmp_path), *FLAGS), g.feeds)
    for (op, function), found in zip(functions.items(), outputs, strict=True):
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.longdouble))
        in_own_type = dtype == np.float64 or op in ("Exp", "Erf", "Tanh")
        assert_within(found, expected, 6 if in_own_type else 0.51, op)


def test_powers_and_remainders(tmp_path):
    g, x = Graph(), spread(np.float32, 101)
    left, right = g.feed(x[:, None]), g.feed(x)
    g.result("Pow", left, right)
    g.result("Mod", left, right, fmod=1)
    powers, rests = run_model(compile_model(save_model(g, tmp_path), *FLAGS), g.feeds)
    wide = x.astype(np.longdouble)
    with np.errstate(all="ignore"):
        assert_within(powers, np.power(wide[:, None], wide), 0.51, "Pow")
        assert_within(rests, np.fmod(wide[:, None], wide), 0, "Mod")


def test_a_missing_function_stays_on_the_cpu(tmp_path, check):
    g = Graph()
    g.result("Sin", g.feed(floats(5, dtype=np.float64)))
    check(g, flags=["--target", "cuda"])
    done = tool("tenon", "compile", tmp_path / "model.onnx", *FLAGS, status=1)
    assert "(Sin)" in done.stderr and "no sin for float64" in done.stderr


def test_tensor_cores_sum_in_blocks(tmp_path):
    g, depth, term = Graph(), 20_000, np.float16(0.1)
    halves = (g.feed(np.full(shape, term)) for shape in [(1, depth), (depth, 1)])
    g.result("MatMul", *(g.node("Cast", x, to=TensorProto.FLOAT) for x in halves))
    code = emit(tmp_path, g)
    assert "mma.sync" in code.read_text()
    (found,) = run_model(compile_model(tmp_path / "model.onnx", *FLAGS), g.feeds)
    np.testing.assert_allclose(found, depth * float(term) ** 2, rtol=5e-6)
