"""The common part of ONNX Runtime's Python interface."""

import io
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from tenon import _native
from tenon._binding import IOBinding, OrtValue, name_element, wrap_output
from tenon._errors import Error
from tenon._exceptions import translate
from tenon._model import Model, Source, compile_source, split_source
from tenon._options import Options, parse_options
from tenon._settings import SessionOptions
from tenon._tensors import Array
from tenon._values import ValueInfo

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"
# ONNX Runtime's wheel for the CPU lists it, so clients pass it on. It runs no op.
IDLE_PROVIDER = "AzureExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as ONNX Runtime describes it."""

    name: str
    type: str
    """Such as `"tensor(float)"` or `"seq(tensor(int64))"`."""
    shape: list[int | str]


@dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX model says of itself."""

    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1
    """As in ONNX Runtime, the largest int64 stands for none."""


def _describe(info: ValueInfo) -> NodeArg:
    kind = f"tensor({name_element(info.dtype)})"
    kind = f"map({info.key_dtype},{kind})" if info.key_dtype else kind
    kind = f"seq({kind})" if info.is_sequence else kind
    kind = f"optional({kind})" if info.is_optional else kind
    return NodeArg(info.name, kind, list(info.shape or ()))


def get_available_providers() -> list[str]:
    """Only the CPU's. The option `target` chooses any other device."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """Always `"CPU"`, so that clients keep their tensors there."""
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Has no effect. Tenon's warnings are Python's own."""


def set_default_logger_verbosity(level: int) -> None:
    """Has no effect."""


def _list_providers(providers: Any, settings: Any) -> dict[str, Any]:
    """Each provider's options, which come in a pair with it or in a list of their own."""
    return dict(
        (provider, given or {}) if isinstance(provider, str) else provider
        for provider, given in zip_longest(providers or (), settings or ())
        if provider
    )


def _load_compiled(
    path: str, source: str | bytes, options: Options, device: str
) -> Model | None:
    """Gives None if the options or this machine call for compiling the file's graph."""
    prefix = "--plugin="
    libraries = [f.removeprefix(prefix) for f in options.flags if f.startswith(prefix)]
    if options != Options([prefix + library for library in libraries]):
        return None
    native = _native.open_model(path, source, libraries)
    model = Model(native, path)._choose_device(device)
    try:
        model._load()
    except Error:
        if "portable" in model.targets:
            return None
        raise
    return model


def _find_cache() -> str:
    if (named := os.environ.get("TENON_SESSION_CACHE")) is not None:
        return named
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(base, "tenon", "sessions") if os.path.isabs(base) else ""


def _open(source: Source, options: Options, device: str, fuses: bool) -> Model:
    path, content = split_source(source)
    if content is None and not (os.path.isfile(path) and os.access(path, os.R_OK)):
        # A pipe can be read only once, and the compiler says best what else is wrong.
        return compile_source(path, None, options)
    with open(path, "rb") if content is None else io.BytesIO(content) as file:
        is_compiled = file.read(8)[4:] == b"TNON"
        if is_compiled and (
            model := _load_compiled(path, content or path, options, device)
        ):
            return model
    options.flags += [] if fuses else ["--disable-fusion"]
    return compile_source(path, content, options, _find_cache())


def open_cached(
    source: Source, options: Options, device: str, fuses: bool = True
) -> Model:
    """Loads a `.tenon` file, or compiles any other model through the cache."""
    model = _open(source, options, device, fuses)._choose_device(device)
    model._load()
    return model


def _raise_mmap_threshold() -> None:
    """Keeps the client's temporary arrays from taking new pages in each call.

    glibc maps each large block anew until it has seen one of that size freed. Loading a model
    in ONNX Runtime frees such blocks, and clients' speed depends on that. This one covers the
    arrays of a typical image, and is never touched.
    """
    np.empty(16 << 20, np.uint8)


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`.

    The model is what `compile` takes, or a `.tenon` file. `sess_options` may also be ONNX
    Runtime's own object, and `options` are those of `compile`. What is compiled is cached.
    `device` is as in `load`, and by default follows the CUDA provider's `device_id`.
    """

    model: Model

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Any]] | None = None,
        provider_options: Any = None,
        *,
        device: str | None = None,
        **options: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        self._threads: int = self._options.intra_op_num_threads
        asked = _list_providers(providers, provider_options)
        if device is None:
            device = "auto"
            if CUDA_PROVIDER in asked:
                device = f"cuda:{asked[CUDA_PROVIDER].get('device_id', 0)},auto"
        fuses = int(self._options.graph_optimization_level) != 0
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        try:
            self.model = open_cached(
                path_or_bytes, parse_options(options), device, fuses
            )
        except Error as error:
            is_missing = is_path and not os.path.exists(split_source(path_or_bytes)[0])
            raise translate(error, is_missing) from error.__cause__
        # optimum reads this attribute of ONNX Runtime's.
        self._model_path = self.model._subject if is_path else None
        self.set_providers(providers)
        _raise_mmap_threshold()

    def set_providers(
        self, providers: Any = None, provider_options: Any = None
    ) -> None:
        """Only warns if the first choice is not in use."""
        names = [n for n in _list_providers(providers, None) if n != IDLE_PROVIDER]
        if not names or names[0] in self.get_providers():
            return
        # Clients list all that may help, and then the CPU's as a fallback.
        if CPU_PROVIDER in names and not self.model.fallback:
            return
        # A model that is not compiled yet has no target to judge by.
        if self.model.target or names[0] != CUDA_PROVIDER:
            reason = self.model.fallback or "the option 'target' chooses a device"
            warnings.warn(f"the provider {names[0]} is ignored; {reason}", stacklevel=3)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Gives the outputs that are named, or with None all of them, as a list.

        `run_options` is a `RunOptions`, or ONNX Runtime's own.
        """
        return self._run(output_names, input_feed, run_options)

    def _run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any,
        buffers: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        is_cancelled = (
            (lambda: run_options.terminate)
            if hasattr(run_options, "terminate")
            else None
        )
        try:
            if output_names:
                self.model._check_names(output_names, self.model.outputs, "output")
            results = self.model._run(input_feed, self._threads, is_cancelled, buffers)
        except Error as error:
            raise translate(error) from error.__cause__
        return [results[name] for name in output_names or self.model._output_names]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: Any = None,
    ) -> list[OrtValue]:
        feed = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        names = output_names or self.model._output_names
        return list(map(wrap_output, names, self.run(names, feed, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(outputs, user_data, error)`."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if not (names := list(iobinding._targets)):
            raise self.model._refuse("no output is bound")
        targets = iobinding._targets.items()
        buffers = {name: value.numpy() for name, value in targets if value is not None}
        iobinding._accept(self._run(names, iobinding._inputs, run_options, buffers))

    def get_modelmeta(self) -> ModelMetadata:
        fields: dict[str, Any] = dict(self.model._standard_metadata)
        if "version" in fields:
            fields["version"] = int(fields["version"])
        return ModelMetadata(dict(self.model.metadata), **fields)

    def get_inputs(self) -> list[NodeArg]:
        return [_describe(info) for info in self.model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_describe(info) for info in self.model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The initializers that `run` may be fed too."""
        return [_describe(info) for info in self.model.overridable]

    def get_providers(self) -> list[str]:
        is_cuda = self.model.target.startswith("cuda")
        return [CUDA_PROVIDER, CPU_PROVIDER] if is_cuda else [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    # insightface reads these two attributes of ONNX Runtime's.
    _providers = property(get_providers)
    _provider_options = property(get_provider_options)

    def enable_fallback(self) -> None:
        """Has no effect."""

    def disable_fallback(self) -> None:
        """Has no effect."""

    def get_session_options(self) -> Any:
        return self._options
