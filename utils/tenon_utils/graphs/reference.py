"""Computes a node with ONNX Runtime, and finds how far another runtime may differ.

A node is run again with its inputs moved by their rounding errors. One that magnifies
them, or that rounds a value next to a step, has no single right result, and is left out.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

from tenon_utils.graphs.graph import Graph, Tensor
from tenon_utils.models import TOLERANCE, Array

MOST_ELEMENTS = 1 << 19
LARGEST = 1e6
# The third run, if there is one, has special floats in its inputs.
SPECIAL_RUN = 2
# What one op's rounding adds to the error, relative to its largest value.
ROUNDING = 4e-7


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These give the same float from the same inputs in any runtime.
EXACT = words("""Abs Cast Ceil Clip Compress Concat ConstantOfShape DepthToSpace
    DequantizeLinear DynamicQuantizeLinear Expand EyeLike Flatten Floor Gather
    GatherElements GatherND GlobalMaxPool Identity Max MaxPool Min Mod Neg OneHot Pad
    ReduceMax ReduceMin Relu Reshape ReverseSequence Round ScatterElements ScatterND Sign
    Slice SpaceToDepth Split Squeeze ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Where""")
# These jump between floats. Any op with a result of another type may jump too.
STEPS = words("Ceil Floor Mod Round Sign ThresholdedRelu")
# The error of these is relative to their result. Others can cancel, or saturate.
RELATIVE = words("Add Div Exp Mul Pow Reciprocal ReduceProd Softmax Sqrt Sub")
# For these, ONNX defines the result of every NaN, infinity and signed zero, and ONNX
# Runtime keeps to that. Its Erf, for one, turns NaN into 1.
SPECIFIED = words("""Abs Add AveragePool Ceil Compress Concat Conv CumSum DepthToSpace Div
    Equal Exp Expand Flatten Floor Gather GatherElements GatherND Gemm
    GlobalAveragePool Greater GreaterOrEqual Identity IsInf IsNaN Less LessOrEqual Log
    MatMul Mean Mul Neg NonZero Pad Reciprocal ReduceL1 ReduceMean ReduceSum ReduceSumSquare Reshape
    ReverseSequence Round ScatterElements ScatterND Shape Sigmoid Size Slice SpaceToDepth Split Sqrt
    Squeeze Sub Sum Tanh Tile Transpose Trilu Unsqueeze Where""")


class UnfitError(Exception):
    """A node is not valid for its inputs, or has no single right result."""


def need(condition: object) -> None:
    if not condition:
        raise UnfitError


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no base of their own.
        raise UnfitError from error


def open_session(model: onnx.ModelProto) -> ort.InferenceSession:
    """With ONNX Runtime's optimisations off."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return ort.InferenceSession(
        model.SerializeToString(),
        options,
        ["CPUExecutionProvider"],
        enable_fallback=False,
    )


def is_float(value: Array) -> bool:
    return value.dtype.kind == "f"


def get_largest(value: Array) -> float:
    """Of the finite magnitudes."""
    return float(np.abs(value).max(initial=0, where=np.isfinite(value)))


def has_specials(value: Array) -> bool:
    if not is_float(value):
        return False
    return not np.isfinite(value).all() or bool(np.signbit(value[value == 0]).any())


def measure(value: Array, moved: Array) -> Array:
    """The distances between elements, which must be 0 unless both are finite floats."""
    need(value.shape == moved.shape)
    same = (value == moved) | ((value != value) & (moved != moved))
    if same.all():
        return np.zeros(value.shape, np.float32)
    need(is_float(value) and value.itemsize > 2)
    distances = np.where(same, 0, np.abs(value - moved))
    need(np.isfinite(distances).all())
    return distances


def propagate(
    compute: Callable[[dict[str, Array]], list[Array]],
    feeds: dict[str, Array],
    errors: dict[str, Array],
    results: Sequence[Array],
    numbers: np.random.Generator,
) -> list[Array]:
    """How far `results` move if the inputs move by `errors`, one way and the other."""
    moves = {
        name: np.where(numbers.integers(0, 2, error.shape, bool), error, -error)
        for name, error in errors.items()
    }
    # Two operands that tie must also move apart.
    flips = [1, -1] if len(moves) == 2 else [1]
    distances: list[Array] = [np.zeros(x.shape, np.float32) for x in results]
    for sign, flip in [(s, f) for s in (1, -1) for f in flips] if moves else []:
        moved = {
            name: np.asarray(feeds[name] + sign * flip**i * move, feeds[name].dtype)
            for i, (name, move) in enumerate(moves.items())
        }
        new = map(measure, results, compute(feeds | moved))
        distances = list(map(np.maximum, distances, new))
    return distances


def reduce_nothing(op: str, result: Array) -> None:
    """Puts ONNX's result for an empty input in place of ONNX Runtime's."""
    # ONNX calls this one undefined.
    need(op != "ReduceMean" or result.size == 0)
    if op in ("ReduceMax", "ReduceMin") and result.dtype.kind in "iu":
        limits = np.iinfo(result.dtype)
        result[...] = limits.min if op == "ReduceMax" else limits.max
    if op == "MatMul":
        result[...] = 0


def correct_layer_norm(
    model: onnx.ModelProto, feeds: dict[str, Array], result: Array
) -> Array:
    """ONNX Runtime's variance cancels where the mean is large, and ONNX's own does not."""
    if not result.size or not np.isfinite(result).all():
        return result
    results: Any = ReferenceEvaluator(model).run(None, feeds)
    is_close = np.abs(results[0] - result).max() <= TOLERANCE / 10 * get_largest(result)
    return result if is_close else np.asarray(results[0], result.dtype)


def fits_along_one_axis(node: onnx.NodeProto, part: Array, whole: Array) -> bool:
    axis = onnx.helper.get_node_attr_value(node, "axis")
    return part.ndim == whole.ndim and np.array_equal(
        np.delete(part.shape, axis), np.delete(whole.shape, axis)
    )


def evaluate(
    alone: Graph, is_exact: bool, numbers: np.random.Generator
) -> list[Tensor]:
    """The results of a graph's one node. `is_exact` says that it rounds nothing."""
    (node,) = alone.nodes
    op, inputs = node.op_type, {x: alone.tensors[x] for x in alone.inputs()}
    model = alone.wrap(
        [tensor.describe(name, None) for name, tensor in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in node.output],
    )

    with refusals():
        session = open_session(model)

    def compute(feeds: dict[str, Array]) -> list[Array]:
        with refusals():
            values = list(session.run(None, feeds))
        if op.startswith("Reduce") or op == "MatMul":
            data = node.input[0]
            if feeds.get(data, alone.tensors[data].values[0]).size == 0:
                reduce_nothing(op, values[0])
        elif op == "LayerNormalization" and values[0].dtype == np.float32:
            values[0] = correct_layer_norm(model, feeds, values[0])
        return values

    inexact = {name: tensor for name, tensor in inputs.items() if tensor.errors}
    results = [Tensor([]) for _ in node.output]
    for run in range(alone.runs):
        feeds = {name: tensor.values[run] for name, tensor in inputs.items()}
        values = compute(feeds)
        if op == "Concat":
            # ONNX Runtime does not check the shape of an empty input.
            parts = [feeds.get(x, alone.tensors[x].values[0]) for x in node.input]
            need(all(fits_along_one_axis(node, x, values[0]) for x in parts))
        need(all(value.size <= MOST_ELEMENTS for value in values))
        jumps = op in STEPS or not all(is_float(x) and x.itemsize > 2 for x in values)
        errors = {name: tensor.errors[run] for name, tensor in inexact.items()}
        if jumps:
            errors = {
                x: np.full_like(e, 10 * e.max(initial=0)) for x, e in errors.items()
            }
        with np.errstate(all="ignore"):
            distances = propagate(compute, feeds, errors, values, numbers)
        is_open = run == SPECIAL_RUN and (
            any(tensor.is_unspecified for tensor in inputs.values())
            or (op not in SPECIFIED and any(map(has_specials, feeds.values())))
        )
        for result, value, error in zip(results, values, distances, strict=True):
            result.values.append(value)
            result.is_unspecified = is_open
            if not is_float(value):
                continue
            largest = get_largest(value)
            need(largest < LARGEST and (run == SPECIAL_RUN or np.isfinite(value).all()))
            if jumps:
                need(not error.any())
                continue
            if not (is_exact or op in EXACT):
                first = alone.tensors[next(iter(alone.sources()))].values[run]
                terms = (
                    get_largest(first) if op not in RELATIVE and is_float(first) else 0
                )
                error = error + np.isfinite(value) * np.float32(
                    ROUNDING * max(largest, terms)
                )
            elif not inexact:
                continue
            need(error.max(initial=0) <= TOLERANCE / 3 * largest)
            result.errors.append(np.asarray(error))
    # Tenon needs to know each rank.
    need(all(len({x.ndim for x in result.values}) == 1 for result in results))
    return results
