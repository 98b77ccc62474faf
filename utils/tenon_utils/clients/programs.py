"""Usage: programs.py CLIENT RESULT. Runs a client as its own manual shows.

Nothing here knows of Tenon. The result is a pickle of the answer and the seconds.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tenon_utils import CACHE, ROOT

Work = Callable[[], Any]
MINILM = "Xenova/all-MiniLM-L6-v2"
SPEECH, LANGUAGE_MODEL = CACHE / "clients/speech.npy", CACHE / "clients/distilgpt2"
SEGMENTER, RECOGNIZER = CACHE / "clients/mask.onnx", CACHE / "clients/face.onnx"
WHISPER = CACHE / "generation/whisper"
WORDS = "a compiler reads the model once and then writes fast code for this machine"
SENTENCES = [" ".join((WORDS.split() * 4)[i % 7 : 8 + i]) for i in range(40)]


def sentence_transformers() -> Work:
    from sentence_transformers import SentenceTransformer

    options = {"file_name": "onnx/model.onnx"}
    model = SentenceTransformer(MINILM, backend="onnx", model_kwargs=options)
    return lambda: model.encode(SENTENCES)


def optimum_features() -> Work:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = ORTModelForFeatureExtraction.from_pretrained(
        MINILM, subfolder="onnx", file_name="model.onnx", use_io_binding=True
    )
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    inputs = tokenizer(SENTENCES[:8], padding=True, return_tensors="pt")
    return lambda: model(**inputs).last_hidden_state.numpy()


def optimum_causal_lm() -> Work:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    model = ORTModelForCausalLM.from_pretrained(LANGUAGE_MODEL)
    inputs = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)(WORDS, return_tensors="pt")
    return lambda: model.generate(**inputs, max_new_tokens=40, do_sample=False).tolist()


def optimum_whisper() -> Work:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import WhisperProcessor

    model = ORTModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    processor = WhisperProcessor.from_pretrained(WHISPER)
    inputs = processor(np.load(SPEECH), sampling_rate=16000, return_tensors="pt")
    return lambda: processor.batch_decode(model.generate(**inputs, language="en"))


def rapidocr() -> Work:
    import cv2
    from rapidocr import RapidOCR

    page = np.full((480, 900, 3), 255, np.uint8)
    for row, line in enumerate(SENTENCES[:6]):
        place = 20, 60 + 70 * row
        cv2.putText(page, line[:45], place, cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)
    engine = RapidOCR()
    return lambda: list(engine(page).txts)


def magika() -> Work:
    from magika import Magika

    files = [*sorted((ROOT / "docs/examples").glob("*/*.*")), ROOT / "utils/build"]
    model = Magika()
    return lambda: [str(found.output.label) for found in model.identify_paths(files)]


def silero_vad() -> Work:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, sound = load_silero_vad(onnx=True), torch.from_numpy(np.load(SPEECH))
    return lambda: get_speech_timestamps(sound, model)


def fastembed() -> Work:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(
        MINILM, PoolingType.MEAN, True, ModelSource(MINILM), 384
    )
    model = TextEmbedding(MINILM, cache_dir=str(CACHE / "clients/fastembed"))
    return lambda: np.array(list(model.embed(SENTENCES)))


def rembg() -> Work:
    os.environ["U2NET_HOME"] = str(SEGMENTER.parent)
    from rembg import new_session, remove
    from skimage.data import astronaut

    session, photo = new_session("u2net_custom", model_path=str(SEGMENTER)), astronaut()
    # The mask is rounded to bytes, so a single pixel may differ by a step.
    return lambda: remove(photo, session=session, only_mask=True).mean(axis=1)


def insightface() -> Work:
    from insightface.model_zoo import get_model
    from skimage.data import astronaut

    model = pickle.loads(pickle.dumps(get_model(str(RECOGNIZER))))
    face = astronaut()[60:180, 160:280]
    return lambda: model.get_feat(face)


CLIENTS: dict[str, Callable[[], Work]] = {
    client.__name__: client
    for client in (
        sentence_transformers,
        optimum_features,
        optimum_causal_lm,
        optimum_whisper,
        rapidocr,
        magika,
        silero_vad,
        fastembed,
        rembg,
        insightface,
    )
}


def time_best(work: Work, least_runs: int = 3, least_seconds: float = 1) -> float:
    times: list[float] = []
    while len(times) < least_runs or sum(times) < least_seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    run = CLIENTS[sys.argv[1]]()
    Path(sys.argv[2]).write_bytes(pickle.dumps((run(), time_best(run))))
