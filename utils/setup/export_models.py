"""Downloads real models from Hugging Face or seeds them, and exports them to ONNX."""

import argparse
import runpy
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def download(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def trace(
    model: Any,
    forward: Callable[..., Any],
    inputs: Mapping[str, Sequence[int | tuple[str, int]]],
    outputs: Sequence[str],
    path: Path,
) -> None:
    """Exports `forward`, which calls `model`.

    A dynamic extent of an input is its name and the size to trace it at.
    """
    import torch

    module = torch.nn.Module()
    module.model, module.forward = model, forward
    examples = tuple(
        torch.ones(
            [extent if isinstance(extent, int) else extent[1] for extent in shape],
            dtype=torch.int64 if name.endswith(("_ids", "_mask")) else torch.float32,
        )
        for name, shape in inputs.items()
    )
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            examples,
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={
                name: {a: e[0] for a, e in enumerate(shape) if isinstance(e, tuple)}
                for name, shape in inputs.items()
            },
            opset_version=17,
            # The other exporter needs onnxscript, and puts the weights in a second file.
            dynamo=False,
        )


def load(kind: str, name: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(
        name, attn_implementation="eager"
    )


BATCH, LENGTH = ("batch", 2), ("length", 5)


def export_resnet(name: str, path: Path) -> None:
    import timm

    model = timm.create_model(f"hf-hub:timm/{name}", pretrained=True)
    trace(model, model.forward, {"input": [1, 3, 224, 224]}, ["logits"], path)


def export_seeded(
    name: str, shape: list[int], path: Path, outputs: Sequence[str] = ("output",)
) -> None:
    # An isolated Python does not look for modules beside its script.
    model = runpy.run_path(str(HERE / "seeded_models.py"))["make"](name, shape)
    trace(model, model.forward, {"input": shape}, outputs, path)


def quantize(name: str, path: Path) -> None:
    source = fetch(name, path.parents[1])
    subprocess.run([HERE / "peers", "quantize", source, path], check=True)


def export_vit(path: Path) -> None:
    model = load("ViTForImageClassification", "google/vit-base-patch16-224")
    inputs = {"pixel_values": (BATCH, 3, 224, 224)}
    trace(model, lambda pixels: model(pixels).logits, inputs, ["logits"], path)


def export_detr(path: Path) -> None:
    model = load("DetrForObjectDetection", "facebook/detr-resnet-50")
    inputs = {"pixel_values": (BATCH, 3, ("height", 96), ("width", 160))}
    trace(model, lambda pixels: model(pixels)[:2], inputs, ["logits", "boxes"], path)


def export_distilbert(path: Path) -> None:
    model = load("DistilBertModel", "distilbert/distilbert-base-uncased")
    inputs = dict.fromkeys(["input_ids", "attention_mask"], (BATCH, LENGTH))
    trace(model, lambda ids, mask: model(ids, mask)[0], inputs, ["hidden"], path)


def export_bert(path: Path) -> None:
    model = load("BertModel", "google-bert/bert-base-uncased")
    names = ["input_ids", "attention_mask", "token_type_ids"]
    inputs = dict.fromkeys(names, (BATCH, LENGTH))
    trace(model, lambda *tensors: model(*tensors)[0], inputs, ["hidden"], path)


def export_gpt2(path: Path) -> None:
    from transformers import DynamicCache

    model = load("GPT2LMHeadModel", "openai-community/gpt2")
    config = model.config

    def forward(ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = DynamicCache(config=config)
        for index, layer in enumerate(cache.layers):
            layer.lazy_initialization(*past[2 * index : 2 * index + 2])
            layer.keys, layer.values = past[2 * index : 2 * index + 2]
        logits = model(
            ids, past_key_values=cache, attention_mask=mask, position_ids=positions
        ).logits
        return logits, *(t for c in cache.layers for t in (c.keys, c.values))

    names = [f"{i}.{kind}" for i in range(config.n_layer) for kind in ("key", "value")]
    cached = (BATCH, config.n_head, ("past", 3), config.n_embd // config.n_head)
    inputs = {
        "input_ids": (BATCH, LENGTH),
        "attention_mask": (BATCH, ("total", 8)),
        "position_ids": (BATCH, LENGTH),
        **{f"past.{name}": cached for name in names},
    }
    trace(model, forward, inputs, ["logits", *(f"present.{n}" for n in names)], path)


def export_whisper_encoder(path: Path) -> None:
    model = load("WhisperModel", "openai/whisper-tiny").encoder
    inputs = {"input_features": (BATCH, 80, 3000)}
    trace(model, lambda features: model(features)[0], inputs, ["hidden"], path)


def export_whisper_decoder(path: Path) -> None:
    model = load("WhisperForConditionalGeneration", "openai/whisper-tiny")

    def forward(ids: Any, audio: Any) -> Any:
        # With no mask, the model looks for packed sequences, which cannot be traced.
        hidden = model.model.decoder(ids, ids >= 0, audio, use_cache=False)[0]
        return model.proj_out(hidden)

    inputs = {"input_ids": (BATCH, LENGTH), "audio": (BATCH, ("frames", 7), 384)}
    trace(model, forward, inputs, ["logits"], path)


def export_forest(path: Path) -> None:
    from skl2onnx import to_onnx
    from sklearn import datasets, ensemble

    samples, targets = datasets.make_regression(4000, 32, noise=10, random_state=0)
    model = ensemble.GradientBoostingRegressor(
        n_estimators=300, max_depth=6, subsample=0.3, max_features=8, random_state=0
    )
    exported = to_onnx(model.fit(samples, targets), samples[:1].astype("float32"))
    path.write_bytes(exported.SerializeToString())


MINILM = "Xenova/all-MiniLM-L6-v2"
MODELS: dict[str, Callable[[Path], None]] = {
    "minilm": partial(download, MINILM, "onnx/model.onnx"),
    "resnet18": partial(export_resnet, "resnet18.a1_in1k"),
    "resnet50": partial(export_resnet, "resnet50.a1_in1k"),
    "minilm-int8": partial(download, MINILM, "onnx/model_quantized.onnx"),
    "piper": partial(
        download,
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    ),
    "distilbert": export_distilbert,
    "gpt2": export_gpt2,
    "whisper-encoder": export_whisper_encoder,
    "whisper-decoder": export_whisper_decoder,
    "vit": export_vit,
    "detr": export_detr,
    "bert": export_bert,
    "mobilenetv2": partial(export_seeded, "mobilenetv2_100", [1, 3, 224, 224]),
    "efficientnet-b0": partial(export_seeded, "efficientnet_b0", [1, 3, 224, 224]),
    "yolo": partial(export_seeded, "yolo", [1, 3, 640, 640]),
    "ssdlite": partial(
        export_seeded,
        "ssdlite",
        [1, 3, 320, 320],
        outputs=["boxes", "scores", "labels"],
    ),
    "deeplab": partial(export_seeded, "deeplab", [1, 3, 384, 384]),
    "swin": partial(export_seeded, "swin_tiny_patch4_window7_224", [1, 3, 224, 224]),
    "forest": export_forest,
    "lstm": partial(export_seeded, "lstm", [1, 128, 256]),
    "perceptron": partial(export_seeded, "perceptron", [1, 32]),
    "resnet50-int8": partial(quantize, "resnet50"),
    "mobilenetv2-int8": partial(quantize, "mobilenetv2"),
}


def fetch(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            MODELS[name](Path(scratch, path.name))
            Path(scratch, path.name).rename(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/fetch-models", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: Tenon's cache")
    parser.add_argument(
        "--model", action="append", choices=MODELS, help="may repeat; default: all"
    )
    parser.add_argument("--default-folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    folder: Path = args.folder or args.default_folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in args.model or MODELS:
        print(fetch(name, folder), flush=True)


if __name__ == "__main__":
    main()
