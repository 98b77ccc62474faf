"""Makes a model by hand. The calls are recorded, and replayed as a plugin's model parser."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenon._graph import unwrap_attribute
from tenon._model import FilePath, Model, compile_source
from tenon._native import Scope
from tenon._options import parse_options
from tenon._tensors import Array, as_array, get_code, get_dtype
from tenon.plugin import Graph, Node, Plugin, Role, Shapes, Value

FORMAT = "graph-builder"


@dataclass
class _Step:
    # None for a built-in op.
    domain: str | None
    type: str
    inputs: list[str]
    outputs: list[str]
    attrs: Mapping[str, Any]
    device: str | None
    types: Sequence[tuple[DTypeLike, Sequence[int | str]]] = ()


class GraphBuilder:
    """Makes a small model by hand. A tensor is its name, which is that of its node.

    Shapes are inferred, and errors found, by `save` and `compile`. `device` pins a node to
    `"cpu"`, or the name of a back end such as `"cuda"`.
    """

    def __init__(self) -> None:
        self._inputs: list[tuple[str, int, list[int | str]]] = []
        self._constants: dict[str, Array] = {}
        self._steps: dict[str, _Step] = {}
        self._outputs: list[str] = []
        self._taken: set[str] = set()

    def _claim(self, name: str | None, stem: str = "") -> str:
        if name in self._taken:
            raise ValueError(f"the graph already has a tensor named '{name}'")
        count = len(self._taken)
        while name is None or name in self._taken:
            name, count = f"{stem}_{count}", count + 1
        self._taken.add(name)
        return name

    def _name_all(self, inputs: Sequence[str | Array]) -> list[str]:
        listed = [inputs] if isinstance(inputs, str) else inputs
        return [x if isinstance(x, str) else self.constant(x) for x in listed]

    def input(
        self, name: str, shape: Sequence[int | str], dtype: DTypeLike = "float32"
    ) -> str:
        """A word in `shape` is a dynamic extent."""
        code = get_code(dtype)
        self._inputs.append((self._claim(name), code, list(shape)))
        return name

    def constant(
        self, value: Any, dtype: DTypeLike | None = None, *, name: str | None = None
    ) -> str:
        """Copies `value`. With no `dtype`, Python's floats become float32."""
        array = as_array(value)
        if dtype is None and isinstance(value, float | list | tuple):
            dtype = "float32" if array.dtype == np.float64 else None
        name = self._claim(name, "constant")
        own = array.dtype if dtype is None else get_dtype(get_code(dtype))
        self._constants[name] = array.astype(own)
        return name

    def create(
        self,
        kind: str,
        inputs: Sequence[str | Array],
        /,
        *,
        name: str | None = None,
        device: str | None = None,
        **attrs: Any,
    ) -> str:
        """An op of the `nn` dialect, as in `create("softmax", [x], axis=1)`."""
        names, name = self._name_all(inputs), self._claim(name, kind)
        self._steps[name] = _Step(None, kind, names, [name], attrs, device)
        return name

    def custom(
        self,
        domain: str,
        type: str,
        inputs: Sequence[str | Array],
        attrs: Mapping[str, Any] | None = None,
        outputs: int | Sequence[tuple[DTypeLike, Sequence[int | str]]] = 1,
        *,
        name: str | None = None,
        device: str | None = None,
    ) -> list[str]:
        """A custom op. `outputs` is their number, or the type and the shape of each.

        With the types, the op needs no shape rule, now or when the file is compiled. A word
        in such a shape is a dynamic extent of one of the op's inputs.
        """
        names, name = self._name_all(inputs), self._claim(name, type)
        types = () if isinstance(outputs, int) else outputs
        count = outputs if isinstance(outputs, int) else len(outputs)
        results = [name, *(self._claim(f"{name}.{i}") for i in range(1, count))]
        step = _Step(domain, type, names, results, dict(attrs or {}), device, types)
        self._steps[name] = step
        return results

    def output(self, *tensors: str) -> None:
        self._outputs += tensors

    def compile(self, **options: Any) -> Model:
        """Takes the options of `tenon.compile`."""
        parsed = parse_options(options | {"format": FORMAT})
        parsed.plugins.insert(0, self._make_plugin())
        return compile_source("<graph>", FORMAT.encode(), parsed)

    def save(self, path: FilePath, **options: Any) -> None:
        """Writes a `.tenon` file for the target `portable`, which is a source model."""
        self.compile(**{"target": "portable", "O0": True} | options).save(path)

    def _describe(self, scope: Scope) -> None:
        for row in self._inputs:
            scope.add_input(*row)
        for pair in self._constants.items():
            scope.add_constant(unwrap_attribute(scope, *pair))
        for name, step in self._steps.items():
            scope.add_node(name, step.type, step.inputs, step.outputs)
        for name in self._outputs:
            scope.add_output(name)

    def _build(self, node: Node) -> list[Value]:
        step = self._steps[node.name]
        count = len(step.outputs)
        return node._create(step.domain, step.type, node.inputs, step.attrs, count)

    def _infer(self, op: Shapes) -> None:
        known = {str(e): e for value in op.inputs for e in value.shape}
        for dtype, shape in self._steps[op.name].types:
            if unknown := {e for e in shape if isinstance(e, str)} - set(known):
                raise ValueError(f"none of its inputs has the extent '{min(unknown)}'")
            op.add_output(dtype, [known[e] if isinstance(e, str) else e for e in shape])

    def _pin(self, graph: Graph) -> None:
        for op in graph.ops():
            if (step := self._steps.get(op.name)) and step.device:
                op.set_device(step.device)

    def _make_plugin(self) -> Plugin:
        plugin, steps = Plugin("GraphBuilder"), self._steps.values()
        plugin._add(Role.MODEL_PARSER, self._describe, "", FORMAT)
        for type in {step.type for step in steps}:
            plugin.node_parser(FORMAT, "", type)(self._build)
        for domain, type in {(step.domain, step.type) for step in steps if step.types}:
            plugin.shape_rule(domain or "", type)(self._infer)
        if any(step.device for step in steps):
            plugin.graph_pass(name="pin-devices")(self._pin)
        return plugin
