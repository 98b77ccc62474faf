"""The generated page of ONNX ops agrees with the compiler."""

import re

import onnx
from harness import ROOT, Graph, save_model, tool

PAGE = ROOT / "build" / "docs" / "reference" / "onnx-ops.md"


def test_the_page_lists_every_op_that_is_read(tmp_path):
    g = Graph(onnx.defs.onnx_opset_version())
    schemas = onnx.defs.get_all_schemas()
    standard = {s.name for s in schemas if s.domain == "" and not s.deprecated}
    for op in sorted(standard):
        g.result(op)
    stderr = tool("tenon-translate", save_model(g, tmp_path), status=1).stderr
    refused = set(re.findall(r"\((\w+)\): this op is not supported", stderr))
    section = PAGE.read_text().split("\n## ")[1]
    listed = set(re.findall(r"^\| `(\w+)`", section, re.MULTILINE))
    assert listed & standard == standard - refused


def test_a_row_has_versions_types_and_limits():
    page = PAGE.read_text()
    assert "| `Softmax` | 1, 11, 13 | bfloat16 float16 float32 float64 |" in page
    assert "| `DequantizePacked` | 29 | uint8 | Not the formats `iq1_*`" in page
