"""Exports a network, and runs the file on TensorFlow or on LiteRT."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.python.framework.convert_to_constants import (
    convert_variables_to_constants_v2,
)

from tenon_utils.exporters.model import Exported, Precision, Run

from .networks import NETWORKS, Network

# The batch size of each run, and its other dynamic extents.
SIZES = [(1, 12), (3, 20)]


def build(network: Network, size: tuple[int, int] | None = None) -> Any:
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    model = network(size)
    # Biases start at 0 and gains at 1, which would hide a mistake in either.
    for weight in model.weights:
        if weight.dtype == "float32" and (weight.ndim == 1 or weight.name == "bias"):
            weight.assign_add(np.random.uniform(0, 0.2, weight.shape))
    return model


def draw(model: Any, batch: int, extent: int) -> list[Any]:
    feed = []
    for port in model.inputs:
        shape = [batch, *(size or extent for size in port.shape[1:])]
        if port.dtype == "int32":
            # 0 is the padding token.
            tokens = np.random.randint(1, 20, shape)
            tokens[-1, -3:] = 0
            feed.append(tokens.astype(np.int32))
        else:
            feed.append(np.random.standard_normal(shape).astype(np.float32))
    return feed


def freeze(network: Network, folder: Path, lower: bool = True) -> Exported:
    model = build(network)
    specs = [
        tf.TensorSpec(port.shape, port.dtype, name=f"x{i}")
        for i, port in enumerate(model.inputs)
    ]
    function = tf.function(lambda *xs: model(list(xs) if len(xs) > 1 else xs[0]))
    frozen = convert_variables_to_constants_v2(
        function.get_concrete_function(*specs), lower_control_flow=lower
    )
    graph = frozen.graph.as_graph_def()
    tf.io.write_graph(graph, str(folder), "model.pb", as_text=False)
    runs = []
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        for size in SIZES:
            feed = {f"x{i}": x for i, x in enumerate(draw(model, *size))}
            outputs = session.run(
                {port.op.name: port.name for port in frozen.outputs},
                {f"{name}:0": x for name, x in feed.items()},
            )
            runs.append(Run(feed, outputs))
    return Exported(folder / "model.pb", runs)


def list_names(ports: list[dict[str, Any]]) -> list[str]:
    """The converter shuffles the ports, but their names keep the model's order."""
    return sorted(port["name"] for port in ports)


def interpret(path: Path, feed: list[Any]) -> Run:
    interpreter = Interpreter(str(path))
    ports = interpreter.get_input_details()
    inputs = dict(zip(list_names(ports), feed, strict=True))
    for port in ports:
        interpreter.resize_tensor_input(port["index"], inputs[port["name"]].shape)
    interpreter.allocate_tensors()
    for port in ports:
        interpreter.set_tensor(port["index"], inputs[port["name"]])
    interpreter.invoke()
    ports = interpreter.get_output_details()
    return Run(inputs, {p["name"]: interpreter.get_tensor(p["index"]) for p in ports})


def save(converter: Any, folder: Path) -> Path:
    path = folder / "model.tflite"
    path.write_bytes(converter.convert())
    return path


def convert(
    network: Network, folder: Path, static: bool = False, quantize: bool = False
) -> Exported:
    model = build(network, SIZES[0] if static else None)
    feeds = [draw(model, *size) for size in (SIZES[:1] * 2 if static else SIZES)]
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: feeds
    path = save(converter, folder)
    runs = [interpret(path, feed) for feed in feeds]
    return Exported(path, runs, Precision.QUANTIZED if quantize else Precision.FLOAT)


def convert_with_flex(network: Network, folder: Path) -> Exported:
    """Neither package's interpreter has the Flex ops, so TensorFlow runs the model."""
    model = build(network)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    # These two settings are what the converter's refusal asks for.
    converter.target_spec.supported_ops.add(tf.lite.OpsSet.SELECT_TF_OPS)
    converter._experimental_lower_tensor_list_ops = False
    path = save(converter, folder)
    interpreter = Interpreter(str(path))
    inputs = list_names(interpreter.get_input_details())
    outputs = list_names(interpreter.get_output_details())
    runs = []
    for size in SIZES:
        feed = draw(model, *size)
        results = keras.tree.flatten(model(feed if len(feed) > 1 else feed[0]))
        runs.append(
            Run(
                dict(zip(inputs, feed, strict=True)),
                {name: y.numpy() for name, y in zip(outputs, results, strict=True)},
            )
        )
    return Exported(path, runs)


def convert_signatures(folder: Path) -> list[Exported]:
    """An encoder and a decoder in one file."""
    halves = {
        name: build(NETWORKS[network])
        for name, network in {"decode": "wavenet", "encode": "conv1d"}.items()
    }
    archive = keras.export.ExportArchive()
    for name, half in halves.items():
        archive.track(half)
        spec = tf.TensorSpec(half.input_shape, name="x")
        archive.add_endpoint(name, half.call, [spec])
    saved = str(folder / "saved")
    archive.write_out(saved, verbose=False)
    path = save(tf.lite.TFLiteConverter.from_saved_model(saved, list(halves)), folder)
    exported = []
    for name, half in halves.items():
        runner = Interpreter(str(path)).get_signature_runner(name)
        feeds = [{"x": draw(half, *size)[0]} for size in SIZES]
        runs = [Run(feed, runner(**feed)) for feed in feeds]
        exported.append(Exported(path, runs, options={"signature": name}))
    return exported
