"""Usage: checkpoints.py smollm2|seeded-1b FOLDER. Saves a Hugging Face checkpoint."""

import sys

import huggingface_hub
import torch
import transformers

model, folder = sys.argv[1:]
files = ["*.json", "*.txt"] + ["model.safetensors"] * (model == "smollm2")
huggingface_hub.snapshot_download(
    "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files, local_dir=folder
)
if model == "seeded-1b":
    # The layers of Llama 3.2 1B, with SmolLM2's vocabulary: 1.07 billion weights.
    config = transformers.AutoConfig.from_pretrained(
        folder,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        head_dim=64,
        initializer_range=0.02,
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
