"""The benchmark's models, their inputs, and the rule that their outputs must meet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tenon_utils import models, workloads
from tenon_utils.models import Array

FLOAT = [
    *("resnet18", "resnet50", "mobilenetv2", "efficientnet-b0", "yolo", "vit"),
    *("minilm", "bert", "whisper-encoder", "gpt2", "lstm"),
    *("ssdlite", "deeplab", "piper", "swin", "whisper-decoder", "forest", "minilm@8"),
]
INT8 = [*models.STATIC_INT8, "minilm-int8"]
CALL = "perceptron"
ALL = [*FLOAT, *INT8, CALL]

# Every other dynamic extent is the batch on the first axis, and LENGTH on the rest.
# NAME@N is a model at a batch of N.
LENGTH = 128
DECODER = "gpt2"
BATCHES = {"forest": 1000}
EXTENTS = {
    DECODER: {"length": 1, "past": LENGTH, "total": LENGTH + 1},
    "whisper-decoder": {"length": 1, "frames": 1500},
}

# How much further an int8 result may be from the float32 model's than the reference is.
INT8_SLACK = 1.25


def distance(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The Euclidean distance over all outputs."""
    if models.relative_error(actual, expected) == math.inf:
        return math.inf
    pairs = zip(actual, expected, strict=True)
    return math.hypot(*(np.linalg.norm(a.astype(np.float64) - e) for a, e in pairs))


@dataclass
class Workload:
    name: str
    path: Path
    inputs: dict[str, Array]
    # The size of each named dynamic extent.
    sizes: dict[str, int]
    expected: list[Array]
    # For a quantised model, the outputs of the model that it was made from.
    unquantized: list[Array] | None

    def judge(self, outputs: Sequence[Array]) -> tuple[str, bool]:
        """The error as text, and whether it is allowed."""
        if self.unquantized is None:
            error = models.relative_error(outputs, self.expected)
            return f"{error:.1e}", error <= models.TOLERANCE
        # A last bit can tip a rounding, after which two right results drift apart. But
        # both stay about as far from the float32 model, and a wrong one does not.
        ratio = distance(outputs, self.unquantized) / distance(
            self.expected, self.unquantized
        )
        return f"{ratio:.2f}x", ratio <= INT8_SLACK

    def save_inputs(self, path: Path) -> None:
        np.savez(path, allow_pickle=False, **self.inputs)

    def shape_flags(self) -> list[str]:
        """The flags with which `tenon compile` fixes the shapes."""
        return [
            f"--input-shape={models.escape(name)}={'x'.join(map(str, array.shape))}"
            for name, array in self.inputs.items()
            if array.ndim
        ]


def find(model: str) -> tuple[Path, int]:
    """A model's file and its batch."""
    name, _, batch = model.rpartition("@")
    if name in models.NAMES and batch.isdecimal():
        return models.find(name), int(batch)
    return models.find(model), BATCHES.get(model, 1)


def prepare(model: str) -> Workload:
    path, batch = find(model)
    reference = models.open_reference(path)
    inputs = models.make_inputs(reference, batch, LENGTH, named=EXTENTS.get(model))
    if model == "piper":
        inputs = dict(workloads.list_inputs(model, reference)[0])
    sizes = {
        extent: size
        for info in reference.get_inputs()
        for extent, size in zip(info.shape, inputs[info.name].shape, strict=True)
        if isinstance(extent, str)
    }
    unquantized = None
    if model in INT8:
        source = models.find(model.removesuffix("-int8"))
        unquantized = models.open_reference(source).run(None, inputs)
    name = path.stem if path == Path(model) else model
    return Workload(name, path, inputs, sizes, reference.run(None, inputs), unquantized)
