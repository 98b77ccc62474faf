"""Compares Tenon, tuned and at -O0, with ONNX Runtime with its optimisations off.

A model with dynamic extents is compiled once and run at several sizes.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from tenon_utils import models, workloads
from tenon_utils.models import Array


def run(compiled: Path, inputs: Mapping[str, Array]) -> list[Array]:
    with tempfile.TemporaryDirectory() as scratch:
        files, out = [], Path(scratch, "out")
        for index, (name, array) in enumerate(inputs.items()):
            np.save(file := Path(scratch, f"{index}.npy"), array)
            files += ["--input", f"{models.escape(name)}={file}"]
        models.tenon("run", compiled, *files, "--output-dir", out)
        count = len(list(out.glob("output_*.npy")))
        return [np.load(out / f"output_{index}.npy") for index in range(count)]


def check(name: str, flags: Mapping[str, list[str]], compiled: Path) -> Iterator[bool]:
    model, cases = workloads.prepare(name, compiled.parent)
    for level, level_flags in flags.items():
        models.tenon("compile", model, "-o", compiled, *level_flags)
        for case in cases:
            error = case.measure(partial(run, compiled))
            right = error <= models.TOLERANCE
            verdict = "ok" if right else "WRONG"
            print(
                f"{Path(name).stem:<17}{level:<7}{case.label:<22}error {error:.1e}  {verdict}",
                flush=True,
            )
            yield right


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/check-models", description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=models.CHECKED, help=models.MODEL_HELP
    )
    parser.add_argument("--target", default="host", help="for tenon compile")
    parser.add_argument("--no-fallback", action="store_true", help="for tenon compile")
    parser.add_argument("--tuned-only", action="store_true", help="leave out -O0")
    args = parser.parse_args()
    for name in args.models:
        models.find(name)
    tuned = ["--target", args.target, *(["--no-fallback"] if args.no_fallback else [])]
    flags = ({} if args.tuned_only else {"-O0": ["-O0", *tuned]}) | {"tuned": tuned}
    with tempfile.TemporaryDirectory() as scratch:
        compiled = Path(scratch, "model.tenon")
        results = [
            right for name in args.models for right in check(name, flags, compiled)
        ]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
