"""Builds the wheel, and tries it as a user would. The last line is `N passed, M failed`.

Each trial runs in a mount namespace in which the toolchain and the checkout are empty folders.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from tenon_utils import ROOT, TOOLCHAIN, models

MOST_BYTES = 100_000_000
EXAMPLES = ROOT / "docs/examples"

SMALL_MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
small (float[1, 2, 8, 8] input) => (float[1, 2, 1, 1] logits)
<float[2, 2, 1, 1] weights = {1, -2, 0.5, 3}>
{
  features = Conv(input, weights)
  positive = Relu(features)
  logits = GlobalAveragePool(positive)
}
"""

# ONNX Runtime comes first, with its own protobuf and the system's C++ library.
FROM_PYTHON = """
import numpy as np, onnxruntime, tenon
tenon.compile("model.onnx").save("python.tenon")
(logits,) = tenon.load("python.tenon").run({"input": np.load("input.npy")}).values()
np.save("python.npy", logits)
"""

WITH_PLUGIN = """
import numpy as np, tenon
model = tenon.compile("custom-relu/model.onnxtxt", plugins="./libcustom-relu.so")
np.save("plugin.npy", model.run({"x": np.load("x.npy")})["y"])
"""

TENONFILE = """
genrule(name = "net", srcs = ["model.onnx"], outs = ["net.onnx"], cmd = "cp $< $@")
stage(name = "tidy", after = "after-fusion", passes = ["cse"])
gate(name = "has_conv", stage = ":tidy", check = lambda model: "conv" in model.ops)
model(name = "plain", src = ":net", O0 = True)
model(name = "fast", src = ":net", precision = "int16", extra_stages = [":tidy"], gates = [":has_conv"])
model_test(name = "same", model = ":fast", inputs = {"input": "input.npy"}, expected = ":plain", atol = 0.01)
"""

UNEDITED = """
import importlib.metadata, numpy as np, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
assert session.model.target and session.get_modelmeta().graph_name
assert "tenon" in importlib.metadata.entry_points(group="torch_dynamo_backends").names
np.save("unedited.npy", session.run(None, {"input": np.load("input.npy")})[0])
"""


def require_close(found: Path, expected: models.Array) -> str:
    array = np.load(found)
    if array.shape != expected.shape:
        raise ValueError(f"{found.name} has shape {array.shape}, not {expected.shape}")
    error = np.abs(array - expected).max() / np.abs(expected).max()
    if not error <= models.TOLERANCE:
        raise ValueError(f"{found.name} is off by {error:.1e} of the largest value")
    return f"error {error:.1e}"


class User:
    """A new virtual environment and a folder to work in, outside the checkout."""

    def __init__(self, folder: Path, python: str, model: Path) -> None:
        self.folder, self.python, self.model = folder, python, model
        path = os.environ["PATH"].split(":")
        path = [f"{folder}/venv/bin", *(p for p in path if str(TOOLCHAIN) not in p)]
        own = ("TENON_", "PYTHON", "CCACHE_")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(own)}
        self.variables |= {"PATH": ":".join(path), "TENON_SESSION_CACHE": ""}
        folder.mkdir()

    def run(self, *command: str | Path) -> None:
        subprocess.run(command, cwd=self.folder, env=self.variables, check=True)

    def run_hidden(self, script: str) -> None:
        hide = 'for folder; do mount -t tmpfs none "$folder"; done\n'
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
        self.run(*unshare, "bash", "-ec", hide + script, "-", TOOLCHAIN, ROOT)

    def run_python(self, source: str) -> None:
        (self.folder / "script.py").write_text(source)
        self.run_hidden("python script.py")

    def pip(self, *packages: str | Path) -> None:
        quiet = ["-q", "--no-compile", "--disable-pip-version-check"]
        self.run("venv/bin/python", "-m", "pip", "install", *quiet, *packages)

    def install(self, requirement: str | Path) -> str:
        self.run(self.python, "-m", "venv", "venv")
        self.pip(requirement, "onnxruntime")
        return str(requirement)

    def try_model(self) -> str:
        reference = models.open_reference(self.model)
        inputs = models.make_inputs(reference, 1, 1)
        (expected,) = reference.run(None, inputs)
        shutil.copy(self.model, self.folder / "model.onnx")
        np.save(self.folder / "input.npy", inputs["input"])
        self.run_hidden("""
            tenon compile model.onnx
            tenon run model.tenon --input input.npy --output-dir tenon
            tenon-run model.tenon --input input.npy --output-dir tenon-run
            tenon-translate model.onnx --outputs input | tenon-opt --tenon-infer-shapes -o ir.mlir
        """)
        self.run_python(FROM_PYTHON)
        files = ["tenon/output_0.npy", "tenon-run/output_0.npy", "python.npy"]
        return ", ".join(require_close(self.folder / file, expected) for file in files)

    def try_build_and_drop_in(self) -> str:
        """Uses the files of `try_model`."""
        (self.folder / "Tenonfile").write_text(TENONFILE)
        (self.folder / "unedited.py").write_text(UNEDITED)
        self.run_hidden("tenon test >&2; python -m tenon.onnxruntime unedited.py")
        expected = np.load(self.folder / "python.npy")
        return require_close(self.folder / "unedited.npy", expected)

    def try_plugins(self) -> str:
        shutil.copytree(EXAMPLES / "custom-relu", self.folder / "custom-relu")
        x = np.linspace(-1, 1, 32, dtype=np.float32).reshape(1, 2, 4, 4)
        np.save(self.folder / "x.npy", x)
        features = np.einsum("oc,nchw->nohw", np.array([[1, -2], [0.5, 3]]), x)
        expected = features * np.where(features >= 0, 2, 3)
        self.run_hidden("""
            g++ -std=c++17 -shared -fPIC -I "$(python -m tenon --include-dir)" \
              custom-relu/*.cpp -o libcustom-relu.so
            tenon run custom-relu/model.onnxtxt --plugin libcustom-relu.so \
              --input x.npy --output-dir plugin
        """)
        self.run_python(WITH_PLUGIN)
        files = ["plugin/output_0.npy", "plugin.npy"]
        return ", ".join(require_close(self.folder / file, expected) for file in files)

    def try_cmake_package(self) -> str:
        self.pip("cmake", "lit", "filecheck")
        self.run_hidden("""
            ln -s filecheck venv/bin/FileCheck
            tenon new plugin ops >/dev/null
            cmake -S ops -B ops/build -DTenon_DIR="$(python -m tenon --cmake-dir)" >/dev/null
            cmake --build ops/build >/dev/null
            ctest --test-dir ops/build --quiet --output-on-failure --no-tests=error
        """)
        return "built and tested"

    def try_embeddings(self) -> str:
        self.pip("transformers")
        script = (EXAMPLES / "embeddings/embed.py").read_text()
        other = script.replace("import tenon as ort", "import onnxruntime as ort")
        if "tenon" in other:
            raise ValueError("the two scripts would differ in more than one line")
        sentences = (
            '"A cat sits on the mat." "Compilers turn graphs into native code." Hi'
        )
        for name, source in {"ours": script, "theirs": other}.items():
            (self.folder / f"{name}.py").write_text(source)
            self.run_hidden(f"python {name}.py {name}.npy {sentences}")
        expected = np.load(self.folder / "theirs.npy")
        return require_close(self.folder / "ours.npy", expected)


def find_wheel() -> Path:
    return max((ROOT / "dist").glob("*.whl"), key=lambda file: file.stat().st_mtime)


def build_wheel(python: str) -> str:
    command: list[str | Path] = [ROOT / "utils/wheel", python]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout)
        done.check_returncode()
    size = find_wheel().stat().st_size
    if size >= MOST_BYTES:
        raise ValueError(f"the wheel has {size} bytes")
    return f"{find_wheel().name}, {size / 1e6:.1f} MB"


def list_trials(
    scratch: Path, python: str, is_small: bool
) -> list[tuple[str, Callable[[], str]]]:
    model = scratch / "small.onnx" if is_small else models.find("resnet18")
    onnx.save(onnx.parser.parse_model(SMALL_MODEL), scratch / "small.onnx")
    user = User(scratch / "wheel", python, model)
    trials: list[tuple[str, Callable[[], str]]] = [
        ("wheel: build", partial(build_wheel, python)),
        ("wheel: install", lambda: user.install(find_wheel())),
        (f"wheel: {model.stem}", user.try_model),
        ("wheel: Tenonfile and drop-in", user.try_build_and_drop_in),
        ("wheel: custom-relu", user.try_plugins),
        ("wheel: CMake package", user.try_cmake_package),
    ]
    if not is_small:
        other = User(scratch / "git", python, model)
        trials += [
            ("wheel: MiniLM embeddings", user.try_embeddings),
            ("git: install", partial(other.install, f"git+{ROOT.as_uri()}")),
            (f"git: {model.stem}", other.try_model),
            ("git: Tenonfile and drop-in", other.try_build_and_drop_in),
            ("git: custom-relu", other.try_plugins),
        ]
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/check-wheel", description=__doc__)
    parser.add_argument("--python", help="not the toolchain's; default: python3")
    parser.add_argument(
        "--small",
        action="store_true",
        help="a generated model for ResNet-18, and neither MiniLM nor the install from git",
    )
    args = parser.parse_args()
    passed = 0
    with tempfile.TemporaryDirectory() as scratch:
        trials = list_trials(Path(scratch), args.python, args.small)
        for name, trial in trials:
            start = time.monotonic()
            try:
                note = trial()
            except (subprocess.CalledProcessError, OSError, ValueError) as error:
                # Each trial rests on those before it.
                print(f"error: {name}: {error}", file=sys.stderr)
                break
            passed += 1
            print(f"{name}: {note} ({time.monotonic() - start:.0f} s)", flush=True)
    print(f"{passed} passed, {len(trials) - passed} failed")
    sys.exit(passed < len(trials))


if __name__ == "__main__":
    main()
