"""Puts Tenon's classes under ONNX Runtime's names."""

import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tenon
from tenon import _binding, _exceptions, _session

# The release whose interface Tenon follows, for clients that ask.
VERSION = "1.26.0"
STATES = ["capi.onnxruntime_pybind11_state", "capi._pybind_state"]
CLASSES = "capi.onnxruntime_inference_collection"
# ONNX Runtime's own objects of these kinds work too.
SETTINGS = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]


class InferenceSession(_session.InferenceSession):
    """Ignores the keywords that tune only ONNX Runtime."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        for name in (
            "disabled_optimizers",
            "enable_fallback",
            "read_config_from_model",
        ):
            options.pop(name, None)
        super().__init__(*arguments, **options)


class _Distribution(importlib.metadata.Distribution):
    """For clients that ask whether the package is installed."""

    def read_text(self, filename: str) -> str | None:
        text = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {VERSION}\n"
        return text if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(path)


class _Finder(importlib.metadata.DistributionFinder):
    def find_spec(self, *arguments: Any, **options: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[_Distribution]:
        if context is None or context.name in (None, "onnxruntime"):
            yield _Distribution()


def _make_package() -> None:
    for suffix in ["", "capi", *STATES, CLASSES]:
        name = f"onnxruntime.{suffix}".rstrip(".")
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        vars(module).update({key: getattr(tenon, key) for key in SETTINGS})
        if suffix:
            parent, _, child = name.rpartition(".")
            setattr(sys.modules[parent], child, module)
    vars(sys.modules["onnxruntime"])["__version__"] = VERSION
    sys.meta_path.append(_Finder())


def replace_onnxruntime() -> None:
    """Makes each later `onnxruntime.InferenceSession` a Tenon one.

    Call it before importing a library that uses ONNX Runtime. If that is installed, its
    tools stay, such as `onnxruntime.quantization`.
    """
    if importlib.util.find_spec("onnxruntime") is None:
        _make_package()
    classes = {
        "InferenceSession": InferenceSession,
        "IOBinding": _binding.IOBinding,
        "OrtValue": _binding.OrtValue,
    }
    queries = {
        "get_available_providers": _session.get_available_providers,
        "get_all_providers": _session.get_available_providers,
        "get_device": _session.get_device,
    }
    vars(importlib.import_module("onnxruntime")).update(classes | queries)
    vars(importlib.import_module(f"onnxruntime.{CLASSES}")).update(classes)
    for suffix in STATES:
        module = importlib.import_module(f"onnxruntime.{suffix}")
        vars(module).update({**_exceptions.CLASSES, **queries})
