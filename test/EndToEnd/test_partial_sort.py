"""TopK, which sorts only what it keeps."""

import numpy as np
import pytest
from harness import Graph, floats, integers


def top(x, k, largest, axis=-1):
    """NumPy's stable sort also puts NaN last."""
    if largest:
        backwards = np.argsort(np.flip(x, axis), axis, kind="stable")
        order = x.shape[axis] - 1 - np.flip(backwards, axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    order = order.take(range(k), axis)
    return [np.take_along_axis(x, order, axis), order]


@pytest.mark.parametrize("largest", [0, 1])
def test_ties_nans_and_sorted_lines(check, largest):
    rising = np.arange(203, dtype=np.float32)
    x = np.stack([floats(203), floats(203).round(), rising, -rising, rising * 0])
    x[0, [3, 70, 202]], x[0, [40, 41]] = np.nan, [np.inf, -np.inf]
    g, expected = Graph(), []
    small = integers(0, 256, 100, 3, dtype=np.uint8)
    for data, axis, counts in (x, 1, [1, 2, 11, 180, 203]), (small, 0, [4]):
        name = g.feed(data)
        for k in counts:
            g.result("TopK", name, [k], outputs=2, axis=axis, largest=largest)
            expected += top(data, k, largest, axis)
    check(g, expected=expected, atol=0)


def test_a_count_and_a_length_that_the_run_decides(check):
    g = Graph()
    g.result("TopK", g.input("x", [2, "n"]), g.input("k", [1], np.int64), outputs=2)
    sizes = [(0, 0), (70, 0), (1, 1), (33, 1), (34, 1), (500, 37), (64, 64)]
    check(g, *({"x": floats(2, n), "k": np.int64([k])} for n, k in sizes))


@pytest.mark.parametrize("largest", [0, 1])
def test_sorting_network(check, flags, largest):
    """Lengths around whole vectors and blocks, and keys that share their high bits."""
    specials = np.float32(
        [np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1e-45, -1e-45] * 3
    )
    close = 1 + integers(0, 50, 3, 301) * 2.0**-50
    close[:, ::7] = floats(3, 43) * 1e300
    wide = integers(0, 9, 2, 99) + integers(-2, 2, 2, 99) * 2**62
    cases = [
        *((floats(2, n).round(1), n) for n in (9, 16, 31, 257, 40001)),
        (np.stack([specials, specials[::-1]]), 24),
        (np.stack([specials, specials[::-1]]), 11),
        (np.arange(3000, dtype=np.float32)[None] * np.float32([[1], [-1], [0]]), 70),
        (integers(0, 256, 2, 900, dtype=np.uint8), 300),
        (integers(-(2**31), 2**31, 2, 900, dtype=np.int32), 33),
        (integers(0, 2**64, 2, 90, dtype=np.uint64), 90),
        (integers(-9, 9, 2, 500), 500),
        (close, 301),
        (wide, 99),
    ]
    g, expected = Graph(), []
    for data, k in cases:
        g.result("TopK", g.feed(data), [k], outputs=2, largest=largest)
        expected += top(data, k, largest)
    check(g, flags=flags, expected=expected, rtol=0, atol=0)


def test_a_count_too_large_for_scratch_memory(check):
    g = Graph()
    g.result("TopK", g.input("x", [2, "n"]), g.input("k", [1], np.int64), outputs=2)
    check(g, *({"x": floats(2, 40000), "k": np.int64([k])} for k in (32768, 32769)))
