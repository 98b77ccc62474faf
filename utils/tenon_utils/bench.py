"""Times Tenon and ONNX Runtime in alternation, on the same inputs and threads.

`speed` is ONNX Runtime's best time over Tenon's, so above 1 Tenon is faster.
`control` is the same ratio for a second ONNX Runtime session: it shows the noise.
"""

import argparse
import math
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import onnxruntime as ort

from tenon_utils import models, runtime
from tenon_utils.models import Array

Run = Callable[[], None]

BATCH, LENGTH = 1, 128
ROUND_SECONDS = 0.05
CONTROL_TOLERANCE = 0.03
ROW = "{:<12}{:>8}{:>11}{:>10}{:>10}{:>7}{:>9}{:>9}  {:<11}{}"

# The ways in which ONNX Runtime can share out a loop. The fastest one is used.
ORT_SCHEDULES: list[dict[str, str]] = [{}, {"session.dynamic_block_base": "4"}]


def describe_cpu() -> str:
    fields = dict(
        re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M)
    )
    flags = (fields.get("flags") or fields.get("Features") or "").split()
    names = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    widest = next(
        (name for flag, name in names.items() if flag in flags), "no wide vectors"
    )
    return f"{fields.get('model name', 'unknown CPU')} ({widest})"


def other_thread_runs() -> bool:
    for task in Path("/proc/self/task").iterdir():
        try:
            state = (task / "stat").read_text().rpartition(")")[2].split()[0]
        except OSError:
            continue  # It has ended.
        if state == "R" and int(task.name) != threading.get_native_id():
            return True
    return False


def wait_for_workers_to_sleep() -> None:
    """Both runtimes spin for a while after a run, which would cost the other a core."""
    deadline = time.monotonic() + 10
    while other_thread_runs():
        if time.monotonic() > deadline:
            sys.exit("error: a worker thread still spins 10 s after the last run")


def time_round(run: Run) -> float:
    wait_for_workers_to_sleep()
    # The first run wakes the workers and refills the caches.
    run()
    times: list[float] = []
    while len(times) < 2 or sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def best_times(runs: Sequence[Run], rounds: int) -> list[float]:
    best = [math.inf] * len(runs)
    for first in range(rounds):
        for step in range(len(runs)):
            side = (first + step) % len(runs)
            best[side] = min(best[side], time_round(runs[side]))
    return best


def open_ort(
    model: Path, threads: int, inputs: Mapping[str, Array], config: Mapping[str, str]
) -> Run:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    for key, value in {"session.intra_op.allow_spinning": "1", **config}.items():
        options.add_session_config_entry(key, value)
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    # Bound tensors spare it Python's conversions, as Tenon is spared them.
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return partial(session.run_with_iobinding, binding)


def open_best_ort(model: Path, threads: int, inputs: Mapping[str, Array]) -> list[Run]:
    """Two sessions with the same settings."""
    open_with = partial(open_ort, model, threads, inputs)
    schedule = ORT_SCHEDULES[0]
    if threads > 1:
        times = best_times([open_with(config) for config in ORT_SCHEDULES], rounds=8)
        schedule = ORT_SCHEDULES[times.index(min(times))]
    return [open_with(schedule), open_with(schedule)]


def bench(model: Path, compiled: Path, args: argparse.Namespace) -> bool:
    """Prints a row for each thread count, and tells whether the outputs were right."""
    seconds = models.tenon("compile", model, "-o", compiled, "--target", args.target)
    reference = models.open_reference(model)
    inputs = models.make_inputs(reference, BATCH, LENGTH)
    expected = reference.run(None, inputs)
    right = True
    for threads in args.threads:
        with closing(runtime.Session(compiled, threads, inputs)) as session:
            runs = [session.run, *open_best_ort(model, threads, inputs)]
            ours, theirs, control = best_times(runs, args.rounds)
            error = models.relative_error(session.outputs(), expected)
        notes = []
        if error > models.TOLERANCE:
            notes.append("WRONG OUTPUTS")
            right = False
        if abs(theirs / control - 1) > CONTROL_TOLERANCE:
            notes.append(
                f"NOISY: the control is not within {CONTROL_TOLERANCE:.0%} of 1"
            )
        row = ROW.format(
            model.stem,
            threads,
            f"{seconds:.1f}",
            f"{ours * 1e3:.3f}",
            f"{theirs * 1e3:.3f}",
            f"{theirs / ours:.2f}",
            f"{theirs / control:.3f}",
            f"{error:.1e}",
            session.target,
            "; ".join(notes),
        )
        print(row.rstrip(), flush=True)
    return right


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def thread_counts(text: str) -> list[int]:
    return [positive(word) for word in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/bench", description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=models.BENCHMARKS, help=models.MODEL_HELP
    )
    parser.add_argument("--target", default="host", help="for tenon compile")
    parser.add_argument(
        "--threads", type=thread_counts, default=[1, 2], help="default: 1,2"
    )
    parser.add_argument("--rounds", type=positive, default=40, help="default: 40")
    args = parser.parse_args()
    paths = [models.find(model) for model in args.models]

    print(
        f"{describe_cpu()}, ONNX Runtime {ort.__version__}, best of {args.rounds} rounds"
    )
    titles = "model,threads,compile s,Tenon ms,ORT ms,speed,control,error,target,"
    print(ROW.format(*titles.split(",")).rstrip(), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        right = [bench(path, Path(scratch, "model.tenon"), args) for path in paths]
    if not all(right):
        sys.exit(
            f"error: outputs differ by over {models.TOLERANCE:g} of the largest value"
        )


if __name__ == "__main__":
    main()
