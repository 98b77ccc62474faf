"""Writes TensorFlow graphs as text, and checks what Tenon computes from them."""

import numpy as np
from harness import LEVELS, assert_matches, compile_model, run_model, tool

TYPES = {"float32": "FLOAT", "float64": "DOUBLE", "float16": "HALF"}


class Raw(str):
    """An attribute's value in the text format itself."""


def type_of(dtype):
    name = np.dtype(dtype).name
    return "DT_" + TYPES.get(name, name.upper())


def shape_of(shape):
    return "{" + " ".join(f"dim {{ size: {n} }}" for n in shape) + "}"


def field(number, *parts):
    """A short length-delimited field of the binary format."""
    content = b"".join(p.encode() if isinstance(p, str) else p for p in parts)
    return bytes([number << 3 | 2, len(content)]) + content


def function(name):
    return Raw(f'func {{ name: "{name}" }}')


def value_of(value):
    if isinstance(value, Raw):
        return value
    if isinstance(value, np.ndarray):
        content = "".join(f"\\{byte:03o}" for byte in value.tobytes())
        return (
            f"tensor {{ dtype: {type_of(value.dtype)} "
            f'tensor_shape {shape_of(value.shape)} tensor_content: "{content}" }}'
        )
    if isinstance(value, type):
        return f"type: {type_of(value)}"
    if isinstance(value, list):
        return f"list {{ {' '.join(map(value_of, value))} }}"
    if isinstance(value, str):
        return f's: "{value}"'
    return {bool: "b", int: "i", float: "f"}[type(value)] + f": {value}"


def node(name, op, *inputs, field="node", **attributes):
    parts = [f'name: "{name}" op: "{op}"', *(f'input: "{x}"' for x in inputs)]
    for key, value in attributes.items():
        parts.append(f'attr {{ key: "{key}" value {{ {value_of(value)} }} }}')
    return f"{field} {{\n  " + "\n  ".join(parts) + "\n}\n"


class Graph:
    """A graph under construction, with the outputs that it must give."""

    def __init__(self):
        self.parts, self.library, self.feeds, self.expected = [], [], {}, {}

    def add(self, op, *inputs, **attributes):
        """An input is a name, an array to feed, or else a constant's value."""
        names = [self.operand(x) for x in inputs]
        name = f"{op}_{len(self.parts)}"
        self.parts.append(node(name, op, *names, **attributes))
        return name

    def operand(self, x):
        if isinstance(x, str):
            return x
        if isinstance(x, np.ndarray):
            return self.feed(x)
        array = np.asarray(x)
        narrow = {"f": np.float32, "i": np.int32}.get(array.dtype.kind, bool)
        return self.add("Const", value=array.astype(narrow))

    def feed(self, value, shape=None):
        declared = Raw(f"shape {shape_of(value.shape if shape is None else shape)}")
        name = self.add("Placeholder", dtype=value.dtype.type, shape=declared)
        self.feeds[name] = value
        return name

    def expect(self, results, op, *inputs, **attributes):
        """`results` is a tuple for an op with several. float64 means float32."""
        name = self.add(op, *inputs, **attributes)
        for i, result in enumerate(results if type(results) is tuple else [results]):
            result = np.asarray(result)
            if result.dtype == np.float64:
                result = result.astype(np.float32)
            self.expected[f"{name}:{i}"] = result
        return name

    def define(self, name, inputs, results, *nodes):
        """Each node is a name, an op, its inputs and its attributes."""
        signature = [f'input_arg {{ name: "{x}" type: DT_FLOAT }}' for x in inputs]
        body = [node(n, op, *xs, field="node_def", **a) for n, op, xs, a in nodes]
        for i, result in enumerate(results):
            signature.append(f'output_arg {{ name: "r{i}" }}')
            body.append(f'ret {{ key: "r{i}" value: "{result}" }}')
        self.library.append(
            f'function {{ signature {{ name: "{name}" {" ".join(signature)} }}\n'
            f"{''.join(body)} }}\n"
        )

    def save(self, folder):
        path = folder / "model.pbtxt"
        path.write_text("".join(self.parts) + f"library {{ {''.join(self.library)} }}")
        return path

    def check(self, folder, *flags):
        path, outputs = self.save(folder), ["--outputs", ",".join(self.expected)]
        for level in LEVELS.values():
            found = run_model(compile_model(path, *outputs, *level, *flags), self.feeds)
            for value, (name, wanted) in zip(found, self.expected.items(), strict=True):
                assert_matches(value, wanted, f"{name} {level}")


def refusal(path, *flags):
    output = path.with_name("refused.tenon")
    return tool("tenon", "compile", path, "-o", output, *flags, status=1).stderr
