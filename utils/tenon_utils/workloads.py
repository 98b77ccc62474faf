"""What each model is run on when it is checked, and what ONNX Runtime makes of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from tenon_utils import models
from tenon_utils.models import Array

Inputs = Mapping[str, Array]
Run = Callable[[Inputs], list[Array]]

# Batches and lengths. The odd ones leave every register tile a remainder.
SIZES = [(1, 128), (3, 37), (2, 9)]

# Ends the name of an input that stands in for an inner tensor.
GIVEN = ".given"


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


def make_speech(phonemes: list[int]) -> Inputs:
    """Piper's inputs, with both kinds of noise at zero."""
    # A sentence is between the marks 1 and 2, with a 0 between any two entries.
    ids = [number for phoneme in [1, *phonemes] for number in (phoneme, 0)] + [2]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


def make_images(batch: int, height: int, width: int) -> Inputs:
    shape = batch, 3, height, width
    return {"pixel_values": np.random.default_rng(0).standard_normal(shape, np.float32)}


def list_inputs(name: str, reference: ort.InferenceSession) -> list[Inputs]:
    if name == "piper":
        hello, world = [20, 59, 24, 120, 27, 100], [35, 120, 62, 122, 24, 17]
        return [make_speech([*hello, 3, *world]), make_speech(hello)]
    if name == "detr":
        return [make_images(1, 224, 320), make_images(2, 97, 75)]
    # These have no length, and much work for each item of a batch.
    sizes = [(1, 0), (2, 0)] if name in ("vit", "whisper-encoder") else SIZES
    return [models.make_inputs(reference, *size, padded=True) for size in sizes]


def cut_at_roundings(model: Path, scratch: Path) -> tuple[Path, Path]:
    """Two copies of a model that also give each tensor that they quantise.

    A last bit can tip a rounding, and the layers after it then drift apart by
    percents, also between two settings of ONNX Runtime. So the second copy quantises
    what the first computed, which it takes as further inputs.
    """
    proto = onnx.load(model)
    nodes = [n for n in proto.graph.node if n.op_type == "DynamicQuantizeLinear"]
    whole, cut = scratch / "whole.onnx", scratch / "cut.onnx"
    proto.graph.output.extend(onnx.ValueInfoProto(name=n.input[0]) for n in nodes)
    onnx.save(proto, whole)
    for node in nodes:
        node.input[0] += GIVEN
        proto.graph.input.append(
            onnx.helper.make_tensor_value_info(
                node.input[0], onnx.TensorProto.FLOAT, [None] * 3
            )
        )
    onnx.save(proto, cut)
    return whole, cut


def prepare(name: str, scratch: Path) -> tuple[Path, list[Case]]:
    """The file to compile, and the cases to run it on."""
    model = whole = models.find(name)
    if name == "minilm-int8":
        whole, model = cut_at_roundings(model, scratch)
    reference = models.open_reference(whole)
    run = partial(reference.run, None)
    if name == "gpt2":
        return model, [Case("20 tokens", decode, decode(run))]

    # A static model has one case, whatever the sizes.
    cases = {}
    for inputs in list_inputs(name, reference):
        shapes = dict.fromkeys("x".join(map(str, a.shape)) for a in inputs.values())
        label, expected = ", ".join(shapes), run(inputs)
        given = {}
        if model != whole:
            outputs = zip(reference.get_outputs()[1:], expected[1:], strict=True)
            given = {output.name + GIVEN: value for output, value in outputs}
        cases[label] = Case(label, partial(run_once, {**inputs, **given}), expected)
    return model, list(cases.values())
