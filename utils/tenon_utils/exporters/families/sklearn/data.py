"""Seeded data to train on, and the last step of each export."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tenon_utils.exporters.model import Exported, Values, run_onnx

Array = NDArray[Any]

TRAINING_ROWS = 120
# The rows of each run: one that training has not seen, and then old and new ones.
BATCHES = (slice(-1, None), slice(100, None))


def make_features(has_holes: bool = False) -> Array:
    random = np.random.default_rng(0)
    x = random.standard_normal((150, 6)).astype(np.float32)
    return np.where(random.random(x.shape) < 0.1, np.nan, x) if has_holes else x


def make_targets() -> dict[str, Array]:
    x = make_features()[:TRAINING_ROWS]
    noise = np.random.default_rng(1).standard_normal((len(x), 4))
    scores = x[:, :4] + x[:, 4:5] * x[:, 2:] / 2 + noise / 2
    return {
        "binary": (scores[:, 0] > 0).astype(np.int64),
        "classes": scores.argmax(axis=1),
        "names": np.array(["north", "east", "süd", "west"])[scores.argmax(axis=1)],
        "multilabel": (scores[:, :3] > 0).astype(np.int64),
        "value": scores[:, 0],
        "positive": np.exp(scores[:, 0] / 2),
        "values": scores[:, :2],
    }


def save(model: onnx.ModelProto, folder: Path, feeds: Iterable[Values]) -> Exported:
    onnx.save(model, folder / "model.onnx")
    return run_onnx(folder / "model.onnx", feeds)


def save_with_rows(model: onnx.ModelProto, folder: Path, x: Array) -> Exported:
    """For a model with one input, whose rows are the samples."""
    name = model.graph.input[0].name
    return save(model, folder, [{name: x[rows]} for rows in BATCHES])
