"""Estimates how far rounding may move each element of a node's results.

The estimate is local: it comes from the element's own terms and their errors, and from
no other element.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import onnx

from tenon_utils.graphs.values import get_largest, is_float, need, words
from tenon_utils.models import Array

Feeds: TypeAlias = dict[str, Array]

# What one op adds to the error of a float32 element, as a share of its terms.
ROUNDING = 4e-7

# The terms of these add up to their result for the magnitudes of their inputs.
SUMS = words("""AveragePool BatchNormalization Conv ConvTranspose CumSum Einsum Gemm
    GlobalAveragePool MatMul ReduceMean ReduceSum Resize""")
# Many input elements meet in each result of these.
MIXING = SUMS | words("""GRU InstanceNormalization LSTM LayerNormalization LogSoftmax Mean
    RMSNormalization RNN ReduceL1 ReduceL2 ReduceLogSumExp ReduceProd ReduceSumSquare
    Softmax Sum""")
# The formulas of these, or ONNX Runtime's approximations, have a term of about 1.
OFFSET = words("""Celu Cos Elu Erf GRU HardSigmoid LSTM LogSoftmax RNN ReduceLogSumExp Selu
    Sigmoid Sin Softplus Tanh""")
# These multiply their input by such a function.
GATED = words("Gelu HardSwish Mish")
# These subtract a mean, which is small but has the error of its larger terms.
CENTERED = words("InstanceNormalization LayerNormalization")


def round_off(terms: Array, dtype: np.dtype[np.generic]) -> Array:
    """The error that one op adds. Below the floor, results may be flushed to 0.

    float16 gets a whole step, as a runtime may or may not round it between two ops.
    """
    share, floor = (2**-10, 2**-24) if dtype == np.float16 else (ROUNDING, 1e-35)
    return np.asarray(share * np.abs(terms, dtype=float) + floor)


def get_magnitudes(node: onnx.NodeProto, values: Feeds) -> tuple[onnx.NodeProto, Feeds]:
    """One of `SUMS`, and its inputs, changed so that no term is negative."""
    positive = onnx.NodeProto()
    positive.CopyFrom(node)
    for attribute in positive.attribute:
        if attribute.name in ("alpha", "beta"):
            attribute.f = abs(attribute.f)
    inputs = {
        name: np.asarray(np.abs(np.where(np.isfinite(x), x, 0))) if is_float(x) else x
        for name, x in values.items()
    }
    if node.op_type == "BatchNormalization":
        inputs[node.input[3]] = -inputs[node.input[3]]
    return positive, inputs


def get_terms(op: str, inputs: Sequence[Array], result: Array) -> Array:
    """The size of what any op but one of `SUMS` rounds, beside its inputs."""
    extra: Array | float = 0
    if op in OFFSET:
        extra = 1
    elif op in GATED:
        extra = np.abs(inputs[0])
    elif op in CENTERED:
        extra = sum(map(get_largest, inputs[1:]))
    return np.asarray(np.abs(result) + extra)


def measure(value: Array, moved: Array) -> Array:
    """The distances between elements, which must be 0 unless both are finite floats."""
    need(value.shape == moved.shape)
    same = (value == moved) | ((value != value) & (moved != moved))
    if same.all():
        return np.zeros(value.shape)
    need(is_float(value))
    distances = np.where(same, 0, np.abs(np.subtract(value, moved, dtype=float)))
    need(np.isfinite(distances).all())
    return distances


def draw_moves(op: str, errors: Feeds, numbers: np.random.Generator) -> Iterator[Feeds]:
    """Each input moves up and down. Two operands that tie must also move apart."""
    for sign in (1, -1):
        for flip in [1, -1] if len(errors) > 1 else [1]:
            yield {x: sign * flip**i * e for i, (x, e) in enumerate(errors.items())}
    # Random moves cancel in a few elements by chance, but hardly in four draws.
    for _ in range(4 if op in MIXING else 1):
        yield {x: e * numbers.uniform(-1.5, 1.5, e.shape) for x, e in errors.items()}


def propagate(
    op: str,
    compute: Callable[[Feeds], list[Array]],
    feeds: Feeds,
    errors: Feeds,
    results: Sequence[Array],
    numbers: np.random.Generator,
) -> list[Array]:
    """How far `results` move if the inputs move by `errors`."""
    distances: list[Array] = [np.zeros(x.shape) for x in results]
    for moves in draw_moves(op, errors, numbers) if errors else []:
        moved = {
            x: np.asarray(
                np.where(move == 0, feeds[x], feeds[x] + move), feeds[x].dtype
            )
            for x, move in moves.items()
        }
        new = map(measure, results, compute(feeds | moved))
        distances = list(map(np.maximum, distances, new))
    return distances
