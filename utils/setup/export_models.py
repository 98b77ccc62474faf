"""Downloads MiniLM, and exports ResNet-18 and ResNet-50 to ONNX."""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path


def download(repository: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), path)


def export(name: str, path: Path) -> None:
    import timm
    import torch

    torch.onnx.export(
        timm.create_model(f"hf-hub:timm/{name}", pretrained=True).eval(),
        (torch.zeros(1, 3, 224, 224),),
        path,
        input_names=["input"],
        output_names=["logits"],
        opset_version=17,
        # The other exporter needs onnxscript, and puts the weights in a second file.
        dynamo=False,
    )


MODELS: dict[str, Callable[[Path], None]] = {
    "minilm.onnx": partial(download, "Xenova/all-MiniLM-L6-v2"),
    "resnet18.onnx": partial(export, "resnet18.a1_in1k"),
    "resnet50.onnx": partial(export, "resnet50.a1_in1k"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/fetch-models", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: Tenon's cache")
    parser.add_argument("--default-folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    folder: Path = args.folder or args.default_folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, write in MODELS.items():
        if not (folder / name).exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                write(Path(scratch, name))
                Path(scratch, name).rename(folder / name)
        print(folder / name, flush=True)


if __name__ == "__main__":
    main()
