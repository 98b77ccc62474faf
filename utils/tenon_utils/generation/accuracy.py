"""Usage: accuracy.py FLOAT32_FOLDER INT4_FOLDER TEXT_FILE. Compares with ONNX Runtime.

It runs in the environment of onnxruntime-genai, and prints JSON.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tenon
import tokenizers

GREEDY_TOKENS, TEXT_TOKENS, CHUNK = 100, 1024, 128


class Reference:
    """ONNX Runtime, with the cache fed back by hand."""

    def __init__(self, folder: Path) -> None:
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")
        config = json.loads((folder / "genai_config.json").read_bytes())
        decoder = config["model"]["decoder"]
        shape = 1, decoder["num_key_value_heads"], 0, decoder["head_size"]
        self.cache = {
            port.name: np.zeros(shape, np.float32)
            for port in self.session.get_inputs()
            if port.name.startswith("past")
        }

    def run(self, feed: dict[str, Any]) -> dict[str, Any]:
        names = [port.name for port in self.session.get_outputs()]
        outputs = dict(
            zip(names, self.session.run(None, feed | self.cache), strict=True)
        )
        for name in self.cache:
            self.cache[name] = outputs[name.replace("past_key_values", "present")]
        return outputs


def get_logits(session: Any, tokens: list[int], start: int) -> Any:
    mask = np.ones((1, len(tokens)), np.int64)
    feed = {"input_ids": np.array([tokens[start:]]), "attention_mask": mask}
    return session.run(feed)["logits"][0]


def measure_perplexity(session: Any, tokens: list[int]) -> float:
    losses = []
    for start in range(0, TEXT_TOKENS, CHUNK):
        logits = get_logits(session, tokens[: start + CHUNK], start).astype(np.float64)
        right = logits[np.arange(CHUNK), tokens[start + 1 : start + CHUNK + 1]]
        losses.append(np.logaddexp.reduce(logits, axis=1) - right)
    return float(np.exp(np.mean(losses)))


def main() -> None:
    floats, packed, text = map(Path, sys.argv[1:])
    tokenizer = tokenizers.Tokenizer.from_file(str(floats / "tokenizer.json"))
    prompt = tokenizer.encode("The history of the compiler begins").ids
    found = list(tenon.generate(floats, prompt, max_new_tokens=GREEDY_TOKENS, stop=[]))
    reference, tokens, start = Reference(floats), list(prompt), 0
    for _ in range(GREEDY_TOKENS):
        logits, start = get_logits(reference, tokens, start), len(tokens)
        tokens.append(int(logits[-1].argmax()))
    same = sum(a == b for a, b in zip(found, tokens[len(prompt) :], strict=True))

    tokens = tokenizer.encode(" ".join(text.read_text().split())).ids
    session = tenon.compile(packed / "model.onnx", state="auto").session()
    own, peer = (measure_perplexity(s, tokens) for s in (session, Reference(packed)))
    print(json.dumps({"same": same, "of": GREEDY_TOKENS, "own": own, "peer": peer}))


main()
