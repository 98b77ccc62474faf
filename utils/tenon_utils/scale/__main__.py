"""Measures how time and memory grow with a model's ops, its weights and its runs."""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from tenon_utils import BUILD, ROOT
from tenon_utils.bench.programs import Cost, capture, measure
from tenon_utils.models import find_program
from tenon_utils.scale import graphs, runs, weights

# For ten times the ops.
MAX_GROWTH = 15
MAX_MEMORY_PER_WEIGHT = 2
# Python's own heap varies a little. A byte a run would add four times as much.
MAX_LEAKED_BYTES = {"C": 0, "Python": 256 << 10}

Line = tuple[str, bool]


def run_tenon(*arguments: str | Path) -> Cost:
    return measure("processor", find_program("tenon"), *arguments)


def measure_compile(model: onnx.ModelProto, folder: Path) -> Cost:
    onnx.save(model, folder / "graph.onnx")
    return run_tenon("compile", folder / "graph.onnx", "-o", folder / "graph.tenon")


def judge_growth(kind: str, costs: dict[int, Cost]) -> Iterator[Line]:
    """`costs` is by the number of ops."""
    for values, unit in (
        ([cost.seconds for cost in costs.values()], "s"),
        ([cost.peak_bytes / 1e6 for cost in costs.values()], "MB"),
    ):
        growths = [after / before for before, after in itertools.pairwise(values)]
        figures = ", ".join(
            f"{ops} ops {value:.{2 if unit == 's' else 0}f} {unit}"
            for ops, value in zip(costs, values, strict=True)
        )
        times = " and ".join(f"{growth:.1f}" for growth in growths)
        yield f"{kind}: {figures}: {times} times", max(growths) <= MAX_GROWTH


def measure_ops(options: argparse.Namespace, folder: Path) -> Iterator[Line]:
    sizes = [options.ops // 100, options.ops // 10, options.ops]
    for kind, make in graphs.KINDS.items():
        costs = {ops: measure_compile(make(ops), folder) for ops in sizes}
        yield from judge_growth(kind, costs)


def measure_dimensions(options: argparse.Namespace, folder: Path) -> Iterator[Line]:
    costs = {n: measure_compile(graphs.make_cropping(n), folder) for n in (100, 1000)}
    yield from judge_growth("cropping", costs)
    for ops, cost in costs.items():
        static = measure_compile(graphs.make_cropping(ops, 64), folder).seconds
        ratio = cost.seconds / static
        print(f"cropping: {ops} static ops {static:.2f} s; dynamic {ratio:.1f} times")


def measure_weights(options: argparse.Namespace, folder: Path) -> Iterator[Line]:
    for kind in weights.KINDS:
        with tempfile.TemporaryDirectory(dir=folder) as name:
            own, compiled = Path(name), Path(name, "model.tenon")
            model = weights.write_model(kind, int(options.gigabytes * 1e9), own)
            inputs: list[str | Path] = ["--input", model.input, "--output-dir", own]
            costs = {
                "compile": run_tenon("compile", model.path, "-o", compiled),
                "run": run_tenon("run", compiled, *inputs),
            }
            error = np.abs(np.load(own / "output_0.npy") - model.expected).max()
        error /= np.abs(model.expected).max()
        yield f"{kind}: the error is {error:.1e} of the largest output", error <= 1e-4
        for step, cost in costs.items():
            share = cost.peak_bytes / model.weight_bytes
            yield (
                f"{kind}: {step} with {model.weight_bytes / 1e9:.2f} GB of weights "
                f"{cost.seconds:.1f} s, {cost.peak_bytes / 1e9:.2f} GB: {share:.2f} times",
                share < MAX_MEMORY_PER_WEIGHT,
            )


def measure_runs(options: argparse.Namespace, folder: Path) -> Iterator[Line]:
    source, compiled = folder / "small.onnx", folder / "small.tenon"
    onnx.save(onnx.parser.parse_model(runs.MODEL), source)
    run_tenon("compile", source, "-o", compiled)
    program, library = folder / "runs", BUILD / "lib/libtenon_runtime.so"
    flags = ["-O2", f"-I{ROOT}/include", f"-Wl,-rpath,{library.parent}"]
    capture("clang", Path(__file__).with_name("runs.c"), library, *flags, "-o", program)
    commands = {
        "C": [str(program)],
        # Python's own allocator maps whole arenas of 1 MiB, at times that vary.
        "Python": ["env", "PYTHONMALLOC=malloc", sys.executable, "-Pm", runs.__name__],
    }
    for interface, command in commands.items():
        printed = capture(*command, compiled, str(options.runs))
        shapes, resident, mapped = map(int, printed.split())
        yield (
            f"{interface}: {options.runs} runs at {shapes} shapes add "
            f"{resident >> 10} KiB resident, {mapped >> 10} KiB mapped",
            max(resident, mapped) <= MAX_LEAKED_BYTES[interface],
        )


def main() -> None:
    parts = {
        "ops": measure_ops,
        "dimensions": measure_dimensions,
        "weights": measure_weights,
        "runs": measure_runs,
    }
    parser = argparse.ArgumentParser(prog="utils/bench-scale", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--ops", type=int, default=50_000, help="of the largest graphs")
    parser.add_argument("--gigabytes", type=float, default=3)
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    missed = 0
    # The system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        for part in options.only or parts:
            for text, is_met in parts[part](options, Path(folder)):
                print(text if is_met else f"{text} (over the limit)", flush=True)
                missed += not is_met
    if missed:
        sys.exit(f"error: {missed} of the figures are over their limits")


if __name__ == "__main__":
    main()
