"""Writes small Caffe networks, and checks Tenon's results for them."""

import numpy as np
from harness import assert_matches, compile_model, run_model


def varint(number):
    low, high = number & 127, number >> 7
    return bytes([low | 128]) + varint(high) if high else bytes([low])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def encode_weights(weights, v1=False):
    """A caffemodel, from a list of arrays for each layer's name."""
    layer_tag, name_tag, blob_tag = (2, 4, 6) if v1 else (100, 1, 7)
    net = field(1, b"net")
    for name, blobs in weights.items():
        layer = field(name_tag, name.encode())
        for blob in map(np.asarray, blobs):
            if v1:
                extents = (1,) * (4 - blob.ndim) + blob.shape
                shape = b"".join(field(i + 1, n) for i, n in enumerate(extents))
            else:
                shape = field(7, field(1, b"".join(map(varint, blob.shape))))
            data = field(8 if blob.dtype == np.float64 else 5, blob.tobytes())
            layer += field(blob_tag, shape + data)
        net += field(layer_tag, layer)
    return net


def save(folder, text, weights, v1=False):
    """Returns the arguments that name the network."""
    (folder / "net.prototxt").write_text(text)
    (folder / "net.caffemodel").write_bytes(encode_weights(weights, v1))
    flags = ["--weights", folder / "net.caffemodel"] if weights else []
    return [folder / "net.prototxt", *flags]


def check_net(folder, text, weights, feeds, expected, *flags, v1=False):
    compiled = compile_model(*save(folder, text, weights, v1), *flags)
    found = run_model(compiled, feeds)
    for result, (name, value) in zip(found, expected.items(), strict=True):
        assert_matches(result, np.asarray(value, np.float32), name)


class Net:
    """A network in which each layer's tops are outputs."""

    def __init__(self, folder):
        self.folder = folder
        self.text, self.weights, self.feeds, self.expected = "", {}, {}, {}

    def add(self, kind, inputs, options, *expected, blobs=()):
        name = f"{kind}{len(self.expected)}"
        ports = ""
        for value in inputs:
            bottom = f"in{len(self.feeds)}"
            self.feeds[bottom] = np.asarray(value, np.float32)
            shape = " ".join(f"dim: {n}" for n in np.shape(value))
            self.text += f'input: "{bottom}" input_shape {{ {shape} }}\n'
            ports += f' bottom: "{bottom}"'
        for index, value in enumerate(expected):
            self.expected[f"{name}_{index}"] = value
            ports += f' top: "{name}_{index}"'
        self.text += f'layer {{ name: "{name}" type: "{kind}"{ports} {options} }}\n'
        if blobs:
            self.weights[name] = blobs

    def check(self):
        check_net(self.folder, self.text, self.weights, self.feeds, self.expected)
