"""Times a gated layer whose SwiGLU a plugin lowers to linalg, against built-in ops.

Fails if the kernels or the outputs differ, or if linalg takes over 10% longer. The
control is a second session of the built-in form: it shows the noise.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from tenon_utils import BUILD, models, runtime
from tenon_utils.bench import timing
from tenon_utils.bench.report import describe_cpu
from tenon_utils.bench_formats import LIMIT, positive

PLUGIN = BUILD / "lib" / "libswiglu.so"
FORMS = {
    "built-in": "s = Sigmoid(gate) silu = Mul(gate, s) y = Mul(silu, up)",
    "linalg": "y = com.example.SwiGLU(gate, up)",
}


def write_model(folder: Path, form: str, depth: int, width: int) -> Path:
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
        layer (float[rows, {depth}] x) => (float[rows, {width}] y) {{
          gate = MatMul(x, v)
          up = MatMul(x, w)
          {FORMS[form]}
        }}""")
    random = np.random.default_rng(0)
    for name in "vw":
        weights = random.standard_normal((depth, width), np.float32) / depth**0.5
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    path = folder / f"{form}.onnx"
    onnx.save(model, path)
    return path


def list_kernels(compiled: Path) -> list[tuple[str, str | None]]:
    """The first node and the emitter of each kernel."""
    command = [str(models.find_program("tenon")), "inspect", str(compiled), "--json"]
    kernels = json.loads(subprocess.check_output(command))["kernels"]
    return [(kernel["name"], kernel["emitter"]) for kernel in kernels]


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/bench-linalg", description=__doc__)
    for name, default in {
        "rows": 128,
        "depth": 576,
        "width": 1536,
        "threads": 1,
        "rounds": 30,
    }.items():
        text = f"default: {default}"
        parser.add_argument(f"--{name}", type=positive, default=default, help=text)
    args = parser.parse_args()

    random = np.random.default_rng(1)
    feeds = {"x": random.standard_normal((args.rows, args.depth), np.float32)}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        files = {}
        for form in FORMS:
            source = write_model(Path(scratch), form, args.depth, args.width)
            files[form] = source.with_suffix(".tenon")
            models.tenon("compile", source, "--plugin", PLUGIN, "-o", files[form])
        kernels = [list_kernels(path) for path in files.values()]
        expected = models.open_reference(Path(scratch, "built-in.onnx")).run(
            None, feeds
        )
        sessions = {
            name: stack.enter_context(
                closing(runtime.Session(path, args.threads, feeds))
            )
            for name, path in (files | {"control": files["built-in"]}).items()
        }
        entries = {n: [timing.Contender(s.run, s.outputs)] for n, s in sessions.items()}
        times = [c.best() for c in timing.race(entries, 0, args.rounds).values()]
        error = models.relative_error(sessions["linalg"].outputs(), expected)

    print(f"{describe_cpu()}, threads: {args.threads}, best of {args.rounds} rounds")
    for name, time in zip(sessions, times, strict=True):
        print(f"{name:<12}{time * 1e3:>8.3f} ms{time / times[0]:>8.3f}")
    if kernels[0] != kernels[1]:
        sys.exit(f"error: the kernels differ: {kernels[0]} and {kernels[1]}")
    if error > models.TOLERANCE:
        sys.exit(f"error: outputs differ by over {models.TOLERANCE:g} of the largest")
    if times[1] > LIMIT * times[0]:
        sys.exit(f"error: linalg takes over {LIMIT} times as long as built-in ops")


if __name__ == "__main__":
    main()
