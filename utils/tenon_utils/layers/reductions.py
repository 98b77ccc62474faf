"""Reductions, scans and normalizations."""

from functools import partial
from typing import Any

import numpy as np

from tenon_utils.layers.layer import Layer, Recipe
from tenon_utils.layers.movement import on_image, on_matrix


def reduce_apart(op: str, axes: list[int], g: Layer) -> None:
    g(op, g.input(g.free(4, 16), g.channels(16, 64), *[g.size(12, 28)] * 2), axes)


def normalize_rows(op: str, parameters: int, g: Layer) -> None:
    rows, columns = g.matrix_shape()
    g(op, g.input(rows, columns), *g.normal(parameters, columns))


def normalize_sum(g: Layer) -> None:
    shape = 1, *g.matrix_shape()
    total = g("Add", g.input(*shape), g.input(*shape))
    g("LayerNormalization", total, *g.normal(2, shape[2]))


def normalize_image(op: str, parameters: int, g: Layer, **attributes: Any) -> None:
    shape = g.image_shape()
    g(op, g.input(*shape), *g.uniform(0.5, 2, parameters, shape[1]), **attributes)


LAYERS: dict[str, Recipe] = {
    "ReduceSum rows": on_matrix("ReduceSum", [1]),
    "ReduceSum columns": on_matrix("ReduceSum", [0]),
    "ReduceSum all": on_matrix("ReduceSumSquare"),
    "ReduceSum int64": lambda g: g(
        "ReduceSum", g.input(*g.matrix_shape(), dtype=np.int64), [1]
    ),
    "ReduceSum short rows": lambda g: g(
        "ReduceSum", g.input(g.free(2000, 200000), 4), [1]
    ),
    "ReduceMax rows": on_matrix("ReduceMax", [1]),
    "ReduceMax channels": on_image("ReduceMax", [1]),
    "ReduceMean axes 0 2 3": partial(reduce_apart, "ReduceMean", [0, 2, 3]),
    "ReduceMax axes 1 3": partial(reduce_apart, "ReduceMax", [1, 3]),
    "ReduceSum axes 0 2": partial(reduce_apart, "ReduceSum", [0, 2]),
    "ReduceL2": on_matrix("ReduceL2", [1]),
    "ReduceLogSumExp": on_matrix("ReduceLogSumExp", [1]),
    "GlobalAveragePool": on_image("GlobalAveragePool"),
    "ArgMax rows": on_matrix("ArgMax", axis=1),
    "ArgMax channels": on_image("ArgMax", axis=1),
    "CumSum rows": on_matrix("CumSum", np.array(1)),
    "CumSum columns": on_matrix("CumSum", np.array(0)),
    "Softmax": on_matrix("Softmax"),
    "Softmax channels": on_image("Softmax", axis=1),
    "Softmax short rows": lambda g: g("Softmax", g.input(g.free(1000, 50000), 10)),
    "LogSoftmax": on_matrix("LogSoftmax"),
    "LayerNormalization": partial(normalize_rows, "LayerNormalization", 2),
    "LayerNormalization of a sum": normalize_sum,
    "RMSNormalization": partial(normalize_rows, "RMSNormalization", 1),
    "LpNormalization": on_matrix("LpNormalization"),
    "BatchNormalization": partial(normalize_image, "BatchNormalization", 4),
    "InstanceNormalization": partial(normalize_image, "InstanceNormalization", 2),
    "GroupNormalization": partial(
        normalize_image, "GroupNormalization", 2, num_groups=8
    ),
    "LRN": on_image("LRN", size=5),
}
