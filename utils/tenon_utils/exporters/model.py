"""What a family gives for each of its models. It is imported in the family's environment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

# By name. A value is a NumPy array, or a list or dict of values, numbers and strings.
Values = Mapping[str, Any]


class Precision(Enum):
    """How a model computes. The value is the error allowed, as a share of an output's largest value."""

    FLOAT = 1e-4
    HALF = 1e-2
    # Activations are rounded to integers, and a last bit can tip a rounding.
    QUANTIZED = 2e-2


@dataclass
class Run:
    inputs: Values
    # From the format's own runtime.
    outputs: Values


@dataclass
class Exported:
    path: Path
    runs: Sequence[Run]
    precision: Precision = Precision.FLOAT
    # Only what the format's own runtime must be told too, such as a TFLite signature.
    options: Mapping[str, Any] = field(default_factory=dict)


# Writes into an empty folder. Each file of a list counts as a model.
Exporter = Callable[[Path], Exported | list[Exported]]


def make_session_options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # With AVX2 but no VNNI, its products of uint8 and int8 would saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    return options


def run_onnx(
    path: Path, feeds: Iterable[Values], precision: Precision = Precision.FLOAT
) -> Exported:
    """Takes the expected values from ONNX Runtime."""
    import onnxruntime

    options, levels = make_session_options(), onnxruntime.GraphOptimizationLevel
    # The pass that prevents saturation is among the extended optimizations.
    options.graph_optimization_level = (
        levels.ORT_ENABLE_EXTENDED
        if precision is Precision.QUANTIZED
        else levels.ORT_DISABLE_ALL
    )
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    runs = [
        Run(feed, dict(zip(names, session.run(names, feed), strict=True)))
        for feed in feeds
    ]
    return Exported(path, runs, precision)
