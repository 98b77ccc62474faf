"""Times models through each of Tenon's interfaces, beside ONNX Runtime's like one.

It fails if an interface gives a wrong output.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from importlib import import_module
from pathlib import Path

import tenon

from tenon_utils import BUILD, models, runtime
from tenon_utils.bench import report, suite, timing
from tenon_utils.bench.peers import ONNX_RUNTIME
from tenon_utils.bench.programs import Build
from tenon_utils.models import Array

BOUND, PLAIN = "ONNX Runtime, bound", "ONNX Runtime"
# Each interface, and the peer's that it is held against.
PAIRS = {
    "C runtime": BOUND,
    "Standalone library": BOUND,
    "`Model.run`": PLAIN,
    "`InferenceSession.run`": PLAIN,
}


def contend(run: Callable[[], list[Array]]) -> list[timing.Contender]:
    return [timing.Contender(run, run)]


def open_session(
    name: str, workload: suite.Workload, threads: int
) -> list[timing.Contender]:
    package = import_module(name)
    options = package.SessionOptions()
    options.intra_op_num_threads = threads
    session = package.InferenceSession(str(workload.path), options)
    return contend(partial(session.run, None, workload.inputs))


def measure(model: str, threads: int, seconds: float, scratch: Path) -> list[list[str]]:
    workload = suite.prepare(model)
    flags, library = workload.shape_flags(), scratch / "libnet.so"
    build = Build(workload, scratch / "model.tenon", flags)
    models.tenon("compile", workload.path, "--emit=shared", "-o", library, *flags)
    with ExitStack() as stack:
        session = runtime.Session(build.path, threads, workload.inputs)
        stack.enter_context(closing(session))
        standalone = runtime.LibrarySession(library, threads, session)
        stack.enter_context(closing(standalone))
        run = partial(tenon.load(build.path).run, workload.inputs, threads=threads)
        entries = {
            "C runtime": [timing.Contender(session.run, session.outputs)],
            "Standalone library": [
                timing.Contender(standalone.run, standalone.outputs)
            ],
            "`Model.run`": [timing.Contender(run, lambda: list(run().values()))],
            "`InferenceSession.run`": open_session("tenon", workload, threads),
            BOUND: ONNX_RUNTIME.open(workload, threads),
            PLAIN: open_session("onnxruntime", workload, threads),
        }
        timed = timing.race(entries, seconds)
        for name in PAIRS:
            if not workload.judge(timed[name].outputs())[1]:
                sys.exit(f"error: {name} gives wrong outputs for {model}")
    times = {
        name: (timed[name].best(), timed[peer].best()) for name, peer in PAIRS.items()
    }
    ours, theirs = build.start(threads, scratch)
    times["`tenon-run`, from its start"] = ours.seconds, theirs.seconds
    return [
        [
            model,
            str(threads),
            name,
            *map(report.milliseconds, pair),
            report.ratio(pair[1] / pair[0]),
        ]
        for name, pair in times.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/bench-interfaces", description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        default=[suite.CALL, "deeplab"],
        help="of utils/fetch-models",
    )
    add("--threads", type=timing.thread_counts, default="1,2", help="default: 1,2")
    add("--seconds", type=float, default=3, help="for each table; default: 3")
    args = parser.parse_args()
    rows = []
    for model in args.models:
        for threads in args.threads:
            with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
                rows += measure(model, threads, args.seconds, Path(scratch))
    titles = ["Model", "Threads", "Interface", "Tenon, ms", "ONNX Runtime, ms", "Speed"]
    print(f"{report.describe_cpu()}, {ONNX_RUNTIME.describe()}.\n")
    print(report.table(titles, rows), end="")


if __name__ == "__main__":
    main()
