"""Small modules, each through both exporters of torch.onnx.export."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from tenon_utils.exporters.families.pytorch import detectors, idioms, sequences, vision
from tenon_utils.exporters.families.pytorch.cases import CASES, Case
from tenon_utils.exporters.model import Exported, Exporter, run_onnx

# Importing them fills CASES.
__all__ = ["MODELS", "detectors", "idioms", "sequences", "vision"]


def export(case: Case, exporter: str, folder: Path) -> Exported:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    runs = case.draw_runs()
    module = case.build(runs[0])
    names = [f"input{index}" for index in range(len(case.inputs))]
    axes = [x.get_dynamic_axes() for x in case.inputs]
    options: dict[str, Any] = {"dynamic_shapes": axes}
    if exporter != "dynamo":
        options = {"dynamo": False, "dynamic_axes": dict(zip(names, axes, strict=True))}
        module = torch.jit.script(module) if exporter == "script" else module
    path = folder / "model.onnx"
    torch.onnx.export(module, runs[0], path, input_names=names, **options)
    feeds = [{n: x.numpy() for n, x in zip(names, run, strict=True)} for run in runs]
    return run_onnx(path, feeds)


MODELS: dict[str, Exporter] = {
    f"{exporter}/{name}": partial(export, case, exporter)
    for name, case in CASES.items()
    for exporter in case.exporters
}
