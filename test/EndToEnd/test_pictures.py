"""Tests `tenon inspect --svg`."""

# Shapes are drawn with multiplication signs.
# ruff: noqa: RUF001

import subprocess
from xml.etree import ElementTree

from harness import BIN, Graph, compile_model, floats, save_model, tool
from test_libraries import CONTROL_FLOW

SVG = "{http://www.w3.org/2000/svg}"


def draw(model):
    """Returns the lines of each node, and each edge with its ends' first lines."""
    picture = model.with_suffix(".svg")
    tool("tenon", "inspect", model, "--svg", picture)
    root, groups = ElementTree.parse(picture).getroot(), {}
    assert not list(root.iter(f"{SVG}a")) and not list(root.iter(f"{SVG}script"))
    for group in root.iter(f"{SVG}g"):
        lines = [text.text.strip() for text in group.findall(f"{SVG}text")]
        groups.setdefault(group.get("class"), []).append((group[0].text, lines))
    nodes = dict(groups["node"])
    edges = {
        (*(nodes[end][0] for end in title.split("->")), *lines)
        for title, lines in groups["edge"]
    }
    others = [
        line
        for kind in ("graph", "cluster")
        for _, lines in groups.get(kind, [])
        for line in lines
    ]
    return list(nodes.values()), edges, others


def two_branches():
    g = Graph()
    x = g.input("x", ["n", 6])
    left = g.node("Relu", g.node("MatMul", x, floats(6, 4)))
    g.result("Concat", left, g.node("Softmax", x), axis=1)
    return g


def test_source_and_compiled_models(tmp_path):
    model = save_model(two_branches(), tmp_path)
    nodes, edges, _ = draw(model)
    assert ["matmul", "MatMul_0", "weights: float32 6×4"] in nodes
    assert {
        ("x", "matmul", "float32 n×6"),
        ("concat", "Concat_3", "float32 n×10"),
    } < edges

    nodes, edges, legend = draw(compile_model(model, "--streams", 2))
    (fused,) = (lines for lines in nodes if lines[0].startswith("matmul + "))
    (softmax,) = (lines for lines in nodes if lines[0] == "softmax")
    assert fused[1:3] == ["MatMul_0", "Relu_1"]
    assert {fused[-1], softmax[-1]} == {"cpu, stream 0", "cpu, stream 1"}
    assert (fused[0], "concat", "float32 n×4") in edges and len(edges) == 5
    assert "MatMulActivationFusion: 1" in legend


def test_devices_and_the_portable_target(tmp_path):
    model = save_model(two_branches(), tmp_path)
    nodes, _, _ = draw(compile_model(model, "--target", "opencl", "--no-fallback"))
    (softmax,) = (lines for lines in nodes if lines[0] == "softmax")
    assert softmax[-1].startswith("opencl, stream ")
    _, edges, _ = draw(compile_model(model, "--target", "portable"))
    assert ("x", "softmax", "float32 n×6") in edges


def test_far_readers_get_a_note(tmp_path):
    g = Graph()
    y = x = g.input("x", [2])
    for _ in range(30):
        y = g.node("Neg", y)
    g.result("Add", y, x)
    _, edges, _ = draw(save_model(g, tmp_path))
    assert {edge[:2] for edge in edges if "x" in edge[0]} == {
        ("x", "neg"),
        ("from x", "add"),
    }


def test_bodies(tmp_path):
    _, edges, labels = draw(compile_model(save_model(CONTROL_FLOW, tmp_path), "-O0"))
    assert {"then", "else", "loop body"} < set(labels)
    assert {("loop", "neg", "float32 37×50"), ("neg", "if", "float32 37×50")} < edges


def test_names_stay_text(tmp_path):
    names = ['"]; <script>&lt;</b>', "\\N \\G \\\\ \\", "é\x01\n", "x" * 100]
    g = Graph()
    g.result("Sum", *(g.input(name, ["<a href='x'>"]) for name in names))
    nodes, edges, _ = draw(save_model(g, tmp_path))
    shown = [lines[0] for lines in nodes if lines[-1] == "input"]
    assert set(shown) == {*names[:2], "é\ufffd\ufffd", "x" * 18 + "…" + "x" * 37}
    assert all("<a href='x'>" in edge[2] for edge in edges)


def test_failures_keep_files(tmp_path):
    model, picture = save_model(two_branches(), tmp_path), tmp_path / "old.svg"
    picture.write_text("old")
    command = [BIN / "tenon", "inspect", model, "--svg", picture]
    done = subprocess.run(
        command, env={"PATH": tmp_path}, capture_output=True, text=True
    )
    assert done.returncode == 1 and "error: a picture needs Graphviz" in done.stderr
    assert picture.read_text() == "old"
    error = tool("tenon", "inspect", model, "--svg", model, status=1).stderr
    assert "would replace the model" in error
