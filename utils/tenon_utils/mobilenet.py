"""One MobileNetV2 with seeded weights, as each format's usual exporter writes it.

ONNX is NCHW, with the batch normalizations folded. TFLite is NHWC, with those folded
and the activations fused. The GraphDef is NHWC, and has every step as a node.
"""

import json
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tenon_utils import ROOT
from tenon_utils.models import Array

# The expansion, the channels, the number of blocks, and the first one's stride.
STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]
EPSILON = 1e-3
# What SAME padding adds to an even NHWC image for a 3x3 window of stride 2.
STRIDED_PADS = np.array([[0, 0], [0, 1], [0, 1], [0, 0]], np.int32)


@dataclass
class Layer:
    """A convolution and a batch normalization, then ReLU6 or a sum, or neither."""

    # [outputs, channels of a group, height, width]
    weights: Array
    # The scale, the offset, the mean and the variance.
    norm: Array
    stride: int
    activated: bool
    # The index of the layer whose result is added.
    skip: int | None

    @property
    def depthwise(self) -> bool:
        return bool(self.weights.shape[1] == 1)

    def folded(self) -> tuple[Array, Array]:
        scale, offset, mean, variance = self.norm
        gain = scale / np.sqrt(variance + EPSILON)
        return self.weights * gain[:, None, None, None], offset - mean * gain


class Network:
    """`size` must stay even until the last stride of 2."""

    def __init__(
        self,
        size: int = 224,
        stages: Sequence[tuple[int, int, int, int]] = STAGES,
        features: int = 1280,
        classes: int = 1000,
    ) -> None:
        self.random = np.random.default_rng(0)
        self.image = self.draw(1, size, size, 3)
        self.layers: list[Layer] = []
        self.add(32, 3, window=3, stride=2)
        channels = 32
        for expansion, outputs, blocks, first_stride in stages:
            for stride in [first_stride] + [1] * (blocks - 1):
                keeps_shape = stride == 1 and channels == outputs
                skip = len(self.layers) - 1 if keeps_shape else None
                if expansion > 1:
                    self.add(channels * expansion, channels)
                self.add(channels * expansion, 1, window=3, stride=stride)
                self.add(outputs, channels * expansion, activated=False, skip=skip)
                channels = outputs
        self.add(features, channels)
        self.classifier = self.draw(classes, features) / features**0.5
        self.bias = self.draw(classes)

    def draw(self, *shape: int) -> Array:
        return self.random.standard_normal(shape, np.float32)

    def add(
        self,
        outputs: int,
        channels: int,
        window: int = 1,
        stride: int = 1,
        activated: bool = True,
        skip: int | None = None,
    ) -> None:
        gain = ((1 + activated) / channels) ** 0.5 / window
        weights = self.draw(outputs, channels, window, window) * gain
        norm = self.draw(4, outputs) / 10
        norm[[0, 3]] += 1
        self.layers.append(Layer(weights, norm, stride, activated, skip))


def write_onnx(network: Network, path: Path) -> None:
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def node(op: str, *inputs: str | Array, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                constants.append(numpy_helper.from_array(value, f"c{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        name = f"{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    x = "image"
    results: list[str] = []
    for layer in network.layers:
        pad = layer.weights.shape[2] // 2
        x = node(
            "Conv",
            x,
            *layer.folded(),
            group=len(layer.weights) if layer.depthwise else 1,
            strides=[layer.stride] * 2,
            pads=[pad if layer.stride == 1 else 0] * 2 + [pad] * 2,
        )
        if layer.activated:
            x = node("Clip", x, np.array(0, np.float32), np.array(6, np.float32))
        if layer.skip is not None:
            x = node("Add", results[layer.skip], x)
        results.append(x)
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Gemm", x, network.classifier, network.bias, transB=1)

    shape = network.image.transpose(0, 3, 1, 2).shape
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, shape)
    logits = onnx.ValueInfoProto(name=x)
    graph = helper.make_graph(nodes, "mobilenet", [image], [logits], constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def write_tflite(network: Network, path: Path, keras: bool) -> None:
    """Keras pads a strided depthwise layer with a node of its own."""
    tensors: list[dict[str, Any]] = [{"name": "image", "shape": network.image.shape}]
    operators: list[dict[str, Any]] = []
    codes: list[str] = []
    buffers: list[dict[str, int]] = [{}]
    # The weights follow the FlatBuffer, which spares flatc millions of numbers.
    start, weights = 1 << 16, bytearray()

    def tensor(value: int | Array) -> int:
        if isinstance(value, int):
            return value
        dtype = value.dtype.name.upper()
        tensors.append({"shape": value.shape, "type": dtype, "buffer": len(buffers)})
        buffers.append({"offset": start + len(weights), "size": value.nbytes})
        weights.extend(value.tobytes())
        return len(tensors) - 1

    def node(op: str, table: str, *inputs: int | Array, **options: Any) -> int:
        record = {"opcode_index": len(codes), "inputs": [tensor(x) for x in inputs]}
        if table:
            record |= {"options_type": table, "options": options}
        operators.append(record | {"outputs": [len(tensors)]})
        tensors.append({"name": f"{op}_{len(codes)}"})
        codes.append(op)
        return len(tensors) - 1

    x = 0
    results: list[int] = []
    for layer in network.layers:
        apart = keras and layer.depthwise and layer.stride == 2
        if apart:
            x = node("PAD", "", x, STRIDED_PADS)
        kernel, bias = layer.folded()
        x = node(
            "DEPTHWISE_CONV_2D" if layer.depthwise else "CONV_2D",
            "DepthwiseConv2D" if layer.depthwise else "Conv2D",
            x,
            kernel.transpose((1, 2, 3, 0) if layer.depthwise else (0, 2, 3, 1)),
            bias,
            padding="VALID" if apart else "SAME",
            stride_h=layer.stride,
            stride_w=layer.stride,
            fused_activation_function="RELU6" if layer.activated else "NONE",
        )
        if layer.skip is not None:
            x = node("ADD", "Add", results[layer.skip], x)
        results.append(x)
    x = node("MEAN", "Reducer", x, np.array([1, 2], np.int32))
    x = node("FULLY_CONNECTED", "FullyConnected", x, network.classifier, network.bias)

    graph = {"tensors": tensors, "inputs": [0], "outputs": [x], "operators": operators}
    model = {"version": 3, "subgraphs": [graph], "buffers": buffers}
    text = path.with_suffix(".json")
    text.write_text(
        json.dumps(model | {"operator_codes": [{"code": c} for c in codes]})
    )
    schema = ROOT / "lib/Frontend/TFLite/Schema.fbs"
    flatc = ["flatc", "--no-warnings", "-b", f"{schema}", text.name]
    subprocess.run(flatc, cwd=path.parent, check=True)
    path.write_bytes(
        text.with_suffix(".bin").read_bytes().ljust(start, b"\0") + weights
    )


def varint(number: int) -> Iterator[int]:
    while number > 127:
        yield number & 127 | 128
        number >>= 7
    yield number


def field(number: int, value: int | float | str | bytes) -> bytes:
    """In protobuf's wire format."""
    if isinstance(value, int):
        return bytes([number << 3, *varint(value)])
    if isinstance(value, float):
        return bytes([number << 3 | 5]) + np.float32(value).tobytes()
    content = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2, *varint(len(content))]) + content


def write_graphdef(network: Network, path: Path, keras: bool) -> None:
    """The field numbers are those of lib/Frontend/TensorFlow/GraphDef.proto."""
    nodes: list[bytes] = []
    float32, int32 = 1, 3

    def shape(array: Array) -> bytes:
        return b"".join(field(2, field(1, extent)) for extent in array.shape)

    def node(op: str, *inputs: str | Array, name: str = "", **attributes: bytes) -> str:
        names = [x if isinstance(x, str) else constant(x) for x in inputs]
        name = name or f"{op}_{len(nodes)}"
        parts = [field(1, name), field(2, op), *(field(3, x) for x in names)]
        parts += [field(5, field(1, k) + field(2, v)) for k, v in attributes.items()]
        nodes.append(field(1, b"".join(parts)))
        return name

    def constant(array: Array) -> str:
        dtype = float32 if array.dtype.kind == "f" else int32
        tensor = field(1, dtype) + field(2, shape(array)) + field(4, array.tobytes())
        name = node("Const", dtype=field(6, dtype), value=field(8, tensor))
        # Freezing leaves the node that read each variable.
        return node("Identity", name) if dtype == float32 else name

    declared = field(7, shape(network.image))
    x = node("Placeholder", name="image", dtype=field(6, float32), shape=declared)
    nhwc = field(2, "NHWC")
    results: list[str] = []
    for layer in network.layers:
        apart = keras and layer.depthwise and layer.stride == 2
        if apart:
            x = node("Pad", x, STRIDED_PADS)
        x = node(
            "DepthwiseConv2dNative" if layer.depthwise else "Conv2D",
            x,
            layer.weights.transpose((2, 3, 0, 1) if layer.depthwise else (2, 3, 1, 0)),
            data_format=nhwc,
            padding=field(2, "VALID" if apart else "SAME"),
            strides=field(1, field(3, bytes([1, layer.stride, layer.stride, 1]))),
        )
        x = node(
            "FusedBatchNormV3",
            x,
            *layer.norm,
            data_format=nhwc,
            epsilon=field(4, EPSILON),
            is_training=field(5, False),
        )
        if layer.activated:
            x = node("Relu6", x)
        if layer.skip is not None:
            x = node("AddV2", results[layer.skip], x)
        results.append(x)
    x = node("Mean", x, np.array([1, 2], np.int32))
    node("BiasAdd", node("MatMul", x, network.classifier.T), network.bias)
    path.write_bytes(b"".join(nodes))


def write_all(network: Network, folder: Path) -> dict[Path, dict[str, Array]]:
    """Each file with its input. The ONNX file comes first."""
    first = folder / "mobilenet.onnx"
    write_onnx(network, first)
    files = {first: {"image": network.image.transpose(0, 3, 1, 2).copy()}}
    for stem, keras in {"mobilenet": False, "mobilenet-keras": True}.items():
        for suffix, write in {"tflite": write_tflite, "pb": write_graphdef}.items():
            path = folder / f"{stem}.{suffix}"
            write(network, path, keras)
            files[path] = {"image": network.image}
    return files
