"""Usage: quality.py PACKAGES RESNET50 MINILM. Checks trained models under an error budget.

It runs in the environment of optimum. PACKAGES has Pillow and scikit-image, whose photographs
it crops. The sentences are those of Python's own help.
"""

import importlib
import re
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnxruntime
import tenon
import transformers

BUDGET, SAMPLES, JUDGED = 0.02, 32, 200
PHOTOGRAPHS = (
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "rocket.jpg",
)
# ImageNet's, by channel.
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def crop_photographs(packages: Path) -> list[Any]:
    sys.path.append(str(packages))
    pillow, random, crops = (
        importlib.import_module("PIL.Image"),
        np.random.default_rng(0),
        [],
    )
    images = [
        pillow.open(packages / "skimage/data" / name).convert("RGB")
        for name in PHOTOGRAPHS
    ]
    for index in range(SAMPLES + JUDGED):
        image = images[index % len(images)]
        side = int(random.uniform(0.5, 1) * min(image.size))
        left, top = (
            int(random.integers(0, extent - side + 1)) for extent in image.size
        )
        crop = image.resize((224, 224), box=(left, top, left + side, top + side))
        pixels = (np.asarray(crop) / 255 - MEAN) / DEVIATION
        crops.append(pixels.transpose(2, 0, 1)[None].astype(np.float32))
    return crops


def tokenize_sentences() -> list[dict[str, Any]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2"
    )
    text = " ".join(" ".join(topics.values()).split())
    sentences = list(dict.fromkeys(re.findall(r"[A-Z][a-z ,]{60,300}\.", text)))
    return [
        dict(tokenizer(s, return_tensors="np")) for s in sentences[: SAMPLES + JUDGED]
    ]


def compare(path: str, feeds: list[dict[str, Any]]) -> list[tuple[Any, Any]]:
    """Tenon's first output and ONNX Runtime's, for the feeds that calibration has not seen."""
    start = time.monotonic()
    model = tenon.compile(path, max_error=BUDGET, calibration=feeds[:SAMPLES])
    seconds, peer = time.monotonic() - start, onnxruntime.InferenceSession(path)
    found = [next(iter(model.run(feed).values())) for feed in feeds[SAMPLES:]]
    pairs = [
        (x, peer.run(None, feed)[0])
        for x, feed in zip(found, feeds[SAMPLES:], strict=True)
    ]
    error = max(np.linalg.norm(x - y) / np.linalg.norm(y) for x, y in pairs)
    print(
        f"{Path(path).stem}: chosen in {seconds:.0f} s; at most {error:.4f} off on {len(pairs)} inputs"
    )
    return pairs


def main() -> None:
    packages, resnet, minilm = sys.argv[1:]
    name = onnxruntime.InferenceSession(resnet).get_inputs()[0].name
    pairs = compare(resnet, [{name: crop} for crop in crop_photographs(Path(packages))])
    share = np.mean([x.argmax() == y.argmax() for x, y in pairs])
    print(f"The top class is the same for {share:.1%}.")
    embeddings = [
        (x[0].mean(0), y[0].mean(0)) for x, y in compare(minilm, tokenize_sentences())
    ]
    cosine = min(x @ y / np.linalg.norm(x) / np.linalg.norm(y) for x, y in embeddings)
    print(f"The least cosine of an embedding is {cosine:.5f}.")
    sys.exit(0 if share >= 0.98 and cosine >= 0.999 else 1)


main()
