"""Runs the backend cases of the onnx package.

    utils/env python test/EndToEnd/onnx_backend.py [--target T] [--every N] [PATTERN...]

prints the cases that do not pass, in the form of onnx_backend_refusals.txt. A pattern
such as 'node/test_abs*' picks cases by name.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from harness import BIN, ROOT, run_reference
from onnx import numpy_helper


def find_cases() -> dict[str, Path]:
    """The newest onnx's cases, and the PyTorch ones that only older releases have."""
    script = Path(__file__).with_name("write_onnx_cases.py")
    command = [ROOT / "utils/setup/newest-onnx", script]
    newest = Path(subprocess.check_output(command, text=True).strip())
    older = Path(onnx.__file__).parent / "backend" / "test" / "data"
    models = [*newest.glob("*/*/model.onnx"), *older.glob("pytorch-*/*/model.onnx")]
    return dict(sorted(("/".join(p.parts[-3:-1]), p.parent) for p in models))


CASES = find_cases()

# Two units in the last place: the expected values were rounded after each step.
HALF_TOLERANCES = {"float16": 2**-9, "bfloat16": 2**-6}

# These are held to ONNX Runtime's results. The package counts as padding the taps that
# `ceil_mode` puts beyond the pads, which neither ONNX Runtime nor onnx 1.22 does.
DISPUTED = {
    "node/test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
}


class Outcome(NamedTuple):
    """`kind` is "passed", "refused", "wrong" or "crashed"."""

    kind: str
    message: str = ""


class RefusalError(Exception):
    """Tenon ended with an orderly error."""


def call(program, *arguments):
    done = subprocess.run(
        [BIN / program, *arguments],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )
    _, found, message = done.stderr.partition("error: ")
    if done.returncode == 1 and found:
        raise RefusalError(message.splitlines()[0])
    done.check_returncode()


def load(path, declared):
    content = path.read_bytes()
    if declared.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(content))
    if declared.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(content))
    return numpy_helper.to_array(onnx.TensorProto.FromString(content))


def describe(value):
    if isinstance(value, list):
        return [describe(element) for element in value]
    return value if value is None else (value.dtype.name, value.shape)


def assert_close(found, expected, rtol=1e-3, atol=1e-5):
    """The two have one description."""
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, rtol, atol)
    elif expected is None or "float" not in expected.dtype.name:
        np.testing.assert_array_equal(found, expected)
    else:
        rtol = max(rtol, HALF_TOLERANCES.get(expected.dtype.name, 0))
        np.testing.assert_allclose(
            found.astype(float), expected.astype(float), rtol, atol
        )


def has_random_values(name):
    """Such a case holds what NumPy's generator drew, so only its types count."""
    is_drawn = "test_bernoulli" in name or "test_training_dropout" in name
    return is_drawn and "zero_ratio" not in name


def load_expected(name, data, inputs, outputs):
    if name not in DISPUTED:
        return [load(data / f"output_{i}.pb", v) for i, v in enumerate(outputs)]
    feeds = {v.name: load(data / f"input_{i}.pb", v) for i, v in enumerate(inputs)}
    return run_reference(CASES[name] / "model.onnx", feeds)


def check_case(name, scratch, target):
    folder, compiled = CASES[name], scratch / "model.tenon"
    graph = onnx.load(folder / "model.onnx").graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    settings = folder / "data.json"
    stated = json.loads(settings.read_text()) if settings.exists() else {}
    tolerances = {key: stated[key] for key in ("rtol", "atol") if key in stated}

    # A rank can depend on a list of integers, which must then be a constant.
    frozen = []
    command = [
        "tenon",
        "compile",
        folder / "model.onnx",
        "-o",
        compiled,
        "--target",
        target,
    ]
    try:
        call(*command)
    except RefusalError:
        for value in inputs:
            tensor = value.type.tensor_type
            if tensor.elem_type == onnx.TensorProto.INT64 and len(tensor.shape.dim) < 2:
                frozen.append(value.name)
        if not frozen:
            raise

    for data in sorted(folder.glob("test_data_set_*")):
        files = {v.name: data / f"input_{i}.pb" for i, v in enumerate(inputs)}
        if frozen:
            call(*command, *(f"--freeze={key}={files.pop(key)}" for key in frozen))
        out = scratch / data.name
        flags = ["--output-dir", out, "--output-format=pb", "--threads=1"]
        call("tenon-run", compiled, *flags, *(f"--input={f}" for f in files.values()))
        answers = load_expected(name, data, inputs, graph.output)
        for index, declared in enumerate(graph.output):
            found = load(out / f"output_{index}.pb", declared)
            expected = answers[index]
            assert describe(found) == describe(expected), (
                f"'{declared.name}' is {describe(found)}, not {describe(expected)}"
            )
            if not has_random_values(name):
                assert_close(found, expected, **tolerances)


def run_case(name, target="host"):
    try:
        with tempfile.TemporaryDirectory() as scratch:
            check_case(name, Path(scratch), target)
    except RefusalError as error:
        return Outcome("refused", str(error))
    except subprocess.SubprocessError as error:
        return Outcome("crashed", str(error))
    except (AssertionError, FileNotFoundError) as error:
        return Outcome("wrong", " ".join(str(error).split()))
    return Outcome("passed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--target", default="host", help="for tenon compile")
    parser.add_argument("--every", type=int, default=1, help="run each Nth case")
    args = parser.parse_args()
    names = [name for name in CASES if any(fnmatch(name, p) for p in args.patterns)]
    names, run = names[:: args.every], partial(run_case, target=args.target)
    counts = Counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for name, outcome in zip(names, pool.map(run, names), strict=True):
            counts[outcome.kind] += 1
            if outcome.kind == "refused":
                print(f"{name}: {outcome.message}", flush=True)
            elif outcome.kind != "passed":
                print(f"# {name} ({outcome.kind}): {outcome.message}", flush=True)
    print(", ".join(f"{n} {kind}" for kind, n in counts.items()), file=sys.stderr)
    sys.exit(1 if counts["wrong"] or counts["crashed"] else 0)


if __name__ == "__main__":
    main()
