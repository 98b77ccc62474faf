"""Compiles ONNX, TFLite, TensorFlow and Caffe models to native code, and runs them."""

from tenon import _native
from tenon._binding import IOBinding, OrtValue
from tenon._builder import GraphBuilder
from tenon._errors import CompileWarning, Error
from tenon._generate import Generator, generate
from tenon._model import Model, compile, load
from tenon._paths import get_cmake_dir, get_include
from tenon._replace import replace_onnxruntime
from tenon._session import (
    InferenceSession,
    ModelMetadata,
    NodeArg,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from tenon._settings import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from tenon._state import Session
from tenon._values import ValueInfo
from tenon.plugin import Plugin

__version__: str = _native.VERSION

__all__ = [
    "CompileWarning",
    "Error",
    "ExecutionMode",
    "Generator",
    "GraphBuilder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "Plugin",
    "RunOptions",
    "Session",
    "SessionOptions",
    "ValueInfo",
    "compile",
    "generate",
    "get_available_providers",
    "get_cmake_dir",
    "get_device",
    "get_include",
    "load",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
