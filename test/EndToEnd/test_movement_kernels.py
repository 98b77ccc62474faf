"""Transposes, pads, short rows and concatenations, around their tile sizes."""

import numpy as np
import pytest
from harness import Graph, floats, integers, whole


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64, bool])
def test_transposes(check, flags, dtype):
    cases = [
        *(((m, n), [1, 0]) for m, n in [(8, 8), (17, 300), (261, 9), (2, 2), (5, 6)]),
        *(((2, 37, c), [0, 2, 1]) for c in (2, 3, 4, 7)),
        *(((2, c, 37), [0, 2, 1]) for c in (2, 3, 5)),
        ((3, 19, 21, 2), [0, 2, 1, 3]),
        ((3, 4, 5, 20), [3, 1, 0, 2]),
    ]
    g, expected = Graph(), []
    for shape, order in cases:
        x = integers(0, 2 if dtype is bool else 250, *shape).astype(dtype)
        g.result("Transpose", g.feed(x), perm=order)
        expected.append(x.transpose(order))
    check(g, flags=flags, expected=expected)


def test_transposes_of_dynamic_shapes(check, flags):
    g = Graph()
    x = g.input("x", ["a", "b", 3])
    for order in [1, 0, 2], [2, 0, 1], [2, 1, 0]:
        g.result("Transpose", x, perm=order)
    g.result("Transpose", g.node("Reshape", x, [0, -1]))
    sizes = [(1, 1), (7, 40), (40, 2), (70, 33)]
    check(g, *({"x": floats(a, b, 3)} for a, b in sizes), flags=flags)


def test_transposes_join_across_a_reshape(check, flags):
    g = Graph()
    x = g.feed(floats(2, 12, 6, 18))
    g.result("SpaceToDepth", x, blocksize=3)
    for mode in "DCR", "CRD":
        g.result("DepthToSpace", x, blocksize=2, mode=mode)
    turned = g.node("Transpose", x, perm=[3, 0, 2, 1])
    for shape in [36, 6, 1, 3, 4], [9, 4, 72], [1, 18, 2, 72, 1]:
        g.result("Transpose", g.node("Reshape", turned, shape))
        turned = g.node(
            "Transpose", x, perm=[3, 0, 2, 1][:: 1 if len(shape) > 3 else -1]
        )
    check(g, flags=flags)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads(check, flags, mode):
    g, expected = Graph(), []
    for shape, pads in [
        ((2, 5, 37), [(0, 0), (2, 1), (3, 2)]),
        ((4, 9, 3), [(1, 0), (4, 20), (0, 0)]),
        ((3, 4, 33), [(7, 0), (0, 2), (0, 0)]),
        ((1, 2), [(2, 2), (5, 40)]),
    ]:
        for dtype in np.float32, np.uint8:
            x = integers(1, 250, *shape).astype(dtype)
            g.result("Pad", g.feed(x), np.int64(pads).T.ravel(), mode=mode)
            expected.append(np.pad(x, pads, mode))
    check(g, flags=flags, expected=expected)


def test_pads_that_the_run_decides(check, flags):
    g = Graph()
    g.result("Pad", g.input("x", ["a", "b"]), g.input("pads", [4], np.int64), 7.0)
    amounts = [0, -3, 1, 9], [-1, 12, 0, -4], [1, 0, 0, 0], [0, -20, 0, 5]
    check(g, *({"x": floats(3, 20), "pads": np.int64(p)} for p in amounts), flags=flags)


def test_rows_shorter_than_a_vector(check, flags):
    g = Graph()
    boxes, scale = g.input("boxes", [2, "n", 4]), g.input("scale", ["n", 1])
    g.result("Mul", g.node("Add", boxes, whole(4)), scale)
    g.result("Slice", boxes, [1], [4], [2])
    g.result("Less", boxes, scale)
    pairs = g.node("Reshape", boxes, [0, 0, 2, 2], allowzero=0)
    g.result(
        "Sub", pairs, g.node("Unsqueeze", g.node("Slice", boxes, [0], [2], [2]), [3])
    )
    runs = ({"boxes": whole(2, n, 4), "scale": whole(n, 1)} for n in (1, 7, 16, 4099))
    check(g, *runs, flags=flags)


def test_elementwise_ops_store_into_a_concatenation(check, flags):
    g = Graph()
    x = g.input("x", [2, "n", 42])
    low, high = g.node("Split", x, axis=2, num_outputs=2, outputs=2)
    g.result("Concat", g.node("Neg", high), low, g.node("Mul", low, high), axis=2)
    g.result("Concat", g.node("Relu", x), g.node("Add", x, whole(42)), axis=1)
    check(g, *({"x": whole(2, n, 42)} for n in (0, 1, 5)), flags=flags)
