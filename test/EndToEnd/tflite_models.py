"""Builds TFLite models as JSON, which flatc turns into files by Tenon's schema.

    m = Model()
    m.op("ADD", [m.feed(a), b], a + b, fused_activation_function="NONE")
    m.check(tmp_path)

An op is given the values that it must compute, which also declare its outputs.
"""

import json
import subprocess
from dataclasses import dataclass

import numpy as np
from harness import LEVELS, ROOT, assert_matches, compile_model, run_model

SCHEMA = ROOT / "lib" / "Frontend" / "TFLite" / "Schema.fbs"


@dataclass
class Tensor:
    index: int
    value: np.ndarray


@dataclass
class Quantized:
    value: np.ndarray
    scale: float | list
    zero: int = 0
    axis: int = 0

    def real(self):
        shape = [-1 if i == self.axis else 1 for i in range(self.value.ndim)]
        return self.steps() * np.float32(self.scale).reshape(shape)

    def steps(self):
        return self.value.astype(np.int64) - self.zero


def to_array(value):
    """Python's numbers become float32 and int32."""
    array = np.asarray(value)
    if isinstance(value, np.ndarray | np.generic) or array.dtype == bool:
        return array
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int32)


class Model:
    """One subgraph. The first also stands for the whole model."""

    def __init__(self, root=None):
        self.root = root or self
        if root is None:
            self.graphs, self.codes, self.buffers = [], [], [{}]
            self.signatures = []
        self.index = len(self.root.graphs)
        self.graph = {"tensors": [], "inputs": [], "outputs": [], "operators": []}
        self.root.graphs.append(self.graph)
        self.feeds, self.expected = {}, []

    def tensor(self, value, name="t", **fields):
        index = len(self.graph["tensors"])
        if isinstance(value, Quantized):
            scales = np.float32(value.scale).reshape(-1).tolist()
            fields["quantization"] = {
                "scale": scales,
                "zero_point": [value.zero] * len(scales),
                "quantized_dimension": value.axis,
            }
            value = value.value
        value = to_array(value)
        record = {"name": f"{name}{index}", "type": value.dtype.name.upper()}
        self.graph["tensors"].append(record | {"shape": value.shape} | fields)
        return Tensor(index, value)

    def feed(self, value, **fields):
        tensor = self.tensor(value, "in", **fields)
        self.graph["inputs"].append(tensor.index)
        self.feeds[f"in{tensor.index}"] = tensor.value
        return tensor

    def constant(self, value, data=None, **fields):
        tensor = self.tensor(value, buffer=len(self.root.buffers), **fields)
        self.root.buffers.append({"data": list(data or tensor.value.tobytes())})
        return tensor

    def state(self, value):
        return self.tensor(value, is_variable=True)

    def op(self, op, inputs, expected, table=None, *, fields=None, **options):
        """An input is a Tensor, a constant's value, or None. A tuple is many outputs.

        `table` names the options in the schema. An op that is not in upper case is
        a custom one.
        """
        indices = [
            -1
            if x is None
            else (x if isinstance(x, Tensor) else self.constant(x)).index
            for x in inputs
        ]
        several = isinstance(expected, tuple)
        outputs = [self.tensor(y, op) for y in (expected if several else [expected])]
        code = {"code": op} if op.isupper() else {"code": "CUSTOM", "custom_code": op}
        record = {"opcode_index": len(self.root.codes), "inputs": indices}
        record["outputs"] = [y.index for y in outputs]
        if table:
            record |= {"options_type": table, "options": options}
        self.root.codes.append(code | {"small_code": 0})
        self.graph["operators"].append(record | (fields or {}))
        self.graph["outputs"] += record["outputs"]
        self.expected += outputs
        return outputs if several else outputs[0]

    def returns(self, *tensors):
        self.graph["outputs"] = [tensor.index for tensor in tensors]
        self.expected = list(tensors)

    def save(self, folder):
        model = {"version": 3, "operator_codes": self.codes, "subgraphs": self.graphs}
        model |= {"buffers": self.buffers, "signatures": self.signatures}
        text = folder / "model.json"
        text.write_text(json.dumps(model))
        flatc = ["flatc", "--no-warnings", "-b", "-o", folder, SCHEMA, text]
        subprocess.run(flatc, check=True)
        return folder / "model.bin"

    def compare(self, outputs):
        for found, wanted in zip(outputs, self.expected, strict=True):
            name = self.graph["tensors"][wanted.index]["name"]
            assert_matches(found, wanted.value, name)

    def check(self, folder, *flags):
        path = self.save(folder)
        for level in LEVELS.values():
            self.compare(run_model(compile_model(path, *level, *flags), self.feeds))
