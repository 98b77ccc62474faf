"""Runs each client on ONNX Runtime and on Tenon, and fails if the answers differ."""

import argparse
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision

from tenon_utils import speech
from tenon_utils.bench.report import describe_cpu, milliseconds, ratio, table
from tenon_utils.clients import programs, pytorch
from tenon_utils.generation.prepare import get_whisper


def export_seeded(make: Callable[[], Any], size: int, path: Path) -> None:
    """For a client whose own models are not on Hugging Face."""
    if not path.exists():
        torch.manual_seed(0)
        model, x = make(), torch.randn(2, 3, size, size)
        # Batch norms need statistics, or the signal dies out.
        for _ in range(30):
            model(x)
        torch.onnx.export(model.eval(), (x[:1],), path, dynamo=False)


def prepare() -> None:
    get_whisper()
    programs.SPEECH.parent.mkdir(exist_ok=True)
    segmenter = torchvision.models.segmentation.lraspp_mobilenet_v3_large
    export_seeded(
        partial(segmenter, weights_backbone=None, num_classes=1),
        320,
        programs.SEGMENTER,
    )
    recognizer = partial(torchvision.models.resnet50, num_classes=512)
    export_seeded(recognizer, 112, programs.RECOGNIZER)
    if not programs.SPEECH.exists():
        np.save(programs.SPEECH, speech.speak().astype(np.float32))
    if not (programs.LANGUAGE_MODEL / "model.onnx").exists():
        export = [sys.executable, "-m", "optimum.exporters.onnx"]
        flags = ["-m", "distilbert/distilgpt2", "--task", "text-generation-with-past"]
        subprocess.run([*export, *flags, programs.LANGUAGE_MODEL], check=True)


def run_client(name: str, flags: list[str]) -> tuple[Any, float]:
    with tempfile.NamedTemporaryFile() as file:
        command = [sys.executable, "-P", *flags, programs.__file__, name, file.name]
        subprocess.run(command, check=True)
        answer, seconds = pickle.loads(Path(file.name).read_bytes())
    return answer, seconds


def race(name: str) -> list[str]:
    expected, peer = run_client(name, [])
    found, own = run_client(name, ["-m", "tenon.onnxruntime"])
    if isinstance(expected, np.ndarray):
        pytorch.compare(found, expected)
    elif not expected or found != expected:
        sys.exit(f"error: {name} gives {found} on Tenon, but {expected} without")
    print(f"{name}: {ratio(peer / own)}", file=sys.stderr)
    return [name, milliseconds(own), milliseconds(peer), ratio(peer / own)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/check-clients", description=__doc__)
    parts = [*programs.CLIENTS, "torch_contract", "torch_speed"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--no-inductor", action="store_true")
    options = parser.parse_args()
    print(describe_cpu(), flush=True)
    if clients := [name for name in options.parts if name in programs.CLIENTS]:
        prepare()
        titles = ["Client", "Tenon, ms", "ONNX Runtime, ms", "Speed"]
        print(table(titles, [race(name) for name in clients]), flush=True)
    if "torch_contract" in options.parts:
        pytorch.check_contract()
        pytorch.check_shared_graph()
        pytorch.check_transformer_layers()
    if "torch_speed" in options.parts:
        titles = ["Model", "Batch", "Tenon, ms", "Over eager", "Over Inductor"]
        titles.append("Frozen weights, ms")
        print(table(titles, list(pytorch.race(not options.no_inductor))))


if __name__ == "__main__":
    main()
