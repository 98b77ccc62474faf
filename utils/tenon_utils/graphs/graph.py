"""A graph that knows the value of each of its tensors in each of a few runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import onnx
from onnx import helper, numpy_helper

from tenon_utils.models import Array

# A size, or one for each run if they differ.
Extent: TypeAlias = int | tuple[int, ...]


def join_sizes(sizes: Iterable[int]) -> Extent:
    each = tuple(sizes)
    return each[0] if len(set(each)) == 1 else each


def get_size(extent: Extent, run: int) -> int:
    return extent if isinstance(extent, int) else extent[run]


@dataclass
class Tensor:
    """Lists have an item for each run."""

    values: list[Array]
    # How far rounding may have moved each element. Empty if no runtime may differ.
    errors: list[Array] = field(default_factory=list)
    is_constant: bool = False
    # As an input: the axes that the model leaves dynamic although all runs agree.
    open_axes: frozenset[int] = frozenset()
    # Whether the specification leaves its value open in the run with special floats.
    is_unspecified: bool = False

    @property
    def shape(self) -> list[Extent]:
        shapes = (value.shape for value in self.values)
        return [join_sizes(sizes) for sizes in zip(*shapes, strict=True)]

    def describe(
        self, name: str, shape: Sequence[int | str | None] | None
    ) -> onnx.ValueInfoProto:
        code = helper.np_dtype_to_tensor_dtype(self.values[0].dtype)
        return helper.make_tensor_value_info(name, code, shape)

    def describe_input(self, name: str) -> onnx.ValueInfoProto:
        """Equal extents share a symbol, as in a model whose batch is dynamic."""
        shape = [
            "n" + "_".join(map(str, extent))
            if isinstance(extent, tuple)
            else f"n{extent}"
            if axis in self.open_axes
            else extent
            for axis, extent in enumerate(self.shape)
        ]
        return self.describe(name, shape)


def get_reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and the outer tensors that its subgraphs read."""
    names = list(node.input)
    for body in (a.g for a in node.attribute if a.HasField("g")):
        own = {x.name for x in body.input} | {x for n in body.node for x in n.output}
        names += [x for n in body.node for x in get_reads(n) if x not in own]
    return [name for name in names if name]


@dataclass
class Graph:
    opset: int
    runs: int
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def sources(self) -> list[str]:
        """The tensors that are needed and that no node makes."""
        made = {name for node in self.nodes for name in node.output}
        read = [name for node in self.nodes for name in get_reads(node)]
        return [x for x in dict.fromkeys(read + self.outputs) if x not in made]

    def inputs(self) -> list[str]:
        return [x for x in self.sources() if not self.tensors[x].is_constant]

    def feeds(self, run: int) -> dict[str, Array]:
        return {x: self.tensors[x].values[run] for x in self.inputs()}

    def wrap(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        constants = [
            numpy_helper.from_array(self.tensors[name].values[0], name)
            for name in self.sources()
            if self.tensors[name].is_constant
        ]
        graph = helper.make_graph(self.nodes, "generated", inputs, outputs, constants)
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [helper.make_opsetid(domain, 1) for domain in domains]
        opsets.append(helper.make_opsetid("", self.opset))
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)

    def model(self) -> onnx.ModelProto:
        inputs = [self.tensors[x].describe_input(x) for x in self.inputs()]
        outputs = [
            self.tensors[x].describe(x, [None] * self.tensors[x].values[0].ndim)
            for x in self.outputs
        ]
        return self.wrap(inputs, outputs)

    def cut(self, outputs: Sequence[str], without: str = "") -> "Graph":
        """What `outputs` need. The results of the node `without` become inputs."""
        needed = set(outputs)
        nodes: list[onnx.NodeProto] = []
        for node in reversed(self.nodes):
            if node.name != without and needed & set(node.output):
                nodes.insert(0, node)
                needed.update(get_reads(node))
        return Graph(self.opset, self.runs, nodes, list(outputs), self.tensors)


def merge(graphs: Sequence[Graph]) -> Graph:
    """One graph with `graphs` side by side. Their names must differ."""
    merged = Graph(graphs[0].opset, graphs[0].runs)
    for graph in graphs:
        merged.nodes += graph.nodes
        merged.outputs += graph.outputs
        merged.tensors |= graph.tensors
    return merged
