"""Models that have been through ONNX Runtime's optimizers and quantizers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer

from tenon_utils.exporters.families.onnxruntime import networks
from tenon_utils.exporters.families.onnxruntime.networks import Network, Source
from tenon_utils.exporters.model import (
    Exported,
    Exporter,
    Precision,
    Values,
    make_session_options,
    run_onnx,
)

# Writes the source's model to the path.
Tool = Callable[[Source, Path], None]
Level = onnxruntime.GraphOptimizationLevel

# ONNX's shape inference finds no types behind the ops of com.microsoft.
FLOATS = {"DefaultTensorType": onnx.TensorProto.FLOAT}


def session(level: Any) -> Tool:
    def tool(source: Source, path: Path) -> None:
        options = make_session_options()
        options.graph_optimization_level = level
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(source.path, options, ["CPUExecutionProvider"])

    return tool


def fuse(kind: str, float16: bool = False) -> Tool:
    def tool(source: Source, path: Path) -> None:
        model = optimizer.optimize_model(
            str(source.path), kind, networks.HEADS, networks.WIDTH
        )
        if float16:
            model.convert_float_to_float16()
        model.save_model_to_file(str(path))

    return tool


def dynamic(source: Source, path: Path, **options: Any) -> None:
    quantization.quantize_dynamic(source.path, path, extra_options=FLOATS, **options)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, source: Source) -> None:
        self.feeds = iter(source.feeds)

    def get_next(self) -> Values | None:
        return next(self.feeds, None)


def qdq(source: Source, path: Path, **options: Any) -> None:
    quantization.quantize_static(
        source.path, path, Calibration(source), extra_options=FLOATS, **options
    )


operators = partial(
    qdq,
    quant_format=quantization.QuantFormat.QOperator,
    activation_type=quantization.QuantType.QUInt8,
)


def nbits(source: Source, path: Path, **options: Any) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(source.path), **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def bnb4(source: Source, path: Path) -> None:
    model = onnx.load(source.path)
    quantizer = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, block_size=64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def chain(
    network: Network, *tools: Tool, precision: Precision = Precision.FLOAT
) -> Exporter:
    def export(folder: Path) -> Exported:
        torch.manual_seed(0)
        source = network(folder)
        for index, tool in enumerate(tools):
            path = folder / f"step_{index + 1}.onnx"
            tool(source, path)
            source = Source(path, source.feeds)
        inputs = {
            value.name: onnx.helper.tensor_dtype_to_np_dtype(
                value.type.tensor_type.elem_type
            )
            for value in onnx.load(source.path).graph.input
        }
        feeds = [{k: f[k].astype(t) for k, t in inputs.items()} for f in source.feeds]
        return run_onnx(source.path, feeds, precision)

    return export


half = partial(chain, precision=Precision.HALF)
quantized = partial(chain, precision=Precision.QUANTIZED)
basic, extended = session(Level.ORT_ENABLE_BASIC), session(Level.ORT_ENABLE_EXTENDED)
default = session(Level.ORT_ENABLE_ALL)

MODELS: dict[str, Exporter] = {
    "session/basic-gpt2": chain(networks.gpt2, basic),
    "session/extended-resnet": chain(networks.resnet, extended),
    "session/extended-mobilenet": chain(networks.mobilenet, extended),
    "session/resnet": chain(networks.resnet, default),
    "session/mobilenet": chain(networks.mobilenet, default),
    "session/pyramid": chain(networks.pyramid, default),
    "session/unet": chain(networks.unet, default),
    "session/bert": chain(networks.bert, default),
    "session/t5": chain(networks.t5, default),
    "session/qdq-resnet": quantized(networks.resnet, qdq, default),
    "session/operators-resnet": quantized(networks.resnet, operators, default),
    "session/dynamic-bert": quantized(networks.bert, dynamic, default),
    "optimizer/bert": chain(networks.bert, fuse("bert")),
    "optimizer/bert-float16": half(networks.bert, fuse("bert", float16=True)),
    "optimizer/gpt2": chain(networks.gpt2, fuse("gpt2")),
    "optimizer/vit": chain(networks.vit, fuse("vit")),
    "optimizer/t5": chain(networks.t5, fuse("t5")),
    "optimizer/whisper": chain(networks.whisper, fuse("bart")),
    "optimizer/clip-float16": half(networks.clip, fuse("clip", float16=True)),
    "dynamic/lstm": quantized(networks.lstm, dynamic),
    "dynamic/resnet": quantized(networks.resnet, dynamic),
    "dynamic/fused-bert": quantized(networks.bert, fuse("bert"), dynamic),
    "static/qdq-resnet": quantized(networks.resnet, qdq),
    "static/operators-resnet": quantized(networks.resnet, operators),
    "static/operators-pyramid": quantized(networks.pyramid, operators),
    "static/operators-bert": quantized(networks.bert, operators),
    "weights/nbits-bert": chain(networks.bert, nbits),
    "weights/nbits-tables": chain(
        networks.bert, partial(nbits, op_types_to_quantize=("MatMul", "Gather"))
    ),
    "weights/bnb4-bert": chain(networks.bert, bnb4),
}
