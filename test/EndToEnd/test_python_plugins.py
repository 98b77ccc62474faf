"""Extensions that are written in Python, and graphs that are built by hand."""

import json
import subprocess

import numpy as np
import pytest
import tenon
from harness import ROOT, Graph, assert_matches, floats, tool

RELU = ROOT / "docs/examples/custom-relu/model.onnxtxt"


def inspect(model, folder):
    model.save(folder / "inspected.tenon")
    printed = tool("tenon", "inspect", folder / "inspected.tenon", "--json").stdout
    return json.loads(printed)


def test_attributes_extents_and_outputs():
    plugin, seen = tenon.Plugin(), {}

    @plugin.node_parser("onnx", "com.example", "Fold")
    def parse(node):
        seen.update(node.attrs, about=(node.name, node.type, node.domain, node.version))
        assert node.optional_input(1) is None and node.attr("absent", 7) == 7
        x = node.input(0)
        rows, columns = x.shape
        assert (str(rows), columns, x.dtype, x.name) == ("n", 4, np.float32, "x")
        folded = node.create("reshape", [x], shape=[2 * rows, columns // 2])
        total = node.create("reduce", [folded], kind="sum", axes=[1], keep_dims=False)
        sizes = node.create(
            "cast", node.from_extents([rows - 1, rows.max(5)]), to=np.int32
        )
        return 1 - total / 2, np.float32([1, 2]) * -folded, sizes

    g, x = Graph(), floats(3, 4)
    attributes = {"i": 3, "f": 0.5, "s": "é", "ints": [1, 2], "strings": ["a", "b"]}
    g.result(
        "Fold", g.input("x", ["n", 4]), outputs=3, domain="com.example", **attributes
    )
    found = tenon.compile(g.model(), plugins=plugin).run({"x": x})
    assert seen == attributes | {"about": ("Fold_0", "Fold", "com.example", 1)}
    folded = x.reshape(6, 2)
    expected = [1 - folded.sum(1) / 2, np.float32([-1, -2]) * folded, np.int32([2, 5])]
    for pair in zip(found.values(), expected, strict=True):
        assert_matches(*pair)
    with pytest.raises(tenon.Error, match="this op is not supported"):
        tenon.compile(g.model())


def test_passes(tmp_path):
    plugin = tenon.Plugin("mine")

    @plugin.graph_pass("after-infer-shape")
    def double_weights(graph):
        for op in graph.ops("matmul"):
            weights = op.inputs[1]
            assert weights.is_constant and weights.users == [op] and op.type == "MatMul"
            op.set_input(1, graph.constant(weights.constant() * 2))

    @plugin.graph_pass(stage=None, name="tanh-to-relu")
    def swap(graph):
        for op in graph.ops("tanh"):
            graph.replace(op, graph.create("relu", op.inputs))
            assert not op.exists

    @plugin.stream_pass()
    def spread(kernels):
        for kernel in kernels:
            kernel.set_stream(3)

    g, x, w = Graph(), floats(2, 8), floats(8, 16)
    g.result("Tanh", g.node("MatMul", g.input("x", [2, 8]), w))
    for options, expected in [
        ({"skip": "double_weights"}, np.tanh(x @ w)),
        ({"passes": {"after-fusion": "tanh-to-relu"}}, np.maximum(2 * x @ w, 0)),
    ]:
        model = tenon.compile(g.model(), plugins=[plugin], **options)
        assert_matches(model.run({"x": x})["Tanh_1"], expected)
    assert {kernel["stream"] for kernel in inspect(model, tmp_path)["kernels"]} == {3}


def compile_with(parse):
    plugin = tenon.Plugin("mine")
    plugin.node_parser("onnx", "com.example", "CustomRelu")(parse)
    return tenon.compile(RELU, plugins=plugin)


@pytest.mark.parametrize(
    ("parse", "message"),
    [
        (lambda node: node.attr("gamma"), "the attribute 'gamma' is missing"),
        (lambda node: node.input(0), "the attribute 'alpha' is not supported"),
        (lambda node: None, "must return the node's outputs"),
        (lambda node: node.create("rleu", node.inputs), "did you mean 'relu'"),
        (lambda node: node.create("softmax", node.inputs, axis={}), "cannot be {}"),
        (lambda node: node.input(0) + np.zeros(3, "f"), "broadcast"),
    ],
)
def test_errors_name_the_node(parse, message):
    with pytest.raises(
        tenon.Error, match=r"error: node 'act' \(CustomRelu\): "
    ) as caught:
        compile_with(parse)
    assert message in str(caught.value)


def test_exceptions_and_stale_values():
    kept = []

    def fail(node):
        kept.append(node.input(0))
        raise ZeroDivisionError("on purpose")

    with pytest.raises(tenon.Error, match=r"on purpose \(in plugin 'mine'\)") as caught:
        compile_with(fail)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(tenon.Error, match="after its callback had ended"):
        kept[0] + 1
    with pytest.raises(tenon.Error, match="from another callback"):
        compile_with(lambda node: kept[0])

    def interrupt(node):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compile_with(interrupt)


def test_the_gate_names_a_python_pass():
    plugin = tenon.Plugin("mine")

    @plugin.graph_pass("after-infer-shape")
    def retype(graph):
        for op in graph.ops("relu"):
            op.set_input(0, graph.create("cast", op.inputs, to=np.float64))

    g = Graph()
    g.result("Relu", g.input("x", [2]))
    with pytest.raises(tenon.Error, match="after pass 'retype' of plugin 'mine'"):
        tenon.compile(g.model(), plugins=plugin)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """A library with a kernel for my_add, and no shape rule."""
    folder = tmp_path_factory.mktemp("ops")
    source = (ROOT / "docs/examples/kernel-by-name/MyAdd.cpp").read_text()
    lines = [line for line in source.splitlines() if "addShapeRule" not in line]
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{ROOT}/include", "-xc++", "-"]
    library = folder / "libtenon_op_my_add.so"
    subprocess.run(
        ["clang++", *flags, "-o", library], input="\n".join(lines).encode(), check=True
    )
    return library


def test_shape_rule(kernel):
    plugin = tenon.Plugin()

    @plugin.shape_rule("com.example", "my_add")
    def infer(op):
        a, b = op.inputs
        op.require_equal(a.shape[0], b.shape[0], "the lengths are {0} and {1}")
        op.add_output(a.dtype, a.shape)

    g, x = Graph(), floats(3)
    g.result("my_add", g.input("a", ["n"]), g.input("b", ["m"]), domain="com.example")
    model = tenon.compile(g.model(), plugins=[plugin, kernel])
    assert_matches(model.run({"a": x, "b": x})["my_add_0"], x + x)
    with pytest.raises(tenon.Error, match="the lengths are 3 and 2"):
        model.run({"a": x, "b": x[:2]})


def test_a_graph_by_hand(tmp_path, kernel, monkeypatch):
    g, path = tenon.GraphBuilder(), tmp_path / "add.tenon"
    a, b = (g.input(name, ["n", 2, 4]) for name in "ab")
    types = [("float32", ["n", 2, 4])]
    (c,) = g.custom("com.example", "my_add", [a, b], outputs=types, name="add_op")
    g.output(g.create("mul", [c, g.constant(0.5)], name="mean"))
    g.save(path)

    x, y = floats(3, 2, 4), floats(3, 2, 4)
    for name, array in {"a": x, "b": y, "add_op": x + y}.items():
        array.tofile(tmp_path / f"{name}.bin")
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(kernel.parent))
    folders = ["-r", tmp_path, "-d", tmp_path / "dump"]
    assert "matches" in tool("tenon", "run-op", path, "add_op", *folders).stdout
    for model in (tenon.compile(path), g.compile()):
        assert_matches(model.run({"a": x, "b": y})["mean"], (x + y) / 2)


def test_devices_of_a_graph_by_hand(tmp_path):
    g, x = tenon.GraphBuilder(), floats(4, 8)
    first = g.create("softmax", [g.input("x", [4, 8])], axis=0, name="first")
    g.output(g.create("softmax", [first], axis=1, name="second", device="cpu"))
    g.save(tmp_path / "graph.tenon")
    model = tenon.compile(tmp_path / "graph.tenon", target="opencl")
    kernels = inspect(model, tmp_path)["kernels"]
    placed = {node: kernel["device"] for kernel in kernels for node in kernel["nodes"]}
    assert placed == {"first": "opencl", "second": "cpu"}
    assert (model.target, model.fallback) == ("opencl", "")
    inner = np.exp(np.exp(x) / np.exp(x).sum(0))
    assert_matches(model.run({"x": x})["second"], inner / inner.sum(1, keepdims=True))


def test_errors_of_a_graph_by_hand():
    g = tenon.GraphBuilder()
    g.output(g.create("matmul", [g.input("x", [2, 3]), floats(4, 5)], name="product"))
    with pytest.raises(tenon.Error, match=r"<graph>: error: node 'product' \(matmul\)"):
        g.compile()
    with pytest.raises(ValueError, match="already has a tensor named 'x'"):
        g.input("x", [1])
