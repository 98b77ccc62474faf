"""A graph that knows the value of each tensor, and so stays valid as it grows."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from tenon_utils.models import Array

OPSET = 21
# Values stay near 1, so that one bound on the error suits every output.
LARGEST = 30.0
MOST_ELEMENTS = 1 << 19


class UnfitError(Exception):
    """A node is not valid for its inputs, or its result is too large."""


def evaluate(model: onnx.ModelProto, feeds: dict[str, Array]) -> list[Array]:
    """ONNX Runtime's outputs, with its optimisations off."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = ort.InferenceSession(model.SerializeToString(), options)
    return list(session.run(None, feeds))


@dataclass
class Graph:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    values: dict[str, Array] = field(default_factory=dict)
    constants: set[str] = field(default_factory=set)
    # The axes of inputs that the model leaves open.
    dynamic: dict[str, set[int]] = field(default_factory=dict)

    def sources(self) -> list[str]:
        """The tensors that are read and that no node makes."""
        made = {name for node in self.nodes for name in node.output}
        read = [name for node in self.nodes for name in node.input if name]
        return [name for name in dict.fromkeys(read) if name not in made]

    def feeds(self) -> dict[str, Array]:
        return {x: self.values[x] for x in self.sources() if x not in self.constants}

    def model(self) -> onnx.ModelProto:
        inputs = []
        for name, value in self.feeds().items():
            # Equal sizes share a symbol, as in a model whose batch is open.
            shape = [
                f"n{size}" if axis in self.dynamic.get(name, ()) else size
                for axis, size in enumerate(value.shape)
            ]
            code = helper.np_dtype_to_tensor_dtype(value.dtype)
            inputs.append(helper.make_tensor_value_info(name, code, shape))
        constants = [
            numpy_helper.from_array(self.values[name], name)
            for name in self.sources()
            if name in self.constants
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "generated", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def cut(self, outputs: Sequence[str], without: str = "") -> "Graph":
        """What `outputs` need. The result of the node `without` becomes an input."""
        needed = set(outputs)
        nodes: list[onnx.NodeProto] = []
        for node in reversed(self.nodes):
            if node.name != without and needed & set(node.output):
                nodes.insert(0, node)
                needed.update(node.input)
        return Graph(nodes, list(outputs), self.values, self.constants, self.dynamic)


class Builder:
    def __init__(self, seed: int) -> None:
        self.graph = Graph()
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.open_share = self.random.choice([0, 0, 0.3, 0.7])

    def shape(self, name: str) -> list[int]:
        return list(self.graph.values[name].shape)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def floats(self, shape: Sequence[int], scale: float = 1) -> Array:
        if np.prod(shape) > MOST_ELEMENTS:
            raise UnfitError
        return np.asarray(self.numbers.standard_normal(shape) * scale, np.float32)

    def name(self, value: Array) -> str:
        name = f"t{len(self.graph.values)}"
        self.graph.values[name] = value
        return name

    def input(self, shape: Sequence[int], scale: float = 1) -> str:
        name = self.name(self.floats(shape, scale))
        axes = range(len(shape))
        self.graph.dynamic[name] = {a for a in axes if self.chance(self.open_share)}
        return name

    def constant(self, value: Any) -> str:
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(value)
        name = self.name(array.astype(np.float32) if array.dtype == float else array)
        self.graph.constants.add(name)
        return name

    def operand(self, shape: Sequence[int], scale: float = 1) -> str:
        """Most often a constant, and otherwise a new input."""
        if self.chance(0.25):
            return self.input(shape, scale)
        return self.constant(self.floats(shape, scale))

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a tensor's name or a constant's value."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        result = f"t{len(self.graph.values)}"
        node = helper.make_node(op, names, [result], result, **attributes)
        alone = Graph([node], [result], self.graph.values, self.graph.constants)
        try:
            (value,) = evaluate(alone.model(), alone.feeds())
        except Exception as error:  # ONNX Runtime's errors have no base of their own.
            raise UnfitError from error
        if value.size > MOST_ELEMENTS or not (np.abs(value) < LARGEST).all():
            raise UnfitError
        self.graph.nodes.append(node)
        return self.name(value)
