"""Tenon as an `onnx.backend`. The module has the class's methods as functions too."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from tenon._errors import Error
from tenon._model import Model, compile
from tenon._tensors import as_array

__all__ = ["Backend", "BackendRep"]


class BackendRep(base.BackendRep):
    """A prepared model.

    Tenon must know every rank. If one depends on the values of an input, as on a list of
    axes, the model is compiled when it runs, and again whenever those values change.
    """

    def __init__(self, model: onnx.ModelProto, options: dict[str, Any]) -> None:
        self._content, self._options = model.SerializeToString(), options
        constants = {tensor.name for tensor in model.graph.initializer}
        constants |= set(options.get("freeze", ()))
        inputs = [value for value in model.graph.input if value.name not in constants]
        self._names = [value.name for value in inputs]
        self._outputs = base.namedtupledict(
            "Outputs", options.get("outputs") or [v.name for v in model.graph.output]
        )
        self._frozen: list[str] = []
        self._latest: tuple[object, Model] | None = None
        try:
            self._latest = [], compile(self._content, **options)
        except Error as error:
            if re.search("only at run time|fixed length|rank", str(error)):
                self._frozen = [value.name for value in inputs if _is_index(value)]
            if not self._frozen:
                raise

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the model's order, a dict or one array, and `threads`."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._names):
                wanted = len(self._names)
                raise Error(f"the model takes {wanted} inputs, but got {len(values)}")
            inputs = dict(zip(self._names, values, strict=True))
        feed = dict(inputs)
        frozen = {
            name: as_array(feed.pop(name)) for name in self._frozen if name in feed
        }
        key = [(name, array.tolist()) for name, array in frozen.items()]
        latest = self._latest
        if latest is None or latest[0] != key:
            freeze = {**self._options.get("freeze", {}), **frozen}
            model = compile(self._content, **self._options | {"freeze": freeze})
            latest = self._latest = key, model
        results = latest[1].run(feed, threads=kwargs.get("threads", 0))
        return self._outputs(*(results[info.name] for info in latest[1].outputs))


def _is_index(value: onnx.ValueInfoProto) -> bool:
    tensor = value.type.tensor_type
    return bool(
        tensor.elem_type == onnx.TensorProto.INT64 and len(tensor.shape.dim) < 2
    )


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    is_sequence = isinstance(value, list)
    array = as_array(value[0] if is_sequence else value)
    dtype = np.dtype(object) if array.dtype.kind in "SU" else array.dtype
    code = helper.np_dtype_to_tensor_dtype(dtype)
    if is_sequence:
        return helper.make_tensor_sequence_value_info(name, code, [None] * array.ndim)
    return helper.make_tensor_value_info(name, code, array.shape)


class Backend(base.Backend):
    """Keyword arguments are the options of `tenon.compile`. The device is `"CPU"`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(
        cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any
    ) -> bool:
        """Whether Tenon can import the model."""
        try:
            cls.prepare(model, device, **kwargs | {"target": "portable", "O0": True})
        except Error:
            return False
        return True

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any
    ) -> BackendRep:
        if not cls.supports_device(device):
            raise Error(f"the device '{device}' is not supported; the device is 'CPU'")
        # ONNX's test runner passes its tolerances too.
        options = {k: v for k, v in kwargs.items() if k not in ("rtol", "atol")}
        return BackendRep(model, options)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else the latest version of its domain."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        graph = helper.make_graph(
            [node],
            "node",
            [_declare(name, value) for name, value in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        latest = {
            "": onnx.defs.onnx_opset_version(),
            "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
        }
        version = kwargs.pop("opset_version", latest.get(node.domain, 1))
        opsets = [helper.make_opsetid(node.domain, version)]
        model = helper.make_model(graph, opset_imports=opsets)
        return cls.run_model(model, inputs, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run = run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
