"""Small language models with seeded weights, through onnxruntime-genai's builder."""

import runpy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import onnxruntime_genai
import tokenizers
import torch
import transformers

from tenon_utils.exporters.families.onnxruntime import tools
from tenon_utils.exporters.families.onnxruntime.networks import (
    WORDS,
    Source,
    configure,
    perturb,
)
from tenon_utils.exporters.model import Exported, Exporter, Values, run_onnx

HEAD_SIZE, PROMPT, STEPS, WINDOW = 32, 7, 2, 4
SCRIPTS = Path(onnxruntime_genai.__file__).parent / "models"


def save_checkpoint(folder: Path, module: Any) -> None:
    words = tokenizers.models.WordLevel({str(i): i for i in range(WORDS)}, "0")
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), eos_token="1"
    ).save_pretrained(folder)
    perturb(module).save_pretrained(folder)


def build(folder: Path, precision: str) -> None:
    arguments = ["-i", folder / "checkpoint", "-o", folder, "-c", folder / "cache"]
    argv = ["builder", *map(str, arguments), "-p", precision, "-e", "cpu"]
    with (
        mock.patch.object(sys, "argv", argv),
        mock.patch.object(sys, "path", [str(SCRIPTS), *sys.path]),
    ):
        runpy.run_path(str(SCRIPTS / "builder.py"), run_name="__main__")


def decode(path: Path) -> list[Values]:
    """The inputs of a prompt and of the steps after it, with ONNX Runtime's caches."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs = {value.name: value.shape for value in session.get_inputs()}
    outputs = [value.name for value in session.get_outputs()]
    # Any other name is that of a sliding window's cache, whose length is fixed.
    sizes = {"batch_size": 1, "past_sequence_length": 0, "kv_cache_dim": HEAD_SIZE}
    caches = {
        name: np.zeros(
            [sizes.get(e, WINDOW) if isinstance(e, str) else e for e in shape],
            np.float32,
        )
        for name, shape in inputs.items()
        if name.startswith("past")
    }
    random = np.random.default_rng(0)
    feeds: list[Values] = []
    total = 0
    for count in [PROMPT] + [1] * STEPS:
        total += count
        feed = caches | {
            "input_ids": random.integers(WORDS, size=(1, count)),
            "attention_mask": np.ones((1, total), np.int64),
        }
        if "position_ids" in inputs:
            shape = *(3,) * (len(inputs["position_ids"]) - 2), 1, count
            feed["position_ids"] = np.arange(total - count, total) + np.zeros(
                shape, int
            )
        if "inputs_embeds" in inputs:
            del feed["input_ids"]
            shape = 1, count, inputs["inputs_embeds"][2]
            feed["inputs_embeds"] = random.standard_normal(shape, np.float32)
        feeds.append(feed)
        results = dict(zip(outputs, session.run(outputs, feed), strict=True))
        presents = {name.partition(".")[2]: value for name, value in results.items()}
        caches = {name: presents[name.partition(".")[2]] for name in caches}
    return feeds


def run_in_float32(path: Path, feeds: Sequence[Values]) -> Exported:
    """Runs a copy without `accuracy_level`, which lets ONNX Runtime round activations to int8."""
    model, copy = onnx.load(path), path.with_name("reference.onnx")
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    onnx.save(model, copy)
    return Exported(path, run_onnx(copy, feeds).runs)


def decoder(folder: Path, kind: str, precision: str = "int4", **sizes: Any) -> Exported:
    torch.manual_seed(0)
    common = {
        "hidden_size": 128,
        "head_dim": HEAD_SIZE,
        "num_key_value_heads": 2,
        "max_position_embeddings": 64,
        "initializer_range": 0.05,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 1,
    }
    config = configure(kind, **common | sizes)
    if kind.endswith("_text") and kind.startswith("qwen"):
        vision = {"depth": 1, "hidden_size": 32, "num_heads": 2, "out_hidden_size": 128}
        config = transformers.AutoConfig.for_model(
            kind.removesuffix("_text"),
            text_config=config.to_dict(),
            vision_config=vision,
        )
        module = transformers.AutoModelForImageTextToText.from_config(config)
    else:
        module = transformers.AutoModelForCausalLM.from_config(config)
    save_checkpoint(folder / "checkpoint", module)
    build(folder, precision)
    path = folder / "model.onnx"
    return run_in_float32(path, decode(path))


def whisper(folder: Path) -> list[Exported]:
    torch.manual_seed(0)
    config = configure(
        "whisper",
        decoder_layers=2,
        decoder_attention_heads=4,
        encoder_ffn_dim=128,
        decoder_ffn_dim=128,
        pad_token_id=0,
    )
    module = transformers.WhisperForConditionalGeneration(config)
    save_checkpoint(folder / "checkpoint", module)
    transformers.WhisperFeatureExtractor().save_pretrained(folder / "checkpoint")
    build(folder, "fp32")
    random = np.random.default_rng(0)
    clips = [random.standard_normal((n, 80, 3000), np.float32) for n in (1, 2)]
    encoder = run_onnx(folder / "encoder.onnx", [{"audio_features": x} for x in clips])
    feeds = []
    for run, tokens, past in zip(encoder.runs, (4, 1), (0, 5), strict=True):
        cross = {
            name.replace("present", "past"): value
            for name, value in run.outputs.items()
            if name.startswith("present")
        }
        batch = len(run.inputs["audio_features"])
        own = {
            name.replace("cross", "self"): random.standard_normal(
                (batch, 4, past, 16), np.float32
            )
            for name in cross
        }
        ids = random.integers(WORDS, size=(batch, tokens), dtype=np.int32)
        feeds.append({"input_ids": ids} | cross | own)
    return [encoder, run_onnx(folder / "decoder.onnx", feeds)]


def saved_again(folder: Path, export: Callable[[Path], Exported]) -> Exported:
    """A session writes out each attribute's default."""
    model, path = export(folder), folder / "saved.onnx"
    feeds = [run.inputs for run in model.runs]
    tools.default(Source(model.path, feeds), path)
    return run_in_float32(path, feeds)


experts = {"num_experts_per_tok": 2, "moe_intermediate_size": 64}
sections = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 6, 6]}
hybrid = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "partial_rotary_factor": 1.0,
    "rope_parameters": sections | {"mrope_interleaved": True},
}
long_rope = {
    "type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.0] * 16,
    "long_factor": [2.0] * 16,
}
qwen_experts = partial(
    decoder, kind="qwen3_5_moe_text", num_experts=4, **hybrid, **experts
)

MODELS: dict[str, Exporter] = {
    "builder/llama": partial(decoder, kind="llama", tie_word_embeddings=True),
    "builder/llama-fp32": partial(decoder, kind="llama", precision="fp32"),
    "builder/qwen3": partial(decoder, kind="qwen3"),
    "builder/gemma2": partial(decoder, kind="gemma2", sliding_window=WINDOW),
    "builder/phi": partial(decoder, kind="phi"),
    "builder/phi3": partial(
        decoder,
        kind="phi3",
        original_max_position_embeddings=8,
        rope_parameters=long_rope,
    ),
    "builder/lfm2": partial(
        decoder, kind="lfm2", layer_types=["conv", "full_attention"]
    ),
    "builder/lfm2-moe": partial(
        decoder,
        kind="lfm2_moe",
        layer_types=["conv", "full_attention"],
        num_dense_layers=1,
        num_experts=4,
        **experts,
    ),
    "builder/gpt-oss-fp32": partial(
        decoder,
        kind="gpt_oss",
        precision="fp32",
        num_local_experts=4,
        sliding_window=WINDOW,
        **experts,
    ),
    "builder/qwen2.5-vl": partial(
        decoder, kind="qwen2_5_vl_text", rope_parameters=sections
    ),
    "builder/qwen3.5": partial(decoder, kind="qwen3_5_text", **hybrid),
    "builder/qwen3.5-moe": qwen_experts,
    "builder/qwen3.5-moe-saved": partial(saved_again, export=qwen_experts),
    "builder/whisper": whisper,
}
