"""Arrays and element types, to and from the form that the compiled module takes."""

import functools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenon import _native

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = tuple[int, Array]

CODES = {name: code for code, name in _native.DATA_TYPES.items()}


@functools.cache
def get_dtype(code: int) -> np.dtype[Any]:
    name = _native.DATA_TYPES[code]
    if name in ("bfloat16", "int4", "uint4", "int2", "uint2") or name.startswith(
        ("float8", "float6e", "float4")
    ):
        import ml_dtypes

        (spelling,) = (n for n in dir(ml_dtypes) if _shorten(n) == name)
        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, spelling))
        return dtype
    return np.dtype(name)


def _shorten(name: str) -> str:
    """Tenon's name for a type of ml_dtypes."""
    # These types have only one form, so ONNX leaves out its suffix.
    if name.startswith(("float8_e8m0", "float6_", "float4")):
        name = name.partition("fn")[0]
    return name.replace("_", "")


@functools.cache
def _find_code(dtype: np.dtype[Any]) -> int:
    if (name := _shorten(dtype.name)) not in CODES:
        raise TypeError(f"the type {name} is not supported")
    return CODES[name]


def get_code(dtype: DTypeLike) -> int:
    if isinstance(dtype, str) and dtype in CODES:
        return CODES[dtype]
    return _find_code(np.dtype(dtype))


def as_array(value: Any, dtype: np.dtype[Any] | None = None) -> Array:
    """Shares an array's memory. Python's own numbers and lists become `dtype`."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        array = np.asarray(value)
        if dtype is None or not isinstance(value, list | tuple | int | float):
            return array
        if array.size and array.dtype.kind == "f" and dtype.kind in "iub":
            return array
        return np.asarray(value, dtype)
    if "bfloat16" in str(getattr(value, "dtype", "")):
        bits = _native.view_bfloat16(value)
        if bits is not None:
            return bits.view(get_dtype(CODES["bfloat16"]))
    return np.from_dlpack(value)


@functools.cache
def _find_form(dtype: np.dtype[Any]) -> tuple[int, np.dtype[Any]]:
    """A type's code, and the unsigned type of its size."""
    return _find_code(dtype), np.dtype(f"u{dtype.itemsize}")


def to_tensor(array: Array) -> Tensor:
    """Copies only an array that is not dense, aligned and in this machine's byte order."""
    dtype, flags = array.dtype, array.flags
    code, bits = _find_form(dtype)
    if not (flags.c_contiguous and flags.aligned and dtype.isnative):
        array = np.array(array, dtype.newbyteorder("="), order="C")
    return code, array.view(bits)


def from_tensor(tensor: Tensor) -> Array:
    return tensor[1].view(get_dtype(tensor[0]))
