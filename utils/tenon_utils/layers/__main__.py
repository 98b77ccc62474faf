"""Times single layers against ONNX Runtime, each at a small and a large size.

It prints a Markdown table, and fails if an output of Tenon's is wrong.
"""

import argparse
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from os import sched_getaffinity
from pathlib import Path
from statistics import geometric_mean

import onnx

from tenon_utils import BUILD, models, runtime
from tenon_utils.bench import report, timing
from tenon_utils.bench.peers import ONNX_RUNTIME
from tenon_utils.bench.suite import Workload
from tenon_utils.layers import elementwise, movement, products, reductions, windows
from tenon_utils.layers.layer import Layer

FAMILIES = {
    "Elementwise": elementwise.LAYERS,
    "Movement and ordering": movement.LAYERS,
    "Reductions and norms": reductions.LAYERS,
    "Convolutions, pools and resampling": windows.LAYERS,
    "Matmuls, sequences and others": products.LAYERS,
}
# A row whose odd and even rounds differ by more is timed again, up to three times.
NOISE_LIMIT, ATTEMPTS = 0.05, 3


@dataclass
class Row:
    family: str
    workload: Workload
    # By the number of threads: the seconds of Tenon and of ONNX Runtime.
    seconds: dict[int, tuple[float, float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_right: bool = True

    @property
    def compiled(self) -> Path:
        return self.workload.path.with_suffix(".tenon")

    def speed(self, threads: int) -> float:
        ours, theirs = self.seconds[threads]
        return theirs / ours

    def measure(self, threads: int, seconds: float) -> None:
        session = runtime.Session(self.compiled, threads, self.workload.inputs)
        with closing(session):
            entries = {
                "ours": [timing.Contender(session.run, session.outputs)],
                "theirs": ONNX_RUNTIME.open(self.workload, threads),
            }
            for _ in range(ATTEMPTS):
                ours, theirs = timing.race(entries, seconds, turn=seconds / 12).values()
                if (noise := timing.noise(ours, theirs)) <= NOISE_LIMIT:
                    break
            else:
                self.notes.append(f"noise {noise:.0%}")
            error, is_right = self.workload.judge(ours.outputs())
        self.seconds[threads] = ours.best(), theirs.best()
        if not is_right:
            self.is_right = False
            self.notes.append(f"WRONG: the error is {error}")


def prepare(
    args: argparse.Namespace, folder: Path, family: str, name: str, is_large: bool
) -> Row:
    layer = Layer(name, args.seed, is_large, args.stretch)
    FAMILIES[family][name](layer)
    title = f"{name}, {'large' if is_large else 'small'}"
    path = folder / (re.sub(r"\W+", "-", title) + ".onnx")
    onnx.save(layer.model(args.dynamic), path)
    expected = models.open_reference(path).run(None, layer.inputs)
    row = Row(family, Workload(title, path, layer.inputs, {}, expected, None))
    models.tenon("compile", path, "-o", row.compiled, f"--target={args.target}")
    if args.keep:
        row.workload.save_inputs(path.with_suffix(".npz"))
    return row


def describe(row: Row) -> list[str]:
    shape = next(iter(row.workload.inputs.values())).shape
    cells = [row.workload.name, "x".join(map(str, shape))]
    for threads, (ours, _) in row.seconds.items():
        cells += [f"{ours * 1e6:.1f}", report.ratio(row.speed(threads))]
    return [*cells, "; ".join(row.notes)]


def summarize(title: str, rows: list[Row]) -> list[object]:
    cells: list[object] = [title, len(rows)]
    for threads in rows[0].seconds:
        speeds = [row.speed(threads) for row in rows]
        cells += map(report.ratio, (geometric_mean(speeds), min(speeds)))
    return cells


def markdown(rows: list[Row], args: argparse.Namespace) -> str:
    def titles(*columns: str) -> list[str]:
        counts = map(report.name_threads, args.threads)
        return [f"{column}, {count}" for count in counts for column in columns]

    groups = {name: [row for row in rows if row.family == name] for name in FAMILIES}
    return "\n".join(
        [
            f"{report.describe_cpu()}, target {args.target}, {ONNX_RUNTIME.describe()}, "
            f"seed {args.seed}, {'dynamic' if args.dynamic else 'static'} shapes.\n",
            report.table(
                ["Layer", "First input", *titles("µs", "Speed"), "Notes"],
                map(describe, rows),
            ),
            report.table(
                ["Family", "Rows", *titles("Geometric mean", "Least")],
                [
                    summarize(*pair)
                    for pair in (groups | {"All": rows}).items()
                    if pair[1]
                ],
            ),
        ]
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="utils/bench-layers", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", type=re.compile, default="", help="for layers' names")
    add("--seed", type=int, default=0, help="for the sizes and the data; default: 0")
    add("--stretch", type=int, default=1, help="a factor for each layer's size")
    add("--dynamic", action="store_true", help="leave batches and lengths open")
    add("--threads", type=timing.thread_counts, default="1,2", help="default: 1,2")
    add("--seconds", type=float, default=0.2, help="for each figure; default: 0.2")
    add("--target", default="host", help="for tenon compile")
    add("--keep", type=Path, metavar="DIR", help="leave the models and inputs there")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    chosen = [
        (family, name, is_large)
        for family, layers in FAMILIES.items()
        for name in filter(args.pattern.search, layers)
        for is_large in (False, True)
    ]
    if not chosen:
        sys.exit(f"error: no layer matches '{args.pattern.pattern}'")
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(len(sched_getaffinity(0))) as pool:
            rows = list(pool.map(lambda job: prepare(args, folder, *job), chosen))
        for row in rows:
            for threads in args.threads:
                row.measure(threads, args.seconds)
            if sys.stderr.isatty():
                print(*describe(row), sep="  ", file=sys.stderr)
    print(markdown(rows, args), end="")
    if wrong := [row.workload.name for row in rows if not row.is_right]:
        sys.exit(f"error: Tenon's outputs are wrong for {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
