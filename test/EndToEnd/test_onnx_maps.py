"""Maps as outputs and inputs: ZipMap, DictVectorizer and CastMap."""

import json

import numpy as np
import onnx
import onnxruntime
import op_coverage
import pytest
import tenon
from harness import LEVELS, Graph, compile_model, floats, save_model, tool
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"


def zip_map(labels, shape=("n", None)):
    g = Graph()
    kind = "strings" if isinstance(labels[0], str) else "int64s"
    x = g.node("Neg", g.input("x", shape))
    g.result("ZipMap", x, domain=ML, **{f"classlabels_{kind}": labels})
    return g


def get_type(item):
    if isinstance(item, str):
        return onnx.TensorProto.STRING
    return helper.np_dtype_to_tensor_dtype(np.asarray(item).dtype)


def take_map(op, sample, **attributes):
    """A model of one node that takes maps like `sample`."""
    g = Graph()
    key, value = map(get_type, next(iter(sample.items())))
    kind = helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))
    g.inputs.append(helper.make_value_info("x", kind))
    g.result(op, "x", domain=ML if op != "Identity" else "", **attributes)
    return g


def encode(value):
    if not isinstance(value, dict):
        return numpy_helper.from_array(value)
    # ONNX's own `from_dict` fails on strings.
    keys = [key.encode() if isinstance(key, str) else key for key in value]
    tensors = [
        numpy_helper.from_array(
            np.array(item, object if isinstance(item, str) else None)
        )
        for item in value.values()
    ]
    values = helper.make_sequence("", onnx.SequenceProto.TENSOR, tensors)
    return helper.make_map("x", get_type(next(iter(value))), keys, values)


def run_files(compiled, value, status=0):
    """Runs on a dict or an array. Gives the bytes of the output, or the errors."""
    file, folder = compiled.with_name("x.pb"), compiled.with_name("out")
    file.write_bytes(encode(value).SerializeToString())
    arguments = ["--input", file, "--output-dir", folder, "--output-format", "pb"]
    done = tool("tenon-run", compiled, *arguments, status=status)
    return done.stderr if status else (folder / "output_0.pb").read_bytes()


def as_items(stored):
    """The entries of a MapProto in order, as Python's own values."""
    return [
        (key.decode() if isinstance(key, bytes) else key, value.item())
        for key, value in numpy_helper.to_dict(stored).items()
    ]


@pytest.mark.parametrize(
    "labels", [[0, 1, 2], [7, -(2**40), 3], [5, 2, 5], ["é", "", "long name"]]
)
@pytest.mark.parametrize("shape", [(4, 3), (0, 3), (3,)])
def test_zip_map(tmp_path, labels, shape):
    path = save_model(zip_map(labels, [None] * len(shape)), tmp_path)
    x = floats(*shape)
    theirs = onnxruntime.InferenceSession(path)
    expected = [list(row.items()) for row in theirs.run(None, {"x": x})[0]]
    for level, flags in LEVELS.items():
        compiled = compile_model(path, *flags, name=level)
        stored = onnx.SequenceProto.FromString(run_files(compiled, x))
        assert stored.elem_type == onnx.SequenceProto.MAP
        assert [as_items(row) for row in stored.map_values] == expected

        ours = tenon.InferenceSession(compiled)
        (found,) = ours.run(None, {"x": x})
        assert repr([list(row.items()) for row in found]) == repr(expected)
        (mine,), (other,) = ours.get_outputs(), theirs.get_outputs()
        assert (mine.type, mine.shape) == (other.type, other.shape)
    op_coverage.note_comparison()


def test_maps_keep_their_parts_in_a_portable_graph(tmp_path):
    path = save_model(zip_map(["b", "a"]), tmp_path)
    stored = compile_model(path, "--target", "portable", name="stored")
    compiled = compile_model(stored, "--input-shape", "x=1x2")
    report = json.loads(tool("tenon", "inspect", compiled, "--json").stdout)
    assert [
        tuple(map(p.get, ["part", "dtype", "shape"])) for p in report["outputs"]
    ] == [
        ("keys", "uint8", [2, 1]),
        ("values", "float32", [1, 2]),
    ]
    (found,) = tenon.load(compiled).run({"x": [[1, 2]]}).values()
    assert found == [{"a": -2, "b": -1}]


def test_zip_map_needs_a_key_for_each_column(tmp_path):
    path = save_model(zip_map([1, 2], [1, 3]), tmp_path)
    message = "the input has 3 columns, but there are 2 keys"
    assert message in tool("tenon", "compile", path, status=1).stderr
    compiled = compile_model(save_model(zip_map([1, 2]), tmp_path))
    assert message in run_files(compiled, floats(1, 3), status=1)


@pytest.mark.parametrize(
    "sample", [{"b": np.float32(1.5), "": np.float32(2)}, {3: "é", -1: ""}]
)
def test_a_map_passes_through(tmp_path, sample):
    g = take_map("Identity", sample)
    g.nodes, g.outputs = [], g.inputs
    compiled = compile_model(save_model(g, tmp_path))
    stored = onnx.MapProto.FromString(run_files(compiled, sample))
    assert as_items(stored) == list(sample.items())
    for value in (sample, {}):
        assert tenon.load(compiled).run({"x": value}) == {"x": value}


def test_wrong_maps_are_refused(tmp_path):
    g = take_map("Identity", {"a": np.float32(1)})
    g.nodes, g.outputs = [], g.inputs
    compiled = compile_model(save_model(g, tmp_path))
    for value, message in [
        (floats(2), "this is not an ONNX MapProto"),
        ({1: np.float32(1)}, "the model expects keys that are strings"),
        ({"a": np.float64(1)}, "has type float64, but the model expects float32"),
        ({"a": floats(2)}, "each value of a map must have one element"),
    ]:
        assert message in run_files(compiled, value, status=1)
    for value, message in [
        ([{"a": 1.0}], "the model expects a map, which is a dict"),
        ({1: 1.0}, "expects keys of type string, not 1"),
        ({"a": "1"}, "expects values of type float32, not '1'"),
    ]:
        with pytest.raises(tenon.Error, match=message):
            tenon.load(compiled).run({"x": value})


def check_row(folder, g, value, expected=None):
    """ONNX Runtime's Python interface takes only maps of float32."""
    path = save_model(g, folder)
    theirs = onnxruntime.InferenceSession(path)
    if expected is None:
        (expected,) = theirs.run(None, {"x": value})
    for level, flags in LEVELS.items():
        compiled = compile_model(path, *flags, name=level)
        ours = tenon.InferenceSession(compiled)
        (mine,), (other,) = ours.get_inputs(), theirs.get_inputs()
        assert (mine.type, mine.shape) == (other.type, other.shape)
        results = ours.run(None, {"x": value})
        if value:
            stored = onnx.TensorProto.FromString(run_files(compiled, value))
            results.append(numpy_helper.to_array(stored))
        for found in results:
            assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())
    op_coverage.note_comparison()


def as_float32(entries):
    return {key: np.float32(value) for key, value in entries.items()}


@pytest.mark.parametrize(
    "words, entries",
    [
        (["a", "c", "b", "z"], {"c": 8, "a": 4}),
        (["ab", "é", "ab", ""], {"a": 1, "ab": 2, "abc": 3, "": np.inf}),
        ([5, -1, 2**40], {2**40: 1, 0: 2, -1: 3}),
    ],
)
def test_dict_vectorizer(tmp_path, words, entries):
    kind = "string" if isinstance(words[0], str) else "int64"
    value = as_float32(entries)
    g = take_map("DictVectorizer", value, **{f"{kind}_vocabulary": words})
    check_row(tmp_path, g, value)
    check_row(tmp_path, g, {}, np.zeros((1, len(words)), np.float32))


def test_dict_vectorizer_of_other_values(tmp_path):
    for value, words, expected in [
        ({"b": np.int64(2**60)}, ["a", "b"], np.int64([[0, 2**60]])),
        ({"a": np.float64(0.1)}, ["a", "b"], np.float64([[0.1, 0]])),
        ({2: "two", 9: "nine"}, [1, 2], np.array([["", "two"]], object)),
    ]:
        kind = "string" if isinstance(words[0], str) else "int64"
        g = take_map("DictVectorizer", value, **{f"{kind}_vocabulary": words})
        g.outputs[0] = helper.make_tensor_value_info(
            g.outputs[0].name, get_type(*expected[0, :1]), None
        )
        check_row(tmp_path, g, value, expected)


@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
def test_cast_map(tmp_path, form):
    numbers = as_float32({3: -2.75, 0: 1.5, 9: 4})
    texts = {3: "-2.75", 0: "1.5", 9: "4"}

    def place(first, second, third, fill, dtype):
        row = [first, second, third] if form == "DENSE" else [first, fill, fill, second]
        return np.array([row], dtype)

    for value, to, expected in [
        (numbers, "FLOAT", None),
        (numbers, "INT64", None),
        (texts, "FLOAT", place(1.5, -2.75, 4, 0, np.float32)),
        (texts, "INT64", place(1, -2, 4, 0, np.int64)),
        (texts, "STRING", place("1.5", "-2.75", "4", "0.f", object)),
    ]:
        g = take_map("CastMap", value, cast_to=f"TO_{to}", map_form=form, max_map=4)
        check_row(tmp_path, g, value, expected)


def test_a_sparse_map_has_no_negative_key(tmp_path):
    value = as_float32({-1: 1})
    g = take_map("CastMap", value, map_form="SPARSE", max_map=2)
    compiled = compile_model(save_model(g, tmp_path))
    assert "(CastMap): a key is negative" in run_files(compiled, value, status=1)
