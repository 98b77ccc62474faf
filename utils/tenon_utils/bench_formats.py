"""Times one MobileNetV2 from ONNX, TFLite and TensorFlow files, in alternation.

Fails if an output differs from ONNX Runtime's, or if a file takes over 10% longer than
the ONNX one. The control is a second session of the ONNX file: it shows the noise.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tenon_utils import mobilenet, models, runtime
from tenon_utils.bench import timing
from tenon_utils.bench.report import describe_cpu

LIMIT = 1.1


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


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
        times = [c.best() for c in timing.race(entries, 0, args.rounds).values()]
        errors = [
            models.relative_error(s.outputs(), expected) for s in sessions.values()
        ]

    print(f"{describe_cpu()}, threads: {args.threads}, best of {args.rounds} rounds")
    print(f"{'file':<24}{'ms':>8}{'over ONNX':>11}{'error':>9}")
    for name, time, error in zip(sessions, times, errors, strict=True):
        print(f"{name:<24}{time * 1e3:>8.3f}{time / times[0]:>11.3f}{error:>9.1e}")
    if max(errors) > models.TOLERANCE:
        sys.exit(f"error: outputs differ by over {models.TOLERANCE:g} of the largest")
    if max(times) > LIMIT * times[0]:
        sys.exit(f"error: a file takes over {LIMIT} times as long as the ONNX one")


if __name__ == "__main__":
    main()
