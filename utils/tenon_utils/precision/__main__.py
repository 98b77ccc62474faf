"""Prints the tables of docs/precision.md, and fails if a budget is far exceeded."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from tenon_utils import models, runtime
from tenon_utils.bench import suite, timing
from tenon_utils.bench.peers import try_onnxruntime
from tenon_utils.bench.report import describe_cpu, ratio, table
from tenon_utils.generation import prepare
from tenon_utils.models import Array

BUDGET, SAMPLES, UNSEEN = 0.02, 8, 3
# Those whose outputs are fixed in size, and which take random inputs.
MODELS = [m for m in suite.FLOAT if m not in ("ssdlite", "piper", "forest")]
VARIANTS = {
    "float32": [],
    "float16 weights": ["--weight-type=float16"],
    "int16": ["--precision=int16"],
    "int8": ["--precision=int8"],
    "budget": [f"--max-error={BUDGET}"],
}
CALIBRATED = "int8", "budget"


def distance(found: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest relative Euclidean distance of a float output."""
    return max(
        float(np.linalg.norm(x - y.astype(np.float64)) / np.linalg.norm(y))
        for x, y in zip(found, expected, strict=True)
        if y.dtype.kind == "f" and y.any()
    )


class Comparison:
    """One model in each variant."""

    def __init__(self, model: str, variants: list[str], folder: Path) -> None:
        self.model, self.workload = model, suite.prepare(model)
        reference = models.open_reference(self.workload.path)
        sizes = suite.find(model)[1], suite.LENGTH
        feeds = [
            models.make_inputs(reference, *sizes, seed=seed, named=self.workload.sizes)
            for seed in range(1, 1 + SAMPLES + UNSEEN)
        ]
        samples = [folder / f"{index}.npz" for index in range(SAMPLES)]
        for path, feed in zip(samples, feeds, strict=False):
            np.savez(path, allow_pickle=False, **feed)
        unseen = [(feed, reference.run(None, feed)) for feed in feeds[SAMPLES:]]
        self.files = {name: folder / f"{name}.tenon" for name in variants}
        self.errors: dict[str, float] = {}
        for name, file in self.files.items():
            flags = [*self.workload.shape_flags(), *VARIANTS[name], "-o", str(file)]
            flags += [f"--calibration={path}" for path in samples if name in CALIBRATED]
            start = time.monotonic()
            prepare.run(
                models.find_program("tenon"), "compile", self.workload.path, *flags
            )
            seconds = time.monotonic() - start
            print(f"{model}, {name}: compiled in {seconds:.0f} s", file=sys.stderr)
            self.errors[name] = max(distance(self.run(name, x), y) for x, y in unseen)

    def run(self, name: str, feed: Mapping[str, Array]) -> list[Array]:
        with closing(runtime.Session(self.files[name], 0, feed)) as session:
            session.run()
            return session.outputs()

    def race(self, threads: int, seconds: float) -> dict[str, float]:
        """Speeds over ONNX Runtime's in float32."""
        entries = {"peer": try_onnxruntime(self.workload, threads)}
        if f"{self.model}-int8" in suite.INT8:
            quantized = suite.prepare(f"{self.model}-int8")
            entries["quantized"] = try_onnxruntime(quantized, threads)
        with ExitStack() as stack:
            for name, file in self.files.items():
                session = runtime.Session(file, threads, self.workload.inputs)
                stack.enter_context(closing(session))
                entries[name] = [timing.Contender(session.run, session.outputs)]
            timed = timing.race(entries, seconds)
        return {name: timed["peer"].best() / own.best() for name, own in timed.items()}


def report_speed(args: argparse.Namespace, folder: Path) -> bool:
    errors, speeds = {}, {}
    for model in args.models:
        comparison = Comparison(model, args.variants, folder)
        errors[model] = comparison.errors
        speeds[model] = [comparison.race(n, args.seconds) for n in args.threads]
        print(model, speeds[model], errors[model], file=sys.stderr)
    rows = [
        [
            model,
            *(
                f"{' / '.join(ratio(row[name]) for row in found)}, {errors[model][name]:.0e}"
                for name in args.variants
            ),
            " / ".join(ratio(row["quantized"]) for row in found if "quantized" in row),
        ]
        for model, found in speeds.items()
    ]
    means = [
        " / ".join(
            ratio(statistics.geometric_mean(row[name] for row in column))
            for column in zip(*speeds.values(), strict=True)
        )
        for name in args.variants
    ]
    titles = ["Model", *args.variants, "ONNX Runtime's own int8"]
    print(table(titles, [*rows, ["Geometric mean", *means, ""]]))
    return all(own.get("budget", 0) <= 1.5 * BUDGET for own in errors.values())


def report_quality(_: argparse.Namespace, __: Path) -> bool:
    python = prepare.find_python("optimum")
    packages = "pillow==12.0.0", "scikit-image==0.25.2"

    def install(folder: Path) -> None:
        prepare.run(
            python, "-m", "pip", "install", "--no-deps", "--target", folder, *packages
        )

    script = Path(__file__).with_name("quality.py")
    paths = (
        prepare.make_once("photographs", install),
        *map(models.find, ("resnet50", "minilm")),
    )
    return subprocess.run([python, "-P", script, *paths]).returncode == 0


def main() -> None:
    reports = {"speed": report_speed, "quality": report_quality}
    parser = argparse.ArgumentParser(prog="utils/bench-precision", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=reports, default=list(reports))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument(
        "--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS)
    )
    parser.add_argument("--threads", type=timing.thread_counts, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=3, help="for each race")
    args = parser.parse_args()
    print(describe_cpu(), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for part in args.parts:
            if not reports[part](args, Path(folder)):
                sys.exit(f"error: the part '{part}' has missed its bound")


main()
