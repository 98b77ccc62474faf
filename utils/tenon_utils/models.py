"""Finds, feeds and compiles the models that are compared with ONNX Runtime."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from tenon_utils import BUILD, CACHE

Array = NDArray[Any]

CHECKED = [
    "resnet18",
    "resnet50",
    "minilm",
    "minilm-int8",
    "distilbert",
    "vit",
    "detr",
    "gpt2",
    "whisper-encoder",
    "whisper-decoder",
    "piper",
    "bert",
    "mobilenetv2",
    "efficientnet-b0",
    "yolo",
    "ssdlite",
    "deeplab",
    "swin",
    "forest",
    "lstm",
    "perceptron",
]
# Only utils/bench has a rule by which to judge these.
STATIC_INT8 = ["resnet50-int8", "mobilenetv2-int8"]
NAMES = CHECKED + STATIC_INT8
MODEL_HELP = f"an ONNX file, or a model of utils/fetch-models: {', '.join(NAMES)}"

# Of the largest value of each output.
TOLERANCE = 1e-4

# ONNX Runtime warns of each constant that a quantiser left unused.
ERRORS_ONLY = 3


def find(model: str) -> Path:
    path = CACHE / "models" / f"{model}.onnx" if model in NAMES else Path(model)
    if not path.is_file():
        advice = "; run utils/fetch-models" if model in NAMES else ""
        sys.exit(f"error: {path} does not exist{advice}")
    return path


def find_program(name: str) -> Path:
    """A program of build/bin. $TENON_PROGRAM may name another `tenon`."""
    program = BUILD / "bin" / name
    if name == "tenon":
        program = Path(os.environ.get("TENON_PROGRAM", program))
    if not program.exists():
        sys.exit(f"error: {program} does not exist; run utils/build")
    return program


def escape(name: str) -> str:
    """A tensor's name, as the flags of Tenon's programs take it."""
    return name.replace(",", "\\,").replace("=", "\\=")


def tenon(*arguments: str | Path) -> None:
    program = find_program("tenon")
    done = subprocess.run([program, *arguments], stdout=subprocess.DEVNULL)
    if done.returncode:
        sys.exit(f"error: tenon {arguments[0]} ended with status {done.returncode}")


def open_reference(model: Path) -> ort.InferenceSession:
    """A session that runs the graph as written, and leaves no thread spinning."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = ERRORS_ONLY
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"])


def make_inputs(
    session: ort.InferenceSession,
    batch: int,
    length: int,
    padded: bool = False,
    seed: int = 0,
    named: Mapping[str, int] | None = None,
) -> dict[str, Array]:
    """Random inputs.

    A dynamic extent that is not `named` is `batch` on the first axis, else `length`.
    """
    random = np.random.default_rng(seed)
    inputs: dict[str, Array] = {}
    for info in session.get_inputs():
        shape = [
            extent
            if isinstance(extent, int)
            else (named or {}).get(extent, length if axis else batch)
            for axis, extent in enumerate(info.shape)
        ]
        element = info.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype("float32" if element == "float" else element)
        values: Array
        if dtype.kind == "f":
            values = random.standard_normal(shape)
        elif info.name == "input_ids":
            # The whole words of BERT's vocabulary.
            values = random.integers(1000, 30000, shape)
        elif info.name == "attention_mask":
            rows, columns = shape
            kept = (
                random.integers(1, max(columns, 2), rows)
                if padded
                else [columns] * rows
            )
            values = np.arange(columns) < np.reshape(kept, (rows, 1))
        else:
            values = random.integers(0, 2, shape)
        inputs[info.name] = values.astype(dtype)
    return inputs


def relative_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The worst difference in any output, as a share of that output's largest value."""
    if [(a.shape, a.dtype) for a in actual] != [(e.shape, e.dtype) for e in expected]:
        return np.inf
    worst = 0.0
    for got, want in zip(actual, expected, strict=True):
        finite = np.isfinite(want)
        if not np.isfinite(got[finite]).all() or not np.array_equal(
            got[~finite], want[~finite], equal_nan=True
        ):
            return np.inf
        wide = want[finite].astype(np.float64)
        if difference := np.abs(got[finite] - wide).max(initial=0):
            largest = np.abs(wide).max()
            worst = max(worst, float(difference / largest) if largest else np.inf)
    return worst
