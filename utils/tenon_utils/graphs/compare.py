"""Runs a graph in each way, and shrinks one on which they differ."""

import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx

from tenon_utils import BUILD
from tenon_utils.graphs.builder import Graph
from tenon_utils.models import TOLERANCE, Array


class FaultError(Exception):
    """Tenon failed on a valid graph, or gave a wrong result."""


def run_tool(name: str, *arguments: str | Path) -> None:
    command = [BUILD / "bin" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise FaultError(f"{name} ended with {done.returncode}: {done.stderr.strip()}")


def run(compiled: Path, feeds: dict[str, Array], count: int) -> list[Array]:
    folder = compiled.parent
    inputs = []
    for name, value in feeds.items():
        np.save(folder / f"{name}.npy", value)
        inputs.append(f"--input={name}={folder / name}.npy")
    run_tool("tenon-run", compiled, *inputs, "--output-dir", folder)
    return [np.load(folder / f"output_{index}.npy") for index in range(count)]


def compare(
    label: str, graph: Graph, found: Sequence[Array], wanted: Sequence[Array]
) -> None:
    for name, got, want in zip(graph.outputs, found, wanted, strict=True):
        where = f"{label}: output {name}"
        if got.shape != want.shape:
            raise FaultError(f"{where} has the shape {got.shape}, not {want.shape}")
        # Cancellation can leave an output much smaller than its terms, which are near 1.
        bound = TOLERANCE * np.abs(want[np.isfinite(want)]).max(initial=1)
        close = np.isclose(got, want, rtol=0, atol=bound, equal_nan=True)
        if not close.all():
            raise FaultError(f"{where} has {got[~close][0]} for {want[~close][0]}")


def spoil(graph: Graph) -> dict[str, Array]:
    """The inputs, with special values in the first one."""
    feeds = {name: value.copy() for name, value in graph.feeds().items()}
    # In a sum, whether an infinity becomes NaN depends on the order of the terms.
    has_sums = any(node.op_type in ("Conv", "MatMul") for node in graph.nodes)
    specials = [np.nan, -0.0, 1e-40, *([] if has_sums else [np.inf, -np.inf])]
    for value in list(feeds.values())[:1]:
        if value.size:
            value.flat[
                np.random.default_rng(0).integers(0, value.size, len(specials))
            ] = specials
    return feeds


def find_fault(graph: Graph, flags: Sequence[str], special: bool) -> str:
    """Empty if there is none. `flags` are for the tuned code."""
    with tempfile.TemporaryDirectory() as scratch:
        source, plain, tuned = (Path(scratch, x) for x in ("m.onnx", "plain", "tuned"))
        onnx.save(graph.model(), source)
        count = len(graph.outputs)
        expected = [graph.values[name] for name in graph.outputs]
        # Winograd may spread a NaN.
        skip = ["--skip=Winograd"] if special else []
        try:
            for compiled, own in [(plain, ["-O0"]), (tuned, [*flags, *skip])]:
                run_tool("tenon", "compile", source, "-o", compiled, *own)
                compare(
                    compiled.name, graph, run(compiled, graph.feeds(), count), expected
                )
            # ONNX Runtime drops a NaN in some maxima, so here -O0 is the reference.
            if special:
                feeds = spoil(graph)
                compare(
                    "special floats",
                    graph,
                    run(tuned, feeds, count),
                    run(plain, feeds, count),
                )
        except FaultError as fault:
            return str(fault)
    return ""


def shrink(graph: Graph, fails: Callable[[Graph], bool]) -> Graph:
    """Drops outputs and nodes for as long as the graph still fails."""
    while True:
        smaller = [graph.cut([node.name]) for node in graph.nodes] + [
            graph.cut(graph.outputs, without=node.name)
            for node in graph.nodes
            if node.name not in graph.outputs
        ]
        for candidate in sorted(smaller, key=lambda g: len(g.nodes)):
            size = len(candidate.nodes), len(candidate.outputs)
            if size < (len(graph.nodes), len(graph.outputs)) and fails(candidate):
                graph = candidate
                break
        else:
            return graph
