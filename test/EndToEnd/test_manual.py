"""Runs the examples of the tutorials and of the generated references."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from harness import BIN, ROOT, Graph, floats, save_model, tool

REFERENCE = ROOT / "build" / "docs" / "reference"
ENVIRONMENT = os.environ | {
    "PATH": f"{BIN}:{os.environ['PATH']}",
    "TENON": str(ROOT / "build"),
    "INCLUDE": str(ROOT / "include"),
    "CMAKE_GENERATOR": "Ninja",
}


def run_script(script, folder):
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, (script, done.stdout, done.stderr)
    return done.stdout


@pytest.mark.parametrize("page", ["deploying", "extending", "from-mindspore-lite"])
def test_tutorial(tmp_path, page):
    """A block is a shell session, or a file that its first line names."""
    text = (ROOT / "docs" / f"{page}.md").read_text()
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert any(language == "console" for language, _ in blocks)
    for language, block in blocks:
        lines = block.splitlines()
        if language != "console":
            (tmp_path / block.split()[1]).write_text(block)
            assert language != "c" or len(lines) < 30
            continue
        script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
        shown = [line for line in lines if not line.startswith("$ ")]
        assert run_script(script, tmp_path).splitlines() == shown, script


def test_interface_reference_has_every_name():
    header = re.sub("//.*", "", (ROOT / "include/tenon/Runtime.h").read_text())
    page = (REFERENCE / "c-interface.md").read_text()
    headings = " ".join(re.findall("^## .*", page, re.MULTILINE))
    name = r"\b(?:tenon_|Tenon[A-Z])\w+"
    assert set(re.findall(name, headings)) == set(re.findall(name, header))


def test_command_reference(tmp_path):
    """Each example uses flags of its command, and is run if its files are here."""
    g = Graph()
    g.node("GlobalAveragePool", g.input("x", ["n", 3, 224, 224]))
    g.nodes[-1].output[0] = "logits"
    g.output("logits")
    shutil.copy(save_model(g, tmp_path), tmp_path / "add.onnx")
    (tmp_path / "converter.cfg").write_text("[registry]\n")
    for name in ("x.npy", "image.npy"):
        np.save(tmp_path / name, floats(1, 3, 224, 224))
    tool("tenon", "compile", tmp_path / "model.onnx")

    # These need a project, another machine or many seconds.
    others = "build|test|clean|new|run-op|bench|cuda|opencl|aarch64|portable|tune"
    ran = 0
    for section in (REFERENCE / "commands.md").read_text().split("\n## ")[2:]:
        flags, examples = section.split("\nExamples:\n")
        for example in re.findall("^  (tenon.*)", examples, re.MULTILINE):
            for word in shlex.split(example):
                assert word[0] != "-" or re.search(rf" {word.split('=')[0]}\b", flags)
            files = re.findall(r"(?<!-o )\b(\w+\.(?:onnx|tenon|npy|so))", example)
            here = files and all((tmp_path / file).exists() for file in files)
            if here and not re.search(rf"\b({others})\b", example):
                run_script(example, tmp_path)
                ran += 1
    assert ran >= 12
