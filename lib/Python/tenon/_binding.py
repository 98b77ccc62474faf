"""ONNX Runtime's `OrtValue` and `IOBinding`, for memory on the CPU."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon._errors import Error
from tenon._tensors import Array, as_array, get_code, get_dtype

if TYPE_CHECKING:
    from tenon._session import InferenceSession


def name_element(dtype: str) -> str:
    """ONNX's name for an element type."""
    return {"float32": "float", "float64": "double"}.get(dtype, dtype)


def _check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise Error(f"a tensor must be on 'cpu', but this one is on {device_type!r}")


def _read_type(element_type: Any) -> np.dtype[Any]:
    """Takes NumPy's type or ONNX's number."""
    is_number = isinstance(element_type, int)
    return get_dtype(element_type) if is_number else np.dtype(element_type)


def _view(element_type: Any, shape: Sequence[int], address: int) -> Array:
    dtype = _read_type(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address or dtype.hasobject:
        raise Error("a buffer needs an address, and elements that are numbers")
    memory = (ctypes.c_char * size).from_address(address)
    return np.ndarray(tuple(shape), dtype, memoryview(memory))


class OrtValue:
    """A tensor that shares the memory of an array."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(as_array(numpy_obj))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(np.zeros(shape, _read_type(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls(as_array(data))

    def numpy(self) -> Array:
        return self._array

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        is_text = self._array.dtype.kind in "OU"
        return (
            f"tensor({'string' if is_text else name_element(self._array.dtype.name)})"
        )

    def element_type(self) -> int:
        return get_code(self._array.dtype)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, data: "Array | OrtValue") -> None:
        _fill(self._array, np.asarray(data), "the tensor")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()


def _fill(target: Array, source: Array, subject: str) -> None:
    if (target.dtype, target.shape) != (source.dtype, source.shape):
        raise Error(
            f"{subject} is {target.dtype} {list(target.shape)}, "
            f"but its value is {source.dtype} {list(source.shape)}"
        )
    # NumPy skips the copy if both are the same memory.
    np.copyto(target, source)


def wrap_output(name: str, value: Any) -> OrtValue:
    if not isinstance(value, np.ndarray):
        raise Error(f"the output '{name}' is not a tensor, so only `run` can give it")
    return OrtValue(value)


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`.

    Inputs are read in place, and outputs are written in place. An output is copied there
    after the run if its memory overlaps that of an input or of another output, or if the
    model has an output that is not a tensor of numbers.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._model = session.model
        self._inputs: dict[str, Any] = {}
        # Each output's own memory, if it has any.
        self._targets: dict[str, OrtValue | None] = {}
        self._outputs: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._model._check_inputs([name])
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self.bind_cpu_input(name, _view(element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is None:
            return self.bind_ortvalue_output(name, None)
        if element_type is None or shape is None:
            raise ValueError("a buffer needs an element type and a shape")
        self.bind_ortvalue_output(
            name, OrtValue(_view(element_type, shape, buffer_ptr))
        )

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | None) -> None:
        self._model._check_names([name], self._model.outputs, "output")
        self._targets[name] = ortvalue

    def _accept(self, results: list[Any]) -> None:
        self._outputs = []
        for (name, target), result in zip(self._targets.items(), results, strict=True):
            value = wrap_output(name, result)
            if target is not None:
                _fill(target.numpy(), result, f"the memory of the output '{name}'")
            self._outputs.append(value if target is None else target)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._targets, self._outputs = {}, []

    def synchronize_inputs(self) -> None:
        """Has no effect."""

    def synchronize_outputs(self) -> None:
        """Has no effect."""
