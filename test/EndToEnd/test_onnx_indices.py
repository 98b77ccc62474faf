"""ONNX's ops that take or give indices, and those that make patterns."""

import itertools

import numpy as np
from harness import Graph, assert_run_fails, floats, integers


def test_elements_by_index(check):
    g = Graph()
    x, at = g.input("x", ["a", 4, "b"]), g.input("at", ["i", 3, "j"], np.int32)
    updates = g.input("updates", ["i", 3, "j"])
    for axis in [0, -2, 2]:
        g.result("GatherElements", x, at, axis=axis)
    for reduction in ["none", "add", "mul", "max", "min"]:
        g.result("ScatterElements", x, at, updates, axis=1, reduction=reduction)

    def make(i, j, high=3):
        at = integers(-3, high, i, 3, j, dtype=np.int32)
        return {"x": floats(3, 4, 5), "at": at, "updates": floats(i, 3, j)}

    compiled = check(g, make(3, 5), make(1, 2), make(0, 2))["tuned"]
    message = "out of range for axis 0"
    assert_run_fails(compiled, make(3, 5, high=5), "GatherElements", message)
    message = "the indices have the extent 6, but the input has only 5"
    assert_run_fails(compiled, make(3, 6), "GatherElements", message)


def test_slices_by_coordinates(check):
    g = Graph()
    x, at = g.input("x", [2, "a", 4, 3]), g.input("at", [2, "n", 2], np.int64)
    g.result("GatherND", x, at)
    g.result("GatherND", x, at, batch_dims=1)
    g.result("GatherND", x, [1, -1, 2, 0])
    for reduction in ["add", "mul", "max", "min"]:
        updates = g.input(reduction, [2, "n", 4, 3])
        g.result("ScatterND", x, at, updates, reduction=reduction)
    g.result("ScatterND", x, [[1, -1, 3], [0, 0, 0]], floats(2, 3))
    flags = g.feed([False, True, False])
    g.result("ScatterND", flags, [[0], [0]], [True, False], reduction="add")

    def make(n):
        updates = {name: floats(2, n, 4, 3) for name in ["add", "mul", "max", "min"]}
        return {"x": floats(2, 3, 4, 3), "at": integers(-2, 2, 2, n, 2), **updates}

    compiled = check(g, make(5), make(0))["tuned"]
    # As one offset, these coordinates would lie inside the input.
    feeds = g.feeds | make(1) | {"at": np.int64([[[0, 3]], [[0, 0]]])}
    assert_run_fails(compiled, feeds, "GatherND", "out of range for axis 1")


def test_cache_updates(check):
    g, cache, update = Graph(opset=24), floats(2, 5, 4, 3), floats(2, 5, 2, 3)
    inputs = [g.input("cache", ["b", 5, "n", 3]), g.input("new", ["b", 5, "m", 3])]
    expected = []
    for mode, starts in [("linear", None), ("linear", [2, 1]), ("circular", [3, 9])]:
        late = g.feed(starts) if starts else None
        g.result("TensorScatter", *inputs, late, mode=mode)
        expected.append(cache.copy())
        for batch, start in enumerate(starts or [0, 0]):
            expected[-1][batch][:, [start % 4, (start + 1) % 4]] = update[batch]
    feeds = {"cache": cache, "new": update}
    compiled = check(g, feeds, expected=expected)["tuned"]
    for starts, message in [([3, 0], "out of range"), ([-1, 0], "negative")]:
        bad = g.feeds | feeds | {"in2": np.int64(starts)}
        assert_run_fails(compiled, bad, "TensorScatter", message)


def test_reversed_sequences(check):
    g = Graph()
    x, lengths = g.input("x", ["n", "n", 2]), g.input("lengths", ["n"], np.int64)
    g.result("ReverseSequence", x, lengths)
    g.result("ReverseSequence", x, lengths, time_axis=1, batch_axis=0)
    g.result("ReverseSequence", g.feed(floats(3, 2)), [2, 3])
    feeds = {"x": floats(4, 4, 2), "lengths": np.int64([4, 2, 1, 3])}
    compiled = check(g, feeds)["tuned"]
    feeds = g.feeds | feeds | {"lengths": np.int64([5, 0, 1, 3])}
    assert_run_fails(compiled, feeds, "ReverseSequence", "length is out of range")


def test_extremes(check):
    g = Graph()
    x, k = g.input("x", ["a", "b", 5]), g.input("k", [1], np.int64)
    for op, last in itertools.product(["ArgMax", "ArgMin"], [0, 1]):
        g.result(op, x, select_last_index=last)
        g.result(op, x, axis=-1, keepdims=0, select_last_index=last)
    g.result("ArgMax", g.feed(np.uint8([1, 200, 200])))
    g.result("TopK", x, [3], outputs=2)
    g.result("TopK", x, k, axis=1, largest=0, outputs=2)
    g.result("TopK", g.feed([2**62, 2**62 + 1, -1]), [2], outputs=2)
    runs = [
        {"x": floats(3, b, 5).round(), "k": np.int64([k])} for b, k in [(4, 2), (1, 0)]
    ]
    compiled = check(g, *runs)["tuned"]
    feeds = g.feeds | runs[0]
    message = "'k' is 5, but the axis has only 4"
    assert_run_fails(compiled, feeds | {"k": np.int64([5])}, "TopK", message)
    assert_run_fails(compiled, feeds | {"x": floats(0, 4, 5)}, "ArgMax", "is empty")


def test_nan_and_scalars_as_in_numpy(check):
    g, values = Graph(), np.float32([1, np.nan, -np.inf, np.nan, 0, -0.0])
    x = g.feed(values)
    g.result("ArgMax", x, keepdims=0)
    g.result("ArgMin", x, keepdims=0, select_last_index=1)
    g.result("NonZero", x)
    g.result("NonZero", g.feed(True))
    g.result("Unique", x, outputs=4)
    expected = [np.int64(1), np.int64(3), [[0, 1, 2, 3]], np.zeros((0, 1), np.int64)]
    check(g, expected=[*expected, *np.unique(values, True, True, True)])


def test_sizes_that_depend_on_data(check):
    g = Graph()
    x, keep = g.input("x", ["a", 2, "b"]), g.input("keep", ["k"], bool)
    g.result("GatherND", x, g.node("Transpose", g.result("NonZero", x)))
    g.result("Compress", x, keep)
    g.result("Compress", x, keep, axis=-3)
    runs = [
        (floats(4, 2, 3).round(), [True, False, True]),
        (np.zeros((2, 2, 1), np.float32), [False, False]),
        (floats(3, 2, 0), []),
    ]
    check(g, *({"x": x, "keep": np.array(keep, bool)} for x, keep in runs))


def test_unique(check):
    g = Graph()
    x = g.input("x", ["a", "b", 2], np.int64)
    for ordered in [0, 1]:
        g.result("Unique", x, sorted=ordered, outputs=4)
        g.result("Unique", x, sorted=ordered, axis=-2, outputs=4)
    g.result("Unique", x, axis=0, outputs=4)
    shapes = [(2, 30, 2), (9, 1, 2), (1, 1, 2)]
    check(g, *({"x": integers(-1, 1, *shape)} for shape in shapes))


def test_unique_of_nothing(check):
    g = Graph()
    g.result("Unique", g.input("x", ["n"]), outputs=4)
    check(g, {"x": floats(0)}, expected=[floats(0), *[np.int64([])] * 3])


def test_patterns(check):
    g = Graph()
    x, k = g.input("x", ["a", "b"]), g.input("k", [], np.int64)
    g.result("EyeLike", x)
    g.result("EyeLike", x, k=-1, dtype=7)
    g.result("Trilu", x)
    g.result("Trilu", g.node("Unsqueeze", x, [0]), k, upper=0)
    g.result("Trilu", g.feed(np.full((2, 3), np.nan, np.float32)), k)
    g.result("Tile", x, [2, 1])
    g.result("Tile", x, g.input("repeats", [2], np.int64))
    g.result("Tile", g.feed(floats()), np.int64([]))
    indices = g.feed([[0, -1, 2], [5, -6, 3]])
    g.result("OneHot", indices, 4, [0.5, 2.0])
    g.result("OneHot", indices, g.feed([3]), g.feed([-1, 7]), axis=0)
    g.result("OneHot", g.feed(np.float32([1, 0])), 3.0, [0.0, 1.0], axis=-2)
    runs = [((3, 4), 1, [3, 2]), ((2, 1), -1, [1, 0]), ((0, 3), 9, [2, 2])]
    check(
        g,
        *(
            {"x": floats(*shape), "k": np.array(k), "repeats": np.int64(repeats)}
            for shape, k, repeats in runs
        ),
    )


def test_indexing_of_opset_9(check):
    g = Graph(opset=9)
    x = g.feed(np.float32([1, 3, 2]))
    g.result("TopK", x, k=2, outputs=2)
    g.result("Scatter", x, [2], [9.0])
    g.result("OneHot", g.feed(np.float32([-1, 1.9])), 2, [0, 1])
    expected = [np.float32([3, 2]), [1, 2], np.float32([1, 3, 9]), [[0, 0], [0, 1]]]
    check(g, expected=expected)
