"""Compares Tenon, tuned and at -O0, with ONNX Runtime with its optimisations off.

A model with dynamic extents is compiled once and run at three sizes.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from tenon_utils import models
from tenon_utils.models import Array

# Batches and lengths. The odd ones leave every register tile a remainder.
SIZES = [(1, 128), (3, 37), (2, 9)]
LEVELS = {"-O0": ["-O0"], "tuned": []}


def run(compiled: Path, inputs: Mapping[str, Array]) -> list[Array]:
    with tempfile.TemporaryDirectory() as scratch:
        files, out = [], Path(scratch, "out")
        for index, (name, array) in enumerate(inputs.items()):
            np.save(file := Path(scratch, f"{index}.npy"), array)
            escaped = name.replace(",", "\\,").replace("=", "\\=")
            files += ["--input", f"{escaped}={file}"]
        models.tenon("run", compiled, *files, "--output-dir", out)
        count = len(list(out.glob("output_*.npy")))
        return [np.load(out / f"output_{index}.npy") for index in range(count)]


def check(model: Path, target: str, compiled: Path) -> Iterator[bool]:
    reference = models.open_reference(model)
    cases = {}
    for batch, length in SIZES:
        inputs = models.make_inputs(reference, batch, length, padded=True)
        # A static model has one case, whatever the sizes.
        shapes = dict.fromkeys("x".join(map(str, a.shape)) for a in inputs.values())
        cases[", ".join(shapes)] = inputs, reference.run(None, inputs)
    for level, flags in LEVELS.items():
        models.tenon("compile", model, "-o", compiled, "--target", target, *flags)
        for size, (inputs, expected) in cases.items():
            error = models.relative_error(run(compiled, inputs), expected)
            right = error <= models.TOLERANCE
            verdict = "ok" if right else "WRONG"
            print(
                f"{model.stem:<12}{level:<7}{size:<14}error {error:.1e}  {verdict}",
                flush=True,
            )
            yield right


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/check-models", description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=models.NAMES, help=models.MODEL_HELP
    )
    parser.add_argument("--target", default="host", help="for tenon compile")
    args = parser.parse_args()
    paths = [models.find(model) for model in args.models]
    with tempfile.TemporaryDirectory() as scratch:
        compiled = Path(scratch, "model.tenon")
        results = [
            right for path in paths for right in check(path, args.target, compiled)
        ]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
