"""Runs a graph in each way, and shrinks one on which they differ."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator

from tenon_utils.graphs.graph import Graph
from tenon_utils.graphs.reference import SPECIAL_RUN, get_widest_bound
from tenon_utils.graphs.running import FaultError, run_tenon
from tenon_utils.graphs.values import is_float
from tenon_utils.graphs.worker import CrashError, Worker
from tenon_utils.models import Array

# How many times its estimated rounding error an element may be off by.
ERROR_MULTIPLE = 4
# What tuned code and -O0 may agree with.
JUDGES = RUNTIME, EVALUATOR, EACH_OTHER = (
    "ONNX Runtime",
    "ONNX's reference evaluator, and not with ONNX Runtime",
    "each other only, where ONNX leaves special floats open",
)


def find_difference(found: Array, wanted: Array, bound: Array | float) -> str:
    if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
        return f"is {found.dtype}{list(found.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    if is_float(wanted):
        close = np.isclose(found, wanted, rtol=0, atol=bound, equal_nan=True)
    else:
        close = np.asarray(found == wanted)
    if close.all():
        return ""
    at = tuple(np.argwhere(~close)[0].tolist())
    allowed = np.broadcast_to(bound, close.shape)[at]
    return f"has {found[at]} for {wanted[at]} ± {allowed:.1e} at {list(at)}, and {(~close).sum()} of {close.size} differ"


def ask_onnx(graph: Graph, name: str, run: int) -> Array | None:
    """What ONNX's reference evaluator gives, if it knows the ops."""
    part = graph.cut([name])
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            results: Any = ReferenceEvaluator(part.model()).run(None, part.feeds(run))
        except Exception:  # It raises whatever NumPy does.
            return None
    return np.asarray(results[0])


def read_report(messages: Sequence[str]) -> set[tuple[str, str, str]]:
    """The seed, the fusion, and "fired" or "nearly fired", for each note."""
    note = r"node 's(\d+)_.*: (\w+) (fired|nearly fired)"
    return set(re.findall(note, "\n".join(messages)))


@dataclass
class Checker:
    """`options` are for the tuned code."""

    worker: Worker
    options: dict[str, Any] = field(default_factory=dict)
    threads: int = 1

    def check(self, graph: Graph) -> Counter[str]:
        """Counts the comparisons and fusions, or raises FaultError."""
        model = graph.model().SerializeToString()
        runs = [graph.feeds(run) for run in range(graph.runs)]
        levels: dict[str, dict[str, Any]] = {
            "-O0": {"O0": True},
            "tuned": {"report_fusions": True} | self.options,
        }
        outputs = {}
        for level, options in levels.items():
            try:
                outputs[level], messages = self.worker.call(
                    run_tenon, model, options, runs, self.threads
                )
            except (CrashError, FaultError) as fault:
                raise FaultError(f"{level}: {fault}") from None
        counts = Counter(f"{name} {what}" for _, name, what in read_report(messages))
        for run in range(graph.runs):
            for name in graph.outputs:
                plain, tuned = (outputs[level][run][name] for level in levels)
                counts[judge(graph, name, run, plain, tuned)] += 1
        return counts

    def find_fault(self, graph: Graph) -> str:
        """Empty if there is none."""
        try:
            self.check(graph)
        except FaultError as fault:
            return str(fault)
        return ""


def judge(graph: Graph, name: str, run: int, plain: Array, tuned: Array) -> str:
    """Gives what the two outputs agree with, or raises FaultError."""
    tensor = graph.tensors[name]
    bound: Array | float = 0
    if tensor.errors:
        bound = np.minimum(
            ERROR_MULTIPLE * tensor.errors[run], get_widest_bound(tensor.values[run])
        )

    def differ(found: Array, wanted: Array) -> str:
        return find_difference(found, wanted, bound)

    where = f"output {name} of run {run}"
    faults = [
        f"{level}: {where} {difference}"
        for level, found in [("-O0", plain), ("tuned", tuned)]
        if (difference := differ(found, tensor.values[run]))
    ]
    if not faults:
        return RUNTIME
    is_open = run == SPECIAL_RUN and tensor.is_unspecified
    if is_open and tensor.errors:
        # The estimate is for ONNX Runtime's values, and says nothing of other ones.
        is_same = np.isclose(plain, tensor.values[run], rtol=0, atol=bound)
        bound = np.where(is_same, bound, get_widest_bound(plain))
    if difference := differ(tuned, plain):
        raise FaultError(f"tuned against -O0: {where} {difference}; {faults[0]}")
    if is_open:
        return EACH_OTHER
    second = ask_onnx(graph, name, run)
    if second is None or differ(plain, second) or differ(tuned, second):
        raise FaultError(faults[0])
    return EVALUATOR


def shrink(graph: Graph, fails: Callable[[Graph], bool]) -> Graph:
    """Drops outputs and nodes for as long as the graph still fails."""
    while True:
        smaller = [graph.cut([x]) for node in graph.nodes for x in node.output]
        smaller += [
            graph.cut([x for x in graph.outputs if x != gone]) for gone in graph.outputs
        ]
        smaller += [graph.cut(graph.outputs, node.name) for node in graph.nodes]
        for candidate in sorted(smaller, key=lambda g: len(g.nodes)):
            size = len(candidate.nodes), len(candidate.outputs)
            if (
                candidate.nodes
                and size < (len(graph.nodes), len(graph.outputs))
                and fails(candidate)
            ):
                graph = candidate
                break
        else:
            return graph
