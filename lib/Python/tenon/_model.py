"""Compiling, loading, running and saving models."""

import contextlib
import functools
import logging
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from tenon import _native, _torch
from tenon._errors import CompileWarning, Error, Status
from tenon._options import Options, as_list, parse_options, suggest
from tenon._state import Session
from tenon._tensors import Array, Tensor, from_tensor, to_tensor
from tenon._values import (
    Port,
    ValueInfo,
    group_ports,
    is_plain,
    lacks_rank,
    pack,
    unpack,
)
from tenon._variants import Demand, KeptSource, Variants


class Message(Protocol):
    """A protobuf message, such as an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


FilePath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = FilePath | bytes | bytearray | memoryview | Message
# The required inputs, those with a default, the outputs, all overridable initializers,
# the states, and the standard and the custom metadata.
Signature: TypeAlias = tuple[
    list[Port],
    list[Port],
    list[Port],
    list[Port],
    list[Port],
    dict[str, str],
    dict[str, str],
]


class Model:
    """A compiled model, from `compile` or `load`. Several threads may run it at once.

    If its source gives an input no rank, it is compiled by its first run with each rank.
    """

    inputs: list[ValueInfo]
    outputs: list[ValueInfo]
    overridable: list[ValueInfo]
    """The initializers that a run may be given too."""
    states: list[ValueInfo]
    """What a session keeps from one run to the next."""
    targets: list[str]
    """Those that the file holds."""
    metadata: dict[str, str]
    """The `metadata_props` of an ONNX model."""

    def __init__(self, native: _native.Model | Signature, subject: str) -> None:
        self._subject, self._device = subject, "auto"
        self._native = None if isinstance(native, tuple) else native
        signature, self.targets = (
            (native, []) if isinstance(native, tuple) else native.describe()
        )
        self.inputs, self._defaults, self.outputs, self.overridable, self.states = map(
            group_ports, signature[:5]
        )
        self._standard_metadata, self.metadata = signature[5:]
        self._names = {info.name for info in self.inputs + self._defaults}
        # The initializers whose override this compilation may be unable to take.
        self._settled = {
            info.name
            for info in self.overridable
            if info.name not in self._names or lacks_rank(info)
        }
        # For a small model, packing would be most of the time of a run.
        self._plain_inputs = {info.name for info in self.inputs if is_plain(info)}
        self._output_names = [info.name for info in self.outputs]
        self._has_plain_outputs = all(map(is_plain, self.outputs))
        self._variants: Variants[Model] | None = None
        # The variant of the latest run.
        self._latest: Model | None = None
        # It has the state of `run`. A weak reference lets a model's memory go at once.
        self._session = Session(weakref.proxy(self), 0) if self.states else None

    def _describe_choice(self) -> tuple[str, str, str]:
        if self._native is not None:
            return self._native.describe_choice()
        return self._latest._describe_choice() if self._latest else ("", "", "")

    @property
    def target(self) -> str:
        """The best of those that this machine can run. Asking loads its code.

        It is `""` while nothing is compiled.
        """
        return self._describe_choice()[0]

    @property
    def fallback(self) -> str:
        """Why each better target cannot run here, or `""` if there is none."""
        return self._describe_choice()[1]

    @property
    def device(self) -> str:
        """The name of the accelerator that it runs on, or `""` for none."""
        return self._describe_choice()[2]

    def _choose_device(self, device: str) -> "Model":
        if not isinstance(device, str) or "\0" in device:
            raise TypeError(f"a device must be text such as 'cuda:1', not {device!r}")
        self._device = device
        if self._native is not None:
            self._native.choose_device(device)
        return self

    def _load(self) -> None:
        if self._native is not None:
            self._native.load()

    def _refuse(self, message: str, status: int = Status.INVALID_ARGUMENT) -> Error:
        error = Error(f"{self._subject}: error: {message}")
        error._status = status
        return error

    def _refuse_rank(self) -> Error:
        name = next(info.name for info in self.inputs if lacks_rank(info))
        return self._refuse(
            f"input '{name}': the model gives it no shape; state one, or only a rank, "
            f"as in input_shape={{{name!r}: [None, None]}}"
        )

    def _check_names(
        self, names: Iterable[Any], known: list[ValueInfo], role: str
    ) -> None:
        own = {info.name for info in known}
        for name in names:
            if name not in own:
                hint = suggest(str(name), own)
                raise self._refuse(f"the model has no {role} named '{name}'{hint}")

    def _check_inputs(self, names: Collection[Any]) -> None:
        if not self._names.issuperset(names):
            self._check_names(names, self.inputs + self.overridable, "input")

    def _pack(self, info: ValueInfo, value: Any, role: str = "input") -> list[Tensor]:
        if value is None and not info.is_optional:
            raise self._refuse(f"{role} '{info.name}' is missing")
        try:
            if type(value) is np.ndarray and info.name in self._plain_inputs:
                return [to_tensor(value)]
            return [to_tensor(array) for array in pack(info, value)]
        except (TypeError, ValueError, OverflowError, BufferError) as error:
            raise self._refuse(f"{role} '{info.name}': {error}") from error

    def _find_demand(self, inputs: Mapping[str, Any]) -> Demand:
        fed = [info for info in self.overridable if inputs.get(info.name) is not None]
        shapes: dict[str, tuple[int, ...]] = {}
        overrides: dict[str, Array | None] = {}
        for info in [*filter(lacks_rank, self.inputs), *fed]:
            value, is_text = inputs.get(info.name), info.dtype == "string"
            array = from_tensor(self._pack(info, value)[-1])
            if lacks_rank(info):
                shapes[info.name] = array.shape[:-1] if is_text else array.shape
            overrides[info.name] = None if is_text else array
        return Demand(shapes, {info.name: overrides[info.name] for info in fed})

    def _needs_variant(self, inputs: Mapping[str, Any]) -> bool:
        """Whether a run feeds an initializer that this compilation cannot take."""
        for name, value in inputs.items():
            if value is None or name not in self._settled:
                continue
            if self._variants:
                return True
            if name not in self._names:
                raise self._refuse(
                    f"the initializer '{name}' has been compiled as a constant; to "
                    f"override it, compile the source with overridable=[{name!r}]"
                )
        return False

    def _prepare(
        self, inputs: Mapping[str, Any], is_cancelled: Callable[[], object] | None
    ) -> tuple["Model", list[Tensor | None]]:
        """The compilation that takes these inputs, and their tensors."""
        if not isinstance(inputs, (dict, Mapping)):
            raise TypeError("the inputs must be a dict, by name")
        self._check_inputs(inputs)
        if self._native is None or (self._settled and self._needs_variant(inputs)):
            assert self._variants
            variant, frozen = self._variants.find(self._find_demand(inputs))
            self._latest = variant._choose_device(self._device)
            rest = {name: value for name, value in inputs.items() if name not in frozen}
            return variant._prepare(rest, is_cancelled)
        tensors: list[Tensor | None] = []
        for info in self.inputs:
            tensors += self._pack(info, inputs.get(info.name))
        for info in self._defaults:
            value = inputs.get(info.name)
            tensors += [None] if value is None else self._pack(info, value)
        if is_cancelled is not None and is_cancelled():
            raise self._refuse("the run was cancelled", Status.CANCELLED)
        return self, tensors

    def _list_buffers(self, buffers: Mapping[str, Array] | None) -> list[Tensor | None]:
        """For each output, the caller's memory that a run may write it into."""
        if not buffers or not self._has_plain_outputs:
            return []
        arrays = map(buffers.get, self._output_names)
        return [
            to_tensor(array)
            if array is not None
            and array.flags.writeable
            and array.dtype.kind not in "OSU"
            else None
            for array in arrays
        ]

    def _name_outputs(self, tensors: list[Tensor]) -> dict[str, Any]:
        results = map(from_tensor, tensors)
        if self._has_plain_outputs:
            return dict(zip(self._output_names, results, strict=True))
        return unpack(self.outputs, results)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        threads: int = 0,
        is_cancelled: Callable[[], object] | None = None,
    ) -> dict[str, Any]:
        """Gives the outputs by name. By default there is a thread for each CPU.

        An input is a NumPy array, any CPU tensor with `__dlpack__`, or Python's numbers
        and lists. A sequence is a list of those, a map is a dict, and an empty optional is
        None or left out. To override an initializer may compile the source again.

        `is_cancelled`, such as a `threading.Event`'s `is_set`, is called at the start and then
        ten times a second. Once it returns true, the run raises `Error`.

        If the model has state, these runs share one copy of it, and take turns.
        """
        return self._run(inputs, threads, is_cancelled)

    def _run(
        self,
        inputs: Mapping[str, Any],
        threads: int,
        is_cancelled: Callable[[], object] | None,
        buffers: Mapping[str, Array] | None = None,
    ) -> dict[str, Any]:
        if self._session:
            return self._session._run(inputs, threads, is_cancelled, buffers)
        code, tensors = self._prepare(inputs, is_cancelled)
        assert code._native
        bound = code._list_buffers(buffers)
        return code._name_outputs(
            code._native.run(tensors, bound, threads, is_cancelled)
        )

    def session(self, *, threads: int = 0) -> Session:
        """A new session, whose state starts anew. `threads` is as in `run`."""
        return Session(self, threads)

    def save(self, path: FilePath) -> None:
        """Writes the `.tenon` file. A failure leaves an existing file as it was."""
        if self._native is None:
            raise self._refuse_rank()
        self._native.save(_check_path(path))

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(info.name for info in side)
            for side in (self.inputs, self.outputs)
        )
        return f"<tenon.Model {self._subject}: ({inputs}) -> ({outputs})>"


def _check_path(path: FilePath) -> str:
    text = os.fsdecode(path)
    if "\0" in text:
        raise ValueError("a path cannot have a zero byte")
    return text


def split_source(source: Source) -> tuple[str, bytes | None]:
    """The name that messages give the model, and its bytes unless it is a file."""
    if isinstance(source, str | os.PathLike):
        return _check_path(source), None
    if isinstance(source, bytes | bytearray | memoryview):
        return "<model>", bytes(source)
    if hasattr(source, "SerializeToString"):
        return "<model>", source.SerializeToString()
    kind = type(source).__name__
    raise TypeError(f"a model must be a path, bytes or a ModelProto, not {kind}")


@contextlib.contextmanager
def _announce_if_slow(path: str) -> Iterator[None]:
    timer = threading.Timer(
        1, print, [f"Tenon is compiling {path}"], {"file": sys.stderr}
    )
    if os.isatty(2):
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _compile_once(
    path: str, content: bytes | None, options: Options, cache: str
) -> Model:
    raised: list[BaseException] = []
    plugins = [(plugin.name, plugin._bind(raised)) for plugin in options.plugins]
    with _announce_if_slow(path):
        native, declared, messages = _native.compile(
            path, content, options.flags, options.frozen, plugins, cache
        )
    cause = raised[0] if raised else None
    if cause is not None and not isinstance(cause, Exception):
        raise cause
    result = native or declared
    if result is None:
        raise Error("".join(messages).rstrip("\n")) from cause
    for message in messages:
        if ": note: verified " in message:
            logging.getLogger("tenon").info("%s", message.rstrip("\n"))
        else:
            warnings.warn(message.rstrip("\n"), CompileWarning, stacklevel=4)
    return Model(result, path)


def compile_source(
    path: str, content: bytes | None, options: Options, cache: str = ""
) -> Model:
    """`cache` is the folder of the cache to use, if any."""
    compile_once = functools.partial(_compile_once, cache=cache)
    model = compile_once(path, content, options)
    if model._native is None or model._settled:
        with contextlib.suppress(OSError):
            model._variants = Variants(KeptSource(path, content), options, compile_once)
    if model._native is None and model._variants is None:
        raise model._refuse_rank()
    return model


def compile(
    model: Any,
    *,
    device: str = "auto",
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    **options: Any,
) -> Model:
    """Compiles a model of any format: a path, its bytes, or an `onnx.ModelProto`.

    The options are the flags of `tenon compile`. The code is loaded by the first run, so a
    model for another machine can still be saved. `device` is as in `load`.

    It also takes PyTorch's `ExportedProgram`, or a module with `example_inputs`, a tuple or
    a dict. `dynamic_shapes` is then as in `torch.export.export`.
    """
    parsed = parse_options(options)
    if _torch.is_torch_model(model):
        with _torch.export(model, example_inputs, dynamic_shapes) as path:
            compiled = _compile_once(path, None, parsed, cache="")
        compiled._subject = "<model>"
    elif example_inputs is None and dynamic_shapes is None:
        compiled = compile_source(*split_source(model), parsed)
    else:
        raise TypeError("example_inputs and dynamic_shapes are for a PyTorch module")
    return compiled._choose_device(device)


def open_model(
    subject: str,
    source: str | bytes,
    plugins: Sequence[FilePath],
    map_file: bool = False,
    device: str = "auto",
) -> Model:
    names = [_check_path(plugin) for plugin in plugins]
    native = _native.open_model(subject, source, names, map_file)
    model = Model(native, subject)._choose_device(device)
    native.load()
    return model


def load(
    model: FilePath | bytes,
    *,
    plugins: FilePath | Sequence[FilePath] = (),
    map_file: bool = False,
    device: str = "auto",
) -> Model:
    """Loads a `.tenon` file or its bytes. `plugins` have the kernels of its custom ops.

    The file holds native code, so trust it as you would a program. With `map_file` it is
    mapped instead of read, so that processes share its weights. Nothing may then write
    into it while the model lives. `device` lists the devices to try, as in `"cuda:1,cpu"`.
    """
    path, content = split_source(model)
    return open_model(
        path, path if content is None else content, as_list(plugins), map_file, device
    )
