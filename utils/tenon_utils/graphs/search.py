"""Checks the graphs of some seeds, and saves those that fail."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from tenon_utils.graphs.compare import Checker, shrink
from tenon_utils.graphs.generate import generate, get_settings
from tenon_utils.graphs.graph import Graph, merge
from tenon_utils.graphs.running import FaultError
from tenon_utils.graphs.worker import CrashError, Worker

HAS_AVX2 = "avx2" in Path("/proc/cpuinfo").read_text().split()


def save(graph: Graph, path: Path) -> None:
    """The model, and each run's inputs and expected outputs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(graph.model(), path)
    for run in range(graph.runs):
        expected = {name: graph.tensors[name].values[run] for name in graph.outputs}
        for role, values in [("inputs", graph.feeds(run)), ("outputs", expected)]:
            np.savez(
                path.with_suffix(f".{role}{run}.npz"), allow_pickle=False, **values
            )


def explain(checker: Checker, graph: Graph, path: Path) -> str:
    """Shrinks and saves a graph that fails."""
    first = checker.find_fault(graph)
    graph = shrink(graph, lambda smaller: bool(checker.find_fault(smaller)))
    save(graph, path)
    ops = ", ".join(node.op_type for node in graph.nodes)
    way = f"{checker.options['target']}, {checker.threads} threads"
    return f"{path} ({ops}; {way}): {checker.find_fault(graph) or first}"


def check_batch(
    worker: Worker, seeds: Sequence[int], folder: Path, target: str = ""
) -> Counter[str]:
    """One model holds all the graphs, which saves the fixed cost of a compile."""
    settings = get_settings(seeds[0])
    target = target or ("x86-64-v3" if settings.is_avx2 and HAS_AVX2 else "host")
    checker = Checker(worker, {"target": target}, settings.threads)
    graphs = {}
    for seed in seeds:
        try:
            graphs[seed] = worker.call(generate, seed)
        except CrashError as crash:
            print(f"seed {seed} has no graph: in ONNX Runtime, {crash}", flush=True)
    if not graphs:
        return Counter()
    whole = merge(list(graphs.values()))
    counts = Counter(graphs=len(graphs), nodes=len(whole.nodes))
    try:
        return counts + checker.check(whole)
    except FaultError:
        failing = {}
    for seed, graph in graphs.items():
        try:
            counts += checker.check(graph)
        except FaultError:
            failing[str(seed)] = graph
    for name, graph in (failing or {f"{seeds[0]}-{seeds[-1]}": whole}).items():
        print(explain(checker, graph, folder / f"{name}.onnx"), flush=True)
        counts["failed"] += 1
    return counts
