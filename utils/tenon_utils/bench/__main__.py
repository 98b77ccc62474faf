"""Times Tenon and its peers in alternation, on the same inputs and threads.

It prints Markdown tables, and writes them with a plot into a folder.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tenon_utils import BUILD, models, runtime
from tenon_utils.bench import plot, report, suite, timing
from tenon_utils.bench.peers import ONNX_RUNTIME, PEERS, Peer
from tenon_utils.bench.programs import Build

# Of the suite, the model that is also timed with dynamic shapes, and from its start.
DYNAMIC, STARTED = "minilm", "resnet50"


class Benchmark:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.peers: list[Peer] = args.peers
        versions = [peer.describe() for peer in self.peers]
        title = ", ".join([report.describe_cpu(), f"target {args.target}", *versions])
        self.results = report.Results([peer.title for peer in self.peers], title)

    def compile(self, workload: suite.Workload, name: str, flags: list[str]) -> Build:
        folder = self.args.output if self.args.keep else self.scratch
        flags = [f"--target={self.args.target}", *flags, *self.args.flag]
        return Build(workload, folder / f"{name}.tenon", flags)

    def race(
        self, workload: suite.Workload, builds: dict[str, Build], threads: int
    ) -> tuple[dict[str, float], str, bool, list[str]]:
        """Each runtime's seconds, Tenon's error, whether that is allowed, and notes."""
        entries, notes = {}, []
        with ExitStack() as stack:
            for name, build in builds.items():
                session = runtime.Session(build.path, threads, workload.inputs)
                stack.enter_context(closing(session))
                entries[name] = [timing.Contender(session.run, session.outputs)]
            for peer in self.peers:
                try:
                    entries[peer.title] = peer.open(workload, threads)
                except RuntimeError as failure:
                    print(f"warning: {peer.title}: {failure}", file=sys.stderr)
                    notes.append(f"{peer.title} cannot load it")
            timed = timing.race(entries, self.args.seconds)
            verdicts = {name: workload.judge(c.outputs()) for name, c in timed.items()}
        for name, (error, right) in verdicts.items():
            if not right:
                notes.append(f"WRONG: {name}'s error is {error}")
        noise = max(timing.noise(timed["Tenon"], other) for other in timed.values())
        if noise > report.NOISE_LIMIT:
            notes.append(f"noise {noise:.0%}")
        seconds = {name: contender.best() for name, contender in timed.items()}
        right = all(verdicts[name][1] for name in builds)
        return seconds, verdicts["Tenon"][0], right, notes

    def add(self, model: str) -> None:
        workload, results = suite.prepare(model), self.results
        name = workload.name
        build = self.compile(workload, name, workload.shape_flags())
        sizes = workload.path.stat().st_size, build.path.stat().st_size
        results.compiles.append((name, *sizes, build.cost))
        builds = {"Tenon": build}
        if model == DYNAMIC:
            builds["dynamic Tenon"] = self.compile(workload, f"{name}-dynamic", [])

        profile = build.profile(1)
        results.peak = max(results.peak, profile["peak_gflop_per_s"] * 1e9)
        for threads in self.args.threads:
            bandwidth = None
            if model == suite.DECODER:
                measured = profile if threads == 1 else build.profile(threads)
                bandwidth = measured["memory_gb_per_s"] * 1e9
            seconds, error, right, notes = self.race(workload, builds, threads)
            progress = [f"{k} {report.milliseconds(s)} ms" for k, s in seconds.items()]
            print(
                f"{name}, {report.name_threads(threads)}:",
                ", ".join(progress + notes),
                file=sys.stderr,
            )
            ours, dynamic = seconds.pop("Tenon"), seconds.pop("dynamic Tenon", None)
            results.rows.append(
                report.Row(
                    name,
                    threads,
                    ours,
                    error,
                    right,
                    profile["operations"],
                    bandwidth,
                    seconds,
                    notes,
                    dynamic,
                )
            )
            if (
                model == STARTED
                and ONNX_RUNTIME in self.peers
                and not self.args.no_start
            ):
                results.starts.append(
                    (name, threads, *build.start(threads, self.scratch))
                )
        if not self.args.keep:
            for used in builds.values():
                used.path.unlink()


def peer_list(text: str) -> list[Peer]:
    names = set(text.split(",")) - {"none"}
    if not names <= PEERS.keys():
        raise ValueError
    return [peer for name, peer in PEERS.items() if name in names]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="utils/bench", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=suite.ALL, help=models.MODEL_HELP)
    add(
        "--peers",
        type=peer_list,
        default="ort,openvino",
        help="default: ort,openvino; or none",
    )
    add("--threads", type=timing.thread_counts, default="1,2", help="default: 1,2")
    add(
        "--seconds",
        type=float,
        default=3,
        help="for each model and thread count; default: 3",
    )
    add("--target", default="host", help="for tenon compile")
    add(
        "--flag",
        action="append",
        default=[],
        help="for tenon compile, as in --flag=-O0; may repeat",
    )
    add("--no-start", action="store_true", help=f"do not time {STARTED}'s first result")
    add("--output", type=Path, default=BUILD / "bench", help="default: build/bench")
    add(
        "--keep",
        action="store_true",
        help="leave each NAME.tenon and its inputs, NAME.npz, there",
    )
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    for model in args.models:
        suite.find(model)
    args.output.mkdir(parents=True, exist_ok=True)
    # Not in /tmp, whose files may lie in memory and map in another way.
    with tempfile.TemporaryDirectory(dir=args.output) as scratch:
        benchmark = Benchmark(args, Path(scratch))
        for model in args.models:
            benchmark.add(model)
    results = benchmark.results
    tables = report.markdown(results)
    print(tables, end="")
    (args.output / "bench.md").write_text(tables)
    (args.output / "bench.svg").write_text(plot.svg(results))
    if wrong := dict.fromkeys(row.model for row in results.rows if not row.right):
        sys.exit(f"error: Tenon's outputs are wrong for {', '.join(wrong)}")


if __name__ == "__main__":
    main()
