"""Computes a node with ONNX Runtime, and finds how far another runtime may differ.

A node is run again with its inputs moved by their rounding errors. One that magnifies
them, or that rounds a value next to a step, has no single right result, and is left out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

from tenon_utils.graphs.graph import Graph, Tensor
from tenon_utils.graphs.rounding import (
    SUMS,
    Feeds,
    get_magnitudes,
    get_terms,
    propagate,
    round_off,
)
from tenon_utils.graphs.values import (
    UnfitError,
    get_largest,
    has_specials,
    is_float,
    need,
    words,
)
from tenon_utils.models import TOLERANCE, Array

MOST_ELEMENTS = 1 << 19
LARGEST = 1e6
# In a run with a wide range, a product of two values must not overflow.
LARGEST_WIDE = 1e15
# The same for float16, which ONNX Runtime's one node rounds but a whole graph need not.
LARGEST_HALF = 250
# The third run, if there is one, has special floats or a wide range in its inputs.
SPECIAL_RUN = 2


# These give the same float from the same inputs in any runtime.
EXACT = words("""Abs Cast Ceil Clip Compress Concat ConstantOfShape DepthToSpace
    DequantizeLinear DynamicQuantizeLinear Expand EyeLike Flatten Floor Gather
    GatherElements GatherND GlobalMaxPool Identity Max MaxPool Min Mod Neg OneHot Pad
    ReduceMax ReduceMin Relu Reshape ReverseSequence Round ScatterElements ScatterND Sign
    Slice SpaceToDepth Split Squeeze ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Where""")
# These jump between floats. Any op with a result of another type may jump too.
STEPS = words("Ceil Floor Mod Round Sign ThresholdedRelu")
# For these, ONNX defines the result of every NaN, infinity and signed zero, and ONNX
# Runtime keeps to that. Its Erf, for one, turns NaN into 1.
SPECIFIED = words("""Abs Add AveragePool Ceil Compress Concat Conv CumSum DepthToSpace Div
    Equal Exp Expand Flatten Floor Gather GatherElements GatherND Gemm
    GlobalAveragePool Greater GreaterOrEqual Identity IsInf IsNaN Less LessOrEqual Log
    MatMul Mean Mul Neg NonZero Pad Reciprocal ReduceL1 ReduceMean ReduceSum ReduceSumSquare Reshape
    ReverseSequence Round ScatterElements ScatterND Shape Sigmoid Size Slice SpaceToDepth Split Sqrt
    Squeeze Sub Sum Tanh Tile Transpose Trilu Unsqueeze Where""")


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
    if not result.size:
        return result
    with np.errstate(all="ignore"):
        results: Any = ReferenceEvaluator(model).run(None, feeds)
    return np.where(np.isfinite(result), results[0], result).astype(result.dtype)


def get_widest_bound(value: Array) -> float:
    """What no element may be off by, however large its terms are."""
    return (2**-5 if value.dtype == np.float16 else TOLERANCE) * get_largest(value)


def fits_along_one_axis(node: onnx.NodeProto, part: Array, whole: Array) -> bool:
    axis = onnx.helper.get_node_attr_value(node, "axis")
    return part.ndim == whole.ndim and np.array_equal(
        np.delete(part.shape, axis), np.delete(whole.shape, axis)
    )


class OneNode:
    """A node in ONNX Runtime, with all that it reads as inputs."""

    def __init__(self, alone: Graph, node: onnx.NodeProto) -> None:
        self.node = node
        tensors = {
            x: Tensor(
                alone.tensors[x].values,
                is_constant=alone.tensors[x].is_constant
                and not is_float(alone.tensors[x].values[0]),
            )
            for x in alone.sources()
        }
        graph = Graph(alone.opset, alone.runs, [node], [], tensors)
        self.inputs = graph.inputs()
        self.model = graph.wrap(
            [tensors[x].describe(x, None) for x in self.inputs],
            [onnx.ValueInfoProto(name=name) for name in node.output],
        )
        with refusals():
            self.session = open_session(self.model)

    def compute(self, values: Feeds) -> list[Array]:
        op, feeds = self.node.op_type, {x: values[x] for x in self.inputs}
        with refusals():
            results = list(self.session.run(None, feeds))
        if op.startswith("Reduce") or op == "MatMul":
            if values[self.node.input[0]].size == 0:
                reduce_nothing(op, results[0])
        elif op == "LayerNormalization" and results[0].dtype == np.float32:
            results[0] = correct_layer_norm(self.model, feeds, results[0])
        elif op == "Concat":
            # ONNX Runtime does not check the shape of an empty input.
            parts = (values[x] for x in self.node.input)
            need(all(fits_along_one_axis(self.node, x, results[0]) for x in parts))
        return results


def check_range(feeds: Feeds, result: Array, run: int) -> None:
    """Turns down a float result that overflows in one runtime and perhaps not in another."""
    need(get_largest(result) < (LARGEST_WIDE if run == SPECIAL_RUN else LARGEST))
    is_special = run == SPECIAL_RUN and any(map(has_specials, feeds.values()))
    need(is_special or np.isfinite(result).all())
    if result.dtype == np.float16:
        need(
            all(
                get_largest(x) < LARGEST_HALF
                for x in feeds.values()
                if x.dtype.kind in "fiu"
            )
        )


def find_errors(
    alone: Graph,
    reference: OneNode,
    run: int,
    results: list[Array],
    rounds: bool,
    numbers: np.random.Generator,
) -> list[Array]:
    """How far each element of `results` may be off in another runtime."""
    node, op = reference.node, reference.node.op_type
    inputs = {x: alone.tensors[x] for x in alone.sources()}
    feeds = {x: tensor.values[run] for x, tensor in inputs.items()}
    errors = {x: tensor.errors[run] for x, tensor in inputs.items() if tensor.errors}
    if op in STEPS or not all(map(is_float, results)):
        wider = {x: np.full_like(e, 10 * e.max(initial=0)) for x, e in errors.items()}
        moves = propagate(op, reference.compute, feeds, wider, results, numbers)
        need(not any(move.any() for move in moves))
        return []
    if not rounds:
        return (
            propagate(op, reference.compute, feeds, errors, results, numbers)
            if errors
            else []
        )

    if op in SUMS:
        positive, magnitudes = get_magnitudes(node, feeds)
        terms = (reference if positive == node else OneNode(alone, positive)).compute(
            magnitudes
        )
    else:
        terms = [get_terms(op, list(feeds.values()), y) for y in results]
        # A stable op gives the exact result for inputs that are off by a rounding.
        for x in filter(lambda x: is_float(feeds[x]), alone.inputs()):
            own = round_off(feeds[x], feeds[x].dtype) * (feeds[x] != 0)
            errors[x] = errors.get(x, 0) + np.where(np.isfinite(own), own, 0)
    moves = propagate(op, reference.compute, feeds, errors, results, numbers)
    return [
        np.where(
            np.isfinite(y) & np.isfinite(size), move + round_off(size, y.dtype), move
        )
        for y, move, size in zip(results, moves, terms, strict=True)
    ]


def evaluate(
    alone: Graph, is_exact: bool, numbers: np.random.Generator
) -> list[Tensor]:
    """The results of a graph's one node. `is_exact` says that it rounds nothing."""
    (node,) = alone.nodes
    op, reference = node.op_type, OneNode(alone, node)
    inputs = {x: alone.tensors[x] for x in alone.inputs()}
    results = [Tensor([]) for _ in node.output]
    for run in range(alone.runs):
        feeds = {x: alone.tensors[x].values[run] for x in alone.sources()}
        values = reference.compute(feeds)
        need(all(value.size <= MOST_ELEMENTS for value in values))
        for value in filter(is_float, values):
            check_range(feeds, value, run)
        is_narrowed = op == "Cast" and values[0].dtype == np.float16
        rounds = is_narrowed or not (is_exact or op in EXACT)
        with np.errstate(all="ignore"):
            errors = find_errors(alone, reference, run, values, rounds, numbers)
        is_open = run == SPECIAL_RUN and (
            any(tensor.is_unspecified for tensor in inputs.values())
            or (op not in SPECIFIED and any(has_specials(feeds[x]) for x in inputs))
        )
        for result, value in zip(results, values, strict=True):
            result.values.append(value)
            result.is_unspecified = is_open
        for result, value, error in zip(results, values, errors, strict=False):
            need(3 * error.max(initial=0) <= get_widest_bound(value) + 1e-30)
            result.errors.append(np.asarray(error))
    # Tenon needs to know each rank.
    need(all(len({x.ndim for x in result.values}) == 1 for result in results))
    return results
