"""Hugging Face architectures with tiny random configurations, through optimum."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from optimum.exporters.onnx import main_export

from tenon_utils.exporters.families.optimum.feeds import VOCABULARY, make_feeds
from tenon_utils.exporters.model import Exported, Exporter, run_onnx

LAYERS = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 32,
}
TOKENS = {
    "vocab_size": VOCABULARY,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
TEXT = LAYERS | TOKENS | {"max_position_embeddings": 64}
DECODER = TEXT | {"num_key_value_heads": 2}
PATCHES = LAYERS | {"image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
ENCODER_DECODER = {
    "d_model": 16,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
}
SEQ2SEQ = ENCODER_DECODER | TOKENS | {"decoder_start_token_id": 1}
SQUARE = {"height": (32, 32, 32), "width": (32, 32, 32)}

GENERATION = "text-generation-with-past"
TRANSLATION = "text2text-generation-with-past"


def export(
    class_name: str,
    task: str,
    config: Mapping[str, Any],
    sizes: Mapping[str, Sequence[int]],
    folder: Path,
) -> list[Exported]:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    architecture = getattr(transformers, class_name)
    model = architecture(architecture.config_class(**config))
    with torch.no_grad():
        # Fresh weights are so small that attention is uniform, and biases are 0.
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder / "source")
    main_export(str(folder / "source"), folder, task, do_validation=False)
    return [run_onnx(p, make_feeds(p, sizes)) for p in sorted(folder.glob("*.onnx"))]


def describe(
    class_name: str, task: str, config: Mapping[str, Any], **sizes: Sequence[int]
) -> Exporter:
    return partial(export, class_name, task, config, sizes)


MODELS: dict[str, Exporter] = {
    "bert": describe("BertForSequenceClassification", "text-classification", TEXT),
    "roberta": describe("RobertaForQuestionAnswering", "question-answering", TEXT),
    "mpnet": describe("MPNetModel", "feature-extraction", TEXT),
    "deberta_v2": describe(
        "DebertaV2ForTokenClassification",
        "token-classification",
        TEXT
        | {
            "relative_attention": True,
            "position_buckets": 8,
            "pos_att_type": ["p2c", "c2p"],
        },
    ),
    "modernbert": describe(
        "ModernBertForMaskedLM", "fill-mask", TEXT | {"local_attention": 8}
    ),
    "gpt2": describe("GPT2LMHeadModel", GENERATION, TEXT),
    "llama": describe("LlamaForCausalLM", GENERATION, DECODER),
    "qwen3": describe("Qwen3ForCausalLM", GENERATION, DECODER | {"head_dim": 8}),
    "gemma2": describe("Gemma2ForCausalLM", GENERATION, DECODER | {"head_dim": 8}),
    "phi3": describe("Phi3ForCausalLM", GENERATION, DECODER),
    "bloom": describe("BloomForCausalLM", GENERATION, TEXT),
    "t5": describe(
        "T5ForConditionalGeneration",
        TRANSLATION,
        TOKENS
        | {
            "d_model": 16,
            "d_kv": 8,
            "d_ff": 32,
            "num_layers": 2,
            "num_heads": 2,
            "decoder_start_token_id": 0,
        },
    ),
    "bart": describe("BartForConditionalGeneration", TRANSLATION, SEQ2SEQ),
    "whisper": describe(
        "WhisperForConditionalGeneration",
        "automatic-speech-recognition-with-past",
        SEQ2SEQ | {"begin_suppress_tokens": None},
        encoder_sequence_length=(1500, 1500, 1500),
    ),
    "wav2vec2": describe(
        "Wav2Vec2ForCTC",
        "automatic-speech-recognition",
        TEXT
        | {
            "conv_dim": [8] * 7,
            "num_conv_pos_embeddings": 8,
            "num_conv_pos_embedding_groups": 2,
        },
        sequence_length=(4000, 1601, 8000),
    ),
    "vit": describe(
        "ViTForImageClassification", "image-classification", PATCHES, **SQUARE
    ),
    "convnext_v2": describe(
        "ConvNextV2Model", "feature-extraction", STAGES | {"num_stages": 2}
    ),
    "clip": describe(
        "CLIPModel",
        "zero-shot-image-classification",
        {"text_config": TEXT, "vision_config": PATCHES, "projection_dim": 8},
        **SQUARE,
    ),
    "swin": describe(
        "SwinForImageClassification",
        "image-classification",
        {
            "embed_dim": 8,
            "depths": [2, 2],
            "num_heads": [1, 2],
            "window_size": 4,
            "image_size": 64,
        },
        height=(64, 96, 128),
        width=(64, 128, 96),
    ),
    "segformer": describe(
        "SegformerForSemanticSegmentation",
        "semantic-segmentation",
        STAGES
        | {
            "num_encoder_blocks": 2,
            "num_attention_heads": [1, 2],
            "decoder_hidden_size": 8,
        },
    ),
    "detr": describe(
        "DetrForObjectDetection",
        "object-detection",
        ENCODER_DECODER
        | {
            "num_queries": 5,
            "use_timm_backbone": False,
            "use_pretrained_backbone": False,
            "backbone": None,
            "backbone_config": transformers.ResNetConfig(embedding_size=8, **STAGES),
        },
    ),
}
