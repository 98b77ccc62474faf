"""Writes products with large weights as external data, a few rows at a time."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx

from tenon_utils.models import Array
from tenon_utils.scale.graphs import Graph

# For each product, whether its matrix is stored transposed, as PyTorch stores them.
KINDS = {
    "48 layers": [False, True] * 24,
    "one matrix": [False],
    "two transposed matrices": [True, True],
}


@dataclass(frozen=True)
class HeavyModel:
    path: Path
    input: Path
    expected: Array
    weight_bytes: int


def write_matrix(file: BinaryIO, g: Graph, x: Array, is_transposed: bool) -> Array:
    """Appends a square matrix that keeps the size of `x`, and gives their product."""
    side = x.shape[1]
    y = np.zeros_like(x)
    for first in range(0, side, 256):
        rows = slice(first, min(first + 256, side))
        block = g.random.random((rows.stop - first, side), np.float32)
        block -= 0.5
        block *= math.sqrt(12 / side)
        block.tofile(file)
        if is_transposed:
            y[:, rows] = x @ block.T
        else:
            y += x[:, rows] @ block
    return y


def write_model(kind: str, weight_bytes: int, folder: Path) -> HeavyModel:
    g = Graph()
    side = math.ceil(math.sqrt(weight_bytes / len(KINDS[kind]) / 4))
    name, value = g.input("x", [8, side]), g.random.normal(size=(8, side))
    value = value.astype(np.float32)
    np.save(folder / "x.npy", value)
    with open(folder / "weights.bin", "wb") as file:
        for is_transposed in KINDS[kind]:
            tensor = g.proto.initializer.add(
                name=f"w{len(g)}",
                dims=[side, side],
                data_type=onnx.TensorProto.FLOAT,
                data_location=onnx.TensorProto.EXTERNAL,
            )
            tensor.external_data.add(key="location", value="weights.bin")
            tensor.external_data.add(key="offset", value=str(file.tell()))
            tensor.external_data.add(key="length", value=str(4 * side * side))
            value = np.tanh(write_matrix(file, g, value, is_transposed))
            product = g.node("Gemm", name, tensor.name, transB=int(is_transposed))
            name = g.node("Tanh", product)
        written = file.tell()
    (folder / "model.onnx").write_bytes(g.model(name).SerializeToString())
    return HeavyModel(folder / "model.onnx", folder / "x.npy", value, written)
