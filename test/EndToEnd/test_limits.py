"""What docs/limits.md states: a model just within each limit compiles, and one past it is refused."""

import subprocess

import caffe_nets
import graphdef
import numpy as np
import onnx
import pytest
import tflite_models
from harness import BIN, Graph, compile_model, floats, save_model, tool
from onnx import helper
from test_onnx_files import WEIGHTS, with_external_data

HEADER = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>\n'
STAND_INS = {
    "a Git LFS pointer": "version https://git-lfs.github.com/spec/v1\nsize 400\n",
    "a web page": "\ufeff\r\n<!DOCTYPE html>\n<html>" + " " * 400,
}


def refusal(path, *flags):
    return tool("tenon-translate", path, *flags, status=1).stderr


def write(folder, text):
    (folder / "model").write_text(text)
    return folder / "model"


def test_rank(check, tmp_path):
    def model(rank, op, *constants):
        g = Graph()
        g.result(op, g.input("x", [2] + [1] * (rank - 1)), *constants)
        return save_model(g, tmp_path)

    x = floats(2, *[1] * 62)
    check(model(63, "Unsqueeze", [0]), {"x": x}, expected=[x[None]])
    assert "'x': it has rank 65, but the limit is 64" in refusal(model(65, "Neg"))
    message = "(Unsqueeze): 'Unsqueeze_0' has rank 65, but the limit is 64"
    assert message in refusal(model(64, "Unsqueeze", [0]))


@pytest.mark.parametrize(
    ("shape", "op", "operand"),
    [
        ([2**24, 2**24], "Add", 1.0),
        ([2**24], "Tile", [2**24]),
        ([0, 2**40, 2**40], "Add", 1.0),
        ([2**30], "Tile", [2**40]),
        ([1], "Expand", [2**32, 2**32]),
        ([4], "Pad", [2**63 - 1, 2**63 - 1]),
    ],
)
def test_size_that_overflows(tmp_path, shape, op, operand):
    g = Graph()
    g.result(op, g.input("x", shape), operand)
    assert "too large" in refusal(save_model(g, tmp_path))


def nested_ifs(depth):
    """In binary, by hand, since Python's protobuf has a lower limit of its own."""
    field = caffe_nets.field
    other = helper.make_graph([], "g", [], [onnx.ValueInfoProto(name="x")])
    graph = other.SerializeToString()
    for level in range(depth):
        node = helper.make_node("If", ["c"], [f"y{level}"], else_branch=other)
        branch = field(1, b"then_branch") + field(6, graph) + field(20, 5)
        rest = helper.make_graph([], "g", [], [onnx.ValueInfoProto(name=f"y{level}")])
        graph = field(1, node.SerializeToString() + field(5, branch))
        graph += rest.SerializeToString()
    g = Graph()
    g.input("x", [2])
    g.input("c", [], bool)
    return g.model().SerializeToString() + field(7, graph)


def test_nested_subgraphs(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(nested_ifs(100))
    compile_model(path, "-O0")
    for depth in 102, 2000:
        path.write_bytes(nested_ifs(depth))
        assert "nest more than 100 deep" in refusal(path)


def doubling_functions(levels, last):
    text = HEADER + "g (float[2] x) => (y) { y = my.F0(x) }"
    for i in range(levels + 1):
        body = f"t = my.F{i + 1}(a)  b = my.F{i + 1}(t)" if i < levels else last
        text += f'<domain: "my", opset_import: ["" : 21]> F{i}(a) => (b) {{ {body} }}'
    return text


def test_functions_that_multiply_nodes(tmp_path):
    path = write(tmp_path, doubling_functions(40, "b = Neg(a)"))
    assert "expand to more than 500000 nodes" in refusal(path)

    g = graphdef.Graph()
    g.add("F0", floats(2))
    for i in range(40):
        calls = [("t", f"F{i + 1}", ["a"], {}), ("b", f"F{i + 1}", ["t:r0:0"], {})]
        g.define(f"F{i}", ["a"], ["b:r0:0"], *calls)
    g.define("F40", ["a"], ["a"])
    assert "expand to more than 500000 nodes" in refusal(g.save(tmp_path))

    models = [tflite_models.Model()]
    models += [tflite_models.Model(models[0]) for _ in range(40)]
    for m in models[:-1]:
        branches = {f"{side}_subgraph_index": m.index + 1 for side in ["then", "else"]}
        m.op("IF", [m.feed(True)], True, "If", **branches)
    assert "expand to more than 500000 nodes" in refusal(models[0].save(tmp_path))


def test_tensorflow_nesting(tmp_path):
    g = graphdef.Graph()
    g.add("F0", floats(2))
    for i in range(150):
        g.define(f"F{i}", ["a"], ["b:r0:0"], ("b", f"F{i + 1}", ["a"], {}))
    assert "functions nest more than 100 deep" in refusal(g.save(tmp_path))
    path = write(tmp_path, "node { experimental_type { " + "args { " * 100_000)
    assert "too deep" in refusal(path)

    g = graphdef.Graph()
    switches = [g.add("Switch", floats(2), np.array(True))]
    for _ in range(12):
        switches.append(g.add("Switch", switches[-1] + ":1", np.array(True)))
    value = g.add("Neg", switches[-1] + ":1")
    for switch in reversed(switches):
        value = g.add("Merge", value, g.add("Exp", switch))
    assert "conditionals nest more than 12 deep" in refusal(g.save(tmp_path))


def test_values_that_expand(tmp_path):
    message = "repeated and sparse values expand to more than 2048 MiB"
    g = graphdef.Graph()
    # Each is within the limit.
    shapes = [graphdef.shape_of([n]) for n in (2**20, 2**29 - 1)]
    texts = [f"tensor {{ dtype: DT_FLOAT tensor_shape {s} }}" for s in shapes]
    g.add("Add", *(g.add("Const", value=graphdef.Raw(text)) for text in texts))
    assert message in refusal(g.save(tmp_path))

    m = tflite_models.Model()
    m.op("NEG", [m.tensor(0.0, is_variable=True, shape=[2**15, 2**15])], 0.0)
    assert message in refusal(m.save(tmp_path))

    g = Graph()
    g.result("Identity", np.array(["a" * 2**16] + [""] * 2**16, object))
    assert "pass 2 GiB when padded" in refusal(save_model(g, tmp_path))


def test_large_constants_are_left_to_the_run(check):
    g = Graph()
    ones = g.node("Expand", 1.0, [2000, 2000])
    g.result("Add", g.feed(floats(1)), g.node("CumSum", ones, 0))
    assert all(file.stat().st_size < 200_000 for file in check(g).values())


@pytest.mark.parametrize("what", STAND_INS)
def test_stand_ins(tmp_path, what):
    file = write(tmp_path, STAND_INS[what])
    for name in "onnx", "tflite", "tf", "caffe":
        assert f"this is {what}, not a model" in refusal(file, "--format", name)
    net = tmp_path / "net.prototxt"
    net.write_text('input: "x" layer { type: "ReLU" bottom: "x" top: "y" }')
    assert f"this is {what}, not weights" in refusal(net, "--weights", file)
    model = with_external_data(tmp_path, location="model")
    assert f"'model' is {what}, not data" in refusal(model)


def test_model_with_no_folder_has_no_external_data(tmp_path):
    WEIGHTS.tofile(tmp_path / "data")
    done = subprocess.run(
        [BIN / "tenon-translate", "/dev/stdin"],
        input=with_external_data(tmp_path, location="data").read_bytes(),
        capture_output=True,
        cwd=tmp_path,
    )
    assert done.returncode == 1 and b"has no folder" in done.stderr
