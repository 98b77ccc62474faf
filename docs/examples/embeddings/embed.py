"""Saves MiniLM's embeddings of sentences: embed.py OUT.npy SENTENCE..."""

import sys

import numpy as np
import tenon as ort
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
options = ort.SessionOptions()
options.intra_op_num_threads = 2
session = ort.InferenceSession(
    hf_hub_download(REPOSITORY, "onnx/model.onnx"),
    options,
    providers=["CPUExecutionProvider"],
)

feed = dict(tokenizer(sys.argv[2:], padding=True, return_tensors="np"))
(tokens,) = session.run([session.get_outputs()[0].name], feed)

# The mean over each sentence's own tokens, scaled to length 1.
sums = (tokens * feed["attention_mask"][..., None]).sum(axis=1)
np.save(sys.argv[1], sums / np.linalg.norm(sums, axis=1, keepdims=True))
