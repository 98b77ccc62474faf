"""Usage: whisper.py FOLDER THREADS. Transcribes a sentence with Tenon and with optimum.

It runs in the environment of optimum, and prints JSON. Piper speaks the sentence.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import tenon
import torch
import transformers
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq

from tenon_utils.speech import RATE, speak

ROUNDS = 5


def main() -> None:
    folder, threads = sys.argv[1], int(sys.argv[2])
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    features = processor(
        speak(), sampling_rate=RATE, return_tensors="pt"
    ).input_features
    marks = ["startoftranscript", "en", "transcribe", "notimestamps"]
    prompt = processor.tokenizer.convert_tokens_to_ids([f"<|{m}|>" for m in marks])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    torch.set_num_threads(threads)
    peer = ORTModelForSpeechSeq2Seq.from_pretrained(folder, session_options=options)
    own = tenon.Generator(folder, threads=threads)
    inputs = {"input_features": features.numpy()}
    runs: dict[str, Callable[[], Any]] = {
        "own": lambda: list(tenon.generate(own, prompt, inputs=inputs)),
        "peer": lambda: peer.generate(features, language="en", task="transcribe")[0],
    }
    results: dict[str, Any] = dict.fromkeys(runs, np.inf)
    for name, run in [*runs.items()] * ROUNDS:
        # Lets the other's workers stop spinning.
        time.sleep(0.5)
        start = time.perf_counter()
        tokens = run()
        results[name] = min(results[name], time.perf_counter() - start)
        results[f"{name} text"] = processor.decode(tokens, skip_special_tokens=True)
    print(json.dumps(results))


main()
