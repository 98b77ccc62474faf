"""Layers that move, pick or order elements."""

from functools import partial
from typing import Any

import numpy as np

from tenon_utils.layers.layer import Layer, Recipe


def on_image(op: str, *operands: Any, **attributes: Any) -> Recipe:
    return lambda g: g(op, g.input(*g.image_shape()), *operands, **attributes)


def on_matrix(op: str, *operands: Any, **attributes: Any) -> Recipe:
    return lambda g: g(op, g.input(*g.matrix_shape()), *operands, **attributes)


def transpose_pixels(dtype: type, g: Layer) -> None:
    x = g.input(1, g.free(64, 512), g.free(64, 512), 3, dtype=dtype)
    g("Transpose", x, perm=[0, 3, 1, 2])


def transpose_heads(g: Layer) -> None:
    g("Transpose", g.input(2, g.free(16, 384), g.size(4, 12), 64), perm=[0, 2, 1, 3])


def concat(axis: int, g: Layer) -> None:
    shape = g.image_shape()
    g("Concat", g.input(*shape), g.input(*shape), axis=axis)


def embed(g: Layer) -> None:
    words, count = g.size(1000, 20000), g.free(32, 1024)
    table = g.normal(words, g.channels(128, 512))
    g("Gather", table, g.feed(g.integers(words, count), (count,)))


def gather_columns(g: Layer) -> None:
    shape = g.matrix_shape()
    g("Gather", g.input(*shape), g.feed(g.integers(shape[1], shape[1] // 2)), axis=1)


def gather_elements(g: Layer) -> None:
    shape = g.matrix_shape()
    indices = g.feed(g.integers(shape[1], *shape), shape)
    g("GatherElements", g.input(*shape), indices, axis=1)


def gather_points(g: Layer) -> None:
    side, count = g.size(32, 256), g.free(256, 16384)
    indices = g.feed(g.integers(side, count, 2), (count, 2))
    g("GatherND", g.input(side, side, 16), indices)


def scatter_rows(g: Layer) -> None:
    rows, columns = g.matrix_shape()
    indices = g.feed(g.random.permutation(rows)[: rows // 2, None])
    g("ScatterND", g.input(rows, columns), indices, g.input(rows // 2, columns))


def scatter_elements(g: Layer) -> None:
    rows, columns = g.matrix_shape()
    some = rows, columns // 4
    operands = g.input(rows, columns), g.feed(g.integers(columns, *some), some)
    g("ScatterElements", *operands, g.input(*some), axis=1, reduction="add")


def unique(g: Layer) -> None:
    count = g.free(2000, 100000)
    g("Unique", g.feed(g.integers(count // 4, count), (count,)), results=4)


def one_hot(g: Layer) -> None:
    indices = g.input(g.free(64, 4096), dtype=np.int64)
    g("OneHot", indices, np.array(g.size(140, 200)), np.array([0, 1], np.float32))


def compress(g: Layer) -> None:
    rows = g.free(512, 32768)
    g("Compress", g.input(rows, 16), g.input(rows, dtype=bool), axis=0)


def top(k: int, g: Layer) -> None:
    g("TopK", g.input(g.free(2, 16), g.size(2000, 50000)), [k], results=2)


def sort(g: Layer) -> None:
    length = g.size(200, 5000)
    g("TopK", g.input(g.free(4, 16), length), [length], results=2)


def suppress(g: Layer) -> None:
    count, classes = g.free(300, 4000), g.size(4, 40)
    corners = g.uniform(0, 500, 1, count, 2)
    boxes = np.concatenate([corners, corners + g.uniform(20, 150, 1, count, 2)], 2)
    scores = g.feed(g.uniform(0, 1, 1, classes, count) ** 8, (1, classes, count))
    limits = np.array([[0.5], [0.25]], np.float32)
    g("NonMaxSuppression", g.feed(boxes, (1, count, 4)), scores, [100], *limits)


BORDER = [0, 0, 2, 2, 0, 0, 2, 2]

LAYERS: dict[str, Recipe] = {
    "Transpose": on_matrix("Transpose"),
    "Transpose to channels last": on_image("Transpose", perm=[0, 2, 3, 1]),
    "Transpose heads": transpose_heads,
    "Transpose bytes": lambda g: g(
        "Transpose", g.input(*g.matrix_shape(), dtype=np.uint8)
    ),
    "Transpose RGB": partial(transpose_pixels, np.float32),
    "Transpose RGB bytes": partial(transpose_pixels, np.uint8),
    "DepthToSpace": on_image("DepthToSpace", blocksize=2, mode="CRD"),
    "SpaceToDepth": on_image("SpaceToDepth", blocksize=2),
    "Concat channels": partial(concat, 1),
    "Concat rows": partial(concat, 3),
    "Split": on_image("Split", axis=1, num_outputs=4, results=4),
    "Slice with steps": on_image("Slice", [0, 1], [2**31] * 2, [2, 3], [2, 2]),
    "Slice reversed": on_matrix("Slice", [-1], [-(2**31)], [1], [-1]),
    "Tile": on_matrix("Tile", [2, 2]),
    "Expand": on_matrix("Expand", [3, 1, 1]),
    **{
        f"Pad {mode}": on_image("Pad", BORDER, mode=mode)
        for mode in ("constant", "reflect", "edge")
    },
    "Trilu": on_matrix("Trilu"),
    "Gather rows": embed,
    "Gather columns": gather_columns,
    "GatherElements": gather_elements,
    "GatherND": gather_points,
    "ScatterND": scatter_rows,
    "ScatterElements": scatter_elements,
    "OneHot": one_hot,
    "NonZero": lambda g: g("NonZero", g.input(*g.matrix_shape(), dtype=bool)),
    "Compress": compress,
    "Unique": unique,
    "TopK 5": partial(top, 5),
    "TopK 300": partial(top, 300),
    "TopK of all": sort,
    "NonMaxSuppression": suppress,
}
