"""op_coverage.py, on a suite of its own whose page lists two ops."""

import os
import subprocess
import sys

import pytest
from harness import ROOT

CONFTEST = """
from pathlib import Path
import op_coverage

op_coverage.REFERENCE = here = Path(__file__).parent
op_coverage.SUITES = [op_coverage.Suite("onnx", "page.md", [here / "test_ops.py"])]

def pytest_configure(config):
    config.pluginmanager.register(op_coverage)
"""
TESTS = """
from harness import Graph, assert_matches, compile_model, floats, run_model, save_model

def run(op, folder):
    g = Graph()
    g.result(op, g.feed(x := floats(3)))
    return x, run_model(compile_model(save_model(g, folder), "-O0"), g.feeds)[0]

def test_neg(tmp_path):
    x, y = run("Neg", tmp_path)
    assert_matches(y, -x)

def test_abs(tmp_path):
    x, y = run("Abs", tmp_path)
"""
COMPARISON = "    assert_matches(y, abs(x))\n"
MISSING = "no test compares the results of: Abs\n"


@pytest.mark.parametrize(
    ("ending", "arguments", "status", "expected"),
    [
        (COMPARISON, ["-n2", "."], 0, "3 passed"),
        ("", ["-n2", "."], 1, MISSING),
        ("", ["test_ops.py"], 1, MISSING),
        ("", [".", "-k", "neg"], 0, "1 passed, 1 deselected"),
        ("", ["test_ops.py::test_neg"], 0, "1 passed in"),
    ],
    ids=["whole", "spread", "not-compared", "keyword", "one-test"],
)
def test_verdict(tmp_path, ending, arguments, status, expected):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_ops.py").write_text(TESTS + ending)
    (tmp_path / "page.md").write_text("## ai.onnx\n| `Abs` | 1 |\n| `Neg` | 1 |\n")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--basetemp", "tmp", *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT / "test/EndToEnd")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status and expected in done.stdout, done.stdout
