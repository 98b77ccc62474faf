"""The tuned kernels, on shapes around their tile and vector sizes, on each target."""

import random

import numpy as np
import pytest
from harness import (
    Graph,
    compile_model,
    floats,
    run_arguments,
    run_model,
    save_model,
    tool,
    whole,
)


def test_matmul_edges(check, flags):
    g = Graph()
    sizes = [(1, 1, 1), (1, 37, 100), (7, 5, 17), (13, 64, 65), (49, 130, 48)]
    for m, k, n in [*sizes, (200, 700, 330)]:
        a = g.feed(whole(m, k))
        g.result("Relu", g.node("Add", g.node("MatMul", a, whole(k, n)), whole(n)))
        g.result("Add", g.node("MatMul", a, g.feed(whole(k, n))), g.feed(whole(m, n)))
    check(g, flags=flags, rtol=0, atol=0)


def test_matmul_batches_broadcast(check, flags):
    g = Graph()
    a = g.feed(whole(2, 1, 9, 6))
    for b in [whole(3, 6, 20), whole(2, 3, 6, 5), whole(1, 1, 1, 6, 33)]:
        g.result("MatMul", a, b)
        g.result("Mul", g.node("MatMul", a, g.feed(b)), g.feed(whole(2, 1, 9, 1)))
    square = g.constant(whole(6, 6))
    g.result("Add", g.node("MatMul", g.feed(whole(6, 6)), square), square)
    check(g, flags=flags, rtol=0, atol=0)


def test_matmul_dynamic(check, flags):
    g = Graph()
    a, b = g.input("a", ["p", "m", "k"]), g.input("b", ["q", "k", "n"])
    bias = g.input("bias", ["r", "s"])
    g.result("Add", g.node("MatMul", a, b), bias)
    g.result("MatMul", g.input("c", ["m", 600]), whole(600, 250))
    runs = [
        {
            "a": whole(p, m, k),
            "b": whole(q, k, n),
            "bias": whole(r, s),
            "c": whole(m, 600),
        }
        for p, q, m, k, n, r, s in [
            (1, 1, 1, 1, 1, 1, 1),
            (3, 1, 11, 7, 70, 11, 1),
            (1, 2, 300, 18, 64, 1, 64),
            (2, 2, 5, 3, 1, 5, 9),
        ]
    ]
    check(g, *runs, flags=flags, rtol=0, atol=0)


def random_window(pick, rank):
    kernel = [pick.randint(1, 3) for _ in range(rank)]
    return {
        "kernel_shape": kernel,
        "strides": [pick.randint(1, 3) for _ in range(rank)],
        "dilations": [pick.randint(1, 2) for _ in range(rank)],
        "pads": [pick.randrange(size) for size in kernel * 2],
    }


def test_convolutions(check, flags):
    g, pick = Graph(), random.Random(1)
    channels = [(1, 3, 8), (1, 17, 70), (2, 5, 9), (3, 1, 2), (19, 1, 1), (32, 1, 1)]
    for rank, (groups, inputs, outputs) in zip(
        [2, 1, 2, 3] * 3, channels * 2, strict=True
    ):
        window = random_window(pick, rank)
        x = g.feed(
            whole(2, groups * inputs, *(pick.randint(5, 9) for _ in range(rank)))
        )
        weights = whole(groups * outputs, inputs, *window["kernel_shape"])
        y = g.node("Conv", x, weights, whole(groups * outputs), group=groups, **window)
        g.result("Relu", y)
    check(g, flags=flags, rtol=0, atol=0)


def test_convolution_blocks_and_dynamic_images(check, flags):
    g = Graph()
    x = g.input("x", ["n", 128, "h", "w"])
    y = g.node("Conv", x, whole(128, 128, 3, 3), pads=[1] * 4)
    g.result("Relu", g.node("Add", y, x))
    g.result("Conv", x, whole(20, 128, 1, 1), pads=[3, 0, 2, 1], strides=[2, 1])
    g.result("Conv", x, whole(128, 1, 3, 3), group=128, auto_pad="SAME_UPPER")
    runs = [
        {"x": whole(n, 128, h, w)} for n, h, w in [(1, 1, 1), (2, 3, 5), (1, 35, 33)]
    ]
    # This is about the direct kernel, which is exact.
    check(g, *runs, flags=[*flags, "--skip", "Winograd"], rtol=0, atol=0)


def test_pools(check, flags):
    g, pick = Graph(), random.Random(2)
    for rank, channels in [(2, 3), (1, 16), (2, 21), (3, 5), (2, 32)]:
        x = g.feed(floats(2, channels, *(pick.randint(6, 9) for _ in range(rank))))
        window = random_window(pick, rank) | {"ceil_mode": pick.randint(0, 1)}
        g.result("MaxPool", x, **window)
        for count in (0, 1):
            g.result("AveragePool", x, count_include_pad=count, **window)
    check(g, flags=flags)


def test_rows(check, flags):
    g = Graph()
    x, scale = g.input("x", ["a", 5, "c"]), g.input("scale", ["c"])
    g.result("Softmax", x)
    g.result("LayerNormalization", x, scale, scale)
    for op in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"]:
        for axes in [[2], [1], [0, 1], [0, 2]]:
            g.result(op, x, axes)
    runs = [
        {"x": floats(a, 5, c), "scale": floats(c)}
        for a, c in [(1, 3), (2, 16), (3, 37), (40, 64)]
    ]
    check(g, *runs, flags=flags)


def test_normalizations_are_stable(check, flags):
    x = np.array([[1e30, -1e30] * 9, [4e6 + 1, 4e6 - 1] * 9], np.float32)
    g = Graph()
    g.result("LayerNormalization", g.feed(x), np.ones(18, np.float32), epsilon=0.0)
    g.result("Softmax", g.feed(np.array([1e30, -np.inf, 1e30], np.float32)))
    expected = [np.array([[1, -1] * 9] * 2, np.float32), np.float32([0.5, 0, 0.5])]
    check(g, flags=flags, expected=expected)


def test_maps_and_views(check, flags):
    g = Graph()
    x, y = g.input("x", ["a", 3, "c"]), g.input("y", ["d", 1, "e"])
    g.result("Where", g.node("Less", x, y), g.node("Mul", x, 2.0), y)
    g.result("Greater", x, floats(3, 1))
    g.result("Transpose", x, perm=[1, 0, 2])
    g.result("Transpose", x, perm=[2, 1, 0])
    g.result("Slice", x, [2, 1], [-9, 9000], [1, 2], [-2, 1])
    g.result("Expand", y, g.node("Shape", x))
    g.result("Transpose", g.node("Cast", x, to=7), perm=[1, 0, 2])
    runs = [
        {"x": floats(a, 3, c) * 5, "y": floats(d, 1, e)}
        for a, c, d, e in [(1, 1, 1, 1), (2, 19, 1, 19), (1, 9001, 2, 1), (2, 1, 2, 33)]
    ]
    check(g, *runs, flags=flags)


def test_nan_passes_through(check, flags):
    x = whole(1, 20, 4, 4)
    x[0, 17, 1, 0] = np.nan
    g = Graph()
    name = g.feed(x)
    g.result("Relu", name)
    g.result("MaxPool", name, kernel_shape=[2, 2], strides=[2, 2])
    g.result("ReduceMax", name, [1], keepdims=0)
    g.result("ReduceMin", name, [2, 3], keepdims=0)
    pooled = x.reshape(1, 20, 2, 2, 2, 2).max(axis=(3, 5))
    expected = [np.maximum(x, 0), pooled, x.max(axis=1), x.min(axis=(2, 3))]
    check(g, flags=flags, expected=expected)


def test_threads_do_not_change_results(tmp_path):
    g = Graph()
    y = g.node(
        "Conv", g.feed(floats(1, 64, 30, 30)), floats(96, 64, 3, 3), pads=[1] * 4
    )
    g.result("Softmax", g.node("MaxPool", y, kernel_shape=[2, 2]))
    compiled = compile_model(save_model(g, tmp_path))
    (alone,) = run_model(compiled, g.feeds, "--threads", 1)
    assert np.isfinite(alone).all()
    for threads in (2, 7):
        (shared,) = run_model(compiled, g.feeds, "--threads", threads)
        np.testing.assert_array_equal(shared, alone)


@pytest.mark.parametrize("shape", [[1 << 40] * 2, [1 << 30] * 3, [1 << 20] * 3 + [2]])
def test_size_overflow_is_an_error(tmp_path, shape):
    g = Graph()
    grown = g.node("Expand", g.feed(floats(1)), g.feed(np.int64(shape)))
    g.result("ReduceSum", grown)
    compiled = compile_model(save_model(g, tmp_path))
    done = tool("tenon-run", *run_arguments(compiled, g.feeds), status=1)
    assert "(Expand): a tensor's size overflows" in done.stderr


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_right_sides_that_are_packed_in_the_run(check, flags, dtype):
    g, expected = Graph(), []
    for m, k, n in (1, 5, 3), (50, 1301, 203), (700, 77, 531):
        a, b = whole(2, m, k).astype(dtype), whole(2, k, n).astype(dtype)
        left, turned = g.feed(a), g.feed(b.transpose(0, 2, 1).copy())
        g.result("MatMul", left, g.feed(b))
        g.result("MatMul", left, g.node("Transpose", turned, perm=[0, 2, 1]))
        g.result("MatMul", left, g.node("Slice", g.feed(b), [0], [n], [2], [2]))
        g.result("Add", g.node("MatMul", left, b[0]), b[0, 0])
        expected += [a @ b, a @ b, a @ b[..., ::2], a @ b[0] + b[0, 0]]
    check(g, flags=flags, expected=expected, rtol=0)


def test_filters_that_are_an_input(check, flags):
    g = Graph()
    x = g.input("x", [2, 12, "h", 9])
    g.result("Conv", x, g.feed(whole(21, 12, 3, 3)), whole(21), pads=[1] * 4)
    g.result("Conv", x, g.feed(whole(9, 4, 2, 3)), group=3, strides=[2, 1])
    g.result("Conv", x, g.feed(whole(40, 12, 1, 1)))
    g.result("Conv", x, g.feed(whole(12, 1, 3, 3)), group=12, pads=[1] * 4)
    check(g, *({"x": whole(2, 12, h, 9)} for h in (2, 30)), flags=flags)


def test_resampling(check, flags):
    g = Graph()
    x = g.input("x", [1, 3, "h", "w"])
    for mode, antialias in ("linear", 0), ("cubic", 0), ("cubic", 1):
        for size in [5, 3], [20, 67]:
            g.result(
                "Resize", x, None, None, [1, 3, *size], mode=mode, antialias=antialias
            )
    sizes = [(7, 9), (40, 134)]
    check(g, *({"x": floats(1, 3, h, w)} for h, w in sizes), flags=flags, atol=1e-4)
