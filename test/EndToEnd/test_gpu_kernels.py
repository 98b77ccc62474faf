"""The accelerators' kernels: OpenCL C under PoCL, and PTX under the mock driver.

PoCL takes about half a second to compile a kernel. So each test here has few, and
test_cuda_kernels.py tries many more shapes of the same kernels.
"""

import numpy as np
import pytest
from harness import (
    Graph,
    assert_matches,
    assert_run_fails,
    compile_model,
    floats,
    integers,
    run_model,
    run_reference,
    save_model,
    tool,
    whole,
)
from onnx import TensorProto


@pytest.fixture(params=["opencl", "cuda"])
def flags(request, mock_cuda):
    return ["--target", request.param, "--no-fallback"]


@pytest.fixture
def verify(tmp_path, flags):
    """As `check`, for the tuned kernels alone. Gives the source of the kernels."""

    def verify(g, *runs, expected=None, **tolerances):
        path = save_model(g, tmp_path)
        compiled = compile_model(path, *flags)
        for run in runs or [{}]:
            feeds = g.feeds | run
            answers = expected or run_reference(path, feeds)
            pairs = zip(g.outputs, run_model(compiled, feeds), answers, strict=True)
            for output, found, wanted in pairs:
                assert_matches(found, wanted, output.name, **tolerances)
        tool("tenon", "compile", path, *flags, "--emit", "asm", "-o", tmp_path / "code")
        return (tmp_path / "code").read_text()

    return verify


def test_products(verify):
    g = Graph()
    a, b = g.input("a", ["p", "m", "k"]), g.input("b", ["q", "k", "n"])
    g.result("Relu", g.node("MatMul", a, b))
    # Enough tiles that they are of the largest size, and whole quads.
    tall = g.feed(whole(1030, 20))
    g.result("Add", g.node("MatMul", tall, whole(20, 900)), g.feed(whole(1030, 1)))
    runs = [
        {"a": whole(p, m, k), "b": whole(q, k, n)}
        for p, q, m, k, n in [(1, 1, 1, 1, 1), (3, 1, 35, 70, 18), (2, 2, 3, 0, 2)]
    ]
    verify(g, *runs, rtol=0, atol=0)


def test_windows(verify):
    g = Graph()
    x = g.input("x", ["n", 8, "h", "w"])
    y = g.node("Conv", x, whole(20, 4, 3, 2), whole(20), group=2, pads=[1, 0, 2, 1])
    y = g.node("Conv", y, whole(20, 1, 3, 3), whole(20), group=20, pads=[1] * 4)
    y = g.node("MaxPool", y, kernel_shape=[2, 2], strides=[2, 1], pads=[1, 1, 0, 0])
    g.result("AveragePool", y, kernel_shape=[3, 2], pads=[1] * 4)
    verify(g, {"x": whole(1, 8, 1, 1)}, {"x": whole(2, 8, 9, 7)})


def test_rows(verify):
    g = Graph()
    x = g.input("x", ["a", 5, "c"])
    g.result("Softmax", x, axis=1)
    g.result("LayerNormalization", x, *(g.input(name, ["c"]) for name in "sb"))
    g.result("ReduceMean", g.feed(floats(2, 70001) + 1), [1])
    sizes = [(1, 1), (7, 101)]
    verify(
        g, *({"x": floats(a, 5, c), "s": floats(c), "b": floats(c)} for a, c in sizes)
    )


def test_rows_keep_their_range(verify):
    rows = [
        [1e30, -1e30],
        [4e6 + 1, 4e6 - 1],
        [1e-30, -1e-30],
        [3e38, 3e38],
        [np.inf, 1],
    ]
    x = np.tile(np.float32(rows), 50)
    g = Graph()
    g.result("LayerNormalization", g.feed(x), np.ones(100, np.float32), epsilon=1e-12)
    g.result("ReduceMean", "in0", [1], keepdims=0)
    wide = x.astype(np.float64)
    with np.errstate(invalid="ignore"):
        normal = (wide.T - wide.mean(1)) / np.sqrt(wide.var(1) + 1e-12)
    verify(g, expected=[np.float32(normal.T), np.float32(wide.mean(1))], atol=0)


def test_attention(verify):
    g = Graph()
    q, k = g.input("q", ["b", "s", 2, 40]), g.input("k", ["b", "t", 2, 40])
    v, mask = g.input("v", ["b", 2, "t", 70]), g.input("mask", ["b", 1, 1, "t"])
    scores = g.node(
        "MatMul",
        g.node("Transpose", q, perm=[0, 2, 1, 3]),
        g.node("Transpose", k, perm=[0, 2, 3, 1]),
    )
    scores = g.node("Add", g.node("Mul", scores, 0.25), mask)
    g.result("MatMul", g.node("Softmax", scores), v)

    def run(b, s, t, masked):
        mask = floats(b, 1, 1, t)
        mask[0, ..., :masked] = -np.inf
        keys = {"k": floats(b, t, 2, 40), "v": floats(b, 2, t, 70), "mask": mask}
        return keys | {"q": floats(b, s, 2, 40)}

    code = verify(g, run(1, 1, 1, 0), run(2, 17, 150, 70), run(2, 3, 5, 5))
    assert "_attention" in code


def test_integers_wrap_and_keep_their_sign(verify):
    g = Graph()
    for dtype in (np.int8, np.uint16, np.int32, np.int64):
        limits = np.iinfo(dtype)
        x, y = (integers(limits.min, limits.max, 300, dtype=dtype) for _ in range(2))
        y[y == 0] = 1
        x, y = g.feed(x), g.feed(y)
        z = g.node("Add", g.node("Div", x, y), g.node("Mul", x, y))
        z = g.node("BitwiseXor", z, g.node("Sub", x, y))
        picked = (g.node("Cast", value, to=TensorProto.FLOAT) for value in (z, x))
        g.result("Where", g.node("Less", x, y), *picked)
    verify(g, rtol=0, atol=0)


def test_plain_loops(verify):
    g = Graph()
    x = g.feed(floats(3, 50))
    g.result("TopK", x, [7], outputs=2)
    g.result("CumSum", g.node("Concat", x, g.feed(floats(9, 50)), axis=0), 0)
    g.result("Cast", x, to=TensorProto.FLOAT16)
    verify(g)


def test_a_failed_check_names_its_node(tmp_path, flags):
    g = Graph()
    g.result("Gather", floats(5, 3), g.input("i", [300], np.int64))
    compiled = compile_model(save_model(g, tmp_path), *flags)
    indices = integers(-5, 5, 300)
    assert run_model(compiled, {"i": indices})[0].shape == (300, 3)
    indices[200] = 1 << 32
    assert_run_fails(compiled, {"i": indices}, "Gather", "an index is out of range")


def test_nan_passes_through_extremes(verify):
    x = np.float32([np.nan, 1, np.inf, -np.inf, 2])
    g = Graph()
    left, right = g.feed(x[:, None]), g.feed(x)
    g.result("Max", left, right)
    g.result("Min", left, right)
    verify(g, expected=[np.maximum(x[:, None], x), np.minimum(x[:, None], x)])


def test_equal_kernels_compile_once(verify):
    g = Graph()
    x = g.feed(whole(4, 8))
    for _ in range(3):
        x = g.node("Relu", g.node("MatMul", x, whole(8, 8)))
    g.output(x)
    code = verify(g, rtol=0, atol=0)
    assert "kernel0_matmul" in code and "kernel1" not in code


# Local error. The rounding errors of equal terms all have one sign, so a plain float32
# sum of 100,000 tenths is off by 1e-4.

TENTH = np.float32(0.1)


def tenths(*shape):
    return np.full(shape, TENTH)


def sums(count, *shape):
    return np.full(shape, count * np.float64(TENTH), np.float32)


def test_long_products_are_summed_in_blocks(verify):
    depth = 400_003
    left, right = tenths(3, depth), np.ones((depth, 2), np.float32)
    left[1, 5], left[2, 5] = np.inf, np.nan
    g = Graph()
    g.result("MatMul", g.input("left", [3, "k"]), g.input("right", ["k", 2]))
    expected = sums(depth, 3, 2) * np.float32([[1], [np.inf], [np.nan]])
    verify(g, {"left": left, "right": right}, expected=[expected], rtol=5e-6)


def test_long_windows_are_summed_in_blocks(verify):
    g = Graph()
    x = g.feed(tenths(1, 4, 300, 401))
    g.result("AveragePool", x, kernel_shape=[300, 400])
    g.result("Conv", x, np.ones((4, 1, 300, 400), np.float32), group=4)
    expected = [tenths(1, 4, 1, 2), sums(120_000, 1, 4, 1, 2)]
    verify(g, expected=expected, rtol=5e-6, atol=0)


def test_long_sums_need_no_float64(verify):
    g = Graph()
    g.result("ReduceSum", g.feed(tenths(300, 3, 1000)), [0, 2], keepdims=0)
    g.result("CumSum", g.feed(tenths(100_000, 2)), 0)
    steps = np.arange(1, 100_001)[:, None]
    expected = [sums(300_000, 3), sums(steps, 100_000, 2)]
    code = verify(g, expected=expected, rtol=1e-6, atol=0)
    assert "double" not in code and ".f64" not in code


def test_reductions_over_any_axes(verify):
    g = Graph()
    x = g.input("x", ["a", 3, "c", 5, "e"])
    g.result("ReduceSum", x, [0, 2, 3])
    g.result("ReduceMax", x, [1, 4], keepdims=0)
    verify(g, {"x": whole(4, 3, 7, 5, 9)}, {"x": whole(1, 3, 1, 5, 1)}, rtol=0, atol=0)


def test_attention_over_many_keys(verify):
    keys = 20_000
    g = Graph()
    q, k = g.feed(np.zeros((1, 1, 2, 4), np.float32)), g.feed(floats(1, 1, keys, 4))
    scores = g.node("MatMul", q, g.node("Transpose", k, perm=[0, 1, 3, 2]))
    values = tenths(1, 1, keys, 2)
    values[0, 0, 9, 1] = np.inf
    g.result("MatMul", g.node("Softmax", scores), g.feed(values))
    expected = tenths(1, 1, 2, 2) * np.float32([1, np.inf])
    assert "_attention" in verify(g, expected=[expected], rtol=5e-6, atol=0)


def test_an_outlier_costs_its_row_no_digits(verify):
    x = floats(2, 50_000)
    x[0, 0] = x[1, 7] = 1e9
    g = Graph()
    g.result("LayerNormalization", g.feed(x), np.ones(50_000, np.float32))
    wide = x.astype(np.float64).T
    expected = np.float32((wide - wide.mean(0)) / wide.std(0)).T
    verify(g, expected=[expected], rtol=2e-6, atol=0)
