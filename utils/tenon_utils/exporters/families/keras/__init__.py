"""Keras models, as TFLite files and as frozen GraphDefs."""

from collections.abc import Callable, Iterable
from functools import partial

from tenon_utils.exporters.model import Exported, Exporter

from . import formats
from .networks import NETWORKS, QUANTIZED, WITH_FLEX_OPS, WITH_LOOPS

# The converter refuses a loop's lists unless their members have a static shape.
FLEX = [*WITH_LOOPS, *WITH_FLEX_OPS]

KINDS: list[tuple[str, Callable[..., Exported], Iterable[str]]] = [
    ("graphdef", formats.freeze, NETWORKS),
    ("graphdef-while", partial(formats.freeze, lower=False), WITH_LOOPS),
    ("tflite", formats.convert, [name for name in NETWORKS if name not in FLEX]),
    ("tflite-flex", formats.convert_with_flex, FLEX),
    ("tflite-int8", partial(formats.convert, quantize=True), QUANTIZED),
    ("tflite-static", partial(formats.convert, static=True), WITH_LOOPS),
]

MODELS: dict[str, Exporter] = {
    f"{kind}/{name}": partial(export, NETWORKS[name])
    for kind, export, names in KINDS
    for name in names
}
# TensorFlow 2.22 converts it to a file that loops over the batch size, not the length.
del MODELS["tflite-flex/time_distributed"]
MODELS["tflite/signatures"] = formats.convert_signatures
