"""Times one MobileNetV2 from ONNX, TFLite and TensorFlow files, and the TFLite
ones in LiteRT too, in alternation.

Fails if an output differs from ONNX Runtime's, or if a file takes over 10% longer than
the ONNX one. The control is a second session of the ONNX file: it shows the noise.
"""

import argparse
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, closing
from importlib import metadata
from pathlib import Path

from tenon_utils import mobilenet, models, runtime
from tenon_utils.bench import timing
from tenon_utils.bench.report import describe_cpu
from tenon_utils.models import Array

LIMIT = 1.1


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def open_litert(
    path: Path, threads: int, inputs: Mapping[str, Array]
) -> timing.Contender:
    """With its default delegate, XNNPACK."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], inputs[port["name"]])
    ports = interpreter.get_output_details()
    return timing.Contender(
        interpreter.invoke, lambda: [interpreter.get_tensor(p["index"]) for p in ports]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/bench-formats", description=__doc__)
    parser.add_argument("--threads", type=positive, default=1, help="default: 1")
    parser.add_argument("--rounds", type=positive, default=30, help="default: 30")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        files = mobilenet.write_all(mobilenet.Network(), Path(scratch))
        for path in files:
            models.tenon("compile", path, "-o", f"{path}.tenon")
        first = next(iter(files))
        expected = models.open_reference(first).run(None, files[first])
        sessions = {}
        for name, path in ({p.name: p for p in files} | {"control": first}).items():
            session = runtime.Session(Path(f"{path}.tenon"), args.threads, files[path])
            sessions[name] = stack.enter_context(closing(session))
        entries = {n: [timing.Contender(s.run, s.outputs)] for n, s in sessions.items()}
        entries |= {
            f"{path.name} in LiteRT": [open_litert(path, args.threads, inputs)]
            for path, inputs in files.items()
            if path.suffix == ".tflite"
        }
        timed = timing.race(entries, 0, args.rounds)
        times = [contender.best() for contender in timed.values()]
        errors = [models.relative_error(c.outputs(), expected) for c in timed.values()]

    print(
        f"{describe_cpu()}, LiteRT {metadata.version('ai-edge-litert')}, "
        f"threads: {args.threads}, best of {args.rounds} rounds"
    )
    print(f"{'file':<36}{'ms':>8}{'over ONNX':>11}{'error':>9}")
    for name, time, error in zip(timed, times, errors, strict=True):
        print(f"{name:<36}{time * 1e3:>8.3f}{time / times[0]:>11.3f}{error:>9.1e}")
    if max(errors) > models.TOLERANCE:
        sys.exit(f"error: outputs differ by over {models.TOLERANCE:g} of the largest")
    if max(times[: len(sessions)]) > LIMIT * times[0]:
        sys.exit(f"error: a file takes over {LIMIT} times as long as the ONNX one")


if __name__ == "__main__":
    main()
