"""Builds the graph of one layer, at sizes that are drawn from a seed."""

import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from tenon_utils.models import Array

OPSETS = {"": 23, "ai.onnx.ml": 3, "com.microsoft": 1}
IR_VERSION = 11

# A tensor's name, "" for an absent operand, or a constant.
Operand: TypeAlias = str | Array | list[int] | float


class Free(int):
    """An extent that a dynamic model leaves open."""


class Layer:
    """A graph and its inputs. The results of the last node are its outputs."""

    def __init__(self, name: str, seed: int, is_large: bool, stretch: int) -> None:
        """`stretch` multiplies the first free extent."""
        self.random = np.random.default_rng([seed, zlib.crc32(name.encode()), is_large])
        self.is_large, self.stretch = is_large, stretch
        self.opsets = dict(OPSETS)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: dict[str, Array] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}

    def size(self, small: int, large: int, multiple: int = 1) -> int:
        """Between 3/4 and 4/3 of `small` or `large`."""
        middle = (large if self.is_large else small) / multiple
        drawn: float = middle * (4 / 3) ** self.random.uniform(-1, 1)
        return max(round(drawn), 1) * multiple

    def free(self, small: int, large: int, multiple: int = 1) -> Free:
        stretch, self.stretch = self.stretch, 1
        return Free(self.size(small, large, multiple) * stretch)

    def channels(self, small: int = 32, large: int = 96) -> int:
        return self.size(small, large, multiple=8)

    def normal(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        return self.random.standard_normal(shape).astype(dtype)

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        return self.random.uniform(low, high, shape).astype(np.float32)

    def integers(self, limit: int, *shape: int, dtype: DTypeLike = np.int64) -> Array:
        return self.random.integers(0, limit, shape).astype(dtype)

    def weights(self, *shape: int) -> Array:
        return self.normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)

    def feed(self, values: Array, shape: tuple[int, ...] | None = None) -> str:
        """A new input. `shape` says which of its extents are free."""
        name = f"x{len(self.inputs)}"
        self.inputs[name], self.shapes[name] = values, shape or values.shape
        return name

    def input(self, *shape: int, dtype: DTypeLike = np.float32) -> str:
        is_float = np.dtype(dtype).kind == "f"
        return self.feed(
            self.normal(*shape, dtype=dtype)
            if is_float
            else self.integers(2 if dtype is bool else 100, *shape, dtype=dtype),
            shape,
        )

    def matrix_shape(self) -> tuple[int, int]:
        return self.free(32, 768), self.size(256, 1024)

    def image_shape(self, channels: int | None = None) -> tuple[int, int, int, int]:
        return (
            1,
            channels or self.channels(),
            self.free(20, 80, 2),
            self.free(20, 80, 2),
        )

    def name_operand(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        values = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.constants.append(
            numpy_helper.from_array(values, f"c{len(self.constants)}")
        )
        return str(self.constants[-1].name)

    def __call__(
        self, op: str, *operands: Operand, results: int = 1, **attributes: Any
    ) -> str:
        """Adds a node, whose `op` may start with a domain. Gives its first result."""
        domain, _, op = op.rpartition(".")
        names = [f"y{len(self.nodes)}_{i}" for i in range(results)]
        inputs = list(map(self.name_operand, operands))
        self.nodes.append(
            helper.make_node(op, inputs, names, domain=domain, **attributes)
        )
        return names[0]

    def model(self, is_dynamic: bool) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(values.dtype),
                [
                    f"n{extent}" if is_dynamic and isinstance(extent, Free) else extent
                    for extent in self.shapes[name]
                ],
            )
            for name, values in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        return helper.make_model(
            helper.make_graph(self.nodes, "layer", inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in self.opsets.items()],
            ir_version=IR_VERSION,
        )


Recipe: TypeAlias = Callable[[Layer], object]
