"""How ONNX files are read: stored tensors, external data and untidy graphs."""

import json
import os
import re
import shutil

import numpy as np
import onnx
import pytest
import tenon
from harness import (
    Graph,
    assert_matches,
    compile_model,
    floats,
    run_model,
    save_model,
    tool,
)
from onnx import TensorProto, helper

WEIGHTS = np.arange(100, dtype=np.float32)


def refusal(path, *flags):
    stderr = tool("tenon-translate", path, *flags, status=1).stderr
    assert stderr.startswith(f"{path}: error: ")
    return stderr


def with_constant(tensor):
    g = Graph()
    g.initializers.append(tensor)
    g.result("Identity", tensor.name)
    return g


def with_external_data(folder, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[100])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(
        with_constant(tensor).model().SerializeToString()
    )
    return folder / "model.onnx"


def assert_holds_weights(path):
    assert WEIGHTS.tobytes().hex().upper() in tool("tenon-translate", path).stdout


def test_every_way_to_store_a_tensor(check):
    g, wanted = Graph(), []
    for dtype in map(
        np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]
    ):
        code = helper.np_dtype_to_tensor_dtype(dtype)
        # Small and large constants become different kinds of attribute.
        for length, raw in [(3, False), (3, True), (70, False), (70, True), (0, False)]:
            array = (np.arange(length) * -77).astype(dtype)
            name, data = f"t{len(wanted)}", array.tobytes() if raw else array
            g.initializers.append(helper.make_tensor(name, code, [length], data, raw))
            g.output(name)
            wanted.append(array)
    check(g, expected=wanted)


def test_any_nonzero_byte_is_true(check):
    data = bytes([0, 1, 2, 255] * 20)
    g = with_constant(helper.make_tensor("w", TensorProto.BOOL, [80], data, raw=True))
    g.result("Cast", "w", to=TensorProto.INT64)
    wanted = np.array([False, True, True, True] * 20)
    check(g, expected=[wanted, wanted.astype(np.int64)])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"dims": [3], "raw_data": bytes(8)},
            "8 bytes of data, but float32 3 needs 12",
        ),
        ({"dims": [1], "float_data": [1, 2]}, "8 bytes of data, but float32 1 needs 4"),
        ({"dims": [2], "int64_data": [1]}, "0 bytes of data"),
        ({"dims": [-1]}, "is not possible"),
        ({"dims": [2**40, 2**40]}, "is not possible"),
    ],
)
def test_tensor_of_the_wrong_size(tmp_path, fields, message):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, **fields)
    stderr = refusal(save_model(with_constant(tensor), tmp_path))
    assert "node 'Identity_0' (Identity): constant 'w': " in stderr
    assert message in stderr


def sparse(name, values, indices, shape):
    parts = [(np.float32(values), name), (np.int64(indices), "")]
    return helper.make_sparse_tensor(
        *(onnx.numpy_helper.from_array(*part) for part in parts), shape
    )


def test_sparse_tensors(check):
    g = Graph()
    x = g.feed(floats(20, 30))
    for name in ("offsets", "coordinates", "none"):
        g.result("Add", x, name)
    value = sparse("", [4, 5], [0, 29], [30])
    g.result("Mul", x, g.node("Constant", sparse_value=value))
    model = g.model()
    model.graph.sparse_initializer.extend(
        [
            sparse("offsets", [1, 2, 3], [0, 31, 599], [20, 30]),
            sparse("coordinates", [1, 2], [[0, 4], [19, 2]], [20, 30]),
            sparse("none", [], [], [30]),
        ]
    )
    check(model, g.feeds)


@pytest.mark.parametrize(
    ("indices", "shape", "message"),
    [
        ([6], [2, 3], "the index 6 is out of range"),
        ([[0, 3]], [2, 3], "the index 3 is out of range"),
        ([-1], [2, 3], "the index -1 is out of range"),
        ([0, 1], [2, 3], "its indices are 2"),
        ([0], [2, -3], "is not possible"),
        ([0], [2**40], "expand to more than"),
    ],
)
def test_bad_sparse_tensor(tmp_path, indices, shape, message):
    g = Graph()
    g.result("Constant", sparse_value=sparse("", [1], indices, shape))
    assert message in refusal(save_model(g, tmp_path))


def test_external_data(check, tmp_path):
    g = Graph()
    # An odd number of bytes leaves the weights after it unaligned.
    g.result("Not", np.ones(101, bool))
    g.result("MatMul", g.feed(floats(3, 20)), floats(20, 30))
    g.result("Constant", value=onnx.numpy_helper.from_array(floats(99), "inner"))
    path = tmp_path / "model.onnx"
    options = {"location": "data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(g.model(), path, save_as_external_data=True, **options)
    check(path, g.feeds)


def test_output_does_not_replace_external_data(tmp_path):
    path, data = with_external_data(tmp_path, location="data"), tmp_path / "data"
    data.write_bytes(WEIGHTS.tobytes())
    error = tool("tenon", "compile", path, "-o", data, status=1).stderr
    assert "the output would replace the input" in error
    assert data.read_bytes() == WEIGHTS.tobytes()


def test_external_data_in_a_subfolder(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "data").write_bytes(bytes(3) + WEIGHTS.tobytes() + bytes(5))
    assert_holds_weights(with_external_data(tmp_path, location="./sub/data", offset=3))


def test_external_data_in_a_download_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    with_external_data(blobs, location="data").rename(blobs / "a1")
    WEIGHTS.tofile(blobs / "b2")
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to("../blobs/a1")
    (snapshot / "data").symlink_to("../blobs/b2")
    assert_holds_weights(snapshot / "model.onnx")


def make_hub_cache(cache, shared):
    """Returns a snapshot's model. The files named in `shared` are in the shared store."""
    blobs, snapshot = cache / "models--a--b/blobs", cache / "models--a--b/snapshots/1"
    snapshot.mkdir(parents=True)
    with_external_data(blobs, location="data").rename(blobs / "a1")
    WEIGHTS.tofile(blobs / "b2")
    for name, blob in [("model.onnx", "a1"), ("data", "b2")]:
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
        if name in shared:
            entry = f"blobs/{blob}/{blob * 32}"
            os.renames(blobs / blob, cache / entry)
            (blobs / blob).symlink_to(f"../../{entry}")
    return snapshot / "model.onnx"


@pytest.mark.parametrize("shared", ["data", "model.onnx", "model.onnx data"])
def test_external_data_in_the_shared_store_of_a_cache(tmp_path, shared):
    path = make_hub_cache(tmp_path / "hub", shared)
    assert_holds_weights(path)
    for name in ("model.onnx", "data"):
        (tmp_path / name).symlink_to(path.with_name(name))
    assert_holds_weights(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("blobs/b2", "token"),
        ("blobs/b2", "hub/blobs/b2/notes"),
        ("blobs/b2", "hub/models--c--d/blobs/c3"),
        ("blobs/b2", "other/blobs/c3/" + "c3" * 32),
        # Only the repository's own blobs lead into the store.
        ("snapshots/1/data", "hub/blobs/c3/" + "c3" * 32),
    ],
)
def test_a_cache_does_not_open_other_files(tmp_path, link, target):
    path = make_hub_cache(tmp_path / "hub", "model.onnx data")
    link, target = path.parents[2] / link, tmp_path / target
    target.parent.mkdir(parents=True, exist_ok=True)
    WEIGHTS.tofile(target)
    link.unlink()
    link.symlink_to(target)
    assert "links to a file outside the model's folder" in refusal(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../model-private/data"}, "is outside the model's folder"),
        ({"location": "sub/../../model-private/data"}, "is outside the model's"),
        ({"location": "{private}/data"}, "is outside the model's folder"),
        ({"location": "link"}, "links to a file outside the model's folder"),
        ({"location": "linked/data"}, "links to a file outside the model's folder"),
        ({"location": "absent"}, "'absent' cannot be opened"),
        ({"location": "sub"}, "is not a regular file"),
        ({"location": "pointer"}, "is a Git LFS pointer"),
        ({}, "names no file"),
        ({"location": "data", "offset": "4"}, "is truncated: it has 400 bytes"),
        ({"location": "data", "offset": str(2**64 - 4)}, "is truncated"),
        ({"location": "data", "offset": "-4"}, "not a number of bytes"),
        ({"location": "data", "length": "8"}, "has 8 bytes, but its type and shape"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    folder, private = tmp_path / "model", tmp_path / "model-private"
    (folder / "sub").mkdir(parents=True)
    private.mkdir()
    WEIGHTS.tofile(private / "data")
    shutil.copy(private / "data", folder)
    (folder / "link").symlink_to(private / "data")
    (folder / "linked").symlink_to(private)
    (folder / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    entries = {key: value.format(private=private) for key, value in entries.items()}
    assert message in refusal(with_external_data(folder, **entries))


def test_truncated_file(tmp_path):
    g = Graph()
    g.result("Add", g.input("x", [100]), WEIGHTS)
    content = g.model().SerializeToString()
    # The last 6 bytes are the opset, so that cut leaves a valid protocol buffer.
    for length in [1, 2, 30, len(content) // 2, len(content) - 6, len(content) - 1]:
        (tmp_path / "cut.onnx").write_bytes(content[:length])
        assert "truncated" in refusal(tmp_path / "cut.onnx")


def test_text_as_an_editor_saves_it(tmp_path):
    text = '# One op.\n<ir_version: 10, opset_import: ["" : 21]>\ng (float x) => (float y) {\n  y = Neg(x)\n}\n'
    (tmp_path / "model").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert "nn.neg %arg0" in tool("tenon-translate", tmp_path / "model").stdout


@pytest.mark.parametrize("level", ["seq(", 'float ")") => () { y = If(x) <a = g ('])
def test_deeply_nested_text(tmp_path, level):
    (tmp_path / "model").write_text("<ir_version: 10> g (" + level * 100_000)
    assert "nest too deeply" in refusal(tmp_path / "model")


def test_long_chain_in_reverse_order(tmp_path):
    g = Graph()
    x = g.input("x", [2])
    for _ in range(50_000):
        x = g.node("Identity", x)
    g.result("Neg", x)
    g.nodes.reverse()
    assert "nn.neg %arg0" in tool("tenon-translate", save_model(g, tmp_path)).stdout


def test_untidy_graph(check):
    g = Graph()
    x = g.input("a b/c:0,=é", [None, "n + 1"])
    g.input("unused", [1])
    weights = g.input(g.constant(floats(3)), [3])
    y = g.node("Relu", g.node("Mul", x, weights))
    g.output(y, x, weights, y)
    g.nodes.reverse()
    value, (constant,) = floats(2, 3), g.initializers
    constant = onnx.numpy_helper.to_array(constant)
    product = np.maximum(value * constant, 0)
    feeds = {x: value, "unused": floats(1)}
    check(g, feeds, expected=[product, value, constant, product])


@pytest.mark.parametrize("suffix", ["npy", "bin", "pb"])
def test_frozen_input(tmp_path, suffix):
    g = Graph()
    g.result("ReduceSum", g.input("x", [2, 3]), g.input("axes", [1], np.int64))
    path, file = save_model(g, tmp_path), tmp_path / f"axes.{suffix}"
    axes, x = np.int64([1]), floats(2, 3)
    if suffix == "npy":
        np.save(file, axes)
    else:
        proto = onnx.numpy_helper.from_array(axes).SerializeToString()
        file.write_bytes(proto if suffix == "pb" else axes.tobytes())
    (found,) = run_model(compile_model(path, f"--freeze=axes={file}"), {"x": x})
    np.testing.assert_allclose(found, x.sum(1, keepdims=True), rtol=1e-5)


# Protobuf's text form

PROTOBUF_TEXT = """# proto-message: ModelProto
graph <
  node { input: ["x", "w"] output: "y" op_type: "Mul" }  # One op.
  initializer { name: "w" dims: 2 data_type: 1 raw_data: "\\000\\000\\000@\\0\\0\\200\\277" }
  input { name: "x" type { tensor_type { elem_type: 1 shape { dim { dim_value: 2 } } } } }
  output { name: "y" }
>
opset_import: { version: 17 }, ir_version: 8
"""


@pytest.mark.parametrize("extension", ["textproto", "prototxt", "pbtxt"])
def test_protobuf_text_as_onnx_saves_it(tmp_path, extension):
    g = Graph()
    x = g.node("LeakyRelu", g.input("x", ["n", 100]), alpha=0.1)
    g.result(
        "Where", g.constant(WEIGHTS % 3 == 0), g.node("Add", x, floats(100)), np.nan
    )
    text, binary = tmp_path / f"model.{extension}", save_model(g, tmp_path)
    onnx.save(g.model(), text)
    assert text.read_text().startswith("ir_version: 10")
    assert compile_model(text).read_bytes() == compile_model(binary).read_bytes()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_protobuf_text_by_hand(tmp_path, newline):
    path = tmp_path / "model"
    path.write_text(PROTOBUF_TEXT, encoding="utf-8-sig", newline=newline)
    x = np.float32([3, 4])
    assert_matches(run_model(compile_model(path), {"x": x})[0], np.float32([6, -4]))
    assert tenon.compile(path.read_bytes()).run({"x": x})["y"].tolist() == [6, -4]


@pytest.mark.parametrize(
    ("text", "format"),
    [
        (PROTOBUF_TEXT, "onnx"),
        ('<ir_version: 8, opset_import: ["" : 17]> graph (float x) => (x) {}', "onnx"),
        (
            'name: "graph" input: "x" input_shape { dim: 1 }\n'
            'layer { name: "y" type: "ReLU" bottom: "x" top: "y" }',
            "caffe",
        ),
        (
            'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }'
            ' attr { key: "shape" value { shape {} } } }\n'
            'node { name: "y" op: "Neg" input: "x" }',
            "tf",
        ),
    ],
)
def test_the_content_tells_text_formats_apart(tmp_path, text, format):
    (tmp_path / "model.prototxt").write_text(text)
    report = tool("tenon", "inspect", tmp_path / "model.prototxt", "--json").stdout
    assert json.loads(report)["format"] == format


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PROTOBUF_TEXT.replace("op_type", "op"), 'text is not valid: line 3: .*"op"'),
        (PROTOBUF_TEXT.partition(">")[0], "text is not valid: line 7"),
        (PROTOBUF_TEXT + "ir_version: 9", "specified multiple times"),
        ("ir_version: 8", "holds no graph"),
        ("graph { " + "node { attribute { g { " * 10_000, "subgraphs nest more than"),
    ],
    ids=["field", "cut", "twice", "empty", "deep"],
)
def test_wrong_protobuf_text(tmp_path, text, message):
    (tmp_path / "model").write_text(text)
    assert re.search(message, refusal(tmp_path / "model"))
