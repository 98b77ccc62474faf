"""The back end "tenon" of `torch.compile`."""

import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch

import tenon
from tenon import _native
from tenon._tensors import Array

# For one set of weights, of which each holds a copy.
MOST_COMPILATIONS = 8


def _to_torch(array: Array) -> Any:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _to_number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


def _from_number(value: Any) -> Any:
    is_float = isinstance(value, float | torch.SymFloat)
    return torch.tensor(value, dtype=torch.float64 if is_float else None)


def _unwrap_numbers(module: Any) -> None:
    """Dynamo passes a float that may change as a tensor, whose `item` the graph takes."""
    for node in module.graph.find_nodes(op="placeholder"):
        users = list(node.users)
        if users and all(user.target == "item" for user in users):
            node.meta["example_value"] = users[0].meta["example_value"]
            for user in users:
                user.replace_all_uses_with(node)
                module.graph.erase_node(user)
    module.recompile()


class _NoGradient(torch.autograd.Function):
    """Makes a backward pass an error, where it would silently leave out the graph."""

    @staticmethod
    def forward(context: Any, compute: Callable[[], Any], *tensors: Any) -> Any:
        return tuple(compute())

    @staticmethod
    def backward(context: Any, *gradients: Any) -> None:
        raise tenon.Error("the back end 'tenon' is for inference, and has no gradients")


def _count_bytes(tensor: Any) -> int:
    """From its first element to the end of its last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = sum((size - 1) * stride for size, stride in steps)
    return int((last + 1) * tensor.element_size()) if tensor.numel() else 0


class _Weights:
    """The weights of one module, and the compilations that have them as constants."""

    def __init__(
        self, tensors: Sequence[Any], on_death: Callable[[Any], object]
    ) -> None:
        self._watched = [weakref.ref(tensor, on_death) for tensor in tensors]
        # Dynamo's guards keep the shapes and strides as they are.
        self._sizes = [_count_bytes(tensor) for tensor in tensors]
        self._checksum = b""
        self.compilations: list[_Compilation] = []

    def drop_stale(self, tensors: Sequence[Any]) -> None:
        """Reads every byte, as a write through `.data` or NumPy leaves no other trace."""
        addresses = [tensor.data_ptr() for tensor in tensors]
        ranges = list(zip(addresses, self._sizes, strict=True))
        checksum = _native.checksum(ranges, torch.get_num_threads())
        if checksum != self._checksum:
            self.compilations, self._checksum = [], checksum


class _Bound(torch.nn.Module):
    """Dynamo's graph with its weights bound, and its sizes taken from its tensors."""

    def __init__(self, graph: "_Graph", arguments: Sequence[Any]) -> None:
        super().__init__()
        self._graph, self._arguments = graph, list(arguments)
        for index in graph.numbers:
            self._arguments[index] = _to_number(arguments[index])
        for index in graph.weights:
            self.register_buffer(f"weight{index}", arguments[index].detach())

    def forward(self, inputs: list[Any]) -> Any:
        graph, arguments = self._graph, list(self._arguments)
        for index, tensor in zip(graph.inputs, inputs, strict=True):
            arguments[index] = tensor
        for index in graph.weights:
            arguments[index] = getattr(self, f"weight{index}")
        for index, (source, axis) in graph.sizes.items():
            arguments[index] = arguments[source].shape[axis]
        outputs = graph.module.forward(*arguments)
        return [y if isinstance(y, torch.Tensor) else _from_number(y) for y in outputs]


class _Compilation:
    def __init__(self, graph: "_Graph", arguments: Sequence[Any]) -> None:
        self._graph = graph
        self._numbers = [_to_number(arguments[i]) for i in graph.numbers]
        auto = torch.export.Dim.AUTO
        self._model = tenon.compile(
            _Bound(graph, arguments).train(False),
            example_inputs=([arguments[i].detach().clone() for i in graph.inputs],),
            dynamic_shapes=([dict.fromkeys(axes, auto) for axes in graph.dynamic],),
            **graph.options,
        )
        # The exporter may have settled an extent that Dynamo left open.
        self._settled = [
            (index, axis, size)
            for index, axes, info in zip(
                graph.inputs, graph.dynamic, self._model.inputs, strict=True
            )
            for axis, size in enumerate(info.shape or ())
            if axis in axes and isinstance(size, int)
        ]

    def fits(self, arguments: Sequence[Any]) -> bool:
        numbers = [_to_number(arguments[index]) for index in self._graph.numbers]
        return numbers == self._numbers and all(
            arguments[index].shape[axis] == size for index, axis, size in self._settled
        )

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        pairs = zip(self._model.inputs, self._graph.inputs, strict=True)
        feed = {info.name: arguments[index].detach() for info, index in pairs}
        outputs = self._model.run(feed, threads=torch.get_num_threads())
        return [_to_torch(array) for array in outputs.values()]


class _Graph:
    """Sorts the arguments of Dynamo's graph by their part, and runs it."""

    def __init__(
        self, module: Any, examples: Sequence[Any], options: dict[str, Any]
    ) -> None:
        self.module, self.options = module, dict(options)
        self._has_frozen_weights = self.options.pop("frozen_weights", False)
        self.weights: list[int] = []
        self.inputs: list[int] = []
        # For each input, the axes that may change.
        self.dynamic: list[list[int]] = []
        _unwrap_numbers(module)
        nodes = module.graph.find_nodes(op="placeholder")
        traced = [node.meta["example_value"] for node in nodes]
        places: dict[str, tuple[int, int]] = {}
        for index, (example, value) in enumerate(zip(examples, traced, strict=True)):
            if not isinstance(value, torch.Tensor):
                continue
            if value.device.type != "cpu":
                raise tenon.Error(f"a tensor must be on the CPU, not on {value.device}")
            axes = [
                axis for axis, n in enumerate(value.shape) if not isinstance(n, int)
            ]
            # Dynamo marks the buffers of a module in this way.
            is_buffer = getattr(example, "_dynamo_static_input_type", None)
            if not axes and (is_buffer or isinstance(example, torch.nn.Parameter)):
                self.weights.append(index)
                continue
            self.inputs.append(index)
            self.dynamic.append(axes)
            places |= {str(value.shape[axis]): (index, axis) for axis in axes}
        others = [i for i, v in enumerate(traced) if not isinstance(v, torch.Tensor)]
        self.sizes = {
            i: places[str(traced[i])] for i in others if str(traced[i]) in places
        }
        self.numbers = [index for index in others if index not in self.sizes]
        results = module.graph.output_node().args[0]
        self._results = [node.meta["example_value"] for node in results]
        # Modules of one class share a graph. Each has an entry while its weights live.
        self._known: dict[tuple[int, ...], _Weights] = {}

    def _find_weights(self, arguments: Sequence[Any]) -> _Weights:
        tensors = [arguments[index] for index in self.weights]
        key = tuple(map(id, tensors))
        if (weights := self._known.get(key)) is None:
            weights = _Weights(tensors, lambda _: self._known.pop(key, None))
            self._known[key] = weights
        if not self._has_frozen_weights:
            weights.drop_stale(tensors)
        return weights

    def _compute(self, arguments: Sequence[Any]) -> list[Any]:
        weights = self._find_weights(arguments)
        found = next((c for c in weights.compilations if c.fits(arguments)), None)
        if found is None:
            found = _Compilation(self, arguments)
            weights.compilations = [found, *weights.compilations][:MOST_COMPILATIONS]
        return [
            tensor if isinstance(traced, torch.Tensor) else tensor.item()
            for tensor, traced in zip(found.run(arguments), self._results, strict=True)
        ]

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if torch.is_grad_enabled():
            learned = [a for a in arguments if getattr(a, "requires_grad", False)]
            if learned:
                outputs: Sequence[Any] = _NoGradient.apply(
                    lambda: self._compute(arguments), *learned
                )
                return outputs
        return self._compute(arguments)


def _is_plain(tensor: Any) -> bool:
    """Whether its elements are at its address, unlike those of a sparse or wrapper tensor."""
    is_wrapper = hasattr(tensor, "__tensor_flatten__")
    return (
        tensor.layout == torch.strided
        and not is_wrapper
        and bool(tensor.data_ptr() or not tensor.numel())
    )


def _find_obstacle(module: Any, examples: Sequence[Any]) -> str:
    """Why a compiled model would not behave as the graph does, or ""."""

    def list_storages(nodes: Sequence[Any]) -> list[Any]:
        values = (node.meta["example_value"] for node in nodes)
        tensors = (value for value in values if isinstance(value, torch.Tensor))
        # PyTorch keeps one object for each storage.
        return [tensor.untyped_storage() for tensor in tensors]

    if not all(
        _is_plain(x) for x in examples if isinstance(x, torch.Tensor) and x.is_cpu
    ):
        return "it takes a sparse tensor, or a subclass that wraps others"
    inputs = list_storages(module.graph.find_nodes(op="placeholder"))
    outputs = list_storages(module.graph.output_node().args[0])
    if not inputs or not outputs:
        return "it takes or gives no tensor"
    if len(set(map(id, outputs)) - set(map(id, inputs))) < len(outputs):
        return "an output shares its memory with an input or another output"
    return ""


def compile_graph(
    module: Any, examples: Sequence[Any], options: dict[str, Any] | None = None
) -> Callable[..., Sequence[Any]]:
    """`options` are those of `tenon.compile`, and `frozen_weights`."""
    if obstacle := _find_obstacle(module, examples):
        message = f"a graph stays with PyTorch, as {obstacle}"
        warnings.warn(message, tenon.CompileWarning, stacklevel=2)
        eager: Callable[..., Sequence[Any]] = module.forward
        return eager
    return _Graph(module, examples, options or {})
