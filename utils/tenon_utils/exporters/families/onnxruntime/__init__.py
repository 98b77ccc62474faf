"""What ONNX Runtime's optimizers, quantizers and model builder write."""

from tenon_utils.exporters.families.onnxruntime import builder, tools
from tenon_utils.exporters.model import Exporter

MODELS: dict[str, Exporter] = tools.MODELS | builder.MODELS
