"""Makes inputs for a file that optimum wrote, from the names of its inputs and dimensions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tenon_utils.exporters.model import Values

VOCABULARY = 100

# A dimension's size in each run. The first run has an empty cache.
SIZES = {
    "batch_size": (1, 2, 3),
    "sequence_length": (9, 1, 20),
    "past_sequence_length": (0, 9, 4),
    "decoder_sequence_length": (4, 1, 1),
    "past_decoder_sequence_length": (0, 4, 7),
    "encoder_sequence_length": (11, 5, 16),
    "num_channels": (3, 3, 3),
    "height": (32, 45, 64),
    "width": (32, 70, 40),
}
ALIASES = {
    "text_batch_size": "batch_size",
    "image_batch_size": "batch_size",
}


def draw(name: str, shape: list[int], run: int) -> NDArray[Any]:
    rng = np.random.default_rng([run, *name.encode()])
    if name == "use_cache_branch":
        return np.full(shape, run > 0)
    if name.endswith("_mask"):
        mask = np.ones(shape, np.int64)
        # Later rows are padded, unless that would hide all of a row.
        mask[1:, ..., max(shape[-1] - 2, 1) :] = 0
        return mask
    if name.endswith(("position_ids", "cache_position")):
        return np.broadcast_to(np.arange(shape[-1]) + run, shape).copy()
    if name.endswith("_ids"):
        return rng.integers(2 if name == "token_type_ids" else VOCABULARY, size=shape)
    return rng.standard_normal(shape, np.float32)


def make_feeds(path: Path, sizes: Mapping[str, Sequence[int]]) -> list[Values]:
    """`sizes` overrides SIZES."""
    inputs = onnx.load(path, load_external_data=False).graph.input
    table = {**SIZES, **sizes}

    def get_size(dim: onnx.TensorShapeProto.Dimension, run: int) -> int:
        if not dim.dim_param:
            return dim.dim_value
        terms = [ALIASES.get(term, term) for term in dim.dim_param.split(" + ")]
        return sum(table[term][run] for term in terms)

    is_merged = any(x.name == "use_cache_branch" for x in inputs)

    def get_shape(x: onnx.ValueInfoProto, run: int) -> list[int]:
        shape = [get_size(dim, run) for dim in x.type.tensor_type.shape.dim]
        # A merged decoder's first step has no cache of the encoder's keys either.
        if is_merged and run == 0 and x.name.startswith("past_key_values"):
            shape[2] = 0
        return shape

    return [
        {x.name: draw(x.name, get_shape(x, run), run) for x in inputs}
        for run in range(len(SIZES["batch_size"]))
    ]
