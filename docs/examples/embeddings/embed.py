"""Saves MiniLM's embeddings of sentences: embed.py OUT.npy SENTENCE..."""

import sys

import numpy as np
import tenon as ort
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding()
options = ort.SessionOptions()
options.intra_op_num_threads = 2
session = ort.InferenceSession(
    hf_hub_download(REPOSITORY, "onnx/model.onnx"),
    options,
    providers=["CPUExecutionProvider"],
)

encoded = tokenizer.encode_batch(sys.argv[2:])
feed = {
    "input_ids": np.array([e.ids for e in encoded]),
    "attention_mask": np.array([e.attention_mask for e in encoded]),
    "token_type_ids": np.array([e.type_ids for e in encoded]),
}
(tokens,) = session.run([session.get_outputs()[0].name], feed)

# The mean over each sentence's own tokens, scaled to length 1.
sums = (tokens * feed["attention_mask"][..., None]).sum(axis=1)
np.save(sys.argv[1], sums / np.linalg.norm(sums, axis=1, keepdims=True))
