"""Times a `tenon build` of many small models, with a gate, that has nothing to do."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx

import make_example
from tenon_utils import BUILD

TENONFILE = """
gate(name = "small", check = lambda model: model.file_bytes < 1 << 20)
for src in glob(["*.onnx"]):
    model(name = src.removesuffix(".onnx"), src = src, gates = [":small"])
"""


def time_build(folder: str, summary: str) -> float:
    command = [str(BUILD / "bin/tenon"), "build", "--cache-dir", ".tenon-cache"]
    start = time.perf_counter()
    output = subprocess.check_output(command, cwd=folder, text=True)
    seconds = time.perf_counter() - start
    if output.splitlines()[-1] != summary:
        sys.exit(f"error: expected '{summary}', but the build printed:\n{output}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/bench-build", description=__doc__)
    parser.add_argument("--models", type=int, default=100)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--limit", type=float, default=0.3, help="in seconds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Tenonfile").write_text(TENONFILE)
        for seed in range(options.models):
            onnx.save(make_example.make_model(seed), Path(folder, f"net{seed}.onnx"))
        first = time_build(folder, f"{options.models} built, 0 cached")
        summary = f"0 built, {options.models} cached"
        times = [time_build(folder, summary) for _ in range(options.runs)]
    median = statistics.median(times)
    print(f"{options.models} models, first build: {first:.1f} s")
    print(f"Nothing to do: median {median:.3f} s, slowest {max(times):.3f} s")
    if median > options.limit:
        sys.exit(f"error: the median is above {options.limit} s")


if __name__ == "__main__":
    main()
