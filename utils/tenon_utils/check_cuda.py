"""Runs real models on an NVIDIA GPU, checks them against ONNX Runtime, and reports
their times beside those of cuBLAS and cuDNN on the same shapes.
"""

import argparse
import gzip
import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tenon_utils import BUILD, ROOT, models, ptx
from tenon_utils.models import Array

# None of the real models has float16, which is what runs on tensor cores.
HALVES = "float16"
HALVES_MODEL = """
<ir_version: 10, opset_import: ["" : 21]>
halves (float16[512, 1024] a, float16[1024, 512] b) => (float[512, 512] y) {
  left = Cast <to = 1> (a)
  right = Cast <to = 1> (b)
  y = MatMul (left, right)
}"""
NAMES = ["resnet18", "mobilenetv2", "minilm", HALVES]
FLAGS = ["--target", "cuda", "--no-fallback"]
BATCH, LENGTH = 1, 128


def load(name: str) -> onnx.ModelProto:
    if name == HALVES:
        return onnx.parser.parse_model(HALVES_MODEL)
    return onnx.load(models.find(name))


def assemble(names: list[str], scratch: Path) -> bool:
    source, code, spills = scratch / "model.onnx", scratch / "model.ptx", False
    for name in names:
        onnx.save(load(name), source)
        models.tenon("compile", source, *FLAGS, "--emit", "asm", "-o", code)
        for gpu in ptx.GPUS:
            kernels = ptx.assemble(code, gpu)
            spilling = [kernel.name for kernel in kernels if kernel.spilled_bytes]
            print(
                f"{Path(name).stem:<13}{gpu}: {len(kernels)} kernels, at most",
                f"{max(kernel.registers for kernel in kernels)} registers, spills in",
                ", ".join(spilling) or "none",
                flush=True,
            )
            spills |= bool(spilling)
    return not spills


def make_compressible(model: onnx.ModelProto, inputs: Mapping[str, Array]) -> None:
    """Keeps 4 bits of each weight's fraction, and only the embeddings that are used."""
    lookups = {
        n.input[0]: n.input[1] for n in model.graph.node if n.op_type == "Gather"
    }
    for tensor in model.graph.initializer:
        weights = numpy_helper.to_array(tensor)
        if weights.dtype != np.float32 or weights.ndim < 2:
            continue
        bits = (weights.view(np.uint32) + (1 << 18)) >> 19 << 19
        if (indices := inputs.get(lookups.get(tensor.name, ""))) is not None:
            bits[~np.isin(np.arange(len(bits)), indices)] = 0
        tensor.CopyFrom(numpy_helper.from_array(bits.view(np.float32), tensor.name))


def list_layers(
    model: onnx.ModelProto, inputs: Mapping[str, Array], file: Path, bits: int
) -> Iterator[list[str | int]]:
    """The lines for TimeLibraries.cu. Adds outputs to `model`, to learn their shapes."""
    nodes = [n for n in model.graph.node if n.op_type in ("Conv", "Gemm", "MatMul")]
    names = sorted({name for n in nodes for name in (*n.input[:2], n.output[0])})
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(model, file)
    values = models.open_reference(file).run(names, inputs)
    shapes = {name: value.shape for name, value in zip(names, values, strict=True)}
    for node in nodes:
        left, right, result = (shapes[x] for x in (*node.input[:2], node.output[0]))
        if node.op_type == "Conv":
            lists = {attribute.name: attribute.ints for attribute in node.attribute}
            steps = *lists.get("pads", [0, 0])[:2], *lists.get("strides", [1, 1])
            yield ["conv", *left, right[0], *right[2:], *steps, left[1] // right[1]]
        else:
            batch = math.prod(right[:-2])
            depth = math.prod(right[-2:]) // result[-1]
            yield [
                "gemm",
                batch,
                math.prod(result[:-1]) // batch,
                result[-1],
                depth,
                bits,
            ]


def prepare_model(name: str, folder: Path, scratch: Path) -> None:
    source, compiled = scratch / "model.onnx", scratch / "model.tenon"
    model = load(name)
    onnx.save(model, source)
    inputs = models.make_inputs(models.open_reference(source), BATCH, LENGTH)
    make_compressible(model, inputs)
    onnx.save(model, source)
    models.tenon("compile", source, *FLAGS, "-o", compiled)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.tenon.gz").write_bytes(gzip.compress(compiled.read_bytes(), 1))
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    models.open_reference(source).run(None, inputs)[0].tofile(folder / "expected.bin")
    layers = list_layers(model, inputs, source, 16 if name == HALVES else 32)
    lines = (" ".join(map(str, layer)) + "\n" for layer in layers)
    (folder / "layers.txt").write_text("".join(lines))


def prepare(names: list[str], folder: Path, scratch: Path) -> None:
    for name in names:
        prepare_model(name, folder / "models" / Path(name).stem, scratch)
    runner = [BUILD / "bin/tenon-run", "-o", folder / "tenon-run"]
    subprocess.run(["llvm-strip", *map(str, runner)], check=True)
    shutil.copy(ROOT / "utils/cuda/run", folder)
    source, program = ROOT / "utils/cuda/TimeLibraries.cu", folder / "time-libraries"
    # The toolchain's compilers come first on PATH, and nvcc does not know them.
    flags = ["-ccbin", "/usr/bin/g++", "-O1", "-lcublas", "-lcudnn", "-o", str(program)]
    if not shutil.which("nvcc") or subprocess.call(["nvcc", source, *flags]):
        print("warning: timing cuBLAS and cuDNN needs them and nvcc", file=sys.stderr)
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    print(f"Prepared {folder}, {size / 2**20:.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/check-cuda", description=__doc__)
    parser.add_argument("models", nargs="*", default=NAMES, help=models.MODEL_HELP)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--assemble", action="store_true", help="only run ptxas, which needs no GPU"
    )
    mode.add_argument(
        "--prepare",
        type=Path,
        metavar="FOLDER",
        help="only fill a folder, for FOLDER/run on another machine",
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if args.assemble:
            sys.exit(0 if assemble(args.models, scratch) else 1)
        folder = args.prepare or scratch / "check"
        prepare(args.models, folder, scratch)
        if not args.prepare:
            sys.exit(subprocess.call([folder / "run"]))


if __name__ == "__main__":
    main()
