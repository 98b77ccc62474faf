"""What a benchmark needs of tenon/Runtime.h and of a standalone library, through ctypes."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from functools import cache, partial
from pathlib import Path

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype, tensor_dtype_to_np_dtype

from tenon_utils import BUILD
from tenon_utils.models import Array


class Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
    )

    def copy(self) -> Array:
        array = np.empty(self.shape[: self.rank], tensor_dtype_to_np_dtype(self.dtype))
        ctypes.memmove(array.ctypes.data, self.data, array.nbytes)
        return array


class LoadOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("skip_weight_checksum", c_int64),
        ("plugins", POINTER(c_char_p)),
        ("plugin_count", c_size_t),
    )


class SessionOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("threads", c_int64), ("profile", c_int64))


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(f"{BUILD}/lib/libtenon_runtime.so")
    for name, result, *arguments in (
        ("last_error", c_char_p),
        ("model_load_file", c_int, c_char_p, c_void_p, c_void_p),
        ("model_target", c_char_p, c_void_p),
        ("model_free", None, c_void_p),
        ("model_input_count", c_size_t, c_void_p),
        ("model_output_count", c_size_t, c_void_p),
        # The name is the first field of a TenonTensorInfo.
        ("model_input", POINTER(c_char_p), c_void_p, c_size_t),
        ("session_create", c_int, c_void_p, c_void_p, c_void_p),
        ("session_free", None, c_void_p),
        ("session_output", POINTER(Tensor), c_void_p, c_size_t),
    ):
        function = getattr(loaded, f"tenon_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def check(status: int) -> None:
    if status:
        raise SystemExit(f"error: {library().tenon_last_error().decode()}")


class Session:
    """A compiled model with its inputs bound."""

    def __init__(
        self,
        path: Path,
        threads: int,
        inputs: Mapping[str, Array],
        plugins: Sequence[Path] = (),
    ) -> None:
        api = library()
        self.model, self.session = c_void_p(), c_void_p()
        paths = (c_char_p * len(plugins))(*map(bytes, plugins))
        how = LoadOptions(ctypes.sizeof(LoadOptions), 0, paths, len(plugins))
        check(api.tenon_model_load_file(bytes(path), byref(how), byref(self.model)))
        options = SessionOptions(ctypes.sizeof(SessionOptions), threads, 0)
        check(api.tenon_session_create(self.model, byref(options), byref(self.session)))
        self.target: str = api.tenon_model_target(self.model).decode()
        self.bind(inputs)

    def bind(self, inputs: Mapping[str, Array]) -> None:
        api = library()
        count = api.tenon_model_input_count(self.model)
        names = [api.tenon_model_input(self.model, i)[0].decode() for i in range(count)]
        # The tensors point into these arrays.
        self.arrays = [np.asarray(inputs[name], order="C") for name in names]
        self.tensors = (Tensor * count)()
        for tensor, array in zip(self.tensors, self.arrays, strict=True):
            tensor.dtype = np_dtype_to_tensor_dtype(array.dtype)
            tensor.rank = array.ndim
            tensor.shape = (c_int64 * array.ndim)(*array.shape)
            tensor.data = array.ctypes.data

        # Converting the arguments on each call would cost more than a tiny model does.
        self.call = partial(
            api["tenon_session_run"], self.session, self.tensors, c_size_t(count)
        )

    def run(self) -> None:
        if status := self.call():
            check(status)

    def outputs(self) -> list[Array]:
        """Copies of the latest run's outputs."""
        count = library().tenon_model_output_count(self.model)
        output = partial(library().tenon_session_output, self.session)
        return [output(index).contents.copy() for index in range(count)]

    def close(self) -> None:
        library().tenon_session_free(self.session)
        library().tenon_model_free(self.model)


class LibraryOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("threads", c_int64),
        ("memory", c_void_p),
        ("memory_bytes", c_size_t),
    )


class LibrarySession:
    """A model from `--emit shared`, on the inputs that `twin` has bound."""

    def __init__(self, path: Path, threads: int, twin: Session) -> None:
        loaded, prefix = ctypes.CDLL(str(path)), path.stem.removeprefix("lib")
        create, run, self.output, self.free, self.explain = (
            loaded[f"{prefix}_{name}"]
            for name in (
                "session_create",
                "session_run",
                "session_output",
                "session_free",
                "last_error",
            )
        )
        self.output.restype, self.explain.restype = POINTER(Tensor), c_char_p
        self.count: int = library().tenon_model_output_count(twin.model)
        self.session = c_void_p()
        options = LibraryOptions(ctypes.sizeof(LibraryOptions), threads)
        if create(byref(options), byref(self.session)):
            raise SystemExit(f"error: {self.explain().decode()}")
        self.call = partial(
            run, self.session, twin.tensors, c_size_t(len(twin.tensors))
        )

    def run(self) -> None:
        if self.call():
            raise SystemExit(f"error: {self.explain().decode()}")

    def outputs(self) -> list[Array]:
        return [
            self.output(self.session, c_size_t(i)).contents.copy()
            for i in range(self.count)
        ]

    def close(self) -> None:
        self.free(self.session)
