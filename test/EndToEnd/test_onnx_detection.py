"""ONNX's ops on boxes, against ONNX Runtime."""

import numpy as np
import pytest
from harness import Graph, floats, integers


def test_non_max_suppression(check):
    g = Graph()
    boxes, scores = g.input("boxes", ["n", "k", 4]), g.input("scores", ["n", 3, "k"])
    limit = g.input("limit", [1], np.int64)
    op = "NonMaxSuppression"
    g.result(op, boxes, scores, limit, [0.2], g.feed(np.float32([0.5])))
    g.result(op, g.node("Abs", boxes), scores, [2**63 - 1], [0.4], center_point_box=1)
    g.result(op, boxes, scores)
    runs = [
        {
            "boxes": floats(n, k, 4),
            "scores": floats(n, 3, k) + shift,
            "limit": np.int64([most]),
        }
        for n, k, shift, most in [
            (2, 40, 0, 5),
            (1, 9, -9, 3),
            (1, 0, 0, 3),
            (1, 5, 0, -1),
        ]
    ]
    ties = integers(0, 3, 2, 3, 40).astype(np.float32)
    check(g, *runs, runs[0] | {"scores": ties})


def make_boxes(count):
    """Some of them reach beyond the image."""
    corner = 4 + 5 * floats(count, 2)
    return np.hstack([corner, corner + 7 * abs(floats(count, 2))])


@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(check, opset):
    g = Graph(opset)
    x = g.feed(floats(2, 3, 8, 6))
    inputs = x, g.input("boxes", ["k", 4]), g.input("images", ["k"], np.int64)
    bins = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    g.result("RoiAlign", *inputs, **bins)
    if opset == 16:
        g.result("RoiAlign", *inputs, mode="max", sampling_ratio=2, **bins)
    runs = [{"boxes": make_boxes(k), "images": integers(0, 2, k)} for k in [12, 0]]
    check(g, *runs)


def test_max_roi_pool(check):
    g = Graph()
    regions = np.hstack(
        [integers(0, 2, 12, 1).astype(np.float32), make_boxes(12).round()]
    )
    x = g.feed(floats(2, 3, 8, 6))
    g.result("MaxRoiPool", x, g.feed(regions), pooled_shape=[3, 2], spatial_scale=0.5)
    check(g)


@pytest.mark.parametrize("limit", [1, 70, 2000])
def test_suppression_across_blocks(check, limit):
    """Enough boxes for several blocks, both crowded and far apart."""
    corners = floats(2, 700, 2) * np.float32([30, 3000])[:, None, None]
    boxes = np.concatenate([corners, corners + 20 + abs(floats(2, 700, 2)) * 20], 2)
    g = Graph()
    inputs = g.feed(boxes), g.feed(floats(2, 3, 700)), [limit], [0.4]
    g.result("NonMaxSuppression", *inputs)
    g.result("NonMaxSuppression", *inputs, [0.0])
    check(g)
