"""Kinds of ONNX graph that can be made at any size."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    """A model under construction. Tensors are their names."""

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="scale")
        self.random = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.proto.node)

    def input(self, name: str, shape: Sequence[int | str]) -> str:
        self.proto.input.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        )
        return name

    def constant(self, value: Any) -> str:
        name = f"c{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(self, *shape: int, mean: float = 0) -> str:
        return self.constant(self.random.normal(mean, 0.1, shape).astype(np.float32))

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(self)}"
        self.proto.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.node("MatMul", x, self.weights(inputs, outputs))
        return self.node("Add", product, self.weights(outputs))

    def model(self, *outputs: str) -> onnx.ModelProto:
        self.proto.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        opsets = [helper.make_opsetid("", 21)]
        return helper.make_model(self.proto, opset_imports=opsets, ir_version=10)


def make_chain(ops: int) -> onnx.ModelProto:
    """Residual blocks of convolutions and batch norms, each with its own weights."""
    g = Graph()

    def convolve(x: str, inputs: int, outputs: int, size: int) -> str:
        weights = g.weights(outputs, inputs, size, size)
        x = g.node("Conv", x, weights, pads=[size // 2] * 4)
        statistics = [g.weights(outputs, mean=mean) for mean in (0.5, 0, 0, 1)]
        return g.node("BatchNormalization", x, *statistics)

    x = g.input("x", [1, 8, 12, 12])
    while len(g) < ops:
        width = int(g.random.choice([8, 16, 24]))
        inner = g.node("Relu", convolve(x, 8, width, 3))
        x = g.node("Tanh", g.node("Add", x, convolve(inner, width, 8, 1)))
    return g.model(x)


def make_transformer(ops: int) -> onnx.ModelProto:
    """Encoder layers as exporters write them, with a dynamic batch and length."""
    g, width, heads = Graph(), 32, 4

    def normalize(x: str) -> str:
        scale, bias = g.weights(width, mean=1), g.weights(width)
        return g.node("LayerNormalization", x, scale, bias)

    def reshape(x: str, like: str, *last: int) -> str:
        first = g.node("Gather", g.node("Shape", like), g.constant([0, 1]))
        return g.node("Reshape", x, g.node("Concat", first, g.constant(last), axis=0))

    def project(x: str, *order: int) -> str:
        split = reshape(g.linear(x, width, width), x, heads, width // heads)
        return g.node("Transpose", split, perm=order)

    x = g.input("x", ["batch", "length", width])
    while len(g) < ops:
        y = normalize(x)
        scores = g.node("MatMul", project(y, 0, 2, 1, 3), project(y, 0, 2, 3, 1))
        scores = g.node("Softmax", g.node("Mul", scores, g.constant(np.float32(0.35))))
        mixed = g.node("MatMul", scores, project(y, 0, 2, 1, 3))
        mixed = reshape(g.node("Transpose", mixed, perm=[0, 2, 1, 3]), x, width)
        x = g.node("Add", x, g.linear(mixed, width, width))
        hidden = g.node("Gelu", g.linear(normalize(x), width, 2 * width))
        x = g.node("Add", x, g.linear(hidden, 2 * width, width))
    return g.model(x)


def make_wide(ops: int) -> onnx.ModelProto:
    """Branches of several sizes, all alive until they are summed in a random order."""
    g = Graph()
    x = total = g.input("x", [4, 16])
    widths = [int(width) for width in g.random.choice([8, 24, 40, 64], ops // 5)]
    branches = [g.node("Relu", g.linear(x, 16, width)) for width in widths]
    for index in g.random.permutation(len(branches)):
        product = g.node("MatMul", branches[index], g.weights(widths[index], 16))
        total = g.node("Add", total, product)
    return g.model(total)


def make_outputs(ops: int) -> onnx.ModelProto:
    """Layers with a dynamic batch, each of which is an output."""
    g = Graph()
    layers = [g.input("x", ["batch", 16])]
    while len(g) < ops:
        layers.append(g.node("Tanh", g.linear(layers[-1], 16, 16)))
    return g.model(*layers[1:])


def make_cropping(ops: int, size: int | None = None) -> onnx.ModelProto:
    """Layers that each pad to a multiple of 7, slice, and crop to an older size."""
    g = Graph()
    older = x = g.input("x", [1, 4, size or "height", size or "width"])
    axes, zeros, seven = g.constant([2, 3]), g.constant([0, 0]), g.constant([7])
    for _ in range(ops // 10):
        missing = g.node("Mod", g.node("Neg", g.node("Shape", x, start=2)), seven)
        pads = g.node("Concat", g.constant([1, 2]), missing, axis=0)
        y = g.node("Pad", x, pads, "", axes)
        y = g.node("Conv", y, g.weights(4, 4, 3, 3), pads=[1] * 4)
        y = g.node("Slice", y, g.constant([1, -999]), g.constant([999, -1]), axes)
        y = g.node("Slice", y, zeros, g.node("Shape", older, start=2), axes)
        older, x = x, y
    return g.model(x)


KINDS: dict[str, Callable[[int], onnx.ModelProto]] = {
    "chain": make_chain,
    "transformer": make_transformer,
    "wide": make_wide,
    "outputs": make_outputs,
}
