"""What each model is run on when it is checked, and what ONNX Runtime makes of it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnxruntime as ort

from tenon_utils import models
from tenon_utils.models import Array

Inputs = Mapping[str, Array]
Run = Callable[[Inputs], list[Array]]

# Batches and lengths. The odd ones leave every register tile a remainder.
SIZES = [(1, 128), (3, 37), (2, 9)]


@dataclass
class Case:
    """`use` runs a model once or more, and gives all that is to be compared."""

    label: str
    use: Callable[[Run], list[Array]]
    expected: list[Array]

    def measure(self, run: Run) -> float:
        return models.relative_error(self.use(run), self.expected)


def run_once(inputs: Inputs, run: Run) -> list[Array]:
    return run(inputs)


def decode(run: Run) -> list[Array]:
    """Lets GPT-2 pick 20 tokens, each from the cache that it made itself."""
    # "Hello, my dog is"
    tokens = np.array([[15496, 11, 616, 3290, 318]], np.int64)
    names = [f"past.{i}.{kind}" for i in range(12) for kind in ("key", "value")]
    cache = [np.zeros((1, 12, 0, 64), np.float32)] * len(names)
    results = []
    for _ in range(20):
        past = cache[0].shape[2]
        positions = np.arange(past + tokens.shape[1], dtype=np.int64)[None]
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(positions),
            "position_ids": positions[:, past:],
        }
        logits, *cache = run(inputs | dict(zip(names, cache, strict=True)))
        tokens = logits[:, -1:].argmax(-1)
        results += [logits, tokens]
    return results + cache


def make_speech(count: int) -> Inputs:
    """Phonemes for Piper, with both kinds of noise at zero."""
    return {
        "input": np.random.default_rng(0).integers(3, 60, (1, count)),
        "input_lengths": np.array([count], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


def make_images(batch: int, height: int, width: int) -> Inputs:
    shape = batch, 3, height, width
    return {"pixel_values": np.random.default_rng(0).standard_normal(shape, np.float32)}


def list_inputs(name: str, reference: ort.InferenceSession) -> list[Inputs]:
    if name == "piper":
        return [make_speech(23), make_speech(8)]
    if name == "detr":
        return [make_images(1, 224, 320), make_images(2, 97, 75)]
    # These have no length, and much work for each item of a batch.
    sizes = [(1, 0), (2, 0)] if name in ("vit", "whisper-encoder") else SIZES
    return [models.make_inputs(reference, *size, padded=True) for size in sizes]


def make_cases(name: str, reference: ort.InferenceSession) -> Iterator[Case]:
    run = partial(reference.run, None)
    if name == "gpt2":
        yield Case("20 tokens", decode, decode(run))
        return
    # A static model has one case, whatever the sizes.
    labelled = {}
    for inputs in list_inputs(name, reference):
        shapes = dict.fromkeys("x".join(map(str, a.shape)) for a in inputs.values())
        labelled[", ".join(shapes)] = inputs
    for label, inputs in labelled.items():
        yield Case(label, partial(run_once, inputs), run(inputs))
