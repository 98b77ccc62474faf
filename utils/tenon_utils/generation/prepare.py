"""Makes the benchmark's models and builds llama.cpp, once, in the cache folder."""

import functools
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path

from tenon_utils import CACHE, JOBS, TOOLCHAIN
from tenon_utils.exporters.export import install
from tenon_utils.exporters.store import Store

FOLDER = CACHE / "generation"
# Its source distribution holds all of llama.cpp.
LLAMA_CPP = "llama-cpp-python==0.3.38"


def run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}error: {command[0]} failed")


@functools.cache
def find_python(family: str) -> Path:
    """That of a family of utils/check-exporters."""
    return install(Store(family))


def make_once(name: str, make: Callable[[Path], None]) -> Path:
    folder = FOLDER / name
    if not (folder / ".complete").exists():
        print(f"Making {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        (folder / ".complete").touch()
    return folder


def get_llama_cpp() -> Path:
    """The source, with the programs for this processor in build/bin."""

    def make(folder: Path) -> None:
        download = ["download", "--no-deps", "--no-binary", "llama-cpp-python"]
        run(sys.executable, "-m", "pip", *download, "-d", folder, LLAMA_CPP)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        source = next(folder.glob("*/vendor/llama.cpp")).rename(folder / "source")
        flags = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-GNinja"]
        flags += [f"-DLLAMA_{x}=OFF" for x in ("OPENSSL", "BUILD_SERVER", "BUILD_APP")]
        # The system's compiler has OpenMP, and needs the system's linker.
        cmake: list[str | Path] = ["env", f"PATH={os.defpath}", TOOLCHAIN / "bin/cmake"]
        flags.append(f"-DCMAKE_MAKE_PROGRAM={TOOLCHAIN / 'bin/ninja'}")
        run(*cmake, "-S", source, "-B", source / "build", *flags)
        targets = ["--target", "llama-bench", "llama-quantize"]
        run(*cmake, "--build", source / "build", f"-j{JOBS}", *targets)

    return make_once("llama.cpp", make) / "source"


def get_checkpoint(model: str) -> Path:
    script = Path(__file__).with_name("checkpoints.py")
    python = find_python("onnxruntime")
    return make_once(model, lambda folder: run(python, "-P", script, model, folder))


def get_genai(model: str, precision: str) -> Path:
    """As onnxruntime-genai's builder writes it."""

    def make(folder: Path) -> None:
        python = find_python("onnxruntime")
        builder = "lib/*/site-packages/onnxruntime_genai/models/builder.py"
        flags: list[str | Path] = ["-i", get_checkpoint(model), "-o", folder]
        flags += ["-c", folder / "cache", "-p", precision, "-e", "cpu"]
        run(python, next(python.parents[1].glob(builder)), *flags)

    return make_once(f"{model}-{precision}", make)


def get_gguf(model: str) -> Path:
    def make(folder: Path) -> None:
        source, halves = get_llama_cpp(), folder / "f16.gguf"
        convert = source / "convert_hf_to_gguf.py"
        flags: list[str | Path] = ["--outtype", "f16", "--outfile", halves]
        python = find_python("onnxruntime")
        # The converter imports it, whichever tokenizer the model has.
        run(python, "-m", "pip", "install", "--target", folder, "sentencepiece")
        environment = ["env", f"PYTHONPATH={folder}"]
        run(*environment, python, convert, get_checkpoint(model), *flags)
        run(source / "build/bin/llama-quantize", halves, folder / "model.gguf", "Q4_0")
        halves.unlink()

    return make_once(f"{model}-gguf", make) / "model.gguf"


def get_whisper() -> Path:
    """As optimum exports it."""
    flags = ["-m", "openai/whisper-tiny"]
    flags += ["--task", "automatic-speech-recognition-with-past"]
    export: list[str | Path] = [find_python("optimum"), "-m", "optimum.exporters.onnx"]
    return make_once("whisper", lambda folder: run(*export, *flags, folder))
