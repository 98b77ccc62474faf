"""Runs the fenced examples of the pages on Python, each page in order in one folder."""

import os
import re
import subprocess

import pytest
import tenon
from harness import BIN, ROOT, Graph, floats, save_model


def save_classifier(folder):
    g = Graph()
    features = g.node(
        "Conv", g.input("image", ["batch", 3, 32, 32]), floats(8, 3, 3, 3)
    )
    g.node("Flatten", g.node("GlobalAveragePool", features))
    g.nodes[-1].output[0] = "logits"
    g.output("logits")
    save_model(g, folder)


@pytest.mark.parametrize("page", ["python", "tutorial-run", "from-onnx-runtime"])
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    monkeypatch.setenv("TENON_SESSION_CACHE", str(tmp_path / "cache"))
    save_classifier(tmp_path)
    text = (ROOT / "docs" / f"{page}.md").read_text()
    if "libtenon_op_my_add.so" in text:
        source = ROOT / "docs/examples/kernel-by-name/MyAdd.cpp"
        flags = ["-std=c++17", "-shared", "-fPIC", "-I", tenon.get_include()]
        subprocess.check_call(["clang++", *flags, source, "-olibtenon_op_my_add.so"])

    blocks, names = re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S), {}
    assert len(blocks) >= 2
    for language, code in blocks:
        if language == "sh":
            subprocess.run(["bash", "-ec", code], check=True)
        else:
            exec(code, names)


def test_the_reference_is_complete():
    page = (ROOT / "build/docs/reference/python.md").read_text()
    for name in [*tenon.__all__, "plugin.Node", "backend.Backend"]:
        assert f"### `tenon.{name}`" in page
    assert "- `input_shape`, for `--input-shape NAME=SHAPE`" in page
    assert "- `run(inputs: Mapping[str, Any], *, threads: int=0, " in page
