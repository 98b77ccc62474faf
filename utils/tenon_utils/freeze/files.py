"""Writes small .tenon files, each with its inputs, its results and its report.

The results are ONNX Runtime's, with its optimisations off, or else NumPy's.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tenon_utils.freeze import FROZEN, INCLUDE, build_plugin, capture
from tenon_utils.models import Array, find_program

# The source in test/Frozen/models, and the flags. Each runs on any x86-64 machine.
FILES = {
    "tuned": ("layers", "--target=x86-64,x86-64-v3"),
    "dynamic": ("dynamic", "--target=x86-64,portable"),
    "flow": ("flow", "--target=x86-64,portable"),
    "plain": ("math", "--target=x86-64,portable -O0"),
    "custom": ("custom", "--target=x86-64,portable --plugin=plugin.so"),
    "state": ("state", "--target=x86-64,portable --state=auto"),
    "portable": ("layers", "--target=portable"),
    "opencl": ("dynamic", "--target=opencl+x86-64"),
    "cuda": ("layers", "--target=cuda+x86-64"),
}


# The first values of the states of that model, which come after its other ports.
STATES = {"past": np.zeros((2, 0, 3), np.float32), "h": np.zeros((2, 1, 3), np.float32)}


def draw_inputs(model: onnx.ModelProto) -> dict[str, Array]:
    """An input whose name starts with "w" becomes a weight of the model."""
    random, inputs = np.random.default_rng(0), {}
    for info in list(model.graph.input):
        tensor = info.type.tensor_type
        shape = [axis.dim_value or 5 for axis in tensor.shape.dim]
        value: Array = random.normal(size=shape).astype(np.float32)
        if tensor.elem_type == onnx.TensorProto.INT64:
            value = random.integers(-5, 5, shape)
        if info.name.startswith("w"):
            weight = onnx.numpy_helper.from_array(value / 4, info.name)
            model.graph.initializer.append(weight)
            model.graph.input.remove(info)
        elif info.name not in STATES:
            inputs[info.name] = value
    return inputs


def compute_outputs(model: onnx.ModelProto, inputs: dict[str, Array]) -> list[Array]:
    if model.graph.name == "custom":
        return [-1.5 * 2 * inputs["x"]]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    if model.graph.name == "state":
        return list(session.run(["y"], inputs | STATES))
    return [
        y.astype(str) if y.dtype == object else y for y in session.run(None, inputs)
    ]


def write_files(folder: Path) -> None:
    tenon = find_program("tenon")
    notes = [f"Written by utils/freeze with {capture(tenon, '--version').strip()}:"]
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        build_plugin(INCLUDE, scratch)
        for name, (source, flags) in FILES.items():
            text = (FROZEN / f"models/{source}.onnxtxt").read_text()
            model = onnx.parser.parse_model(text)
            inputs = draw_inputs(model)
            onnx.save(model, scratch / f"{source}.onnx")
            command = f"compile {source}.onnx {flags} -o {name}.tenon"
            capture(tenon, *command.split(), folder=scratch)
            notes.append(f"tenon {command}")
            file = Path(shutil.copy(scratch / f"{name}.tenon", folder))
            names = [info.name for info in model.graph.output]
            outputs = dict(zip(names, compute_outputs(model, inputs), strict=False))
            np.savez(file.with_suffix(".npz"), allow_pickle=False, **inputs, **outputs)
            report = capture(tenon, "inspect", file.name, "--json", folder=folder)
            file.with_suffix(".json").write_text(report)
    (folder / "commands.txt").write_text("\n".join(notes) + "\n")


def check_schema(schema: Path) -> str:
    """Says what in `schema` would misread a stored file, if anything."""
    command = ["flatc", "--conform", str(FROZEN / "Model.fbs"), str(schema)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else ""
